"""The code that runs around every counted call.

It is generated from one template, because a fixed signature and inlined accounting halve its cost.
"""

from __future__ import annotations

from bisect import bisect_left
from functools import cache, update_wrapper
from sys import _getframe
from time import monotonic
from types import CodeType, FunctionType

from trtmon.channel.layout import COARSE_BOUNDS, FINE_BOUNDS, Series
from trtmon.channel.series import SeriesWriter
from trtmon.worker import process
from trtmon.worker.guard import WRAPPER_FILE, absorb, describe, harmless, hide_frame, is_ours, place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from types import FrameType
    from typing import Any

    from trtmon.channel.writer import Words

_TEMPLATE = f"""
def {{name}}({{parameters}}):
    site = find({{key}}) or admit({{subject}}) or BYPASS
    if site is BYPASS:
        return function({{arguments}})
    idle = site.idle
    try:
        slot = idle.pop()
    except IndexError:
        slot = site.series.new_slot()
    slot[0] = start = monotonic()
    {{before}}
    try:
        result = function({{arguments}})
    except BaseException as error:
        site.raised(error, slot, start)
        {{undo}}
        hide_frame(error)
        raise
    # SeriesWriter.finish, inlined.
    end = monotonic()
    took = end - start
    if took <= {min(COARSE_BOUNDS[0], FINE_BOUNDS[0])}:
        bucket = {Series.BUCKETS}
    else:
        bucket = {Series.BUCKETS} + bisect_left(site.series.bounds, took)
    words = site.words
    slot[0] = -end
    words[{Series.SECONDS}] += took
    words[bucket] += 1.0
    idle.append(slot)
    {{after}}
    return result
"""
_VARIADIC = 0x04 | 0x08  # CO_VARARGS and CO_VARKEYWORDS


class Site:
    """Where the calls of one method on one object are counted."""

    def __init__(self, series: SeriesWriter) -> None:
        self.series = series
        self.idle = series.idle
        self.words = series.words

    @harmless
    def raised(self, error: BaseException, slot: Words, start: float) -> None:
        self.series.finish(slot, start, monotonic())
        self.on_exception(error)

    def on_exception(self, error: BaseException) -> None:
        self.series.fail("exception", describe(error, calling_line()))

    def probe(self) -> None:
        """Have the next call find out who made it, where that matters."""


BYPASS = Site.__new__(Site)  # in place of a site: call through without counting


class Hooks:
    """Statements for the template. They see `site`, `result` and `self`, and arguments as `a1`, `a2`...

    `undo` runs in place of `after` when the call raises. An error in a hook never reaches the caller.
    """

    def __init__(self, *, before: str = "", after: str = "", undo: str = "") -> None:
        self.before = before
        self.after = after
        self.undo = undo


def wrapper_frame() -> FrameType | None:
    """The frame of the innermost counted call on this thread."""
    frame: FrameType | None = _getframe(1)
    while frame is not None and frame.f_code.co_filename != WRAPPER_FILE:
        frame = frame.f_back
    return frame


def calling_line() -> str:
    """The `file:line` from which the application entered trtmon's code; "" on a native thread."""
    frame: FrameType | None = _getframe(1)
    while frame is not None and is_ours(frame):
        frame = frame.f_back
    return place(frame.f_code.co_filename, frame.f_lineno) if frame else ""


def _guarded(statement: str, depth: int) -> str:
    lines = ["try:", *(f"    {line}" for line in statement.splitlines())]
    lines += ["except Exception as fault:", "    absorb(fault)"]
    return ("\n" + "    " * depth).join(lines) if statement else ""


@cache
def _compile(name: str, hooks: Hooks, arity: int | None, exact: bool) -> CodeType:
    names = [f"a{n}" for n in range(1, (arity or 0) + 1)]
    before = hooks.before
    if arity is None:
        parameters = arguments = "*args, **kwargs"
    elif exact:
        parameters = arguments = ", ".join(["self", *names])
    else:
        parameters, arguments = "self, /, *args, **kwargs", "self, *args, **kwargs"
        if any(each in hooks.before + hooks.after for each in names):
            before = f"{', '.join(names)}, = positional(args, kwargs)\n{before}"
    source = _TEMPLATE.format(
        name=name,
        parameters=parameters,
        arguments=arguments,
        key="None" if arity is None else "id(self)",
        subject="" if arity is None else "self",
        before=_guarded(before, 1),
        undo=_guarded(hooks.undo, 2),
        after=_guarded(hooks.after, 1),
    )
    return next(
        each for each in compile(source, WRAPPER_FILE, "exec").co_consts if isinstance(each, CodeType)
    )


def _parameter_names(function: Any, arity: int) -> list[str | None]:
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    code = getattr(function, "__code__", None)
    names: list[str | None] = list(code.co_varnames[1 : code.co_argcount]) if code else []
    return (names + [None] * arity)[:arity]


def wrap(
    function: Callable[..., Any],
    sites: Mapping[Any, Site],
    admit: Callable[..., Site | None],
    hooks: Hooks,
    *,
    arity: int | None,
    name: str = "counted",
) -> FunctionType:
    """A function that behaves as `function` does, and counts its calls.

    For a method, `arity` is the number of arguments after `self` that TensorRT passes. Its site is then
    `sites[id(self)]`, or else `admit(self)`. For any other function, they are `sites[None]` and `admit()`.
    `name` is what its frames are called. It must differ from the method's: pybind11 takes a call made from a
    frame of the method's own name for recursion, and drops it.
    """
    own = function.__code__ if isinstance(function, FunctionType) else None
    # A signature that TensorRT's arguments do not fit has to fail inside the wrapper, to be counted.
    exact = bool(
        own and own.co_argcount - 1 == arity and not (own.co_kwonlyargcount or own.co_flags & _VARIADIC)
    )
    code = _compile(name, hooks, arity, exact)
    if own and exact:  # the user's parameter names, for calls by keyword
        count = own.co_argcount
        locals_ = tuple(f".{each}" for each in code.co_varnames[count:])
        code = code.replace(
            co_varnames=own.co_varnames[:count] + locals_, co_posonlyargcount=own.co_posonlyargcount
        )
    else:
        code = code.replace()  # a copy, since the interpreter specialises code for one set of globals
    names = _parameter_names(function, arity or 0)

    def positional(args: tuple[Any, ...], kwargs: dict[str | None, Any]) -> list[Any]:
        return [args[n] if n < len(args) else kwargs.get(each, 0) for n, each in enumerate(names)]

    namespace = {
        "__builtins__": {each.__name__: each for each in (id, BaseException, Exception, IndexError)},
        **{each.__name__: each for each in (monotonic, bisect_left, absorb, hide_frame, positional)},
        "BYPASS": BYPASS,
        "function": function,
        "find": sites.get,
        "admit": harmless(admit),
    }
    wrapper = FunctionType(
        code, namespace, argdefs=getattr(function, "__defaults__", None) if exact else None
    )
    update_wrapper(wrapper, function)
    return wrapper


class _JudgedSite(Site):
    judge: Callable[[Any], str | None]


_UNJUDGED = Hooks()
_JUDGED = Hooks(after="if reason := site.judge(result): site.series.fail(reason)")


def counted(
    function: Callable[..., Any],
    family: str,
    owner: str,
    method: str,
    *,
    judge: Callable[[Any], str | None] | None = None,
    reasons: tuple[str, ...] = (),
) -> Callable[..., Any]:
    """Count every call of a function or method in one series.

    `judge(result)` returns one of `reasons` if the result means failure, else None.
    """
    sites: dict[None, Site] = {}
    process.on_renewal.append(sites.clear)

    def admit() -> Site:
        site = _JudgedSite(process.working_series(family, owner, method, reasons))
        if judge:
            site.judge = judge
        return sites.setdefault(None, site)

    return wrap(function, sites, admit, _JUDGED if judge else _UNJUDGED, arity=None)
