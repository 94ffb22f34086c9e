"""What the daemon logs and exports as real workers live, hang and die."""

import signal
from datetime import datetime

import pytest

from tests.daemon.parts import CALLS, EXITS, REJECTED, TRIPS, FileWorker, Process, Stepped
from tests.daemons import Daemon
from tests.rig import cuda, tensorrt
from tests.support import eventually
from trtmon.daemon import watched, workload
from trtmon.gates.operational import Judge

GIB = 1 << 30
USED = "trtmon_memory_used_bytes"

HOLD = """
trtmon.attach()
from tests.rig import cuda_app, cuda_control
stream = cuda_app.start()
block = cuda_app.check(cuda_app.driver.cuMemAllocAsync({size}, stream))
"""
CRASHING_ALLOCATOR = """
trtmon.attach()
import ctypes, resource, standin, tensorrt
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
class Pool(tensorrt.IGpuAllocator):
    def allocate(self, size, alignment, flags):
        Pool.next = getattr(Pool, "next", 0) + 65536
        return Pool.next
    def deallocate(self, address):
        ctypes.string_at(0)
runtime = tensorrt.Runtime(tensorrt.Logger())
runtime.gpu_allocator = pool = Pool()
blocks = [standin.allocate(runtime, 4096) for _ in range(3)]
"""


def test_a_segfault_inside_deallocate_is_one_line_with_the_call_and_the_last_figures(channel, daemon):
    with Process(channel, env=tensorrt.environment("10.16")) as worker:
        worker.run(CRASHING_ALLOCATOR)
        daemon.wait_for("trtmon_allocator_live_bytes", 3 * 4096)
        worker.send("standin.deallocate(runtime, blocks[0])")
        assert worker.popen.wait() == -signal.SIGSEGV
    scrape = daemon.wait_for(EXITS, 1, reason="killed", busy="true")
    daemon.wait_for_log("worker_exited")
    (line,) = daemon.logs("worker_exited")
    assert (line["level"], line["in_flight"]) == ("warning", ["Pool.deallocate"])
    assert line["memory"]["ledger/Pool/live"] >= 2 * 4096
    assert line["memory"]["host/used"] > 0
    assert scrape.value(CALLS, method="allocate") == 3
    assert not [sample for sample in scrape.samples if "worker" in sample.labels]


def test_two_workers_on_one_gpu_are_both_exported_and_the_device_once(channel, daemon, tmp_path):
    env = cuda.environment(machine=tmp_path / "machine")
    with Process(channel, "small", env) as small, Process(channel, "large", env) as large:
        small.run(HOLD.format(size=GIB))
        large.run(HOLD.format(size=3 * GIB))
        daemon.wait_for(USED, GIB + cuda.CONTEXT_BYTES, source="process", workload="small")
        daemon.wait_for(USED, 3 * GIB + cuda.CONTEXT_BYTES, source="process", workload="large")
        scrape = daemon.wait_for(USED, 4 * GIB + 2 * cuda.CONTEXT_BYTES, source="device")
        assert [s.labels for s in scrape.series(USED, source="device")] == [
            {"source": "device", "gpu_uuid": cuda.uuid(0)}
        ]


def test_when_nvml_fails_its_series_vanish_one_line_says_so_and_the_rest_goes_on(channel, daemon):
    with Process(channel, env=cuda.environment()) as worker:
        worker.run(HOLD.format(size=GIB))
        daemon.wait_for(USED, GIB + cuda.CONTEXT_BYTES, source="process")
        worker.run("cuda_control.fail_nvml(999)")
        daemon.wait_for("trtmon_source_status", 1, source="device", status="error")
        daemon.next_sample()
        scrape = daemon.metrics()
        assert [scrape.value(USED, source=source) for source in ("process", "device", "pool")] == [
            None,
            None,
            GIB,
        ]
        (line,) = daemon.logs("sources_changed")
        assert line["level"] == "warning"
        assert {source: text.split(":")[0] for source, text in line["sources"].items()} == dict.fromkeys(
            ("process", "device", "unattributed"), "error"
        )


@pytest.mark.parametrize(
    "hang",
    ["time.sleep(60)", "ctypes.PyDLL(None).sleep(60)", "os.kill(os.getpid(), signal.SIGSTOP)"],
    ids=["waiting", "holding the GIL", "stopped"],
)
def test_a_stuck_call_fails_its_gate_in_the_first_sample_past_its_deadline(channel, daemon, hang):
    with Process(channel) as worker:
        worker.send(f"import ctypes, signal\nwith trtmon.span('infer', stuck_after=0.6): {hang}")
        seen = set()

        def is_failing():
            scrape = daemon.metrics()
            if age := scrape.value("trtmon_oldest_call_age_seconds"):
                seen.add((age > 0.6, scrape.value("trtmon_gate_failing", gate="stuck_call")))
            return scrape.value("trtmon_gate_failing", gate="stuck_call", subject="infer")

        eventually(is_failing)
        assert seen - {(False, 0)} == {(True, 1)}, "in every sample, it fails exactly when the call is late"
        daemon.next_sample()
        (line,) = daemon.logs("gate_changed", gate="stuck_call")
        assert (line["state"], line["blockers"][0].split(":")[0]) == ("failing", "infer")
        assert line["next_work_item"]
        assert daemon.value(TRIPS) == 1
        assert daemon.get("/-/healthy").code == daemon.get("/-/ready").code == 200


def test_a_stopped_worker_is_stale_and_never_dead(channel):
    with Daemon(channel, stale_after="2s") as daemon, Process(channel) as worker:
        worker.run("calls(1)")
        worker.popen.send_signal(signal.SIGSTOP)
        assert daemon.wait_for("trtmon_workers", 1, state="stale").value(EXITS) == 0
        worker.popen.send_signal(signal.SIGCONT)
        daemon.wait_for("trtmon_workers", 1, state="live")
        daemon.wait_for_log("gate_changed", gate="stale_worker", state="passing", was="failing")


def test_a_stopped_worker_is_stale_with_that_gate_off_too(channel):
    with (
        Daemon(channel, stale_after="1s", disabled_gates="stale_worker") as daemon,
        Process(channel) as worker,
    ):
        worker.run("calls(1)")
        worker.popen.send_signal(signal.SIGSTOP)
        assert daemon.wait_for("trtmon_workers", 1, state="stale").value("trtmon_workers", state="live") == 0
        assert [(each["state"], each["failing"]) for each in daemon.status()["workers"]] == [("stale", [])]


def test_a_restart_amid_failing_calls_counts_no_second_trip(channel):
    worker = FileWorker(channel)
    with Stepped(channel, failure_window="200ms") as daemon:

        def is_failing():
            worker.calls(10, failure="exception")
            return daemon.value("trtmon_gate_failing", gate="call_failures")

        eventually(is_failing)
        daemon.restart()
        eventually(is_failing)
        assert daemon.value(TRIPS, gate="call_failures") == 1


@pytest.mark.parametrize(
    ("code", "reason", "error"),
    [("sys.exit()", "clean", None), ("\nraise MemoryError('secret')", "error", "MemoryError at app.py:2")],
)
def test_a_workers_arrival_and_exit_are_logged_with_the_reason(channel, daemon, code, reason, error):
    with Process(channel) as worker:
        worker.run("calls(1)")
        arrival = daemon.wait_for_log("worker_arrived", workload="svc", worker=0, pid=str(worker.popen.pid))
        worker.send(code)
        line = daemon.wait_for_log("worker_exited", id=arrival["id"])
    assert (line["reason"], line["error"]) == (reason, error)
    assert datetime.fromisoformat(line["timestamp"].replace("Z", "+00:00")).tzinfo
    assert daemon.status()["exits"][0]["error"] == error
    assert "secret" not in daemon.log_file.read_text()


def test_only_a_series_first_failure_is_logged(channel, stepped):
    worker = FileWorker(channel)
    for _ in range(3):
        worker.calls(2, failure="exception")
        stepped.monitor.sample()
    worker.calls(1, "at_exit", failure="exception").die("clean")
    stepped.monitor.sample()
    assert [(line["method"], line["error"]) for line in stepped.logs("call_failed")] == [
        ("infer", "ValueError at app.py:3"),
        ("at_exit", "ValueError at app.py:3"),
    ]


def test_closure_is_reviewed_and_logged_only_when_evidence_changes(channel, stepped, monkeypatch):
    reviews = []
    for module in (watched, workload):
        monkeypatch.setattr(module, "review", lambda *a, real=module.review: reviews.append(a) or real(*a))
    _healthy, faulty = FileWorker(channel), FileWorker(channel)
    faulty.evidence("gpu_allocator", "Pool", "registered", detail="IGpuAllocator")
    for _ in range(3):
        reviews.clear()
        faulty.evidence("gpu_allocator", "Pool", "double_free", "deallocate", "app.py:7")
        faulty.calls(1)
        scrape = stepped.metrics()
    assert not reviews
    assert [s.value for s in scrape.series("trtmon_gate_failing", gate="closure") if s.value] == [1]
    (line,) = stepped.logs("safety_gate_changed", state="failing")
    assert "app.py:7" in line["blockers"][0]
    assert "create_destroy_symmetric" in stepped.logs("closure_changed")[-1]["blocked"]
    faulty.die()
    assert stepped.value("trtmon_closure_columns", state="blocked") == 0, "they leave with their worker"
    assert stepped.logs("worker_exited")[0]["violations"] == ["Pool.deallocate: double_free"]


def test_a_worker_that_breaks_a_gate_is_rejected_and_the_others_are_served(channel, stepped, monkeypatch):
    real = Judge.judge
    monkeypatch.setattr(
        Judge, "judge", lambda judge, s, *a: 1 / 0 if s.workload == "odd" else real(judge, s, *a)
    )
    _workers = FileWorker(channel, "odd").calls(1), FileWorker(channel).calls(2)
    for _ in range(3):
        eventually(
            lambda before=stepped.monitor.now: stepped.monitor.sample() or stepped.monitor.now > before + 0.03
        )
        scrape = stepped.metrics()
        assert [scrape.value(name) for name in (CALLS, REJECTED, "trtmon_workers")] == [3, 1, 1]
    assert len(stepped.logs("segment_rejected")) == 1
