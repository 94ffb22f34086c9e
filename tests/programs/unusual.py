"""Correct programs that look suspicious. Run `unusual.py NAME`."""

import gc
import multiprocessing
import sys

import owners
import tensorrt as trt

kept = []


def everything_lives_until_exit():
    listener = owners.Listener()
    engine = owners.load(owners.Allocator(), owners.Reader())
    context = owners.context_with(
        engine=engine, temporary=owners.AsyncAllocator(), outputs=owners.Outputs(), listener=listener
    )
    context.execute_async_v3(owners.STREAM)
    kept.extend([context, engine, listener])


def the_cycle_collector_tears_it_down():
    allocator, outputs = owners.Allocator(), owners.Outputs()
    cycle = [allocator, outputs, owners.context_with(engine=owners.load(allocator), outputs=outputs)]
    cycle[-1].execute_async_v3(owners.STREAM)
    cycle.append(cycle)
    del allocator, outputs, cycle
    gc.collect()


def one_allocator_serves_the_runtime_and_the_context():
    allocator = owners.Allocator()
    owners.infer(engine=owners.load(allocator), temporary=allocator)


def each_request_has_a_new_output_allocator():
    context = owners.context_with()
    for _ in range(20):
        context.set_output_allocator("output", owners.Outputs())
        context.execute_async_v3(owners.STREAM)


def one_output_buffer_is_given_again():
    class Mine(owners.Outputs):
        buffer = owners.addresses.take()

        def reallocate_output_async(self, name, memory, size, alignment, stream):
            return self.buffer

    context = owners.context_with(outputs=Mine())
    for _ in range(3):
        context.execute_async_v3(owners.STREAM)


def an_output_allocator_has_only_the_async_form():
    class Mine(trt.IOutputAllocator):
        def reallocate_output_async(self, name, memory, size, alignment, stream):
            return owners.addresses.take()

        def notify_shape(self, name, shape):
            pass

    owners.infer(outputs=Mine())


def a_listener_is_detached_and_then_dropped():
    listener = owners.Listener()
    context = owners.context_with(listener=listener)
    context.execute_async_v3(owners.STREAM)
    context.set_debug_listener(None)
    del listener
    context.execute_async_v3(owners.STREAM)


def a_destructor_frees_the_allocators_own_block():
    class Mine(owners.Allocator):
        def __del__(self):
            self.deallocate(self.block)

    allocator = Mine()
    allocator.block = allocator.allocate(64, 0, 0)
    owners.load(allocator)


def an_allocator_has_async_methods_as_well():
    class Mine(owners.Allocator):
        def allocate_async(self, size, alignment, *stream_and_flags):
            return self.allocate(size, alignment, 0)

    owners.infer(temporary=Mine())


def memory_runs_out_during_a_load():
    class Mine(owners.Allocator):
        def allocate(self, size, alignment, flags):
            return 0

    assert owners.load(Mine()) is None


def a_builder_has_an_allocator():
    builder = trt.Builder(owners.logger)
    builder.gpu_allocator = owners.Allocator()
    assert builder.build_serialized_network(builder.create_network(0), builder.create_builder_config())


def a_forked_helper_leaves_tensorrt_alone():
    engine = owners.load(owners.Allocator())
    helper = multiprocessing.get_context("fork").Process(target=print)
    helper.start()
    helper.join()
    owners.infer(engine=engine)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
