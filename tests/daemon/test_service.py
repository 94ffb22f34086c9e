"""The daemon as a process: how it starts and stops, and bears with its clients and its log's reader."""

import fcntl
import gzip
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.daemon.parts import CALLS, EXITS, FileWorker, Process
from tests.daemons import Daemon
from tests.support import eventually
from trtmon.daemon.server import MAX_CONNECTIONS


def refusal(directory, **flags):
    done = subprocess.run(Daemon(directory, **flags).command, capture_output=True, text=True, timeout=60)
    (line,) = done.stderr.splitlines()
    return done.returncode, line


def test_what_stops_a_start_is_one_line_with_the_fix(channel, daemon, tmp_path):
    assert refusal(channel) == (
        1,
        f"trtmon serve: another daemon is using {channel}: stop it, or give this one another --dir",
    )
    assert refusal(tmp_path, listen=daemon.listen) == (
        1,
        f"trtmon serve: cannot listen on {daemon.listen} (the port is taken): "
        "choose another address with --listen",
    )
    (tmp_path / "file").touch()
    assert "(Not a directory)" in refusal(tmp_path / "file")[1]
    status, line = refusal(tmp_path, stuck_after="soon")
    assert (status, line.split(":")[1]) == (2, " --stuck-after")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_brings_a_last_sample_and_a_clean_stop(channel, how):
    with Daemon(channel, interval="1h") as daemon:
        with Process(channel) as worker:
            worker.run("calls(3)")
            worker.finish()
        assert daemon.stop(how) == 0
        assert [line["event"] for line in daemon.logs()] == [
            "daemon_started",
            "worker_exited",
            "daemon_stopped",
        ]
        assert os.listdir(channel) == ["totals.json"]
        assert daemon.start().value(CALLS) == 3


def test_serving_loads_no_terminal_template_or_gpu_library(channel):
    with Daemon(channel, env={"PYTHONVERBOSE": "1"}) as daemon:
        daemon.metrics()
        daemon.status()
        loaded = {
            line.split("'")[1]
            for line in daemon.log_file.read_text().splitlines()
            if line.startswith("import '")
        }
    assert "structlog" in loaded
    assert not loaded & {"rich", "jinja2", "numpy", "cuda", "pynvml", "tensorrt", "typer"}


def test_the_format_follows_accept_and_gzip_follows_accept_encoding(daemon):
    plain = daemon.get("/metrics", {"Accept-Encoding": "identity"})
    assert plain.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert not plain.body.endswith(b"# EOF\n")
    accept = "application/openmetrics-text;version=1.0.0;escaping=dots,text/plain;version=0.0.4;q=0.5"
    zipped = daemon.get("/metrics", {"Accept": accept, "Accept-Encoding": "gzip"})
    assert zipped.headers["Content-Type"] == "application/openmetrics-text; version=1.0.0; charset=utf-8"
    assert gzip.decompress(zipped.body).endswith(b"# EOF\n")


def test_slow_and_silent_clients_hold_up_no_scrape_sample_or_stop(channel):
    worker = FileWorker(channel)
    for n in range(250):
        worker.calls(1, f"{n:0>128}")  # some 4 MB a scrape, more than the sockets can hold
    with Daemon(channel) as daemon, ExitStack() as stack:
        before = daemon.value("process_resident_memory_bytes")
        for n in range(3 * MAX_CONNECTIONS):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect(("127.0.0.1", daemon.port))
            client.sendall(b"GET /metrics HTTP/1.1\r\nHost: x\r\n" + b"\r\n" * (n % 8 == 0))
        with ThreadPoolExecutor(8) as pool:
            bodies = list(pool.map(lambda _: daemon.get("/metrics").body, range(16)))
        assert {body.count(b"\ntrtmon_calls_total") for body in bodies} == {250}
        worker.calls(1, "0" * 128)
        scrape = daemon.wait_for(CALLS, 251)
        assert scrape.value("process_open_fds") < MAX_CONNECTIONS + 20
        assert scrape.value("process_resident_memory_bytes") < before + (128 << 20)
        assert daemon.stop() == 0
        assert not daemon.logs("internal_error")


def test_a_client_that_never_finishes_its_request_is_cut_off(channel):
    impatient = "import sys, trtmon.daemon.server as s, trtmon.cli.serve as c; s.EXCHANGE_SECONDS = 3; "
    prefix = (sys.executable, "-c", impatient + "c.main(sys.argv[5:])")
    with (
        Daemon(channel, prefix=prefix) as daemon,
        socket.create_connection(("127.0.0.1", daemon.port), 30) as client,
    ):
        client.sendall(b"GET /metrics HTTP/1.1\r\n")
        assert client.recv(1) == b""


@pytest.mark.parametrize("pipe", ["blocked", "non-blocking", "closed"])
def test_a_log_that_nobody_reads_holds_up_no_sample_scrape_or_stop(channel, pipe):
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writing, pipe != "non-blocking")
    with open(reading) as reader, open(writing, "w"), Daemon(channel, popen={"stderr": writing}) as daemon:
        if pipe == "closed":
            reader.close()
        for n in range(9000):
            (channel / f"{n}.seg").touch()
        eventually(lambda: daemon.value("trtmon_dropped_log_lines_total"))
        FileWorker(channel).calls(2).die()
        assert daemon.wait_for(EXITS, 1).value(CALLS) == 2
        assert daemon.stop() == 0


def test_a_workers_name_stays_text_in_the_console_log(channel):
    _worker = FileWorker(channel, "\x1b[2J\nforged")
    with Daemon(channel, log_format="console") as daemon:
        daemon.stop()
        log = daemon.log_file.read_text()
    assert "\\x1b[2J\\nforged" in log
    assert "\x1b" not in log


def test_kubernetes_service_variables_are_ignored(channel):
    with Daemon(
        channel, env={"TRTMON_PORT": "tcp://10.0.0.1:80", "TRTMON_SERVICE_HOST": "10.0.0.1"}
    ) as daemon:
        assert daemon.value("trtmon_build_info") == 1


def test_the_command_lists_serve_run_and_probe():
    listing = subprocess.run(
        [sys.executable, "-m", "trtmon", "--help"], capture_output=True, text=True
    ).stdout
    assert {"serve", "run", "probe"} <= {line.split()[0] for line in listing.splitlines() if line.strip()}
