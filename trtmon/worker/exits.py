"""Records how this process ends. It installs no signal handler, so a death by signal records nothing."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` imports enum, which is slow
import atexit
import os
import sys
from _thread import get_native_id
from functools import wraps
from types import ModuleType

from trtmon.worker import process
from trtmon.worker.guard import describe, harmless, hide_frame, place
from trtmon.worker.imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any, NoReturn

_endings: list[tuple[str, str]] = []  # (reason, error); the first one is the cause


def install(stop_sampler: Callable[[], object]) -> None:
    atexit.register(_at_exit, stop_sampler)
    process.on_renewal.append(_endings.clear)
    _hook_sys_exit()
    _hook_os_exit()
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
    """For an exit that the caller's caller asks for: the exception being handled, else that line."""
    if (error := sys.exc_info()[1]) is not None:
        return describe(error)
    frame = sys._getframe(1).f_back
    return f"{call} at {place(frame.f_code.co_filename, frame.f_lineno)}" if frame else call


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
    _record()
    stop_sampler()
    # TensorRT frees its blocks while the interpreter wipes the globals of every module in sys.modules.
    # It gets copies of ours to wipe, so that those calls are still counted.
    for name, module in list(sys.modules.items()):
        if name.startswith(("trtmon.worker.", "trtmon.channel.")):
            sys.modules[name] = ModuleType(name)
            vars(sys.modules[name]).update(vars(module))


class _PendingExit:
    """Lives as long as a SystemExit's traceback. If no Python code runs as it dies, none caught it."""

    def __init__(self, ending: tuple[str, str]) -> None:
        self._ending = ending

    @harmless
    def __del__(self) -> None:
        if sys._getframe(1).f_back is None and get_native_id() == os.getpid():
            _endings.append(self._ending)


def _note_abort(caller: FrameType | None) -> None:
    """gunicorn ends a worker that timed out by SIGABRT. Its handler's SystemExit is caught; it exits 0."""
    handler = getattr(_signal.getsignal(_signal.SIGABRT), "__code__", None)
    aborted = caller and caller.f_code is handler and _signal.SIGABRT in _first_arguments(caller)
    if caller and aborted and (interrupted := caller.f_back):
        _endings.append(
            ("error", f"SIGABRT at {place(interrupted.f_code.co_filename, interrupted.f_lineno)}")
        )


def _first_arguments(frame: FrameType) -> list[int]:
    """One handler may serve several signals."""
    values = (frame.f_locals.get(name) for name in frame.f_code.co_varnames[:2])
    return [value for value in values if isinstance(value, int)]


def _hook_sys_exit() -> None:
    """Servers catch a worker's exception and call `sys.exit(1)`, and atexit is never told the status."""
    sys_exit = sys.exit

    @wraps(sys_exit)
    def exit(status: Any = None, /) -> NoReturn:
        _note_abort(sys._getframe().f_back)
        _pending = _PendingExit(_ending_of_status(status, _cause("SystemExit")))
        sys_exit(status)

    sys.exit = exit


def _hook_os_exit() -> None:
    os_exit = os._exit

    @wraps(os_exit)
    def _exit(status: int) -> NoReturn:
        _endings.append(_ending_of_status(status, _cause("os._exit")))
        _record()
        os_exit(status)

    _exit.__module__ = "os"  # where pickle will look for it
    os._exit = _exit


def _hook_multiprocessing(module: ModuleType) -> None:
    """multiprocessing catches what its child raises, and passes on only a status."""
    bootstrap = module.BaseProcess._bootstrap

    @wraps(bootstrap)
    def observed_bootstrap(self: Any, *args: Any, **kwargs: Any) -> Any:
        run = self.run

        def observed_run() -> None:
            try:
                run()
            except BaseException as error:
                _endings.append(_ending_of(error))
                hide_frame(error)
                raise

        self.run = observed_run
        return bootstrap(self, *args, **kwargs)

    module.BaseProcess._bootstrap = observed_bootstrap
