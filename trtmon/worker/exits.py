"""Records how this process ends. It installs no signal handler, so a death by signal records nothing."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` imports enum, which is slow
import atexit
import os
import sys
from _thread import get_native_id
from functools import wraps
from types import ModuleType

from trtmon.worker import patching, process
from trtmon.worker.guard import calling_frame, calling_line, describe, harmless, hide_frame, line_of
from trtmon.worker.imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

_endings: list[tuple[str, str]] = []  # (reason, error); the first one is the cause
_last_request: list[tuple[tuple[str, str], FrameType]] = []  # of `sys.exit`, and the main program's frame


def install(stop_sampler: Callable[[], object]) -> None:
    atexit.register(_at_exit, stop_sampler)
    process.on_renewal.append(_endings.clear)
    process.on_renewal.append(_last_request.clear)
    patching.replace(sys, "exit", _sys_exit)
    patching.replace(os, "_exit", _os_exit)
    when_imported("multiprocessing.process", _hook_multiprocessing)


def _ending_of_status(status: object, error: str) -> tuple[str, str]:
    if status is None or status == 0:
        return "clean", ""
    # By convention, a signal handler exits with 128 plus the signal's number.
    return ("killed", "") if isinstance(status, int) and 128 < status <= 192 else ("error", error)


def _ending_of(error: BaseException) -> tuple[str, str]:
    if isinstance(error, SystemExit):
        return _ending_of_status(error.code, describe(error))
    return ("killed", "") if isinstance(error, KeyboardInterrupt) else ("error", describe(error))


def _cause(call: str) -> str:
    """For an exit that the application is asking for: the exception being handled, else the line."""
    error = sys.exc_info()[1]
    return f"{call} at {calling_line()}" if error is None else describe(error)


@harmless
def _record() -> None:
    reason, error = _endings[0] if _endings else ("clean", "")
    segment = process.current().segment
    if error:
        segment.note("exit_error", error)
    segment.end(reason)


@harmless
def _at_exit(stop_sampler: Callable[[], object]) -> None:
    # The interpreter leaves an uncaught exception here. So does pytest with a caught one, from further in.
    error = getattr(sys, "last_value", None)
    traceback = getattr(error, "__traceback__", None)
    if error and traceback and traceback.tb_frame.f_globals.get("__name__") in ("__main__", "runpy"):
        _endings.append(_ending_of(error))
    if _last_request:
        from opcode import opname

        ending, outermost = _last_request.pop()
        if not opname[outermost.f_code.co_code[outermost.f_lasti]].startswith("RETURN"):
            _endings.append(ending)  # the main program did not reach its end, so nothing caught that exit
        del outermost
    _record()
    stop_sampler()
    # TensorRT frees its blocks while the interpreter wipes the globals of every module in sys.modules.
    # It gets copies of ours to wipe, so that those calls are still counted.
    for name, module in list(sys.modules.items()):
        if name.startswith(("trtmon.worker.", "trtmon.channel.")):
            sys.modules[name] = ModuleType(name)
            vars(sys.modules[name]).update(vars(module))


def _sys_exit(sys_exit: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Servers catch a worker's exception and call `sys.exit(1)`, and atexit is never told the status."""
    _note_request(args[0] if args else None)
    return sys_exit(*args, **kwargs)


@harmless
def _note_request(status: object) -> None:
    if get_native_id() != os.getpid() or (frame := calling_frame()) is None:
        return  # in any other thread, it ends only that thread
    # gunicorn ends a worker that timed out by SIGABRT. Its handler's SystemExit is caught, and it exits 0.
    if frame.f_code is getattr(_signal.getsignal(_signal.SIGABRT), "__code__", None) and frame.f_back:
        arguments = (frame.f_locals.get(name) for name in frame.f_code.co_varnames[:2])
        if _signal.SIGABRT in (each for each in arguments if isinstance(each, int)):  # it may serve several
            _endings.append(("error", f"SIGABRT at {line_of(frame.f_back)}"))
    while frame.f_back:
        frame = frame.f_back
    _last_request[:] = [(_ending_of_status(status, _cause("SystemExit")), frame)]


def _os_exit(os_exit: Callable[[int], Any], status: int) -> Any:
    _endings.append(_ending_of_status(status, _cause("os._exit")))
    _record()
    return os_exit(status)


def _hook_multiprocessing(module: ModuleType) -> None:
    """multiprocessing catches what its child raises, and passes on only a status."""
    bootstrap = module.BaseProcess._bootstrap

    @wraps(bootstrap)
    def observed_bootstrap(self: Any, *args: Any, **kwargs: Any) -> Any:
        run, attributes = self.run, vars(self)
        own = {"run": run} if "run" in attributes else {}

        def observed_run() -> None:
            del attributes["run"]  # the child may pickle this object for children of its own
            attributes.update(own)
            try:
                run()
            except BaseException as error:
                _endings.append(_ending_of(error))
                hide_frame(error)
                raise

        attributes["run"] = observed_run
        return bootstrap(self, *args, **kwargs)

    module.BaseProcess._bootstrap = observed_bootstrap
