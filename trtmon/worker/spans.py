"""`trtmon.span`: counts a stretch of the application's own code as a call."""

from __future__ import annotations

import sys
from functools import wraps
from time import monotonic

from trtmon.channel.layout import Series
from trtmon.channel.series import SeriesWriter
from trtmon.channel.units import parse_duration
from trtmon.worker import process
from trtmon.worker.attachment import install
from trtmon.worker.guard import describe, harmless, hide_frame, warn_once
from trtmon.worker.wrappers import NO_HOOKS, FunctionSite, unwrapped, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
    from typing import Any, TypeVar

    from trtmon.channel.writer import Words

    Key = str | tuple[str, Any]  # a name, with its `stuck_after` if it has one
    Call = tuple[SeriesWriter, Words, float]  # its series, slot and start
    F = TypeVar("F", bound=Callable[..., Any])

_REASONS = ("cancelled",)
_MAX_REMEMBERED = 4096
_NEVER = 1e18  # a segment holds no infinity
_GENERATOR, _COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x200  # code flags; `inspect` is slow to import
_DEFERRED = _GENERATOR | _COROUTINE | _ASYNC_GENERATOR

_series: dict[object, SeriesWriter] = {}
process.on_renewal.append(_series.clear)


def _name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _parts(key: Key) -> tuple[str, Any]:
    return (str(key[0]), key[-1]) if isinstance(key, tuple) else (str(key), None)


@harmless
def _admit(key: Key) -> SeriesWriter | None:
    if not install():
        return None
    name, limit = _parts(key)
    series = process.working_series("span", "", name, _REASONS)
    if limit is not None:
        try:
            seconds = limit.total_seconds() if hasattr(limit, "total_seconds") else limit
            series.words[Series.STUCK_AFTER] = _NEVER if seconds == float("inf") else parse_duration(seconds)
        except ValueError as error:
            warn_once("stuck_after", f"span {name!r} keeps the default stuck_after: {error}")
            return series
    if len(_series) < _MAX_REMEMBERED:
        _series[key] = series
    return series


@harmless
def _count_failure(series: SeriesWriter, error: BaseException) -> None:
    if type(error).__name__ in ("CancelledError", "Cancelled"):
        series.fail("cancelled")
    elif not isinstance(error, GeneratorExit) and not (isinstance(error, SystemExit) and not error.code):
        series.fail("exception", describe(error))


class _SpanSite(FunctionSite):
    def on_exception(self, error: BaseException) -> None:
        _count_failure(self.series, error)


def span(name: str, *, stuck_after: float | str | None = None) -> Span:
    """Times a block or a function, and shows it as in flight meanwhile.

        with trtmon.span("infer"): ...

        @trtmon.span("infer", stuck_after="5s")
        async def infer(request): ...

    `stuck_after`, a duration or a number of seconds, replaces the daemon's limit for all spans of this name.
    """
    if type(name) is not str and callable(name):  # a bare `@trtmon.span`
        return span(_name_of(name), stuck_after=stuck_after)(name)  # type: ignore[return-value]
    new = Span()  # an `__init__` would cost another call
    new._key = name if stuck_after is None else (name, stuck_after)
    new._call = new._overlapping = None
    return new


class Span:
    """A context manager and a decorator. One object may serve many threads and tasks at once."""

    __slots__ = ("_call", "_key", "_overlapping")
    _key: Key
    _call: Call | None
    _overlapping: dict[int, list[Call]] | None

    def __enter__(self) -> None:
        try:
            series: SeriesWriter | None = _series[self._key]
        except (KeyError, TypeError):
            series = None
        if series is None and (series := _admit(self._key)) is None:
            return
        try:
            slot = series.idle.pop()
        except IndexError:
            slot = series.new_slot()
        slot[0] = start = monotonic()
        call = series, slot, start
        if self._call is None:
            self._call = call
        else:  # this object is shared: tell its users apart by the frame that holds the `with`
            fresh: dict[int, list[Call]] = {}
            if self._overlapping is None:
                self._overlapping = fresh
            self._overlapping.setdefault(id(sys._getframe(1)), []).append(call)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        call = self._overlapped(id(sys._getframe(1))) if self._overlapping else None
        if call is None:
            call, self._call = self._call, None
        if call is not None:
            series, slot, start = call
            series.finish(slot, start, monotonic())
            if error is not None:
                _count_failure(series, error)

    def _overlapped(self, frame: int) -> Call | None:
        assert self._overlapping is not None
        calls = self._overlapping.pop(frame, None)
        if calls is None and self._call is None and self._overlapping:
            frame, calls = self._overlapping.popitem()  # an ExitStack enters and leaves from different frames
        if not calls:
            return None
        call = calls.pop()
        if calls:
            self._overlapping[frame] = calls
        return call

    def __call__(self, function: F) -> F:
        """Covers a coroutine or a generator from its first step to its last."""
        if not install():
            return function
        if isinstance(function, (staticmethod, classmethod)):
            return type(function)(self(function.__func__))
        name, stuck_after = _parts(key := self._key)
        harmless(process.current().series.get)("span", "", name, _REASONS)  # so that it shows at 0

        def admit(_: None) -> _SpanSite | None:
            series = _admit(key)
            return _SpanSite(series) if series else None

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with span(name, stuck_after=stuck_after):
                return await function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            with span(name, stuck_after=stuck_after):
                return (yield from function(*args, **kwargs))

        async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            with span(name, stuck_after=stuck_after):
                inner = function(*args, **kwargs)
                step = _first_step(inner)
                while True:
                    try:
                        items = [await step]  # a variable would keep the item alive through the next step
                    except StopAsyncIteration:
                        return
                    try:
                        step = inner.asend((yield items.pop()))
                    except GeneratorExit:
                        await inner.aclose()
                        raise
                    except BaseException as error:
                        hide_frame(error)
                        step = inner.athrow(error)

        flags = _code_flags(function)
        if _code_flags(unwrapped(function)) & _DEFERRED and not flags & _DEFERRED:
            problem = f"span {name!r} lies over another decorator, so it may time only the call's set-up"
            warn_once("decorator", f"{problem}: put it directly above the `def`")
        kinds = ((_COROUTINE, coroutine), (_GENERATOR, generator), (_ASYNC_GENERATOR, async_generator))
        wrapper: Any = next((wraps(function)(each) for flag, each in kinds if flags & flag), None)
        return wrapper or wrap(function, {}, admit, NO_HOOKS, arity=None)  # type: ignore[return-value]


def _first_step(inner: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hide `inner` from the event loop, which would otherwise close it and its wrapper at the same time."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _code_flags(function: Any) -> int:
    while not hasattr(function, "__code__") and hasattr(function, "func"):  # functools.partial
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return getattr(code, "co_flags", 0)
