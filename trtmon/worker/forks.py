"""Keeps this process's sampler, and gives each forked child its own."""

from __future__ import annotations

import os
import sys

from trtmon.worker import patching, process
from trtmon.worker.guard import harmless
from trtmon.worker.imports import when_imported
from trtmon.worker.sampler import Sampler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# uWSGI forks in C, and tells Python only with this option. Without it, the children would share a segment,
# and could inherit a GIL that one of our threads is waiting for.
UWSGI_HOOKS = "UWSGI_PY_CALL_UWSGI_FORK_HOOKS"

_sampler: Sampler


def install() -> None:
    global _sampler
    _sampler = Sampler()
    process.on_becoming_worker.append(lambda: _sampler.start_sampling())
    # The parent has no at-fork hook, since Python discards what a signal handler raises inside one.
    os.register_at_fork(after_in_child=_in_child)
    patching.replace(os, "fork", _fork)
    patching.replace(os, "forkpty", _fork)
    when_imported("pyuwsgi", lambda _: os.environ.setdefault(UWSGI_HOOKS, "1"))
    _sampler.start()


def stop_sampler() -> None:
    """At exit: the threads must be gone before the interpreter and the driver shut down."""
    _sampler.pause("exit", last_tick=True)


def may_fork_unseen() -> bool:
    uwsgi: Any = sys.modules.get("uwsgi")
    if hasattr(uwsgi, "worker_id"):
        return not (uwsgi.worker_id() or "py-call-uwsgi-fork-hooks" in uwsgi.opt)
    is_uwsgi = os.path.basename(os.path.realpath("/proc/self/exe")).startswith("uwsgi")
    return is_uwsgi and not os.environ.get(UWSGI_HOOKS)


@harmless
def _in_child() -> None:
    """It gets no thread yet: it may be running a `preexec_fn`, on its way to another program."""
    global _sampler
    process.renew()
    _sampler = Sampler()


def _fork(fork: Callable[[], Any]) -> Any:
    # A thread may hold a lock that the child will need, and from 3.12 Python warns of that.
    this_fork = object()
    try:
        harmless(_sampler.pause)(this_fork)
        return fork()
    finally:
        try:
            _after_fork(this_fork)
        except BaseException:  # a signal handler's
            _after_fork(this_fork)
            raise


@harmless
def _after_fork(this_fork: object) -> None:
    _sampler.resume(this_fork)
    _sampler.start()
