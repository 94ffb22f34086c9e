"""The workers whose counts are in the retired totals, kept for as long as they could be met again.

A file can outlast its worker's retirement, when the daemon dies or may not delete it. And a worker whose
application closes all descriptors looks killed, but then publishes all its counts again.
"""

from __future__ import annotations

from collections.abc import Container

from trtmon.channel.layout import SUFFIX
from trtmon.daemon.saved import Counts

_RETURN_SECONDS = 600.0
_MAX_AWAITED = 1024
_MAX_KEPT_NUMBERS = 32_768  # beyond this, the oldest lose their counts, and would return with a gap


class Departures:
    def __init__(self, saved: dict[str, Counts | None], now: float) -> None:
        self.counts: dict[str, Counts | None] = {}
        self._awaited: dict[str, float] = {}
        self._sizes: dict[str, int] = {}
        self._kept = 0
        for worker_id, counts in saved.items():
            self.add(worker_id, counts, now, may_return=True)

    def add(self, worker_id: str, counts: Counts | None, now: float, *, may_return: bool) -> None:
        self.counts[worker_id] = counts if may_return else None
        if may_return:
            self._awaited[worker_id] = now + _RETURN_SECONDS
            if len(self._awaited) > _MAX_AWAITED:
                del self._awaited[next(iter(self._awaited))]
        if may_return and counts:
            self._sizes[worker_id] = size = sum(len(key) + len(values) for key, values in counts.items())
            self._kept += size
            while self._kept - size > _MAX_KEPT_NUMBERS:
                oldest = next(iter(self._sizes))
                self._kept -= self._sizes.pop(oldest)
                self.counts[oldest] = None

    def remove(self, worker_id: str) -> Counts | None:
        self._awaited.pop(worker_id, None)
        self._kept -= self._sizes.pop(worker_id, 0)
        return self.counts.pop(worker_id)

    def forget(self, files: Container[str], now: float) -> None:
        """Forget those that have no file and are no longer awaited."""
        for worker_id in list(self.counts):
            if self._awaited.get(worker_id, now) <= now and worker_id + SUFFIX not in files:
                self.remove(worker_id)
