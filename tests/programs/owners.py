"""Correct callback owners of every family, and the few steps that every program takes."""

import io

import standin
import tensorrt as trt

LINE = int(trt.__version__.split(".")[0])
STREAM = 7
addresses = standin.Addresses()


class Logger(trt.ILogger):
    def log(self, severity, message):
        pass


class Allocator(trt.IGpuAllocator):
    def allocate(self, size, alignment, flags):
        return addresses.take()

    def deallocate(self, memory):
        return True


class Outputs(trt.IOutputAllocator):
    def reallocate_output(self, name, memory, size, alignment):
        return addresses.take()

    def notify_shape(self, name, shape):
        pass


if LINE >= 10:

    class AsyncAllocator(trt.IGpuAsyncAllocator):
        def allocate_async(self, size, alignment, *stream_and_flags):
            return addresses.take()

        def deallocate_async(self, memory, stream):
            return True

    class Listener(trt.IDebugListener):
        def process_debug_tensor(self, address, location, kind, shape, name, stream):
            return True


class Reader(getattr(trt, "IStreamReaderV2", getattr(trt, "IStreamReader", object))):
    def __init__(self):
        super().__init__()
        self.file = io.BytesIO(standin.plan(padding=100))

    def read(self, size, stream=None):
        return self.file.read(size)

    def seek(self, offset, where):
        self.file.seek(offset, int(where))
        return True


class Writer(getattr(trt, "IStreamWriter", object)):
    def write(self, data):
        return len(data)


logger = Logger()


def load(allocator=None, reader=None):
    """An engine, which keeps its runtime alive; None if the load failed."""
    runtime = trt.Runtime(logger)
    if allocator is not None:
        runtime.gpu_allocator = allocator
    return runtime.deserialize_cuda_engine(reader or standin.plan())


def context_with(*, temporary=None, outputs=None, listener=None, engine=None):
    context = (engine or load()).create_execution_context()
    if temporary is not None:
        context.temporary_allocator = temporary
    if outputs is not None:
        context.set_output_allocator("output", outputs)
    if listener is not None:
        context.set_debug_listener(listener)
    return context


def infer(**owners):
    """One inference in a context of its own, which is gone before its owners are."""
    context = context_with(**owners)
    context.execute_async_v3(STREAM)
    del context


def build(writer):
    builder = trt.Builder(logger)
    network, config = builder.create_network(0), builder.create_builder_config()
    return builder.build_serialized_network_to_stream(network, config, writer)
