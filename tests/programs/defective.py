"""Small programs with one defect each. Run `defective.py NAME`, or add `fixed` to follow the remedy.

A line that ends in "# here" is one that the report must point at.
"""

import ctypes
import io
import os
import sys
from contextlib import nullcontext, suppress

import owners
import standin
import tensorrt as trt


def missing_method(fixed):
    class Mine(trt.IGpuAllocator):
        def allocate(self, size, alignment, flags):  # here
            return owners.addresses.take()

        if fixed:

            def deallocate(self, memory):
                return True

    owners.load(Mine())


def async_methods_on_a_synchronous_allocator(fixed):
    class Mine(trt.IGpuAsyncAllocator if fixed else trt.IGpuAllocator):
        def allocate_async(self, size, alignment, *stream_and_flags):  # here
            return owners.addresses.take()

        def deallocate_async(self, memory, stream):
            return True

    owners.load(Mine())


def call_after_release(fixed):
    class Mine(owners.Allocator):
        def __del__(self):
            self.closed = True

    allocator = Mine()
    engine = owners.load(allocator)
    if not fixed:
        allocator.__del__()
    del engine  # here


def shape_before_buffer(fixed):
    class Mine(owners.Outputs):
        def notify_shape(self, name, shape):  # here
            pass

    standin.configure(notify_shape_first=not fixed)
    owners.infer(outputs=Mine())


def misaligned_block(fixed):
    class Mine(owners.Allocator):
        def allocate(self, size, alignment, flags):  # here
            address = owners.addresses.take() + 8
            return address + -address % alignment if fixed else address

    owners.load(Mine())


def listener_collected_while_attached(fixed):
    class Mine(owners.Listener):
        pass

    context, listener = owners.context_with(), Mine()
    context.set_debug_listener(listener)  # here
    context.execute_async_v3(owners.STREAM)
    if fixed:
        del context
    del listener


def used_after_a_fork(fixed):
    class Mine(owners.Allocator):
        pass

    engine = None if fixed else owners.load(Mine())
    if (child := os.fork()) == 0:
        (engine or owners.load(Mine())).create_execution_context()  # here
        os._exit(0)
    os.waitpid(child, 0)


def leak_at_release(fixed):
    class Mine(owners.Allocator):
        def deallocate(self, memory):  # here
            return True

    allocator = Mine()
    owners.load(allocator)
    block = allocator.allocate(64, 0, 0)
    if fixed:
        allocator.deallocate(block)


def double_free(fixed):
    class Mine(owners.Allocator):
        def deallocate(self, memory):  # here
            return True

    allocator = Mine()
    engine = owners.load(allocator)
    if not fixed:
        allocator.deallocate(standin.received()["allocation"])
    del engine


def free_through_another_allocator(fixed):
    class Mine(owners.Allocator):
        def deallocate(self, memory):  # here
            return True

    mine, other = Mine(), owners.Allocator()
    owners.load(mine)
    block = other.allocate(64, 0, 0)
    if not fixed:
        mine.deallocate(block)
    other.deallocate(block)


def one_address_for_two_blocks(fixed):
    class Mine(owners.Allocator):
        arena = owners.addresses.take()

        def allocate(self, size, alignment, flags):  # here
            return owners.addresses.take() if fixed else self.arena

    owners.infer(engine=owners.load(Mine()))


def temporary_storage_kept(fixed):
    class Mine(owners.AsyncAllocator):
        def deallocate_async(self, memory, stream):
            return fixed

    context = owners.context_with(temporary=Mine())
    context.execute_async_v3(owners.STREAM)  # here


def allocator_for_an_input(fixed):
    class Mine(owners.Outputs):
        pass

    context = owners.context_with()
    context.set_output_allocator("output" if fixed else "input", Mine())  # here
    context.execute_async_v3(owners.STREAM)


def getter_gives_another_object(fixed):
    class Mine(owners.Outputs):
        pass

    context, outputs = owners.context_with(), Mine()
    standin.configure(ignore_next_setter=True)
    if fixed:
        standin.configure(ignore_next_setter=False)
    context.set_output_allocator("output", outputs)  # here


def destructor_raises(fixed):
    class Mine(owners.Allocator):
        def __del__(self):
            with suppress(AttributeError) if fixed else nullcontext():
                self.pool.close()  # here

    owners.load(Mine())


def allocate_raises(fixed):
    class Mine(owners.Allocator):
        def allocate(self, size, alignment, flags):
            with suppress(MemoryError) if fixed else nullcontext():
                raise MemoryError(f"no room after {owners.addresses.take():#x}")  # here
            return 0

    owners.load(Mine())


def allocate_returns_a_pointer_object(fixed):
    class Mine(owners.Allocator):
        def allocate(self, size, alignment, flags):  # here
            pointer = ctypes.c_void_p(owners.addresses.take())
            return pointer.value if fixed else pointer

    owners.load(Mine())


def method_replaced(fixed):
    class Mine(owners.Listener):
        pass

    class Quiet(Mine):
        def process_debug_tensor(self, *arguments):
            return True

    listener = Quiet() if fixed else Mine()
    if not fixed:
        listener.process_debug_tensor = lambda *arguments: True  # here
    owners.infer(listener=listener)


def deallocate_returns_none(fixed):
    class Mine(owners.Allocator):
        def deallocate(self, memory):  # here
            if fixed:
                return True

    owners.load(Mine())


def listener_raises(fixed):
    class Mine(owners.Listener):
        def process_debug_tensor(self, address, location, kind, shape, name, stream):
            with suppress(KeyError) if fixed else nullcontext():
                {}[name]  # here

    owners.infer(listener=Mine())


def notify_shape_raises(fixed):
    class Mine(owners.Outputs):
        def notify_shape(self, name, shape):
            with suppress(AttributeError) if fixed else nullcontext():
                self.shapes[name] = shape  # here

    owners.infer(outputs=Mine())


def short_write(fixed):
    class Mine(owners.Writer):
        def write(self, data):  # here
            written = min(len(data), 100)
            while fixed and written < len(data):
                written += min(len(data) - written, 100)
            return written

    owners.build(Mine())


def long_read(fixed):
    class Mine(owners.Reader):
        def read(self, size, stream):  # here
            return self.file.read(size if fixed else io.DEFAULT_BUFFER_SIZE)

    owners.load(reader=Mine())


def seek_returns_the_offset(fixed):
    class Mine(owners.Reader):
        def seek(self, offset, where):  # here
            position = self.file.seek(offset, int(where))
            return True if fixed else position

    owners.load(reader=Mine())


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2:] == ["fixed"])
