"""Controls the stand-in libnvinfer from a child program. Import it beside `tensorrt`.

What the stand-in does, when left alone:

- `Runtime.deserialize_cuda_engine` takes `plan()` as bytes, from an IStreamReader (reads the header, then
  any padding) or from an IStreamReaderV2 (reads the header, seeks to 0, reads all). It logs one VERBOSE, one
  WARNING and one INFO message, and allocates the weights. The engine's destructor frees them.
- `create_execution_context` allocates `device_memory`, unless the program manages it. The destructor frees.
- Each execute call, for what is attached: allocates temporary storage; calls `reallocate_output(_async)` and
  `notify_shape` for each output; calls the debug listener once and the profiler once; frees the storage.
  With a stream other than 0, temporary storage goes through the async methods.
- A build allocates 64 KiB and frees it, tells the progress monitor of one phase with two steps, and logs one
  INFO message. Its result is `plan("Unnamed Network 0")`, which a stream writer gets in two writes.
  Networks take no layers.
- A bad plan, a null allocation, a short read or write or a failed seek logs an ERROR, is reported to the
  error recorder, and gives None or False.
- A method that it lacks aborts the process with a message. `nvinfer.h` lists those that it has.

`Addresses` serves allocators, since nothing ever reads or writes the memory.
"""

import ctypes
import itertools
import os
import struct
from ctypes import c_bool, c_double, c_int64, c_uint64, c_void_p

_library = ctypes.CDLL(os.environ["STANDIN_NVINFER"])
_library.standin_allocate.restype = _library.standin_reallocate.restype = c_uint64
_library.standin_deallocate.restype = c_bool
_HEADER = struct.Struct("8s255sx4q")


def plan(name="model", *, weights=4096, device_memory=2048, outputs=1, padding=0):
    """A serialized engine. Sizes are bytes, and 0 allocates nothing. `padding` makes the plan longer.

    Its tensors are "input", "output" and, with up to four `outputs`, "output1" to "output3".
    """
    assert 1 <= outputs <= 4
    size = _HEADER.size + padding
    return _HEADER.pack(b"STANDIN", name.encode(), weights, device_memory, outputs, size) + bytes(padding)


def configure(**settings):
    """Change settings for the whole process. They last until changed again, except the `next` ones.

    output_size=1024, temporary_size=512, alignment=256
    threads=0, rounds=1      an execute call does its callbacks `rounds` times, on each of `threads` native
                             threads (0: on the caller's)
    enqueue_fails            execute calls log an error and return False, with no other callback
    enqueue_seconds, load_seconds, build_seconds
                             the call sleeps first, without the GIL. `math.inf` hangs, until set to 0
    context_gil_seconds      `create_execution_context` sleeps while it holds the GIL
    refuse_next_setter       the next callback setter changes nothing, and returns False where it has a result
    ignore_next_setter       it claims success, yet the getter still gives the object before (or None)

    Broken contracts:

    double_free              every block is freed twice
    unknown_free             every free is followed by one of 0xdead0000
    keep_temporary           execute calls do not free their temporary storage
    skip_destructor_free     engines and contexts do not free their blocks
    notify_shape_first       `notify_shape` comes before the reallocation, not after
    """
    for name, value in settings.items():
        kind = c_double if name.endswith("_seconds") else c_int64
        kind.in_dll(_library, f"standin_{name}").value = value


def received():
    """What C++ got from callbacks: the last result of each kind (bools as 0 or 1), and the byte totals."""
    last = ["allocation", "deallocation", "output", "debug", "seek", "step", "report"]
    names = [*last, "bytes_read", "bytes_written"]
    return {name: c_uint64.in_dll(_library, f"got_{name}").value for name in names}


class Addresses:
    """Made-up device addresses that are aligned, distinct and easy to search for. Safe across threads."""

    def __init__(self, first=0x7A5B_0000_0000):
        self.take = itertools.count(first, 0x10_0000).__next__


# The rest make C++ call what is attached to `owner` (a runtime, builder, engine or context) on this thread,
# with the GIL released. A context offers its temporary allocator, or else its engine's allocator.


def allocate(owner, size, stream=0):
    """The address that C++ received. A stream other than 0 selects the async method."""
    return _library.standin_allocate(_handle(owner), c_uint64(size), c_void_p(stream))


def deallocate(owner, address, stream=0):
    return _library.standin_deallocate(_handle(owner), c_void_p(address), c_void_p(stream))


def reallocate(owner, address, size):
    return _library.standin_reallocate(_handle(owner), c_void_p(address), c_uint64(size))


def free(owner, address):
    """Call `free`, which only 8.6 has."""
    _library.standin_free(_handle(owner), c_void_p(address))


def allocate_pairs(owner, times, size=1024):
    """Allocate and deallocate in a tight C loop."""
    _library.standin_allocate_pairs(_handle(owner), c_int64(times), c_uint64(size))


def log(owner, times=1, severity=3, message="message"):
    """Log in a tight C loop. `severity` is a `trt.ILogger.Severity` or its number (3 is INFO)."""
    _library.standin_log(_handle(owner), c_int64(times), int(severity), message.encode())


def profile(context, times):
    """Report a layer's time in a tight C loop."""
    _library.standin_profile(_handle(context), c_int64(times))


def _handle(owner):
    # A pybind11 instance keeps the C++ pointer right after the Python object header.
    return c_void_p.from_address(id(owner) + object.__basicsize__)
