"""trtmon's figures against the driver's and PyTorch's own."""

import time

import pytest
from cuda.bindings import driver

import trtmon
from tests.rig import cuda_app
from tests.rig.cuda_app import MIB, check
from tests.worker.memory.child import in_child, run, snapshots
from tests.worker.memory.probe import Probe

SIZE = 64 * MIB
FIELDS = ("used", "used_high", "reserved", "reserved_high")  # in the order of the driver's attributes


def figures(probe, source):
    (gpu,) = probe.sample().gpus("graph")
    return probe.figures(source, gpu)


@in_child()
def test_graph_figures_equal_the_drivers_at_each_step_of_a_graphs_life():
    stream, probe = cuda_app.start(), Probe()
    attributes = [driver.CUgraphMem_attribute(n) for n in range(4)]

    def after(step):
        values = (int(check(driver.cuDeviceGetGraphMemAttribute(0, each))) for each in attributes)
        expected = dict(zip(FIELDS, values, strict=True))
        print(f"after {step}: {expected}")
        assert figures(probe, "graph") == expected | {"ordinal": 0}
        assert expected["used"] <= expected["used_high"]
        assert expected["reserved"] <= expected["reserved_high"]
        return expected

    cuda_app.begin_capture(stream)
    block = check(driver.cuMemAllocAsync(SIZE, stream))
    graph = check(driver.cuStreamEndCapture(stream))
    assert after("capture")["used"] == 0
    executable = check(driver.cuGraphInstantiate(graph, 0))
    after("instantiate")
    cuda_app.replay(executable, stream)
    assert after("launch")["used"] >= SIZE
    check(driver.cuMemFreeAsync(block, stream))
    check(driver.cuStreamSynchronize(stream))
    assert after("free")["reserved"] >= SIZE
    check(driver.cuGraphExecDestroy(executable))
    check(driver.cuGraphDestroy(graph))
    after("destroy")
    check(driver.cuDeviceGraphMemTrim(0))
    trimmed = after("trim")
    assert trimmed["reserved"] == 0
    assert trimmed["reserved_high"] >= SIZE
    for high in attributes[1::2]:
        check(driver.cuDeviceSetGraphMemAttribute(0, high, driver.cuuint64_t(0)))
    assert after("reset") == dict.fromkeys(FIELDS, 0)


@in_child()
def test_one_processs_graph_memory_is_zero_to_another():
    stream = cuda_app.start()
    cuda_app.replay(cuda_app.allocating_graph(stream, SIZE, frees=False)[0], stream)
    assert figures(Probe(), "graph")["used"] >= SIZE
    other = f"from {__name__} import *; cuda_app.start(); print(max(figures(Probe(), 'graph').values()))"
    assert float(run(other, {})) == 0


@in_child()
def test_the_pool_shrinks_at_a_synchronisation_and_keeps_its_peak():
    stream, probe = cuda_app.start(), Probe()
    block = check(driver.cuMemAllocAsync(SIZE, stream))
    assert figures(probe, "pool")["used"] == SIZE
    check(driver.cuMemFreeAsync(block, stream))
    check(driver.cuStreamSynchronize(stream))
    pool = figures(probe, "pool")
    assert (pool["used"], pool["reserved"], pool["used_high"]) == (0, 0, SIZE)


@in_child()
def test_nvml_knows_the_gpu_by_our_uuid_and_only_plain_allocations_are_unattributed():
    stream, probe = cuda_app.start(), Probe()

    def use_both_pools(size):
        check(driver.cuMemAllocAsync(size, stream))
        cuda_app.replay(cuda_app.allocating_graph(stream, size, frees=False)[0], stream)

    use_both_pools(MIB)  # so that the driver has made whatever it needs for them
    before = figures(probe, "unattributed")
    print(probe)
    assert probe.status("device") in ("ok", "unsupported: NVML_ERROR_NOT_SUPPORTED")
    if not before:  # as under a driver that lists host PIDs
        assert probe.status("process").startswith("unsupported")
        return
    use_both_pools(8 * SIZE)
    check(driver.cuMemAlloc(4 * SIZE))
    assert figures(probe, "unattributed")["used"] - before["used"] == pytest.approx(4 * SIZE, abs=SIZE / 2)


@pytest.mark.parametrize("backend", ["native", "cudaMallocAsync"])
def test_pytorch_graphs_survive_the_sampler_and_show_in_their_pool(backend, channel):
    check_for_cuda = (
        "import importlib.util as u; print(u.find_spec('torch') and __import__('torch').version.cuda)"
    )
    if run(check_for_cuda, {}).strip() == "None":
        pytest.skip("a CUDA build of PyTorch is not installed")
    code = f"from {__name__} import capture_with_pytorch; capture_with_pytorch({backend!r})"
    variables = {"PYTORCH_CUDA_ALLOC_CONF": f"backend:{backend}", "TRTMON_INTERVAL": "10ms"}
    print(run(code, variables | {"TRTMON_DIR": str(channel)}))
    (worker,) = snapshots(channel)
    finished = {calls.method: calls.finished for calls in worker.calls if calls.owner == "torch"}
    assert finished["replay"] == 3
    assert finished["synchronize"] >= 3  # PyTorch adds its own around a capture


def capture_with_pytorch(backend):
    import torch

    trtmon.attach()
    assert torch.cuda.get_allocator_backend() == backend
    source, graph, probe = torch.ones(SIZE // 4, device="cuda"), torch.cuda.CUDAGraph(), Probe()
    (source * 2).sum().item()  # loads the kernels
    with torch.cuda.graph(graph):
        result = source * 2
        assert probe.sample().status("pool") == "ok"
        time.sleep(0.2)  # for passes of the real sampler too
    for _ in range(3):
        graph.replay()
    torch.cuda.current_stream().synchronize()
    torch.cuda.current_stream().record_event().synchronize()
    torch.cuda.synchronize()
    assert result[0].item() == 2
    print(probe.sample())
    if backend == "native":
        own = figures(probe, "torch")
        assert (own["used"], own["reserved"]) == (torch.cuda.memory_allocated(), torch.cuda.memory_reserved())
        assert figures(probe, "graph")["used"] == 0
        if "reserved_bytes_by_private_pools" in torch.cuda.memory_stats_as_nested_dict():
            assert SIZE <= figures(probe, "torch_graphs")["reserved"] < own["reserved"]
    else:
        assert figures(probe, "graph")["used"] >= SIZE
        assert figures(probe, "pool")["used"] >= SIZE
        assert not probe.gpus("torch")
