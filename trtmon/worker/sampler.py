"""The work of trtmon's thread: the heartbeat, the segment's upkeep and the memory figures."""

from __future__ import annotations

from time import monotonic

from trtmon.worker import process, settings
from trtmon.worker.guard import harmless
from trtmon.worker.memory import Memory, cuda_in_use
from trtmon.worker.ticker import Ticker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_HEARTBEAT = 1.0  # the longest gap, however rarely memory is sampled

chores: list[Callable[[], object]] = []  # run at each tick in a worker


class Sampler:
    def __init__(self) -> None:
        self._interval = settings.interval()
        self._period = min(self._interval, _HEARTBEAT)
        self._memory: Memory | None = None
        self._memory_due = 0.0
        self.ticker = Ticker(self._tick, monotonic() + self._period)

    def stop(self) -> None:
        """Take a last sample. The thread must be gone before the interpreter and the driver shut down."""
        self._memory_due = 0.0
        self.ticker.pause(last_tick=True)

    def _tick(self) -> float:
        now = monotonic()
        self._sample(now)
        return max(now, monotonic() - self._period / 2) + self._period

    @harmless
    def _sample(self, now: float) -> None:
        this = process.current()
        if this.workload is None and not cuda_in_use():
            return
        this.become_worker()
        this.segment.beat()
        this.publish()
        this.series.tidy(now)
        for chore in chores:
            chore()
        if now >= self._memory_due:
            self._memory_due = now + self._interval - self._period / 2
            self._memory = self._memory or Memory(this.segment)
            self._memory.sample()
