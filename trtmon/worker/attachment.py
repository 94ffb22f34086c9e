"""Turns monitoring on in this process."""

from __future__ import annotations

import sys
from _thread import allocate_lock

from trtmon.worker import exits, forks, process, settings, tensorrt, waits
from trtmon.worker.guard import harmless, warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")

_installed = allocate_lock()  # taken once, and never released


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


@harmless
def install() -> bool:
    """Put the hooks in place, once, and say whether monitoring is on. The first real use makes a worker."""
    if _installed.locked():
        return True
    if settings.disabled():
        return False
    if obstacle := _obstacle():
        warn_once("obstacle", f"this process is not monitored: {obstacle}")
        return False
    if _installed.acquire(blocking=False):
        settings.directory()  # before the application can change its working directory
        exits.install(forks.stop_sampler)
        forks.install()
        tensorrt.install()
        waits.install()
    return True


def _obstacle() -> str | None:
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        return "it runs without the GIL, which exact counts need"
    if forks.may_fork_unseen():
        return f"uWSGI would fork it without telling Python; set {forks.UWSGI_HOOKS}=1"
    return None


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
