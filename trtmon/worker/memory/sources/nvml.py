"""NVML's view: all that this process holds on a GPU, and how full the whole GPU is."""

from __future__ import annotations

import os

from trtmon.worker.memory import libraries
from trtmon.worker.memory.devices import Gpu
from trtmon.worker.memory.source import Reading, Unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STATUSES = {
    "NVML_ERROR_LIBRARY_NOT_FOUND": "missing",
    "NVML_ERROR_NOT_SUPPORTED": "unsupported",
    "NVML_ERROR_FUNCTION_NOT_FOUND": "unsupported",
}

_handles: dict[str, Any] = {}
_error_names: dict[int, str] = {}
_initialised = False


def read_process(gpu: Gpu) -> Reading:
    pid = os.getpid()
    found = [one for one in _ask("nvmlDeviceGetComputeRunningProcesses", gpu) if one.pid == pid]
    if len(found) != 1:
        raise Unavailable("unsupported", "NVML does not list this process under its own PID")
    if found[0].usedGpuMemory is None:
        raise Unavailable("unsupported", "NVML gives no size for this process")
    return Reading(gpu_uuid=gpu.uuid, used=found[0].usedGpuMemory)


def read_device(gpu: Gpu) -> Reading:
    memory = _ask("nvmlDeviceGetMemoryInfo", gpu)
    # The driver's own reserve counts as used, so that a full GPU reads as full.
    return Reading(gpu_uuid=gpu.uuid, used=memory.total - memory.free, limit=memory.total)


def _ask(function: str, gpu: Gpu) -> Any:
    global _initialised
    nvml = libraries.load("pynvml", "nvidia-ml-py")
    try:
        if not _initialised:
            nvml.nvmlInit()  # NVML counts its users, so this neither disturbs nor needs the application's
            _initialised = True
        if gpu.uuid not in _handles:  # by UUID, since NVML's indexes ignore CUDA_VISIBLE_DEVICES
            _handles[gpu.uuid] = nvml.nvmlDeviceGetHandleByUUID(gpu.uuid)
        return getattr(nvml, function)(_handles[gpu.uuid])
    except nvml.NVMLError as error:
        if error.value == nvml.NVML_ERROR_UNINITIALIZED:  # the application shut it down once too often
            _initialised = False
            _handles.clear()
        name = _error_name(nvml, error.value)
        raise Unavailable(_STATUSES.get(name, "error"), name) from None


def _error_name(nvml: Any, code: int) -> str:
    if not _error_names:
        _error_names.update((n, name) for name, n in [*vars(nvml).items()] if name.startswith("NVML_ERROR_"))
    return _error_names.get(code, f"NVML error {code}")
