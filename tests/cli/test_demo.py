import json
import os
import re
import signal
import socket
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest

from tests.applications import evidence, run
from tests.cli.commands import started, trtmon
from tests.daemons import Daemon, Scrape, get
from tests.support import eventually, free_port
from trtmon.daemon.families import FAMILIES
from trtmon.demo.gpu import Gpu
from trtmon.demo.stories import STORIES


def status_at(port):
    return json.loads(get(port, "/api/v1/status").body)


@contextmanager
def running(*options, **variables):
    port = free_port()
    popen = {"start_new_session": True}
    with started("demo", "--listen", f"127.0.0.1:{port}", *options, popen=popen, **variables) as demo:
        assert any(f"http://127.0.0.1:{port}/" in line for line in demo.stdout), demo.stderr.read()
        eventually(lambda: len(status_at(port)["workers"]) == len(STORIES))
        yield demo, port


def children_of(parent):
    def is_child(pid):
        return stat_of(pid)[1:2] == [str(parent)]

    return [int(name) for name in os.listdir("/proc") if name.isdigit() and is_child(name)]


def stat_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def are_gone(pids):
    return all(stat_of(pid)[:1] in ([], ["Z"]) for pid in pids)


@pytest.fixture(scope="module")
def story():
    """The status and the metrics once each fault has been caught, and the batch job has ended once."""
    with running(TRTMON_DISABLE="1", TRTMON_WORKLOAD="real", TRTMON_DISABLED_GATES="stuck_call") as (_, port):

        def told():
            status = status_at(port)
            failing = {(w["workload"], gate) for w in status["workers"] for gate in w["failing"]}
            expected = {(name, story.gate) for name, story in STORIES.items() if story.gate}
            return status if expected <= failing and status["exits"] else None

        return eventually(told, timeout=100, every=0.5), Scrape(get(port, "/metrics").body.decode())


def test_each_fault_trips_its_own_gate_and_no_other(story):
    status, _ = story
    tripped = {each["name"]: {gate for gate, n in each["trips"].items() if n} for each in status["workloads"]}
    assert tripped == {
        "simulated-healthy": set(),
        "simulated-batch": set(),
        "simulated-leak": {"memory_leak"},
        "simulated-hang": {"stuck_call"},
        "simulated-raise": {"call_failures", "closure"},
    }
    assert {(each["workload"], each["reason"]) for each in status["exits"]} == {("simulated-batch", "clean")}


def test_the_batch_job_ends_with_no_fault(channel):
    code = """
        from trtmon.demo import worker
        worker.STORIES["simulated-batch"] = worker.STORIES["simulated-batch"]._replace(lifetime=0.2)
        worker.main("simulated-batch")
        """
    snapshot = run(channel, code, launcher=[]).worker()
    assert "released" in evidence(snapshot)
    assert not evidence(snapshot, violations=True)


def test_the_leak_is_measured_at_about_its_true_rate(story):
    rate = story[1].value("trtmon_memory_leak_bytes_per_second", source="torch")
    assert rate == pytest.approx(STORIES["simulated-leak"].leak_rate, rel=0.5)


def test_simulated_calls_are_never_runtime_proof(story):
    rows = [row for each in story[0]["workloads"] if each["matrix"] for row in each["matrix"]["rows"]]
    assert {row["runtime_evidence_kind"] for row in rows if row["owners"]} == {"unproved-calls"}
    assert {row["columns"]["runtime_proof"] for row in rows} == {"unknown"}


def test_every_metric_family_has_data(story):
    names = {sample.name.removesuffix("_bucket") for sample in story[1].samples}
    assert set(FAMILIES) - names == set()


def test_no_figure_is_this_machines_own(story):
    assert story[1].value("trtmon_memory_limit_bytes", source="system") == 128 << 30
    healthy = next(each for each in story[0]["workers"] if each["workload"] == "simulated-healthy")
    assert {each["status"] for each in healthy["sources"]} == {"ok"}


def test_a_hang_ends_and_comes_again_for_days():
    hang = STORIES["simulated-hang"].hang
    age, hangs = 0.0, []
    while age < 3 * 86400:
        if wait := hang(age):
            hangs.append((age, age + wait))
        age += wait + 0.5
    assert hangs[0][0] < 5
    assert len(hangs) > 500
    assert all(100 < end - start <= 120 for start, end in hangs)
    assert all(later[0] - earlier[1] > 120 for earlier, later in pairwise(hangs))


def test_the_leak_ends_its_worker_before_any_figure_passes_its_bound():
    gpu = Gpu(0, Random(1))

    def leak_for_a_day():
        for _ in range(86400):
            gpu.leak(STORIES["simulated-leak"].leak_rate)
            for figures in (read().figures for read in gpu.sources().values()):
                order = [figures[key] for key in ("used", "used_high", "reserved", "limit") if key in figures]
                assert order == sorted(order)

    with pytest.raises(MemoryError):
        leak_for_a_day()
    device = gpu.sources()["device"]().figures
    assert device["used"] > 0.95 * device["limit"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_everything_and_removes_the_private_directory(how, channel):
    with running(TRTMON_DIR=str(channel)) as (demo, port):
        directory, children = status_at(port)["directory"]["path"], children_of(demo.pid)
        os.killpg(demo.pid, how)
        assert demo.wait(30) == 0
        assert "Traceback" not in demo.stderr.read()
    assert len(children) == 1 + len(STORIES)
    assert are_gone(children)
    assert not os.path.exists(directory)
    assert not list(channel.iterdir())  # a real daemon's directory gets no simulated worker unasked


def test_it_tells_when_a_gate_trips_and_when_that_is_over():
    with running() as (demo, port):
        assert any("FAIL closure simulated-raise/0: PoolAllocator" in line for line in demo.stdout)
        culprit = next(w for w in status_at(port)["workers"] if w["workload"] == "simulated-raise")
        os.kill(int(culprit["notes"]["pid"]), signal.SIGKILL)
        assert any("over closure simulated-raise/0" in line for line in demo.stdout)


def test_no_process_outlives_kill_9(channel):
    with running("--dir", channel) as (demo, _):
        children = children_of(demo.pid)
        os.kill(children[-1], signal.SIGSTOP)
        demo.kill()
        assert len(children) == 1 + len(STORIES)
        eventually(lambda: are_gone(children))


def test_workers_only_publishes_for_a_daemon_elsewhere_and_replaces_the_dead(channel):
    with Daemon(channel) as daemon, started("demo", "--workers-only", TRTMON_DIR=str(channel)) as demo:
        daemon.wait_for("trtmon_workers", len(STORIES), state="live")
        healthy = next(w for w in daemon.status()["workers"] if w["workload"] == "simulated-healthy")
        os.kill(int(healthy["notes"]["pid"]), signal.SIGKILL)
        daemon.wait_for("trtmon_worker_exits_total", 1, reason="killed")
        daemon.wait_for("trtmon_workers", 1, state="live", workload="simulated-healthy")
        demo.terminate()
        assert demo.wait(30) == 0
        assert (
            daemon.wait_for("trtmon_workers", None).value("trtmon_worker_exits_total", reason="killed") == 1
        )


def test_a_taken_port_gives_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = trtmon("demo", "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r".*cannot listen.*--listen.*\n", result.stderr)


def test_another_daemon_on_the_port_is_not_taken_for_the_demos(channel):
    with Daemon(channel) as daemon:
        result = trtmon("demo", "--listen", daemon.listen)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)


@pytest.mark.parametrize(
    "options", [("--listen", "nowhere"), ("--listen", "127.0.0.1:0"), ("--workers-only", "--dir", __file__)]
)
def test_a_bad_option_gives_one_line_that_names_it(options):
    result = trtmon("demo", *options)
    assert result.returncode
    assert re.fullmatch(f"trtmon demo: .*{options[-2]}.*\n", result.stderr)
