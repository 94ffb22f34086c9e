"""Steers the stand-in libcuda and libnvidia-ml from inside the process that runs on them.

Importing this loads neither library. Ordinary CUDA work goes through `cuda_app`.
"""

import ctypes
import functools
import itertools

_cuda = functools.cache(lambda: ctypes.CDLL("libcuda.so.1"))
_nvml = functools.cache(lambda: ctypes.CDLL("libnvidia-ml.so.1"))


class _Function(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char * 64), ("calls", ctypes.c_int), ("error", ctypes.c_int))


def calls():
    """How often each driver function was called, by its C name, and "query with no context"."""
    table = _cuda().standin_functions
    table.restype = ctypes.POINTER(_Function)
    functions = itertools.takewhile(lambda function: function.name, table())
    return {function.name.decode(): function.calls for function in functions if function.calls}


def contexts(device=0):
    return _cuda().standin_contexts(device)


def fail(function, error):
    """Make a driver function, given by its C name, return `error` from now on. 0 mends it."""
    _cuda().standin_fail(function.encode(), error)


def hang(on=True):
    """Make each synchronisation wait, with the GIL released, until `hang(False)`."""
    _cuda().standin_hang(on)


def waiting():
    """How many threads hang in a synchronisation."""
    return _cuda().standin_waiting()


def set_graph_memory(used, used_high, reserved, reserved_high, device=0):
    _cuda().standin_set_graph(device, (ctypes.c_uint64 * 4)(used, used_high, reserved, reserved_high))


def create_context(device=0):
    """Make a context that is not the primary one current, as PyCUDA does."""
    assert _cuda().cuInit(0) == 0
    assert _cuda().cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, device) == 0


def fail_nvml(error, prefix="nvml"):
    """Make the NVML functions whose names start with `prefix` return `error`. 0 mends them."""
    _nvml().standin_fail(prefix.encode(), error)


def nvml_reports(*, host_pids=False, no_bytes=False):
    """List processes under another namespace's PIDs, as older drivers do, or with no size, as WSL does."""
    _nvml().standin_report(1 << 23 if host_pids else 0, no_bytes)
