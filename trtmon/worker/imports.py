"""Acts on a library once the application has imported it. trtmon never imports one first."""

from __future__ import annotations

import sys
from _thread import get_ident

from trtmon.worker.guard import harmless, hide_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_callbacks: dict[str, list[Callable[[ModuleType], object]]] = {}
_searching: set[tuple[int, str]] = set()


def when_imported(name: str, callback: Callable[[ModuleType], object]) -> None:
    """Call `callback(module)` now if the module is there, else before its import returns."""
    if (module := sys.modules.get(name)) is not None:
        harmless(callback)(module)
        return
    _callbacks.setdefault(name, []).append(harmless(callback))
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


class _Loader:
    """Stands in for a module's loader until the module runs, and leaves no trace on it."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        try:
            self._loader.exec_module(module)
        except BaseException as error:
            hide_frame(error)
            raise
        for callback in _callbacks.pop(self._spec.name, ()):
            callback(sys.modules.get(self._spec.name, module))


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another tool's finder may ask all the finders in its turn, this one included.
        if name not in _callbacks or (search := (get_ident(), name)) in _searching:
            return None
        _searching.add(search)
        try:
            specs = (
                each.find_spec(name, path, target) for each in sys.meta_path if hasattr(each, "find_spec")
            )
            spec = next(filter(None, specs), None)
        finally:
            _searching.discard(search)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


_finder = _Finder()
