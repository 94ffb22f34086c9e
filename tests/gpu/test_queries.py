"""What the stand-in driver assumes about the sampler's queries. Each test also prints what it found."""

import ctypes
import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pynvml
import pytest
from cuda.bindings import driver

from tests.rig import cuda_app
from tests.rig.cuda_app import MIB, check
from tests.worker.memory.child import in_child
from tests.worker.memory.probe import Probe
from trtmon.worker.memory import cuda_in_use, devices, libcuda, note_current_device

GRAPH_USED = driver.CUgraphMem_attribute.CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT
POOL_USED = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_CURRENT
# Each gives a CUresult first. `pool` is the default pool.
QUERIES = {
    "count": lambda pool: driver.cuDeviceGetCount(),
    "primary": lambda pool: driver.cuDevicePrimaryCtxGetState(0),
    "uuid": lambda pool: driver.cuDeviceGetUuid(0),
    "name": lambda pool: driver.cuDeviceGetName(256, 0),
    "graph": lambda pool: driver.cuDeviceGetGraphMemAttribute(0, GRAPH_USED),
    "default_pool": lambda pool: driver.cuDeviceGetDefaultMemPool(0),
    "current_pool": lambda pool: driver.cuDeviceGetMemPool(0),
    "pool": lambda pool: driver.cuMemPoolGetAttribute(pool, POOL_USED),
}
PTX = b"""
.version 7.0
.target sm_52
.address_size 64

.visible .entry spin(.param .u64 nanoseconds) {
    .reg .u64 %now, %end;
    .reg .pred %early;
    ld.param.u64 %end, [nanoseconds];
    mov.u64 %now, %globaltimer;
    add.u64 %end, %end, %now;
AGAIN:
    mov.u64 %now, %globaltimer;
    setp.lt.u64 %early, %now, %end;
    @%early bra AGAIN;
    ret;
}

.visible .entry store(.param .u64 address) {
    .reg .u64 %at;
    ld.param.u64 %at, [address];
    st.global.u64 [%at], %at;
    ret;
}
\0"""


def on_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def launch(name, argument, stream):
    image, value = ctypes.create_string_buffer(PTX), ctypes.c_uint64(argument)
    kernel = check(driver.cuModuleGetFunction(check(driver.cuModuleLoadData(ctypes.addressof(image))), name))
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(value))
    check(driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, ctypes.addressof(arguments), 0))


def bytes_by_process():
    """Of every process on the GPU, since NVML may list this one under another PID."""
    pynvml.nvmlInit()
    handle = pynvml.nvmlDeviceGetHandleByUUID(libcuda.uuid(0))
    return {one.pid: one.usedGpuMemory for one in pynvml.nvmlDeviceGetComputeRunningProcesses(handle)}


@pytest.mark.parametrize("relaxed", [False, True], ids=["default", "relaxed"])
@pytest.mark.parametrize("query", QUERIES)
@in_child()
def test_a_query_spoils_a_global_capture_only_from_a_thread_that_is_not_relaxed(query, relaxed):
    stream = cuda_app.start()
    pool = check(driver.cuDeviceGetDefaultMemPool(0))

    def ask():
        if relaxed:
            mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            check(driver.cuThreadExchangeStreamCaptureMode(mode))
        return QUERIES[query](pool)[0]

    cuda_app.begin_capture(stream)
    answer = on_another_thread(ask)
    ending = driver.cuStreamEndCapture(stream)[0]
    print(f"{query}, {relaxed=}: {answer.name}; the capture ends with {ending.name}")
    # trtmon asks these four without relaxing the thread, before a pass or from inside a TensorRT call.
    must_be_safe = relaxed or query in ("count", "primary", "uuid", "name")
    assert (int(answer), int(ending)) in ([(0, 0)] if must_be_safe else [(0, 0), (900, 901)])


@in_child()
def test_a_capture_survives_the_first_pass_and_a_look_at_its_own_threads_context():
    stream = cuda_app.start()
    cuda_app.begin_capture(stream)
    block = check(driver.cuMemAllocAsync(MIB, stream))
    note_current_device()
    probe = Probe().sample()
    check(driver.cuMemFreeAsync(block, stream))
    cuda_app.replay(cuda_app.end_capture(stream), stream)
    assert (probe.status("graph"), probe.status("pool")) == ("ok", "ok")


@pytest.mark.parametrize("query", QUERIES)
@in_child()
def test_a_query_with_no_context_makes_none(query):
    """Needs a GPU on which no other process starts meanwhile."""
    check(driver.cuInit(0))
    assert cuda_in_use()
    before = bytes_by_process()
    pool = check(driver.cuDeviceGetDefaultMemPool(0)) if query == "pool" else None
    answer = QUERIES[query](pool)[0]
    print(f"{query}: {answer.name}; NVML's bytes by PID were {before}, and are {bytes_by_process()}")
    assert not answer
    assert not libcuda.has_primary_context(0)
    assert set(bytes_by_process()) <= set(before)


@in_child()
def test_a_pass_takes_no_device_memory_and_touches_no_other_gpu():
    check(driver.cuInit(0))
    assert cuda_in_use()
    others = bytes_by_process()
    cuda_app.start()
    before = {pid: size for pid, size in bytes_by_process().items() if pid not in others}
    probe = Probe().sample().sample()
    print(probe)
    assert before.items() <= bytes_by_process().items()
    assert [n for n in range(libcuda.device_count()) if libcuda.has_primary_context(n)] == [0]
    assert probe.gpus("graph") == probe.gpus("pool") == {devices.gpu(0).uuid}


@in_child()
def test_a_forked_child_can_use_cuda_after_a_pass_but_not_after_the_parent_has():
    def in_fork(succeeds):
        return os.waitpid(os.fork() or os._exit(not succeeds()), 0)[1] == 0

    ctypes.CDLL("libcuda.so.1")
    Probe().memory.sample()
    assert not cuda_in_use()
    assert in_fork(lambda: not driver.cuInit(0)[0])
    cuda_app.start()
    assert in_fork(lambda: not cuda_in_use())


@in_child()
def test_passes_survive_the_destruction_of_the_current_pool():
    cuda_app.start()
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    probe = Probe().sample()
    sampler = threading.Thread(target=lambda: [probe.memory.sample() for _ in range(500)])
    sampler.start()
    for pools in itertools.count(1):
        pool = check(driver.cuMemPoolCreate(properties))
        check(driver.cuDeviceSetMemPool(0, pool))
        check(driver.cuMemPoolDestroy(pool))
        if not sampler.is_alive():
            print(f"{pools} pools came and went during 500 passes")
            break
    assert probe.sample().status("pool") == "ok"


@in_child()
def test_a_pass_does_not_wait_for_a_long_kernel():
    stream, probe = cuda_app.start(), Probe().sample()
    launch(b"spin", 5 * 10**9, stream)
    waiter = threading.Thread(target=driver.cuStreamSynchronize, args=[stream])
    waiter.start()
    started = time.monotonic()
    probe.sample()
    print(f"a pass took {time.monotonic() - started:.6f} s")
    assert driver.cuStreamQuery(stream)[0] == driver.CUresult.CUDA_ERROR_NOT_READY
    assert (probe.status("graph"), probe.status("pool")) == ("ok", "ok")
    waiter.join()


@in_child()
def test_a_pass_neither_hides_a_faulty_kernels_error_nor_stops_at_it():
    stream, probe = cuda_app.start(), Probe().sample()
    device = probe.status("device")
    launch(b"store", 0, stream)
    sticky = driver.cuStreamSynchronize(stream)[0]
    assert sticky == driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS
    print(probe.sample())
    assert {probe.status("graph"), probe.status("pool")} <= {"ok", f"error: {sticky.name}"}
    assert (probe.status("host"), probe.status("device")) == ("ok", device)
    assert driver.cuStreamSynchronize(stream)[0] == sticky
