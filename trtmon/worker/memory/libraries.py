"""Imports NVIDIA's Python packages once a GPU is in use, and says when one is not installed."""

from __future__ import annotations

from trtmon.worker.memory.source import Unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_modules: dict[str, Any] = {}


def load(module: str, distribution: str) -> Any:
    if module not in _modules:
        try:
            _modules[module] = _import(module)
        except ImportError:
            _modules[module] = None  # searching again each interval would be slow
    if _modules[module] is None:
        raise Unavailable("missing", distribution)
    return _modules[module]


def _import(module: str) -> Any:
    import os
    from importlib import import_module, util

    top, *rest = module.split(".")
    if rest:
        # The application may have a `cuda.py` or `cuda/` of its own, which importing would run.
        spec = util.find_spec(top)
        folders = (spec and spec.submodule_search_locations) or ()
        if not any(os.path.isdir(os.path.join(folder, rest[0])) for folder in folders):
            return None
        # The parent first: taking import locks from the child up can deadlock with the application's import.
        import_module(module.rpartition(".")[0])
    return import_module(module)
