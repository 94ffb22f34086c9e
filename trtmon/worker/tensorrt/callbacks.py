"""Takes on each callback object: when it is made, or at its first call if it was made before `attach`."""

from __future__ import annotations

from functools import partial, wraps

from trtmon.channel import events
from trtmon.channel.interfaces import REASONS
from trtmon.worker import process
from trtmon.worker.guard import calling_line, harmless, hide_frame, where_raised
from trtmon.worker.tensorrt import classes
from trtmon.worker.tensorrt.contracts import HOOKS, CallbackSite
from trtmon.worker.tensorrt.owners import Owner
from trtmon.worker.tensorrt.tracked import everything
from trtmon.worker.wrappers import BYPASS, Site, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from trtmon.channel.interfaces import Interface, Method

_bases: list[tuple[type, Interface]] = []


def hook_bases(bases: list[tuple[type, Interface]]) -> None:
    _bases.extend(bases)
    for base, _ in bases:
        _hook_init(base)
    # Classes that exist already may have instances that TensorRT holds.
    classes_: list[type] = [base for base, _ in bases]
    for cls in classes_:
        classes_.extend(type.__subclasses__(cls))
        if match := _interface_of(cls):
            harmless(_instrument)(cls, *match)


def owner_of(subject: object, *, late: bool = True) -> Owner | None:
    """The record of a callback object, which is made if there is none. None for anything else."""
    owner = everything.get(id(subject))
    if owner is None and (match := _interface_of(type(subject))):
        instrument = partial(_instrument, type(subject), *match)
        owner = Owner(subject, *match, instrument, late=late).register()
    return owner if isinstance(owner, Owner) else None


def _interface_of(cls: type) -> tuple[type, Interface] | None:
    return next((match for match in _bases if match[0] in cls.__mro__), None)


def _hook_init(base: Any) -> None:
    init = base.__init__

    @wraps(init)
    def __init__(self: object, /, *args: Any, **kwargs: Any) -> None:
        try:
            init(self, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        harmless(owner_of)(self, late=False)

    base.__init__ = __init__


def _instrument(cls: type, base: type, interface: Interface) -> set[str]:
    """Wrap the methods that the user has overridden, and return their names."""
    names = set()
    for method in interface.methods:
        if classes.overridden(cls, base, method.name):
            classes.patch(cls, method.name, partial(_wrap_method, method))
            names.add(method.name)
    classes.patch(cls, "__del__", _wrap_del)
    return names


def _wrap_method(method: Method, function: Callable[..., Any]) -> Callable[..., Any]:
    sites: dict[int, Site] = {}

    def admit(subject: object) -> Site | None:
        owner = owner_of(subject)
        if owner is None:  # a mixin's method, on an object that is no callback
            return None
        owner.announce()
        if method.name not in owner.methods or not classes.is_outermost(owner.cls, method.name, wrapper):
            return owner.remember(sites, BYPASS)
        owner.record_once(events.CALLED, method.name)
        if owner.finalised:
            owner.record(events.CALL_AFTER_RELEASE, method.name, calling_line())
        series = process.working_series(owner.family, owner.name, method.name, REASONS[method.contract])
        return owner.remember(sites, CallbackSite(series, owner, method.name))

    wrapper = wrap(function, sites, admit, HOOKS[method.contract], arity=method.arity)
    return wrapper


def _wrap_del(function: Callable[..., Any]) -> Callable[..., Any]:
    @harmless
    def ended(subject: object, error: BaseException | None) -> None:
        owner = everything.get(id(subject))
        if isinstance(owner, Owner) and classes.is_outermost(owner.cls, "__del__", destructor):
            if error is not None and owner.process is process.current():
                owner.record(events.DESTRUCTOR_RAISED, "__del__", where_raised(error), type(error).__name__)
            owner.finalised = True
            owner.forget_sites()

    @wraps(function)
    def destructor(self: object) -> None:
        try:
            function(self)
        except BaseException as error:
            ended(self, error)
            hide_frame(error)
            raise
        ended(self, None)

    return destructor
