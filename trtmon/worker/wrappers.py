"""The code that runs around every counted call.

It is generated from one template, because a fixed signature and inlined accounting make it cheaper.
"""

from __future__ import annotations

import builtins
from _weakrefset import WeakSet
from functools import cache, update_wrapper
from time import monotonic
from types import CodeType, FunctionType, SimpleNamespace

from trtmon.channel.layout import Series
from trtmon.channel.series import SeriesWriter
from trtmon.worker import process
from trtmon.worker.guard import WRAPPER_FILE, absorb, calling_line, describe, harmless, hide_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from trtmon.channel.writer import Words

_TEMPLATE = f"""
def {{name}}({{parameters}}):
    global latest
    site = latest
    subject = site.subject
    if subject() is not {{subject}}:
        if (site := find(id({{subject}}))) is None:
            site = latest = admit({{subject}}) or BYPASS
        if site is BYPASS:
            return {{call}}
    series = site.series
    try:
        slot = series.idle.pop()
    except IndexError:
        slot = series.new_slot()
    slot[0] = start = monotonic()
    {{before}}
    try:
        result = {{call}}
    except BaseException as error:
        site.raised(error, slot, start)
        {{undo}}
        hide_frame(error)
        raise
    end = monotonic()
    took = end - start
    if took <= series.quick:  # the first branch of SeriesWriter.finish
        words = series.words
        series.quickest = words[{Series.BUCKETS}] = series.quickest + 1.0
        series.seconds = words[{Series.SECONDS}] = series.seconds + took
        slot[0] = -end
        series.idle.append(slot)
    else:
        series.finish(slot, start, end)
    {{after}}
    return result
"""
_BUILTINS = vars(builtins)
_VARIADIC = 0x04 | 0x08  # CO_VARARGS and CO_VARKEYWORDS


class Site:
    """Where the calls of one method on one object are counted."""

    def __init__(self, series: SeriesWriter, subject: Callable[[], object]) -> None:
        self.series = series
        self.subject = subject  # a weak reference; a wrapper checks its latest site by this, to skip `id`

    def retire(self) -> None:
        self.subject = object  # which gives something that is no call's subject

    def __reduce__(self) -> tuple[Any, ...]:
        """Ray, Dask and joblib pickle a function with its globals. In the copy, the site is a retired one."""
        return SimpleNamespace, (), {"subject": object}

    @harmless
    def raised(self, error: BaseException, slot: Words, start: float) -> None:
        self.series.finish(slot, start, monotonic())
        self.on_exception(error)

    def on_exception(self, error: BaseException) -> None:
        self.series.fail("exception", describe(error, calling_line()))

    def probe(self) -> None:
        """Have the next call find out who made it, where that matters."""


BYPASS = Site.__new__(Site)  # in place of a site: call through without counting
BYPASS.retire()


class Hooks:
    """Statements for the template. They see `site`, `series`, `result`, and arguments as `a1`, `a2`...

    `undo` runs in place of `after` when the call raises. An error in a hook never reaches the caller.
    """

    def __init__(self, *, before: str = "", after: str = "", undo: str = "") -> None:
        self.before = before
        self.after = after
        self.undo = undo


def _guarded(statement: str, depth: int) -> str:
    lines = ["try:", *(f"    {line}" for line in statement.splitlines())]
    lines += ["except Exception as fault:", "    absorb(fault)"]
    return ("\n" + "    " * depth).join(lines) if statement else ""


@cache
def _compile(name: str, hooks: Hooks, arity: int | None, fixed: int | None) -> CodeType:
    """`fixed` is the number of parameters, `self` included, or None for a wrapper that takes anything."""
    before = hooks.before
    if fixed is not None:
        parameters = arguments = ", ".join(["self", *(f"a{n}" for n in range(1, fixed))][:fixed])
    elif arity is None:
        parameters = arguments = "*args, **kwargs"
    else:
        parameters, arguments = "self, /, *args, **kwargs", "self, *args, **kwargs"
        names = [f"a{n}" for n in range(1, arity + 1)]
        if any(each in hooks.before + hooks.after for each in names):
            before = f"{', '.join(names)}, = positional(args, kwargs)\n{before}"
    call = f"function({arguments})"
    if fixed is None:  # merging even an empty dictionary is slow
        call += f" if kwargs else function({arguments.removesuffix(', **kwargs')})"
    source = _TEMPLATE.format(
        name=name,
        parameters=parameters,
        call=call,
        subject="None" if arity is None else "self",
        before=_guarded(before, 1),
        undo=_guarded(hooks.undo, 2),
        after=_guarded(hooks.after, 1),
    )
    module = compile(source, WRAPPER_FILE, "exec")
    return next(each for each in module.co_consts if isinstance(each, CodeType))


def _code_for(function: object, name: str, hooks: Hooks, arity: int | None) -> CodeType:
    """Always a new object, since the interpreter specialises code for one set of globals."""
    own = function.__code__ if isinstance(function, FunctionType) else None
    # A signature that TensorRT's arguments do not fit has to fail inside the wrapper, to be counted.
    if (
        not own
        or own.co_kwonlyargcount
        or own.co_flags & _VARIADIC
        or arity not in (None, own.co_argcount - 1)
    ):
        return _compile(name, hooks, arity, None).replace()
    code, count = _compile(name, hooks, arity, own.co_argcount), own.co_argcount
    # The user's parameter names, for calls by keyword; and local names that cannot clash with those.
    names = own.co_varnames[:count] + tuple(f".{each}" for each in code.co_varnames[count:])
    return code.replace(co_varnames=names, co_posonlyargcount=own.co_posonlyargcount)


def unwrapped(function: Any) -> Any:
    """What lies under all its decorators. The depth is bounded, since a mock has every attribute."""
    for _ in range(32):
        function = getattr(function, "__wrapped__", function)
    return function


def _parameter_names(function: Any, arity: int) -> list[str | None]:
    code = getattr(unwrapped(function), "__code__", None)
    names: list[str | None] = list(code.co_varnames[1 : code.co_argcount]) if code else []
    return (names + [None] * arity)[:arity]


def wrap(
    function: Callable[..., Any],
    sites: dict[int, Site],
    admit: Callable[[Any], Site | None],
    hooks: Hooks,
    *,
    arity: int | None,
    name: str = "counted",
) -> FunctionType:
    """A function that behaves as `function` does, and counts each call at `sites[id(subject)]`.

    Where that has no entry, `admit(subject)` gives the site. For a method, the subject is `self`, and `arity`
    is the number of further arguments that TensorRT passes. Otherwise both are None.
    `name` is what its frames are called. It must differ from the method's: pybind11 takes a call made from a
    frame of the method's own name for recursion, and drops it.
    """
    names = _parameter_names(function, arity or 0)

    def positional(args: tuple[Any, ...], kwargs: dict[str | None, Any]) -> list[Any]:
        return [args[n] if n < len(args) else kwargs.get(each, 0) for n, each in enumerate(names)]

    namespace = {
        "__name__": __name__,
        "__builtins__": _BUILTINS,
        "BYPASS": BYPASS,
        "latest": BYPASS,
        "find": sites.get,
        "function": function,
        "admit": harmless(admit),
        **{each.__name__: each for each in (monotonic, absorb, hide_frame, positional)},
    }
    code = _code_for(function, name, hooks, arity)
    wrapper = FunctionType(
        code, namespace, argdefs=None if code.co_flags & _VARIADIC else function.__defaults__
    )
    update_wrapper(wrapper, function)
    return wrapper


_function_sites: WeakSet[Site] = WeakSet()


def _retire_function_sites() -> None:
    for site in _function_sites:
        site.retire()


process.on_renewal.append(_retire_function_sites)


class FunctionSite(Site):
    """The one site of a function whose calls all count alike."""

    def __init__(self, series: SeriesWriter, judge: Callable[[Any], str | None] | None = None) -> None:
        super().__init__(series, type(None))
        self.judge = judge
        _function_sites.add(self)


NO_HOOKS = Hooks()
_JUDGED = Hooks(after="if reason := site.judge(result): series.fail(reason)")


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

    def admit(_: None) -> Site:
        return FunctionSite(process.working_series(family, owner, method, reasons), judge)

    return wrap(function, {}, admit, _JUDGED if judge else NO_HOOKS, arity=None)
