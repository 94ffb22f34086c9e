"""A background thread that is invisible to `threading`, takes no signals, and is absent during a fork."""

from __future__ import annotations

import _imp
import _signal  # type: ignore[import-not-found]  # `signal` imports enum, which is slow
import _thread
import os

# Before 3.13, the thread that first imports this is taken for the main one, and waited for at exit. So it
# must not be left for a library that one of our threads imports.
import threading  # noqa: F401
from time import monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_PATIENCE = 2.0  # how long a fork or an exit waits for a tick to end

# gevent and eventlet patch `_thread` to make greenlets, which would run on the application's thread.
if hasattr(_thread.start_new_thread, "__code__"):
    _thread = _imp.create_builtin(_thread.__spec__)
    _imp.exec_builtin(_thread)

_never = _thread.allocate_lock()  # waiting for it is a sleep that they have not patched either
_never.acquire()


class Ticker:
    """Calls `tick`, which must not raise, at the time `first` and then every `period` seconds.

    A signal handler may raise in any method, so each leaves a sound state at every step, and can be repeated.
    """

    def __init__(self, tick: Callable[[], object], period: float, *, first: float) -> None:
        self._tick = tick
        self._period = period
        self._due = first
        self._state = _thread.RLock()
        self._alarm = _thread.allocate_lock()  # released to wake the thread
        self._pauses: set[object] = {self}
        self._threads: list[int] = []
        self._tick_before_pause = False
        self._hung = False
        self._task = ""

    def start(self) -> None:
        self.resume(self)

    def resume(self, reason: object) -> None:
        """Run the thread again, unless it is paused for another reason too."""
        with self._state:
            self._pauses.discard(reason)
            if not self._pauses and not self._threads:
                self._spawn()

    def _spawn(self) -> None:
        # It inherits this mask. Blocking signals by itself would leave it open to them until it has the GIL.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
        try:
            _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
            # In one step, so that a thread that has started is always on record.
            self._threads.extend(map(_thread.start_new_thread, [self._run], [()]))
        except RuntimeError as error:
            if "shutdown" not in str(error):  # some releases allow no thread at exit
                raise
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def pause(self, reason: object, *, last_tick: bool = False) -> None:
        """End the thread, waiting a bounded time."""
        with self._state:
            self._pauses.add(reason)
            self._tick_before_pause = last_tick
            self._wake()
        deadline = monotonic() + (0 if self._hung else _PATIENCE)
        # Python's warning about forking with threads counts the kernel's, which outlives `_run`.
        while self._threads or os.path.exists(self._task):
            if monotonic() >= deadline:
                self._hung = True  # in the driver, most likely; later forks do not wait for it again
                return
            _never.acquire(timeout=5e-5)
        self._task = ""

    def tick_soon(self) -> None:
        self._due = 0.0
        self._wake()

    def _wake(self) -> None:
        with self._state:
            if self._alarm.locked():
                self._alarm.release()

    def _run(self) -> None:
        self._task = f"/proc/self/task/{_thread.get_native_id()}"
        while True:
            with self._state:
                last, self._tick_before_pause = self._tick_before_pause, False
                if self._pauses and not last:
                    self._threads.clear()
                    return
            if last or monotonic() >= self._due:
                self._due = monotonic() + self._period
                self._tick()
                self._hung = False
                if self._due:  # unless `tick_soon` was called, a slow tick is followed by a rest
                    self._due = max(self._due, monotonic() + self._period / 2)
            else:
                self._alarm.acquire(timeout=min(max(self._due - monotonic(), 0), 3600))
