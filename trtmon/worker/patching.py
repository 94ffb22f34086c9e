"""Replaces a built-in function of the standard library with one that behaves like a built-in."""

from __future__ import annotations

from functools import update_wrapper

from trtmon.worker.guard import hide_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


class _Replacement:
    """Not a Python function, which would become a method where the application keeps it in a class."""

    def __init__(self, module: ModuleType, name: str, around: Callable[..., Any]) -> None:
        self._original, self._name, self._around = getattr(module, name), name, around
        update_wrapper(self, self._original, updated=())
        self.__module__ = module.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._around(self._original, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            hide_frame(error)
            raise

    def __reduce__(self) -> str:
        return self._name


def replace(module: ModuleType, name: str, around: Callable[..., Any]) -> None:
    """A call then goes to `around(original, *args, **kwargs)`."""
    setattr(module, name, _Replacement(module, name, around))
