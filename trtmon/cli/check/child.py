"""Runs the command that `trtmon check` was given, and keeps sampling until it and its children have ended."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from time import monotonic

from trtmon.cli.run import SIGNALS_TO_RESTORE

GRACE = 5.0  # how long to wait for children that outlive the command
_PR_SET_CHILD_SUBREAPER = 36
_ECHO = 1.0  # `timeout` signals a process and then its group, which is one request and not two


@dataclass(frozen=True)
class Outcome:
    status: int  # minus the signal's number if one ended it
    interrupted: bool
    left_children: bool

    def __str__(self) -> str:
        if self.status < 0:
            return f"was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"


def start(command: list[str], environment: Mapping[str, str]) -> int:
    """The command's PID. It shares our terminal, so a debugger works in it. Raises OSError."""
    # Orphans become our children. Without that, a launcher's worker could start after we have looked.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    return os.posix_spawnp(command[0], command, environment, setsigmask=(), setsigdef=SIGNALS_TO_RESTORE)


def supervise(pid: int, held: set[int], interval: float, sample: Callable[[], object]) -> Outcome:
    """A request to stop is passed on to the command. A second one kills it, since a stuck call hears none."""
    status: int | None = None
    due, deadline, asked_at = monotonic(), inf, inf
    while True:
        ended, children = _reap()
        if status is None and pid in ended:
            status, deadline = ended[pid], monotonic() + GRACE
        if status is not None and (not children or monotonic() >= deadline):
            return Outcome(status, asked_at < inf, children)
        if monotonic() >= due:
            sample()
            due = monotonic() + interval  # from its end, so that many workers do not take a whole core
        caught = signal.sigtimedwait(held, max(min(due, deadline) - monotonic(), 0))
        if caught is None or caught.si_signo == signal.SIGCHLD:
            continue
        if status is not None:
            deadline = -inf
        elif asked_at == inf:
            asked_at = monotonic()
            if caught.si_code <= 0:  # from a process; the terminal's own signal has reached the command too
                os.kill(pid, caught.si_signo)
            if sys.stderr.isatty():
                print("\ntrtmon check: waiting for the command; interrupt again to kill it", file=sys.stderr)
        elif monotonic() > asked_at + _ECHO:
            os.kill(pid, signal.SIGKILL)


def _reap() -> tuple[dict[int, int], bool]:
    """The status of each child that has ended, and whether any is left."""
    ended = {}
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    except ChildProcessError:
        return ended, False
    return ended, True
