"""Turns monitoring on in this process, and keeps it right across a fork."""

from __future__ import annotations

import os
import sys
from functools import wraps

from trtmon.worker import exits, process, settings, tensorrt, waits
from trtmon.worker.guard import harmless, hide_frame, warn_once
from trtmon.worker.sampler import Sampler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")

_decision: dict[str, object] = {}
_sampler: Sampler


def attach(workload: str | None = None) -> None:
    """Monitor this process and make it a worker at once. Safe to repeat; never raises.

    `workload` names the service. It cannot change after the process has become a worker.
    """
    if install():
        _become_worker(workload)


def watch(owner: T, name: str | None = None) -> T:
    """Name a TensorRT callback object or engine, or take on one that was made before `attach`. Returns it."""
    if install():
        tensorrt.watch(owner, name)
    return owner


def install() -> bool:
    """Put the hooks in place, once, and say whether monitoring is on. The first real use makes a worker."""
    if "on" not in _decision:
        on = not settings.disabled()
        if on and not getattr(sys, "_is_gil_enabled", lambda: True)():
            warn_once("gil", "this Python runs without the GIL, which exact counts need; it is not monitored")
            on = False
        claim = object()
        if _decision.setdefault("claim", claim) is not claim:  # by another thread, a moment ago
            return on
        _decision["on"] = on
        if on:
            _install()
    return bool(_decision["on"])


@harmless
def _become_worker(workload: str | None) -> None:
    this = process.current()
    if workload and this.workload is None:
        process.chosen_workload = str(workload)
    elif workload and this.workload != workload:
        warn_once(
            "workload", f"this worker stays {this.workload!r}: call attach({workload!r}) before any work"
        )
    this.become_worker()


@harmless
def _install() -> None:
    _start_sampler()
    process.on_becoming_worker.append(lambda: _sampler.start_sampling())
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_forked_child)
    if sys.version_info >= (3, 13):
        _hook_fork()
    # The threads must be gone before the interpreter and the driver shut down.
    exits.install(lambda: _sampler.pause(last_tick=True))
    tensorrt.install()
    waits.install()


@harmless
def _start_sampler() -> None:
    global _sampler
    _sampler = Sampler()


@harmless
def _before_fork() -> None:
    # A thread may hold a lock that the child will need, and from 3.12 Python warns of that.
    _sampler.pause()


@harmless
def _after_fork() -> None:
    _sampler.resume()


@harmless
def _in_forked_child() -> None:
    process.renew()
    _start_sampler()


def _hook_fork() -> None:
    """Early releases of 3.13 count the threads after the at-fork hooks have run, so ours must start later."""
    os_fork = os.fork

    @wraps(os_fork)
    def fork() -> int:
        parent = os.getpid()
        _before_fork()
        try:
            return os_fork()
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            if os.getpid() == parent:
                _after_fork()

    fork.__module__ = "os"
    os.fork = fork
