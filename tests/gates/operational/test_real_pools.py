"""The memory gates, on figures that real workers read through cuda-python and nvidia-ml-py."""

import pytest

from tests.gates.operational.services import running, verdict
from tests.rig import cuda
from tests.support import eventually

MIB = 1 << 20
GIB = 1 << 30
GPU = cuda.uuid(0)

PRELUDE = """
import itertools, time
from cuda.bindings import driver
from tests.rig.cuda_app import GIB, MIB, allocating_graph, check, replay, start

stream = start()

def take(size):
    return check(driver.cuMemAllocAsync(size, stream))

def give(block):
    check(driver.cuMemFreeAsync(block, stream))
    check(driver.cuStreamSynchronize(stream))
"""
RELOADS = """
for _ in itertools.count():
    model = take(GIB)
    time.sleep(0.5)
    give(model)
    {left_behind}
    time.sleep(0.5)
"""
BURSTS = """
for size in itertools.cycle((GIB, 3 * GIB, 2 * GIB)):
    give(take(size))
    time.sleep(0.1)
"""
RECAPTURES = """
pool = check(driver.cuDeviceGetDefaultMemPool(0))
keep = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
check(driver.cuMemPoolSetAttribute(pool, keep, driver.cuuint64_t(2**64 - 1)))
for turn in range(1, 65):
    graph, _ = allocating_graph(stream, turn * 16 * MIB)
    replay(graph, stream)
    check(driver.cuGraphExecDestroy(graph))
    give(take(turn * 32 * MIB))
    time.sleep(0.15)
time.sleep(600)
"""
# PyTorch's CPU build lacks only the allocator, so this one takes its reserve from the driver.
WARM_UP = """
import torch

def statistics(device):
    used, held = ({{"all": {{"current": size, "peak": size}}}} for size in (MIB, reserved))
    return {{"allocated_bytes": used, "reserved_bytes": held, "num_alloc_retries": 0, "num_ooms": 0}}

reserved = 0
torch._C._cuda_memoryStats = statistics
torch._C._cuda_getAllocatorBackend = lambda: "native"
torch.cuda._initialized = True
while reserved < {reserve}:
    give(take(MIB))
    check(driver.cuMemAlloc(256 * MIB))
    reserved += 256 * MIB
    time.sleep(0.03)
time.sleep(600)
"""
PROGRAMS = {
    "rising": RELOADS.format(left_behind="take(40 * MIB)"),
    "level": RELOADS.format(left_behind=""),
    "bursts": BURSTS,
    "recaptures": RECAPTURES,
}


@pytest.fixture(scope="module")
def daemon():
    with running({name: PRELUDE + work for name, work in PROGRAMS.items()}, leak_window="8s") as (daemon, _):
        yield daemon


def assert_nothing_trips_in_two_windows(daemon, workload):
    """Each of these workers synchronises at least once a second, so its count is a clock for the wait."""
    waits = {"level": 17, "bursts": 170, "recaptures": 128}[workload]
    eventually(
        lambda: (
            (daemon.value("trtmon_calls_total", workload=workload, method="cuStreamSynchronize") or 0)
            >= waits
        ),
        90,
    )
    daemon.wait_for("trtmon_gate_failing", 0, workload=workload, gate="memory_leak")
    assert not daemon.value("trtmon_gate_trips_total", workload=workload)


def test_reloads_are_a_leak_only_if_their_troughs_rise(daemon):
    daemon.wait_for("trtmon_gate_failing", 1, 60, workload="rising", gate="memory_leak", subject="pool")
    assert_nothing_trips_in_two_windows(daemon, "level")
    assert daemon.value("trtmon_memory_used_high_bytes", workload="level", source="pool") == GIB


def test_a_pool_that_is_empty_between_bursts_exports_its_peak_and_is_no_leak(daemon):
    assert_nothing_trips_in_two_windows(daemon, "bursts")
    pool = {"workload": "bursts", "source": "pool", "gpu_uuid": GPU}
    scrape = daemon.wait_for("trtmon_memory_used_bytes", 0, **pool)
    assert scrape.value("trtmon_memory_used_high_bytes", **pool) == 3 * GIB
    assert scrape.value("trtmon_memory_reserved_high_bytes", **pool) == 3 * GIB


def test_recaptures_give_each_pools_idle_reserve_with_its_trim_and_no_leak(daemon):
    advice = (
        f"graph has 1.0 GiB of idle reserve on {GPU}; cuDeviceGraphMemTrim returns it. "
        f"pool has 2.0 GiB of idle reserve on {GPU}; cuMemPoolTrimTo returns it."
    )
    assert_nothing_trips_in_two_windows(daemon, "recaptures")
    eventually(lambda: verdict(daemon, "recaptures", "graph_memory")["next_work_item"] == advice)


@pytest.mark.torch
def test_a_pytorch_reserve_that_nears_the_device_in_warm_up_fails_headroom_with_graph_counters_at_zero():
    reserve = 15 * GIB + 256 * MIB  # with the context, 97% of the device
    with running({"warm": PRELUDE + WARM_UP.format(reserve=reserve)}) as (daemon, _):
        daemon.wait_for("trtmon_memory_reserved_bytes", reserve, 90, source="torch")
        daemon.wait_for("trtmon_memory_used_bytes", reserve + cuda.CONTEXT_BYTES, source="process")
        scrape = daemon.wait_for("trtmon_gate_failing", 1, gate="memory_headroom", subject="device")
        assert scrape.value("trtmon_graph_memory_reserved_high_bytes") == 0
        assert scrape.value("trtmon_gate_trips_total") == 1
