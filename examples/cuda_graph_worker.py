"""Replays a CUDA graph that allocates its own scratch memory. Needs a GPU and cuda-bindings.

    trtmon serve &
    trtmon run -- python examples/cuda_graph_worker.py

The program knows nothing of the monitor. With `--leak`, it captures a new graph for each request and never
frees its scratch memory, so `trtmon_graph_memory_used_bytes` climbs.
"""

import argparse
import itertools
import time

from cuda.bindings import driver


def check(result):
    error, *values = result
    if error:
        raise RuntimeError(error.name)
    return values[0] if values else None


def capture(stream, size, leak):
    check(driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
    scratch = check(driver.cuMemAllocAsync(size, stream))
    check(driver.cuMemsetD8Async(scratch, 1, size, stream))
    if not leak:
        check(driver.cuMemFreeAsync(scratch, stream))
    graph = check(driver.cuStreamEndCapture(stream))
    executable = check(driver.cuGraphInstantiate(graph, 0))
    check(driver.cuGraphDestroy(graph))
    return executable


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, help="how many to serve (default: until interrupted)")
    parser.add_argument("--pause", type=float, default=1.0, help="seconds between requests")
    parser.add_argument("--mib", type=int, default=4, help="scratch memory per graph")
    parser.add_argument("--leak", action="store_true")
    options = parser.parse_args()

    check(driver.cuInit(0))
    check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(0))))
    stream = check(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
    graph = None
    for _ in itertools.islice(itertools.count(), options.requests):
        if graph is None:
            graph = capture(stream, options.mib << 20, options.leak)
        check(driver.cuGraphLaunch(graph, stream))
        check(driver.cuStreamSynchronize(stream))
        if options.leak:
            check(driver.cuGraphExecDestroy(graph))  # which does not free what the graph allocated
            graph = None
        time.sleep(options.pause)


if __name__ == "__main__":
    main()
