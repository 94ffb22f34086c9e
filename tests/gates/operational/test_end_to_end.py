"""A real worker for each fault, and for each thing that only looks like one."""

import signal

import pytest

from tests.gates.operational.services import running
from tests.support import eventually

PRELUDE = """
import itertools, math, time
import standin, tensorrt as trt
from cuda.bindings import driver
from tests.rig import cuda_control
from tests.rig.cuda_app import MIB, allocating_graph, check, replay, start

stream = start()
runtime = trt.Runtime(trt.Logger())
engine = runtime.deserialize_cuda_engine(standin.plan("resnet"))
context = engine.create_execution_context()
kept = []
for turn in itertools.count():
    time.sleep(0.1)
    {work}
    context.execute_async_v3(0)
    check(driver.cuStreamSynchronize(stream))
"""
# What each worker does at each turn, and the gate and subject that this must trip.
FAULTS = {
    "contexts": ("kept.append(engine.create_execution_context())", "memory_leak", "contexts"),
    "malloc": ("check(driver.cuMemAlloc(2 * MIB))", "memory_leak", "unattributed"),
    "graphs": ("replay(allocating_graph(stream, 2 * MIB, frees=False)[0], stream)", "memory_leak", "graph"),
    "host": ("kept.append(b'x' * (MIB // 2) if turn < 600 else None)", "memory_leak", "host"),
    "enqueue": ("standin.configure(enqueue_seconds=math.inf)", "stuck_call", "execute_async_v3"),
    "wait": ("cuda_control.hang()", "stuck_call", "cuStreamSynchronize"),
    "fatal": ("standin.configure(enqueue_fails=1)", "call_failures", "execute_async_v3"),
}
HEALTHY = {
    "first": "turn or check(driver.cuMemAlloc(14 * MIB)); engine.create_execution_context()",
    "gil": "standin.configure(context_gil_seconds=8 * (turn == 5)); engine.create_execution_context()",
    "stopped": "pass",
}


@pytest.fixture(scope="module")
def service():
    """The daemon, and the workers by workload."""
    works = {name: fault[0] for name, fault in FAULTS.items()} | HEALTHY
    programs = {name: PRELUDE.format(work=work) for name, work in works.items()}
    with running(programs, stuck_after="5s", stale_after="5s", failure_window="2s", leak_window="8s") as both:
        yield both


@pytest.mark.parametrize("workload", FAULTS)
def test_each_fault_trips_its_gate_with_its_subject_and_fails_the_probe(service, workload):
    daemon, _ = service
    _, gate, subject = FAULTS[workload]
    daemon.wait_for("trtmon_gate_failing", 1, timeout=60, workload=workload, gate=gate, subject=subject)
    assert daemon.get(f"/probe?gate={gate}&workload={workload}").code == 503


def test_a_leak_on_the_gpu_has_a_time_to_exhaustion(service):
    daemon, _ = service
    assert eventually(lambda: daemon.value("trtmon_memory_exhaustion_seconds", workload="malloc")) > 0


@pytest.mark.parametrize("workload", ["first", "gil"])
def test_a_first_contexts_memory_and_a_load_that_holds_the_gil_trip_nothing(service, workload):
    daemon, _ = service
    daemon.wait_for("trtmon_gate_failing", 0, timeout=60, workload=workload, gate="memory_leak")
    assert not daemon.value("trtmon_gate_trips_total", workload=workload)
    assert not daemon.value("trtmon_worker_exits_total", workload=workload)


def test_a_stopped_worker_is_stale_until_it_is_continued(service):
    daemon, workers = service
    for how, failing in ((0, 0), (signal.SIGSTOP, 1), (signal.SIGCONT, 0)):
        workers["stopped"].send_signal(how)
        daemon.wait_for("trtmon_gate_failing", failing, workload="stopped", gate="stale_worker")
