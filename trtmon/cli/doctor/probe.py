"""Loads one of NVIDIA's libraries and prints a finding. A process of its own, since any may crash or hang.

It is run as a script, and imports nothing of trtmon's.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys
from importlib import import_module
from importlib.util import find_spec

Answer = tuple[str, str, str]  # a finding's level, its text and its fix

_IN_A_CONTAINER = "In a container, ask for a GPU: `--gpus all`, or a `nvidia.com/gpu` limit."
_FOR_WORKERS = "Only workers need it."
_FLAVOURS = ("tensorrt", "tensorrt_rtx", "tensorrt_lean", "tensorrt_dispatch")
_OLDEST_TENSORRT = (8, 6)
_NO_DEVICE, _STUB = 100, 34


def driver() -> Answer:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return "note", f"not loaded ({error})", f"{_FOR_WORKERS} Install NVIDIA's driver. {_IN_A_CONTAINER}"
    version, count, name = ctypes.c_int(), ctypes.c_int(), ctypes.c_char_p()
    # None of these makes a context, so none takes GPU memory.
    code = cuda.cuInit(0) or cuda.cuDriverGetVersion(ctypes.byref(version))
    if not (code := code or cuda.cuDeviceGetCount(ctypes.byref(count))):
        return "ok", f"CUDA {version.value // 1000}.{version.value % 1000 // 10}, {_gpus(count.value)}", ""
    cuda.cuGetErrorName(code, ctypes.byref(name))
    what = f"CUDA does not start ({name.value.decode() if name.value else f'error {code}'})"
    if code in (_NO_DEVICE, _STUB):
        return "note", what, f"{_FOR_WORKERS} Check CUDA_VISIBLE_DEVICES. {_IN_A_CONTAINER}"
    return "FIX", what, "Run `nvidia-smi`, and look in `dmesg`. After a driver upgrade, reboot."


def cuda_python() -> Answer:
    if not find_spec("cuda") or not find_spec("cuda.bindings"):
        return "note", "not installed", "For `graph` and `pool`, workers need `pip install cuda-bindings`."
    import_module("cuda.bindings.driver")
    return "ok", getattr(sys.modules["cuda.bindings"], "__version__", "installed"), ""


def nvml() -> Answer:
    if not find_spec("pynvml"):
        return "note", "not installed", "For `process` and `device`, workers need `pip install nvidia-ml-py`."
    library = import_module("pynvml")
    try:
        library.nvmlInit()
        return (
            "ok",
            f"driver {library.nvmlSystemGetDriverVersion()}, {_gpus(library.nvmlDeviceGetCount())}",
            "",
        )
    except library.NVMLError as error:
        if error.value in (library.NVML_ERROR_LIBRARY_NOT_FOUND, library.NVML_ERROR_DRIVER_NOT_LOADED):
            fix = "In a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES."
            return "note", str(error), f"{_FOR_WORKERS} It comes with NVIDIA's driver. {fix}"
        return "FIX", str(error), "Run `nvidia-smi`, which uses it too. After a driver upgrade, reboot."


def tensorrt() -> Answer:
    # Some flavours cannot share a process, so only the first is loaded.
    if not (flavour := next(filter(find_spec, _FLAVOURS), None)):
        return "note", "not installed", "Only TensorRT workers need it, and they bring their own."
    version = str(import_module(flavour).__version__)
    if flavour != "tensorrt_rtx" and tuple(map(int, version.split(".")[:2])) < _OLDEST_TENSORRT:
        return "FIX", f"{flavour} {version} is older than trtmon supports", "Use TensorRT 8.6 or later."
    return "ok", f"{flavour} {version}", ""


PROBES = {"driver": driver, "cuda-python": cuda_python, "NVML": nvml, "TensorRT": tensorrt}


def _gpus(count: int) -> str:
    return f"{count} GPU{'' if count == 1 else 's'}"


def _main(name: str) -> None:
    report = os.dup(1)
    os.dup2(2, 1)  # libraries print
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))]
    try:
        answer = PROBES[name]()
    except Exception as error:
        what = f"loading it raised {type(error).__name__}: {error!s:.300}"
        answer = "FIX", what, "Reinstall it, and check that LD_LIBRARY_PATH leads to the matching libraries."
    os.write(report, json.dumps(answer).encode())
    os._exit(0)  # a library's own teardown may crash or hang too


if __name__ == "__main__":
    _main(sys.argv[1])
