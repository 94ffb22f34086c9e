"""The driver library that the application has loaded. trtmon neither loads nor initialises it.

This goes through ctypes, since importing cuda-python is dear and it may not be installed.
"""

from __future__ import annotations

import os

from trtmon.worker.memory.source import Unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ctypes import CDLL

RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED
_NOT_RUNNING = (3, 4, 34, 100)  # not initialised (as in a forked child), shutting down, a stub, no device
_NOT_SUPPORTED = (36, 801)

_program: CDLL | None = None
_library: CDLL | None = None


def device_count() -> int:
    """0 until the application has initialised CUDA. Nothing else here may be called before then."""
    global _program, _library
    import ctypes

    if _library is None:
        # A failed CDLL() would wait for the loader's lock with the GIL held, and leave a class as garbage.
        # Garbage brings on collections, which would run the application's destructors on our thread.
        if _program is None:
            program = ctypes.CDLL(None)
            program.dlopen.restype = ctypes.c_void_p
            _program = program
        if not _program.dlopen(b"libcuda.so.1", os.RTLD_NOLOAD | os.RTLD_LAZY):
            return 0
        _library = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    count = ctypes.c_int()
    if (code := _library.cuDeviceGetCount(ctypes.byref(count))) in _NOT_RUNNING:
        return 0
    if code:
        raise failure(code)
    return count.value


def cuda_in_use() -> bool:
    """Whether the application has initialised CUDA in this very process. Never raises."""
    try:
        return device_count() > 0
    except Exception:  # a cuInit that failed, or a Python with no ctypes
        return False


def failure(code: int) -> Unavailable:
    """The status for a CUresult."""
    import ctypes

    name = ctypes.c_char_p()
    if _library is not None:
        _library.cuGetErrorName(code, ctypes.byref(name))
    detail = name.value.decode() if name.value else f"CUDA error {code}"
    return Unavailable("unsupported" if code in _NOT_SUPPORTED else "error", detail)


def exchange_capture_mode(mode: int) -> int:
    """Set this thread's stream capture mode, and return the one that it had."""
    return _integer("cuThreadExchangeStreamCaptureMode", mode)


def version() -> str:
    """The CUDA version that the driver supports, such as "12.8"."""
    number = _integer("cuDriverGetVersion")
    return f"{number // 1000}.{number % 1000 // 10}"


def current_device() -> int:
    """Raises `Unavailable` if this thread has no context."""
    return _integer("cuCtxGetDevice")


def has_primary_context(device: int) -> bool:
    import ctypes

    active = ctypes.c_int()
    _call("cuDevicePrimaryCtxGetState", device, ctypes.byref(ctypes.c_uint()), ctypes.byref(active))
    return bool(active.value)


def name(device: int) -> str:
    import ctypes

    text = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", text, len(text), device)
    return text.value.decode(errors="replace")


def uuid(device: int) -> str:
    """As `nvidia-smi -L` spells it."""
    import ctypes

    board, instance = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
    _call("cuDeviceGetUuid", board, device)
    _call("cuDeviceGetUuid_v2", instance, device)  # differs from the first form only under MIG
    digits = instance.raw.hex()
    kind = "GPU" if instance.raw == board.raw else "MIG"
    return "-".join((kind, digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


def _integer(function: str, initial: int = 0) -> int:
    import ctypes

    value = ctypes.c_int(initial)
    _call(function, ctypes.byref(value))
    return value.value


def _call(function: str, *arguments: object) -> None:
    if (native := getattr(_library, function, None)) is None:
        raise Unavailable("unsupported", f"the driver has no {function}")
    if code := native(*arguments):
        raise failure(code)
