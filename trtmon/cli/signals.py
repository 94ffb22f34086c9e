"""For commands that run other processes, and must outlast a request to stop."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def held_signals() -> Iterator[set[int]]:
    """Queue SIGCHLD and the requests to stop for `sigtimedwait`, so that none cuts the clean-up short."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, no exit status is kept
    held: set[int] = {number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN}
    held.add(signal.SIGCHLD)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, held)
    try:
        yield held
    finally:
        while signal.sigtimedwait(held, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
