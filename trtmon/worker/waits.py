"""Counts graph replays and synchronisations. An enqueue returns at once, so a hung kernel shows here."""

from __future__ import annotations

import sys
from types import ModuleType

from trtmon.worker.guard import harmless
from trtmon.worker.imports import when_imported
from trtmon.worker.wrappers import counted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DRIVER = (
    "cuGraphLaunch",
    "cuStreamSynchronize",
    "cuEventSynchronize",
    "cuCtxSynchronize",
    "cuCtxSynchronize_v2",
)
_RUNTIME = (
    "cudaGraphLaunch",
    "cudaStreamSynchronize",
    "cudaEventSynchronize",
    "cudaDeviceSynchronize",
    "cudaExecutionCtxSynchronize",
)
_CUDA_PYTHON = {
    "cuda.bindings.driver": _DRIVER,
    "cuda.bindings.runtime": _RUNTIME,
    "cuda.cuda": _DRIVER,
    "cuda.cudart": _RUNTIME,
}
# Paths under `torch`, and the method that each counts as. `torch.compile` knows `torch.cuda.synchronize`
# and `torch.accelerator.synchronize` by identity, so those stay as they are, and what they call is counted.
_TORCH = {
    "_C._cuda_synchronize": "synchronize",
    "_C._accelerator_synchronizeDevice": "synchronize",
    "cuda.Stream.synchronize": "synchronize",
    "cuda.Event.synchronize": "synchronize",
    "cuda.CUDAGraph.replay": "replay",
    "accelerator.Graph.replay": "replay",
}

_wrappers: dict[int, Any] = {}  # by the id of cuda-python's function, which its wrapper keeps alive


def install() -> None:
    when_imported("torch", _hook_torch)
    for name in _CUDA_PYTHON:
        when_imported(name, _hook_cuda_python)
    if _wrappers:
        _replace_earlier_imports()


def _hook_torch(torch: ModuleType) -> None:
    for path, method in _TORCH.items():
        *parents, name = path.split(".")
        owner: Any = torch
        for parent in parents:
            owner = getattr(owner, parent, None)
        if function := getattr(owner, name, None):
            setattr(owner, name, counted(function, "cuda", "torch", method))


def _hook_cuda_python(module: ModuleType) -> None:
    for name in _CUDA_PYTHON[module.__name__]:
        function = getattr(module, name, None)
        # Where both exist, the old modules only re-export the new ones' functions.
        if function is not None and function not in _wrappers.values():
            if id(function) not in _wrappers:
                _wrappers[id(function)] = counted(
                    function, "cuda", "cuda-python", name, judge=_judge, reasons=("cuda_error",)
                )
            setattr(module, name, _wrappers[id(function)])


def _judge(result: tuple[int]) -> str | None:
    return "cuda_error" if result[0] else None


@harmless
def _replace_earlier_imports() -> None:
    """Reach the modules that ran `from cuda.bindings.driver import cuStreamSynchronize` before `attach`."""
    for module in list(sys.modules.values()):
        # Neither `isinstance` nor `vars`, which would wake a lazy module.
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")
            if not _wrappers.keys().isdisjoint(map(id, names.values())):
                names.update(
                    {name: _wrappers[id(x)] for name, x in names.copy().items() if id(x) in _wrappers}
                )
