"""Finds and replaces the methods that a user's callback class defines.

The class is patched where each method is defined. A proxy would change what TensorRT's getters return, and a
closure on the instance would make a cycle that delays its destructor.
"""

from __future__ import annotations

from functools import wraps
from types import FunctionType, MethodType

from trtmon.worker.guard import place
from trtmon.worker.tensorrt.tracked import forget_all_sites
from trtmon.worker.wrappers import unwrapped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_NATIVE = ("instancemethod", "builtin_function_or_method")  # how pybind11's methods appear in a class


def _definer(cls: type, name: str) -> type | None:
    for each in cls.__mro__:
        if name in each.__dict__:
            return each
    return None


def lookup(cls: type, name: str) -> Any:
    """A class attribute as it is stored, with no binding; None if there is none."""
    definer = _definer(cls, name)
    return definer and definer.__dict__[name]


def overridden(cls: type, base: type, name: str) -> Any:
    """The user's own method, or None. `hasattr` cannot tell: the base has C++ methods of these names."""
    attribute = lookup(cls, name)
    return None if attribute is lookup(base, name) or type(attribute).__name__ in _NATIVE else attribute


def is_wrapper(attribute: object) -> bool:
    # A user's decorator copies a wrapper's attributes onto a function of its own, hence the identity.
    return getattr(attribute, "_trtmon_id", None) == id(attribute)


def is_instrumented(cls: type, name: str) -> bool:
    return is_wrapper(lookup(cls, name))


def is_outermost(cls: type, name: str, wrapper: Callable[..., Any]) -> bool:
    """False for a wrapper that is reached through another, by `super()` say. One call counts once."""
    attributes = (each.__dict__.get(name) for each in cls.__mro__)
    first = next(filter(is_wrapper, attributes), wrapper)
    return getattr(first, "wrapper", first) is wrapper


def patch(cls: type, name: str, wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
    """Replace the method that `cls` uses by `wrap(method)`, unless that has been done."""
    definer = _definer(cls, name)
    if definer is None or is_wrapper(attribute := definer.__dict__[name]):
        return
    replacement: Any = wrap(attribute) if isinstance(attribute, FunctionType) else _Unusual(attribute, wrap)
    replacement._trtmon_id = id(replacement)
    setattr(definer, name, replacement)
    forget_all_sites()  # which wrapper is the outermost may have changed


class _Unusual:
    """Stands in for a method that is not a plain function: a static or class method, or any callable."""

    def __init__(self, attribute: Any, wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
        self.__wrapped__ = attribute

        def call(instance: object, /, *args: Any, **kwargs: Any) -> Any:
            return self._bind(instance, type(instance))(*args, **kwargs)

        self.wrapper = wraps(attribute, updated=())(wrap(call))
        del self.wrapper.__wrapped__  # its signature has no `self`

    def __get__(self, instance: object, cls: type) -> Any:
        return self._bind(None, cls) if instance is None else MethodType(self.wrapper, instance)

    def _bind(self, instance: object, cls: type) -> Any:
        get = getattr(type(self.__wrapped__), "__get__", None)
        return get(self.__wrapped__, instance, cls) if get else self.__wrapped__


def where(subject: Any) -> str:
    """The `file:line` of a function, or of a class's first method; "" if that cannot be told."""
    for each in subject.__mro__ if isinstance(subject, type) else ():
        for attribute in each.__dict__.values():
            if isinstance(attribute, FunctionType) and (found := where(attribute)):
                return found
    subject = unwrapped(subject)
    code = subject.__code__ if isinstance(subject, FunctionType) else None
    return place(code.co_filename, code.co_firstlineno) if code else ""
