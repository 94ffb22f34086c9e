"""Whole programs under `trtmon run`."""

import importlib.util
import statistics

import pytest

from tests.rig.cuda_app import MIB
from tests.worker.memory.child import monitored, program, published, run, snapshots

REPLAYS = """
    import time
    from tests.rig.cuda_app import *

    stream = start()
    block = check(driver.cuMemAlloc(4096))
    begin_capture(stream)
    check(driver.cuMemsetD8Async(block, 0, 4096, stream))
    graph = end_capture(stream)
    began = time.perf_counter()
    for _ in range(50_000):
        replay(graph, stream)
    print(50_000 / (time.perf_counter() - began))
"""


def finished(worker):
    return {calls.method: calls.finished for calls in worker.calls}


@pytest.mark.parametrize("leak", [False, True])
def test_the_graph_example_is_counted_and_its_leak_shows(channel, leak):
    arguments = ["examples/cuda_graph_worker.py", "--requests=5", "--pause=0", "--mib=64", *["--leak"] * leak]
    with monitored(arguments, channel, {}):
        pass
    (worker,) = snapshots(channel)
    assert finished(worker) == {"cuGraphLaunch": 5, "cuStreamSynchronize": 5}
    (used,) = (value for key, value in worker.figures.items() if key[::2] == ("graph", "used"))
    assert used // (64 * MIB) == (5 if leak else 1)


def test_the_tensorrt_example_is_counted_with_its_allocator_and_contexts(channel):
    if not importlib.util.find_spec("tensorrt"):
        pytest.skip("TensorRT is not installed")
    with monitored(["examples/tensorrt_worker.py", "--requests=20", "--pause=0.1", "--leak"], channel, {}):
        busy = published(channel, lambda it: it.figures.get(("tensorrt", "", "contexts"), 0) > 1, timeout=240)
    (worker,) = snapshots(channel)
    print(busy.figures, busy.notes, finished(worker), worker.ledgers, worker.owners, sep="\n")
    counts, ledger = finished(worker), worker.ledgers["gpu_allocator", "Allocator"]
    assert (
        counts["execute_async_v3"]
        == counts["cuStreamSynchronize"]
        == counts["create_execution_context"]
        == 20
    )
    assert counts["deserialize_cuda_engine"] == 1
    assert (busy.notes["source:graph"], busy.figures["tensorrt", "", "engines"]) == ("ok", 1)
    assert ledger.live_bytes == 0 < ledger.peak_bytes
    assert not worker.failing
    assert not [evidence for owner in worker.owners for evidence in owner.evidence if evidence.is_violation]


def test_replays_of_a_small_graph_are_all_counted_and_their_rate_is_reported(channel):
    rates = {"without": [], "with": []}
    for _ in range(3):
        rates["without"].append(float(run(REPLAYS, {})))
        with monitored(program(REPLAYS), channel, {"TRTMON_INTERVAL": "1s"}) as child:
            rates["with"].append(float(child.stdout.readline()))
        latest = max(snapshots(channel), key=lambda worker: worker.started_at)
        assert finished(latest) == {"cuGraphLaunch": 50_000, "cuStreamSynchronize": 50_000}
    for how, measured in rates.items():
        print(f"{statistics.median(measured):,.0f} replays a second {how} trtmon")
