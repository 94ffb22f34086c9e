"""Tells a call that TensorRT made from one that the application made itself. Too slow for every call."""

from __future__ import annotations

from opcode import opname
from sys import _getframe

from trtmon.worker import process
from trtmon.worker.guard import WRAPPER_FILE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType

ENTRY_POINT = "entry_point"  # the name of the frame around each of TensorRT's entry points


def _wrapper_frames() -> Iterator[FrameType]:
    """The counted calls on this thread, innermost first."""
    frame: FrameType | None = _getframe(1)
    while frame is not None:
        if frame.f_code.co_filename == WRAPPER_FILE:
            yield frame
        frame = frame.f_back


def _caller() -> FrameType | None:
    return next(_wrapper_frames()).f_back


def is_recursive() -> bool:
    """Whether this call is inside another of the same method."""
    this, *outer = _wrapper_frames()
    return any(frame.f_code is this.f_code for frame in outer)


def tensorrt_is_running() -> bool:
    return process.current().series.is_busy("tensorrt")


def is_entry_point() -> bool:
    """Certainly TensorRT: the call comes straight from an entry point, or from a native thread during one."""
    if (caller := _caller()) is None:
        return tensorrt_is_running()
    return caller.f_code.co_name == ENTRY_POINT and caller.f_code.co_filename == WRAPPER_FILE


def is_direct(method: str) -> bool:
    """Evidently the application: the calling code names this method, and is making a call just now.

    A free from an engine's destructor has a Python caller too, but that is at a `del`, a store or a return.
    """
    caller = _caller()
    if caller is None or method not in caller.f_code.co_names:
        return False
    code, at = caller.f_code.co_code, caller.f_lasti
    while at > 0 and not code[at]:  # from 3.11, an instruction is followed by its cache entries
        at -= 2
    return "CALL" in opname[code[at]]
