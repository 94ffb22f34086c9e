"""Watches the setters by which callback owners are lent to TensorRT."""

from __future__ import annotations

from functools import wraps

from trtmon.channel import events
from trtmon.worker.guard import calling_line, harmless, hide_frame
from trtmon.worker.tensorrt.borrowers import borrower_of
from trtmon.worker.tensorrt.callbacks import owner_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    Getter = Callable[[Any, str], Any] | None

_SETTERS: tuple[tuple[str, str, Getter], ...] = (
    ("Runtime", "gpu_allocator", None),
    ("Builder", "gpu_allocator", None),
    ("IExecutionContext", "temporary_allocator", lambda context, _: context.temporary_allocator),
    ("IExecutionContext", "set_output_allocator", lambda context, name: context.get_output_allocator(name)),
    ("IExecutionContext", "set_debug_listener", lambda context, _: context.get_debug_listener()),
)


def hook(trt: ModuleType) -> None:
    for name, setter, getter in _SETTERS:
        cls: Any = getattr(trt, name, None)
        old = getattr(cls, setter, None)
        if isinstance(old, property) and old.fset:
            setattr(
                cls, setter, property(old.fget, _observed(old.fset, setter, getter), old.fdel, old.__doc__)
            )
        elif old is not None:
            setattr(cls, setter, _observed(old, setter, getter))


def _observed(function: Callable[..., Any], setter: str, getter: Getter) -> Callable[..., Any]:
    @wraps(function)
    def observed(self: object, /, *args: Any, **kwargs: Any) -> Any:
        try:
            result = function(self, *args, **kwargs)
        except BaseException as error:
            _record(self, setter, None, (*args, *kwargs.values()), succeeded=False)
            hide_frame(error)
            raise
        _record(self, setter, getter, (*args, *kwargs.values()), succeeded=result is not False)
        return result

    return observed


@harmless
def _record(
    subject: object, setter: str, getter: Getter, arguments: tuple[Any, ...], succeeded: bool
) -> None:
    tensor, lent = "", None
    for argument in arguments:
        if isinstance(argument, str):
            tensor = argument
        else:
            lent = argument
    owner, borrower = owner_of(lent), borrower_of(subject)
    if borrower is None:
        return
    if owner is not None:
        owner.announce()
        if not succeeded or (getter and getter(subject, tensor) is not lent):
            owner.record(
                events.GETTER_MISMATCH if succeeded else events.ATTACH_FAILED, setter, calling_line()
            )
            return
        owner.inherited = False
        owner.has_other_blocks |= setter == "gpu_allocator"
        owner.inspecting |= setter == "temporary_allocator" and not owner.loans
        if not owner.loans and (info := getattr(lent, "interface_info", None)):
            owner.record_once(events.INTERFACE_INFO, detail=f"{info.kind} {info.major}.{info.minor}")
    if succeeded:
        borrower.borrow((setter, tensor), owner, calling_line())
