"""What an application does with CUDA, through the real cuda-python, on the stand-in driver or on a GPU."""

from cuda.bindings import driver

MIB = 1 << 20
GIB = 1 << 30


def check(result):
    """The value that a driver function gave, if any. Raises unless it succeeded."""
    error, *values = result
    if error:
        raise RuntimeError(error.name)
    return values[0] if values else None


def start(device=0):
    """Initialise CUDA, make the device's primary context current, and return a new stream."""
    check(driver.cuInit(0))
    check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(device))))
    return check(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))


def begin_capture(stream):
    """In global mode, which is PyTorch's default and the easiest to spoil."""
    check(driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))


def end_capture(stream):
    """Return the executable graph."""
    graph = check(driver.cuStreamEndCapture(stream))
    executable = check(driver.cuGraphInstantiate(graph, 0))
    check(driver.cuGraphDestroy(graph))
    return executable


def allocating_graph(stream, size, *, frees=True):
    """Capture a graph that allocates `size` bytes. Return it, and the block's address."""
    begin_capture(stream)
    block = check(driver.cuMemAllocAsync(size, stream))
    if frees:
        check(driver.cuMemFreeAsync(block, stream))
    return end_capture(stream), block


def replay(graph, stream):
    check(driver.cuGraphLaunch(graph, stream))
    check(driver.cuStreamSynchronize(stream))
