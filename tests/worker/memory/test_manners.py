"""The sampler must not change what CUDA does for the application."""

import gc
import json
import os
import threading

from cuda.bindings import driver

from tests.rig import cuda, cuda_app, cuda_control
from tests.rig.cuda_app import MIB, check
from tests.worker.memory.child import monitored, on_stand_ins, program, published, run, snapshots
from tests.worker.memory.probe import Probe
from trtmon.worker.memory import Reading, add_source, cuda_in_use, note_current_device

GPU = cuda.uuid(0)


def test_nothing_is_loaded_or_initialised_before_the_application_does_it():
    code = """
        import ctypes, sys
        from tests.rig import cuda_control
        from tests.worker.memory.probe import Probe
        from trtmon.worker.memory import cuda_in_use, note_current_device

        def look():
            note_current_device()
            assert Probe().sample().status("graph") == "idle"
            assert not {"cuda.bindings", "pynvml", "torch"} & set(sys.modules)
            return cuda_in_use()

        assert not look()
        assert "libcuda" not in open("/proc/self/maps").read()
        library = ctypes.CDLL("libcuda.so.1")
        assert not look()
        assert set(cuda_control.calls()) == {"cuDeviceGetCount"}
        library.cuInit(0)
        assert look()
        assert "libnvidia-ml" not in open("/proc/self/maps").read()
        print(cuda_control.calls()["cuInit"], cuda_control.contexts())
    """
    assert run(code, cuda.environment()) == "1 0\n"


@on_stand_ins(gpus=3)
def test_a_pass_only_asks_and_only_about_devices_in_use():
    cuda_app.start(1)
    before = cuda_control.calls()
    probe = Probe().sample()
    assert probe.gpus("graph") == probe.gpus("device") == {cuda.uuid(1)}
    assert [cuda_control.contexts(n) for n in range(3)] == [0, 1, 0]
    assert {name for name, calls in cuda_control.calls().items() if calls != before.get(name)} == {
        "cuDeviceGetCount",
        "cuDeviceGetDefaultMemPool",
        "cuDeviceGetGraphMemAttribute",
        "cuDeviceGetMemPool",
        "cuDeviceGetName",
        "cuDeviceGetUuid",
        "cuDeviceGetUuid_v2",
        "cuDevicePrimaryCtxGetState",
        "cuDriverGetVersion",
        "cuMemPoolGetAttribute",
        "cuThreadExchangeStreamCaptureMode",
    }


@on_stand_ins()
def test_passes_leave_no_garbage_to_bring_on_a_collection_in_our_thread():
    def garbage():
        gc.collect()
        memory.sample()  # ctypes makes its array types again after a collection
        before = len(gc.get_objects())
        for _ in range(50):
            memory.sample()
        return (len(gc.get_objects()) - before) // 50

    gc.disable()
    add_source("bad", lambda: 1 / 0)
    memory = Probe().memory
    assert garbage() == 0
    cuda_app.start()
    assert garbage() == 0
    cuda_control.fail_nvml(999), cuda_control.fail("cuMemPoolGetAttribute", 999)
    assert garbage() == 0
    cuda_control.fail("cuDeviceGetCount", 999)
    assert garbage() == 0


def unsafe_query():
    return driver.cuDeviceGetGraphMemAttribute(0, driver.CUgraphMem_attribute(0))[0]


@on_stand_ins()
def test_the_stand_in_spoils_a_capture_for_a_query_from_an_ordinary_thread():
    stream = cuda_app.start()
    cuda_app.begin_capture(stream)
    results = []
    thread = threading.Thread(target=lambda: results.append(unsafe_query()))
    thread.start()
    thread.join()
    assert (results, driver.cuStreamEndCapture(stream)[0]) == ([900], 901)


@on_stand_ins()
def test_a_global_capture_survives_passes_from_ever_new_threads_and_a_users_queries():
    add_source("mine", lambda: Reading(result=unsafe_query()))
    stream, probe = cuda_app.start(), Probe()
    cuda_app.begin_capture(stream)
    for _ in range(3):
        assert (probe.sample().status("graph"), probe.status("pool")) == ("ok", "ok")
        assert probe.figures("mine") == {"result": 0}
    cuda_app.end_capture(stream)


@on_stand_ins()
def test_a_pass_on_the_applications_thread_leaves_its_capture_mode_alone():
    cuda_app.start()
    modes = driver.CUstreamCaptureMode
    check(driver.cuThreadExchangeStreamCaptureMode(modes.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
    Probe().memory.sample()
    previous = check(driver.cuThreadExchangeStreamCaptureMode(modes.CU_STREAM_CAPTURE_MODE_GLOBAL))
    assert previous == modes.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL


@on_stand_ins()
def test_nothing_that_could_call_cuda_runs_when_the_thread_cannot_be_relaxed():
    add_source("mine", lambda: Reading(result=unsafe_query()))
    stream, probe = cuda_app.start(), Probe().sample()
    cuda_control.fail("cuThreadExchangeStreamCaptureMode", 700)
    cuda_app.begin_capture(stream)
    probe.sample()
    cuda_app.end_capture(stream)
    for source in ("graph", "pool", "mine"):
        assert (probe.status(source), probe.gpus(source)) == ("error: CUDA_ERROR_ILLEGAL_ADDRESS", set())
    assert [probe.status(source) for source in ("process", "device", "host")] == ["ok"] * 3


@on_stand_ins()
def test_a_driver_that_shuts_down_or_is_a_stub_is_left_alone():
    cuda_app.start()
    probe = Probe().sample()
    for code in (4, 34):
        cuda_control.fail("cuDeviceGetCount", code)
        before = cuda_control.calls()
        assert not cuda_in_use()
        assert (probe.sample().status("graph"), probe.gpus("graph")) == ("idle", set())
        assert cuda_control.calls() == before | {"cuDeviceGetCount": before["cuDeviceGetCount"] + 2}


@on_stand_ins()
def test_the_child_of_a_process_that_uses_cuda_does_not_count_as_using_it():
    cuda_app.start()
    assert Probe().sample().status("graph") == "ok"
    if not (pid := os.fork()):
        note_current_device()
        os._exit(int(cuda_in_use() or bool(Probe().sample().gpus("graph"))))
    assert os.waitpid(pid, 0)[1] == 0


def test_a_capture_survives_the_real_sampler_and_its_restart_after_a_fork(channel):
    code = """
        import os
        from tests.rig import cuda_app, cuda_control
        from tests.support import eventually

        def let_it_sample():
            queries = lambda: cuda_control.calls().get("cuMemPoolGetAttribute", 0)
            enough = queries() + 12
            eventually(lambda: queries() >= enough)

        stream = cuda_app.start()
        cuda_app.begin_capture(stream)
        let_it_sample()
        os.waitpid(os.fork() or os._exit(0), 0)
        let_it_sample()
        cuda_app.replay(cuda_app.end_capture(stream), stream)
    """
    with monitored(program(code), channel, cuda.environment()):
        pass
    (worker,) = snapshots(channel)
    assert worker.notes["source:pool"] == "ok"
    assert not worker.failing


def test_children_of_a_preloading_server_each_initialise_cuda_and_publish_their_own_memory(channel):
    code = """
        import json, os, sys, warnings
        from tests.rig import cuda_app, cuda_control
        from tests.support import eventually

        warnings.simplefilter("error")
        eventually(lambda: cuda_control.calls().get("cuDeviceGetCount", 0) > 2)
        for n in range(1, 5):
            if not os.fork():
                stream = cuda_app.start()
                graph, _ = cuda_app.allocating_graph(stream, n * cuda_app.MIB)
                cuda_app.replay(graph, stream)
                sys.exit(cuda_control.calls()["cuInit"] != 1)
        print(json.dumps([[os.wait()[1] for _ in range(4)], list(cuda_control.calls())]))
    """
    with monitored(program(code), channel, cuda.environment()) as server:
        assert json.loads(server.stdout.readline()) == [[0] * 4, ["cuDeviceGetCount"]]
    workers = snapshots(channel)
    assert sorted(worker.figures["graph", GPU, "used"] for worker in workers) == [
        n * MIB for n in (1, 2, 3, 4)
    ]
    for worker in workers:
        finished = {calls.method: calls.finished for calls in worker.calls}
        assert finished == {"cuGraphLaunch": 1, "cuStreamSynchronize": 1}


def test_using_cuda_is_enough_to_become_a_worker(channel):
    code = "from tests.rig import cuda_app; cuda_app.start(); import sys; sys.stdin.read()"
    with monitored(program(code), channel, cuda.environment()):
        worker = published(channel, lambda worker: ("process", GPU, "used") in worker.figures)
    assert (worker.notes["driver"], worker.notes[f"gpu:{GPU}"]) == ("13.0", "Stand-in GPU 0")
