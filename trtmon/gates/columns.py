"""The 15 closure columns, and the evidence that makes each ready. `faults.RULES` has what blocks them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from trtmon.channel import events
from trtmon.channel.snapshot import OwnerSnapshot
from trtmon.gates.faults import seen

ColumnState = Literal["ready", "blocked", "unknown", "not_applicable"]
COLUMN_STATES: tuple[ColumnState, ...] = ("ready", "blocked", "unknown", "not_applicable")


class Need(NamedTuple):
    """`to_do` earns the evidence; {attach} in it is the family's way to attach an owner."""

    met: Callable[[OwnerSnapshot], bool]
    to_do: str
    about_calls: bool = False


def _any_of(*wanted: str) -> Callable[[OwnerSnapshot], bool]:
    return lambda owner: any(seen(owner, event) for event in wanted)


_WATCHED = Need(_any_of(events.REGISTERED), "Make it after trtmon attaches, or pass it to `trtmon.watch`.")
_ON_TENSORRT = Need(lambda owner: _WATCHED.met(owner) and owner.line is not None, "Run it with TensorRT.")
_ATTACHED = Need(_any_of(events.ATTACHED), "{attach} Do so after trtmon attaches.")
_BORROWED = Need(_any_of(events.ATTACHED, events.PROVED), "{attach}")
_RELEASED = Need(
    _any_of(events.RELEASED),
    "Drop the contexts, engines and runtime, then the owner, before the program ends.",
)
_PROVED = Need(_any_of(events.PROVED), "Have TensorRT call it in a load, build or inference.", True)
_COUNTED = Need(
    lambda owner: any(c.peak for c in owner.calls) and all(c.in_flight <= c.peak for c in owner.calls),
    _PROVED.to_do,
    True,
)

COLUMNS = {
    "design_gate": _ON_TENSORRT,
    "owner_state": _WATCHED,
    "keep_alive": _BORROWED,
    "non_copyable_storage": _BORROWED,
    "create_destroy_symmetric": _RELEASED,
    "attach_detach_control": _ATTACHED,
    "detach_before_release": _RELEASED,
    "no_throw_destructor": _RELEASED,
    "no_throw_vtable": _PROVED,
    "exception_capture": _WATCHED,
    "exception_status_mapping": _PROVED,
    "in_flight_accounting": _COUNTED,
    "pointer_escape_blocked": _WATCHED,
    "runtime_smoke": _ON_TENSORRT,
    "runtime_proof": _PROVED,
}
ABOVE_SMOKE = frozenset(COLUMNS) - {"runtime_smoke", "runtime_proof"}
# A stream has no setter: TensorRT borrows it for one call.
NOT_APPLICABLE = {("stream_io", "attach_detach_control")}
