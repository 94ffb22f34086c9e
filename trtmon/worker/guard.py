"""Keeps trtmon's own troubles out of the application, and describes its exceptions without their messages."""

from __future__ import annotations

import sys
from functools import wraps
from sys import _getframe  # by name, since `sys` is emptied while the interpreter exits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, TracebackType
    from typing import ParamSpec, TypeVar

    P = ParamSpec("P")
    R = TypeVar("R")

WRAPPER_FILE = "<trtmon>"  # the file name in generated code
_PACKAGE = __file__.rsplit("/", 2)[0] + "/"
_warned: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    """Not through `warnings`, which the application may have turned into errors."""
    if topic not in _warned:
        _warned.add(topic)
        try:  # noqa: SIM105  (contextlib is slow to import)
            sys.stderr.write(f"trtmon: {message}\n")
        except Exception:
            pass


def place(file: str, line: int | None) -> str:
    """`file:line`, with as much of the path's end as a name in a segment can hold."""
    text = f"{file}:{line}"
    return text if len(text.encode(errors="replace")) <= 88 else "..." + text[-85:]


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith((WRAPPER_FILE, _PACKAGE + "worker/", _PACKAGE + "channel/"))


def line_of(frame: FrameType) -> str:
    return place(frame.f_code.co_filename, frame.f_lineno)


def calling_frame() -> FrameType | None:
    """Where the application entered trtmon's code; None on a native thread."""
    frame: FrameType | None = _getframe(1)
    while frame is not None and is_ours(frame):
        frame = frame.f_back
    return frame


def calling_line() -> str:
    return line_of(frame) if (frame := calling_frame()) else ""


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def where_raised(error: BaseException) -> str:
    """The innermost line of the traceback that is not trtmon's, or "" if there is none."""
    for entry in reversed(_entries(error)):
        if not is_ours(entry.tb_frame):
            return place(entry.tb_frame.f_code.co_filename, entry.tb_lineno)
    return ""


def describe(error: BaseException, where: str = "") -> str:
    """An exception's type and line. Its message is left out, since it can hold addresses or user data."""
    where = where_raised(error) or where
    return type(error).__name__ + (f" at {where}" if where else "")


def hide_frame(error: BaseException) -> None:
    """Take the catching frame out of the traceback, before a bare `raise`."""
    if error.__traceback__ is not None:
        error.__traceback__ = error.__traceback__.tb_next


def is_from_signal_handler(error: BaseException) -> bool:
    """Such an exception, a timeout say, is the application's even though it arose inside trtmon's code."""
    frames = [entry.tb_frame for entry in _entries(error)]
    for interrupted, frame in zip(frames, frames[1:], strict=False):  # noqa: RUF007
        for value in () if is_ours(frame) else list(frame.f_locals.values()):
            # Only a handler is given the frame that it interrupted, by name or in *args.
            if any(item is interrupted for item in (value if type(value) is tuple else (value,))):
                return True
    return False


def absorb(error: Exception) -> None:
    """Report a fault in trtmon's own code, and carry on."""
    if is_from_signal_handler(error):
        raise error
    innermost = _entries(error)[-1]
    where = place(innermost.tb_frame.f_code.co_filename, innermost.tb_lineno)
    warn_once("fault", f"some figures may be missing after an internal {type(error).__name__} at {where}")


def harmless(function: Callable[P, R]) -> Callable[P, R | None]:
    """Makes `function` return None where it would raise."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            absorb(error)
            return None

    return guarded
