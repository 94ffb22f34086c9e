"""Serves a TensorRT engine through an allocator of its own. Needs a GPU, TensorRT 10 or later, cuda-bindings.

    trtmon serve &
    trtmon run -- python examples/tensorrt_worker.py [PLAN]

The program knows nothing of the monitor. It builds a small engine unless it is given a plan, whose shapes
must be static. With `--leak`, it makes a context for each request and keeps them all.
"""

import argparse
import itertools
import sys
import time
from array import array
from pathlib import Path

import tensorrt as trt
from cuda.bindings import driver


def check(result):
    error, *values = result
    if error:
        raise RuntimeError(error.name)
    return values[0] if values else None


class Logger(trt.ILogger):
    def log(self, severity, message):
        if int(severity) <= int(trt.ILogger.Severity.WARNING):
            print(message, file=sys.stderr)


class Allocator(trt.IGpuAllocator):
    def allocate(self, size, alignment, flags):
        error, block = driver.cuMemAlloc(size)
        return 0 if error else int(block)

    def deallocate(self, memory):
        return not memory or not driver.cuMemFree(memory)[0]


def build(logger):
    """Two dense layers, so that the engine has weights and its contexts have activations."""
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    network.name = "dense"
    width = 256
    weights = (
        array("f", [1 / width]) * width**2
    )  # TensorRT does not copy them, so they must outlive the build
    tensor = network.add_input("input", trt.float32, (64, width))
    for _ in range(2):
        matrix = network.add_constant((width, width), trt.Weights(trt.float32, *weights.buffer_info()))
        as_is = trt.MatrixOperation.NONE
        product = network.add_matrix_multiply(tensor, as_is, matrix.get_output(0), as_is)
        tensor = network.add_activation(product.get_output(0), trt.ActivationType.RELU).get_output(0)
    network.mark_output(tensor)
    return builder.build_serialized_network(network, builder.create_builder_config()) or sys.exit(
        "build failed"
    )


def allocate_tensors(engine, stream):
    """A zeroed buffer for each input and output, by name."""
    buffers = {}
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        size = trt.volume(engine.get_tensor_shape(name)) * engine.get_tensor_dtype(name).itemsize
        buffers[name] = check(driver.cuMemAlloc(size))
        check(driver.cuMemsetD8Async(buffers[name], 0, size, stream))
    return buffers


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("plan", nargs="?", type=Path, help="a serialized engine")
    parser.add_argument("--requests", type=int, help="how many to serve (default: until interrupted)")
    parser.add_argument("--pause", type=float, default=1.0, help="seconds between requests")
    parser.add_argument("--leak", action="store_true")
    options = parser.parse_args()

    check(driver.cuInit(0))
    check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(0))))
    stream = check(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
    logger = Logger()
    runtime = trt.Runtime(logger)
    runtime.gpu_allocator = Allocator()
    engine = runtime.deserialize_cuda_engine(options.plan.read_bytes() if options.plan else build(logger))
    if engine is None:
        sys.exit("the engine could not be loaded")
    buffers = allocate_tensors(engine, stream)

    contexts = []
    for _ in itertools.islice(itertools.count(), options.requests):
        if options.leak or not contexts:
            contexts.append(engine.create_execution_context() or sys.exit("no memory for a context"))
            for name, buffer in buffers.items():
                contexts[-1].set_tensor_address(name, int(buffer))
        if not contexts[-1].execute_async_v3(int(stream)):
            sys.exit("the inference could not be enqueued")
        check(driver.cuStreamSynchronize(stream))
        time.sleep(options.pause)


if __name__ == "__main__":
    main()
