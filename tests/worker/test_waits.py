import pytest

from tests.rig import cuda
from tests.worker.memory.child import (
    monitored,
    proceed,
    program,
    published,
    run,
    snapshots,
)

with_torch = pytest.mark.torch


def counts(channel):
    """(finished, failures) by owner and method."""
    (worker,) = snapshots(channel)
    assert {calls.family for calls in worker.calls} == {"cuda"}
    return {
        (calls.owner, calls.method): (calls.finished, {why: n for why, n in calls.failures.items() if n})
        for calls in worker.calls
    }


def counts_of(code, channel, *arguments):
    with monitored([*program(code), *arguments], channel, cuda.environment()):
        pass
    return counts(channel)


def test_replays_and_waits_in_the_driver_api_are_counted_and_an_error_code_is_a_failure(channel):
    code = """
        from cuda.bindings.driver import cuStreamSynchronize
        from tests.rig import cuda_control
        from tests.rig.cuda_app import *

        stream = start()
        graph, _ = allocating_graph(stream, MIB)
        for _ in range(3):
            replay(graph, stream)
        check(driver.cuEventSynchronize(check(driver.cuEventCreate(0))))
        check(driver.cuCtxSynchronize())
        cuda_control.fail("cuStreamSynchronize", 700)
        assert cuStreamSynchronize(hStream=stream) == (driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS,)
        try:
            driver.cuGraphLaunch()
        except TypeError:
            pass
    """
    assert counts_of(code, channel) == {
        ("cuda-python", "cuGraphLaunch"): (4, {"exception": 1}),
        ("cuda-python", "cuStreamSynchronize"): (4, {"cuda_error": 1}),
        ("cuda-python", "cuEventSynchronize"): (1, {}),
        ("cuda-python", "cuCtxSynchronize"): (1, {}),
    }


def test_the_runtime_api_is_counted(channel):
    code = """
        from cuda.bindings import runtime

        # The runtime needs more of a driver than the stand-in has, so each of these fails.
        assert runtime.cudaDeviceSynchronize()[0]
        assert runtime.cudaStreamSynchronize(0)[0]
        assert runtime.cudaEventSynchronize(0)[0]
        assert runtime.cudaGraphLaunch(0, 0)[0]
    """
    names = ("cudaDeviceSynchronize", "cudaStreamSynchronize", "cudaEventSynchronize", "cudaGraphLaunch")
    assert counts_of(code, channel) == {("cuda-python", name): (1, {"cuda_error": 1}) for name in names}


def test_a_call_through_the_old_module_name_counts_once(channel, tmp_path):
    (tmp_path / "cuda.py").write_text("from cuda.bindings.driver import *")  # as in cuda-python 12
    code = """
        import sys, cuda
        cuda.__path__ = [*cuda.__path__, sys.argv[1]]
        from cuda import cuda
        from tests.rig import cuda_app

        cuda_app.check(cuda.cuStreamSynchronize(cuda_app.start()))
    """
    assert counts_of(code, channel, tmp_path) == {("cuda-python", "cuStreamSynchronize"): (1, {})}


def test_a_function_imported_before_attach_is_counted_and_looks_the_same(channel):
    code = """
        import importlib.util, inspect, pickle, sys, types
        from cuda.bindings.driver import cuStreamSynchronize as wait
        from tests.rig import cuda_app

        lazy = importlib.util.module_from_spec(spec := importlib.util.find_spec("colorsys"))
        importlib.util.LazyLoader(spec.loader).exec_module(lazy)
        sys.modules.update(colorsys=lazy, blocked=None)
        looks = lambda: (wait.__name__, wait.__module__, wait.__doc__, inspect.signature(wait))
        before = looks()

        import trtmon
        trtmon.attach()
        assert wait is cuda_app.driver.cuStreamSynchronize is pickle.loads(pickle.dumps(wait))
        assert looks() == before
        assert type(lazy) is not types.ModuleType, "it has been woken"
        cuda_app.check(wait(cuda_app.start()))
    """
    run(code, cuda.environment() | {"TRTMON_DIR": str(channel)})
    assert counts(channel) == {("cuda-python", "cuStreamSynchronize"): (1, {})}


def test_a_wait_that_hangs_after_its_launch_is_in_flight_while_the_heartbeat_goes_on(channel):
    code = """
        import threading
        from tests.rig import cuda_app, cuda_control

        stream = cuda_app.start()
        graph, _ = cuda_app.allocating_graph(stream, cuda_app.MIB)
        cuda_control.hang()
        threading.Thread(target=lambda: (input(), cuda_control.hang(False))).start()
        cuda_app.replay(graph, stream)
    """
    with monitored(program(code), channel, cuda.environment()) as child:
        first = published(channel, lambda it: [c.method for c in it.in_flight] == ["cuStreamSynchronize"])
        later = published(channel, lambda it: it.heartbeat > first.in_flight[0].oldest_start + 0.1)
        assert later.in_flight == first.in_flight
        assert counts(channel)["cuda-python", "cuGraphLaunch"] == (1, {})
        proceed(child)
    assert counts(channel)["cuda-python", "cuStreamSynchronize"] == (1, {})


@with_torch
def test_each_of_pytorchs_waits_and_replays_counts_once(channel):
    # The CPU build has PyTorch's own Python classes and functions, over placeholders that are filled in here.
    code = """
        import contextlib, pathlib, torch
        from torch.cuda import synchronize

        stubs = pathlib.Path(torch.__file__).with_name("_C").joinpath("__init__.pyi").read_text()
        assert "def _cuda_synchronize(" in stubs
        reached = []
        torch._C._cuda_synchronize = lambda: reached.append("device")
        torch._C._accelerator_synchronizeDevice = lambda index: reached.append("accelerator")
        torch._C._CudaStreamBase.synchronize = lambda self: reached.append("stream")
        torch._C._CudaEventBase.synchronize = lambda self: reached.append("event")
        torch._C._CUDAGraph.replay = lambda self: reached.append("graph")
        torch.cuda._lazy_init, torch.cuda.device = lambda: None, contextlib.nullcontext

        import trtmon
        trtmon.attach()
        synchronize()
        torch.accelerator.synchronize(0)
        object.__new__(torch.cuda.ExternalStream).synchronize()
        object.__new__(torch.cuda.Event).synchronize()
        graph = object.__new__(torch.cuda.CUDAGraph)
        graph._tracker = None
        graph.replay()
        print(*reached)
    """
    assert run(code, {"TRTMON_DIR": str(channel)}) == "device accelerator stream event graph\n"
    assert counts(channel) == {("torch", "synchronize"): (4, {}), ("torch", "replay"): (1, {})}


@with_torch
def test_torch_compile_makes_the_same_graphs_as_without_trtmon(channel):
    code = """
        import warnings, torch, trtmon

        torch._C._CUDAGraph.replay = lambda self: None
        graph = object.__new__(torch.cuda.CUDAGraph)
        graph._tracker = None
        compiled = []

        def backend(module, inputs):
            compiled.append([node.name for node in module.graph.nodes])
            return module

        @torch.compile(backend=backend, fullgraph=True)
        def waits(x):
            torch.accelerator.synchronize("cpu")
            return x + 1

        @torch.compile(backend=backend)
        def replays(x):
            x = x * 2
            graph.replay()
            return x - 1

        torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(1))  # which fills the compiler's tables
        trtmon.attach()
        graph.replay()
        with warnings.catch_warnings(record=True) as caught:
            results = [replays(waits(torch.ones(1))).item() for _ in range(3)]
        print(results, compiled, [str(warning.message) for warning in caught])
    """
    assert run(code, {"TRTMON_DIR": str(channel)}) == run(code, {"TRTMON_DISABLE": "1"})
    assert counts(channel) == {("torch", "replay"): (4, {})}
