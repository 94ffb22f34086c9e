"""Graph memory, the stream-ordered pool and the choice of devices, through the real cuda-python."""

import os

import pytest
from cuda.bindings import driver

from tests.rig import cuda, cuda_app, cuda_control
from tests.rig.cuda_app import GIB, MIB, check
from tests.worker.memory.child import on_stand_ins, run
from tests.worker.memory.probe import Probe
from trtmon.worker.memory import note_current_device

GPU = cuda.uuid(0)


def counters(used, used_high, reserved, reserved_high):
    return {"used": used, "used_high": used_high, "reserved": reserved, "reserved_high": reserved_high}


@on_stand_ins()
def test_graph_figures_follow_a_graphs_life():
    stream, probe = cuda_app.start(), Probe()

    def figures():
        return probe.sample().figures("graph", GPU)

    graph, _ = cuda_app.allocating_graph(stream, 8 * MIB)
    assert figures() == counters(0, 0, 0, 0) | {"ordinal": 0}
    cuda_app.replay(graph, stream)
    assert figures()["used"] == figures()["reserved"] == 8 * MIB
    check(driver.cuGraphExecDestroy(graph))
    check(driver.cuDeviceGraphMemTrim(0))
    assert figures() == counters(0, 8 * MIB, 0, 8 * MIB) | {"ordinal": 0}
    used_high = driver.CUgraphMem_attribute.CU_GRAPH_MEM_ATTR_USED_MEM_HIGH
    check(driver.cuDeviceSetGraphMemAttribute(0, used_high, driver.cuuint64_t(0)))
    assert figures() == counters(0, 0, 0, 8 * MIB) | {"ordinal": 0}


@pytest.mark.parametrize(("values", "reads"), [((1, 2, 3, 5 << 32), 4), ((2, 1, 3, 4), 8), ((1, 2, 4, 3), 8)])
@on_stand_ins()
def test_counters_are_published_as_read_after_one_retry_on_an_inversion(values, reads):
    cuda_app.start()
    cuda_control.set_graph_memory(*values)
    assert Probe().sample().figures("graph", GPU) == counters(*values) | {"ordinal": 0}
    assert cuda_control.calls()["cuDeviceGetGraphMemAttribute"] == reads


@on_stand_ins()
def test_a_pool_that_is_empty_at_each_sample_still_shows_its_peak():
    stream, probe = cuda_app.start(), Probe()
    for size in (GIB, 3 * GIB, 2 * GIB):
        check(driver.cuMemFreeAsync(check(driver.cuMemAllocAsync(size, stream)), stream))
        check(driver.cuStreamSynchronize(stream))
        assert probe.sample().figures("unattributed", GPU) == {"used": cuda.CONTEXT_BYTES}
    assert probe.figures("pool", GPU) == counters(0, 3 * GIB, 0, 3 * GIB)


@on_stand_ins()
def test_a_pool_that_was_made_current_is_added_to_the_default_one():
    stream = cuda_app.start()
    check(driver.cuMemAllocAsync(MIB, stream))
    check(driver.cuDeviceSetMemPool(0, check(driver.cuMemPoolCreate(driver.CUmemPoolProps()))))
    check(driver.cuMemAllocAsync(2 * MIB, stream))
    check(driver.cuMemFreeAsync(check(driver.cuMemAllocAsync(4 * MIB, stream)), stream))
    assert Probe().sample().figures("pool", GPU) == counters(3 * MIB, 7 * MIB, 7 * MIB, 7 * MIB)


@pytest.mark.parametrize(
    ("function", "code", "source", "status"),
    [
        ("cuDeviceGetGraphMemAttribute", 999, "graph", "error: CUDA_ERROR_UNKNOWN"),
        ("cuDeviceGetGraphMemAttribute", 717, "graph", "error: CUDA error 717"),
        ("cuDeviceGetDefaultMemPool", 801, "pool", "unsupported: CUDA_ERROR_NOT_SUPPORTED"),
        ("cuMemPoolGetAttribute", 700, "pool", "error: CUDA_ERROR_ILLEGAL_ADDRESS"),
    ],
)
@on_stand_ins()
def test_a_failing_query_hides_only_its_own_source_until_it_recovers(function, code, source, status):
    cuda_app.start()
    probe = Probe().sample()
    healthy = probe.figures(source, GPU)
    cuda_control.fail(function, code)
    assert (probe.sample().status(source), probe.gpus(source)) == (status, set())
    assert all(probe.gpus(other) == {GPU} for other in {"graph", "pool", "process"} - {source})
    cuda_control.fail(function, 0)
    assert (probe.sample().status(source), probe.figures(source, GPU)) == ("ok", healthy)


@on_stand_ins({"CUDA_VISIBLE_DEVICES": "2,0"}, gpus=3)
def test_gpus_are_told_apart_by_uuid_whatever_their_ordinals():
    for ordinal, size in enumerate((MIB, GIB)):
        cuda_app.start(ordinal)
        check(driver.cuMemAlloc(size))
    probe = Probe().sample()
    for gpu, ordinal, size in ((2, 0, MIB), (0, 1, GIB)):
        assert probe.figures("graph", cuda.uuid(gpu))["ordinal"] == ordinal
        assert probe.figures("process", cuda.uuid(gpu)) == {"used": cuda.CONTEXT_BYTES + size}
        assert probe.snapshot.notes[f"gpu:{cuda.uuid(gpu)}"] == f"Stand-in GPU {gpu}"


@on_stand_ins(gpus=2)
def test_a_gpu_is_dropped_when_its_primary_context_is_released():
    cuda_app.start(0), cuda_app.start(1)
    note_current_device()
    probe = Probe().sample()
    assert len(probe.gpus("graph")) == 2
    check(driver.cuDevicePrimaryCtxRelease(1))
    assert probe.sample().gpus("graph") == probe.gpus("process") == {GPU}
    assert "query with no context" not in cuda_control.calls()


@on_stand_ins(gpus=2)
def test_a_context_of_the_applications_own_is_found_from_inside_a_call():
    cuda_control.create_context(1)
    probe = Probe()
    assert probe.sample().status("graph") == "idle"
    note_current_device()
    assert probe.sample().gpus("graph") == {cuda.uuid(1)}


@pytest.mark.parametrize(
    ("listed", "gpus"), [("1", [1]), (" 2, 1,", [1, 2]), (f"{cuda.uuid(2)},{cuda.uuid(7)}", [2]), ("", [0])]
)
@on_stand_ins(gpus=3)
def test_an_explicit_list_replaces_detection(listed, gpus):
    os.environ["TRTMON_DEVICES"] = listed
    cuda_app.start(0)
    assert Probe().sample().gpus("graph") == set(map(cuda.uuid, gpus))


@pytest.mark.parametrize("listed", ["5", "-1", "first"])
@on_stand_ins()
def test_a_list_that_matches_no_gpu_is_an_error_that_names_the_variable(listed):
    os.environ["TRTMON_DEVICES"] = listed
    cuda_app.start()
    probe = Probe().sample()
    assert probe.status("graph").startswith("error: TRTMON_DEVICES")
    assert probe.status("host") == "ok"


def test_without_cuda_python_the_status_says_so_and_the_applications_cuda_module_is_not_run(tmp_path):
    (tmp_path / "cuda.py").write_text("import os; os._exit(9)")
    code = f"""
        import sys
        from tests.rig import cuda_control
        from tests.worker.memory.probe import Probe
        from trtmon.worker.memory import note_current_device

        sys.path.insert(0, {str(tmp_path)!r})
        cuda_control.create_context()
        note_current_device()
        probe = Probe().sample()
        print(*map(probe.status, ["graph", "pool", "process", "unattributed"]), sep="|")
    """
    assert run(code, cuda.environment()) == "missing: cuda-bindings|missing: cuda-bindings|ok|ok\n"
