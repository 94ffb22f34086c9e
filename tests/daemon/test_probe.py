"""`/probe` and `trtmon probe` fail only when the daemon sees a gate fail."""

import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from tests.daemon.parts import FileWorker
from tests.daemons import Daemon
from tests.support import ROOT, free_port


def probe(listen, *arguments):
    """`-S` hides every installed package: the command needs the standard library only."""
    command = [
        sys.executable,
        "-S",
        "-m",
        "trtmon",
        "probe",
        "--listen",
        listen,
        "--timeout",
        "30s",
        *arguments,
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.returncode


@pytest.fixture
def one_of_two_is_stuck(channel):
    workers = [FileWorker(channel, "a"), FileWorker(channel, "a"), FileWorker(channel, "b")]
    workers[0].enter("tensorrt", "model", "execute_v2", at=1e-3)
    workers[0].flush()
    with Daemon(channel, stuck_after="1ms") as daemon:
        yield daemon


def test_the_path_counts_the_workers_that_fail_a_named_gate(one_of_two_is_stuck):
    expected = {
        "gate=stuck_call": 503,
        "gate=memory_leak": 200,
        "gate=memory_leak&gate=stuck_call": 503,
        "gate=stuck_call&workload=a": 503,
        "gate=stuck_call&workload=b": 200,
        "gate=stuck_call&min_failing=2": 200,
        "gate=stuck_call&workload=a&min_failing=all": 200,
        "gate=stuck_call&workload=none&min_failing=all": 200,
        "": 400,
        "gate=stuck": 400,
        "gate=stuck_call&min_failing=0": 400,
        "gate=stuck_call&min_failing=some": 400,
        "gate=stuck_call&worklaod=b": 400,
    }
    assert {query: one_of_two_is_stuck.get(f"/probe?{query}").code for query in expected} == expected


def test_all_fails_when_every_worker_does(channel, one_of_two_is_stuck):
    worker = FileWorker(channel, "c & d")
    worker.enter("tensorrt", "model", "execute_v2", at=1e-3)
    worker.flush()
    one_of_two_is_stuck.next_sample()
    assert probe(one_of_two_is_stuck.listen, "stuck_call", "--workload", "c & d", "--min-failing", "all") == 1


def test_the_command_exits_1_for_a_failing_gate_and_2_for_bad_usage(one_of_two_is_stuck):
    listen = one_of_two_is_stuck.listen
    assert [probe(listen, gate) for gate in ("stuck_call", "memory_leak", "stuck")] == [1, 0, 2]
    assert probe("nonsense", "stuck_call") == 2


@pytest.mark.parametrize("arguments", ["stuck_cal", "closure --min-failing x", "closure --min-failing 0"])
def test_bad_usage_is_2_with_no_daemon_too(arguments):
    assert probe(f"127.0.0.1:{free_port()}", *arguments.split()) == 2


def test_a_dead_or_hung_daemon_restarts_no_worker():
    assert probe(f"127.0.0.1:{free_port()}", "stuck_call") == 0
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert probe(f"127.0.0.1:{silent.getsockname()[1]}", "stuck_call", "--timeout", "100ms") == 0


def test_another_servers_503_restarts_no_worker():
    class Unavailable(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(503)
            self.end_headers()
            self.wfile.write(b'{"error": "overloaded"}')

    with HTTPServer(("127.0.0.1", 0), Unavailable) as server:
        Thread(target=server.handle_request, daemon=True).start()
        assert probe(f"127.0.0.1:{server.server_port}", "stuck_call") == 0
