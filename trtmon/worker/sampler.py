"""trtmon's two threads: one keeps the heartbeat and the segment, the other samples memory.

They are apart because a driver query can block for minutes, behind a module that is being compiled say, and
the worker must not look frozen for that.
"""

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
_BEATS_UNTIL_BLOCKED = 10
_NO_PASS = float("-inf")

chores: list[Callable[[], object]] = []  # run at each beat in a worker


class Sampler:
    def __init__(self) -> None:
        interval = settings.interval()
        self._memory: Memory | None = None
        self._beats_in_this_pass = _NO_PASS
        period = min(interval, _HEARTBEAT)
        self._patience = round(_BEATS_UNTIL_BLOCKED * _HEARTBEAT / period)
        self._beats = Ticker(self._beat, period, first=monotonic() + period)
        self._samples = Ticker(self._sample, interval, first=0.0)

    def start(self) -> None:
        """Begin to watch for this process's first use of CUDA."""
        self._beats.start()

    def start_sampling(self) -> None:
        """This process has become a worker."""
        self._beats.tick_soon()
        self._beats.start()
        self._samples.start()

    def pause(self, reason: object, *, last_tick: bool = False) -> None:
        self._beats.pause(reason, last_tick=last_tick)
        self._samples.pause(reason, last_tick=last_tick)

    def resume(self, reason: object) -> None:
        self._beats.resume(reason)
        self._samples.resume(reason)

    @harmless
    def _beat(self) -> None:
        this = process.current()
        if this.workload is None and not cuda_in_use():
            return
        this.become_worker()
        self._samples.start()
        this.segment.beat()
        this.publish()
        this.series.tidy(monotonic())
        for chore in chores:
            chore()
        # In beats and not seconds, since a pass also stands still while the whole worker does.
        self._beats_in_this_pass += 1
        if self._beats_in_this_pass == self._patience and self._memory:
            self._memory.withdraw()

    @harmless
    def _sample(self) -> None:
        self._memory = self._memory or Memory(process.current().segment)
        self._beats_in_this_pass = 0
        try:
            self._memory.sample()
        finally:
            self._beats_in_this_pass = _NO_PASS
