"""One figure's past in about 2 KiB: its trough and its usual level in each of some buckets of time."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from math import inf
from statistics import median_low

SPAN = 24  # buckets in the stretch over which a trend is judged
BUCKETS_PER_WINDOW = SPAN + 1  # the bucket that is still filling counts towards the window too
MERGED = 12  # fine buckets in a coarse one
SCALES = (1, MERGED, 4 * MERGED)  # in windows
_OLD = 56  # with the coarse buckets, over eight days by default: Monday is compared with Friday and Monday
GAP = inf  # a bucket with no sample; `min` passes over it


def usual(values: Sequence[float]) -> float:
    known = [value for value in values if value != GAP]
    return median_low(known) if known else GAP


class _Ring:
    """The latest buckets, oldest first."""

    __slots__ = ("levels", "lows", "size")

    def __init__(self, size: int) -> None:
        self.size = size
        self.lows = array("f")
        self.levels = array("f")

    def push(self, low: float, level: float) -> None:
        if len(self.lows) == self.size:
            del self.lows[0], self.levels[0]
        self.lows.append(low)
        self.levels.append(level)


class History:
    __slots__ = ("_count", "_low", "_old", "_sum", "coarse", "fine")

    def __init__(self) -> None:
        self.fine = _Ring(2 * SPAN)
        self.coarse = _Ring(2 * SPAN * SCALES[-1] // MERGED)
        self._old = array("f")  # the highest and the lowest coarse trough of each span that has left
        self._low, self._sum, self._count = GAP, 0.0, 0

    def add(self, samples: Sequence[float]) -> None:
        """A run of samples for the open bucket. Medians keep spikes out of the level."""
        ordered = sorted(samples)
        count = len(ordered)
        self._low = min(self._low, ordered[0])
        self._sum += ordered[(count - 1) // 2] * count
        self._count += count

    def close(self, number: int) -> None:
        """End the open bucket, which is the worker's `number`th, counted from 1."""
        self.fine.push(self._low, self._sum / self._count if self._count else GAP)
        self._low, self._sum, self._count = GAP, 0.0, 0
        if number % (MERGED * SPAN) == 0 and len(self.coarse.lows) > self.coarse.size - SPAN:
            if leaving := [low for low in self.coarse.lows[:SPAN] if low != GAP]:
                self._old.extend((max(leaving), min(leaving)))
            del self._old[:-_OLD]
        if number % MERGED == 0:
            self.coarse.push(min(self.fine.lows[-MERGED:]), usual(self.fine.levels[-MERGED:]))

    def at_scale(self, scale: int) -> tuple[Sequence[float], Sequence[float]]:
        """Up to two spans of troughs and of levels, where a span is `scale` windows long."""
        if scale == 1:
            return self.fine.lows, self.fine.levels
        if scale == MERGED:
            return self.coarse.lows[-2 * SPAN :], self.coarse.levels[-2 * SPAN :]
        lows, levels, step = self.coarse.lows, self.coarse.levels, scale // MERGED
        starts = range(len(lows) % step, len(lows), step)[-2 * SPAN :]
        return [min(lows[n : n + step]) for n in starts], [usual(levels[n : n + step]) for n in starts]

    def troughs_before(self, buckets: int) -> Sequence[float]:
        """Troughs that are older than so many fine buckets. Each covers a window, to hide shorter waves."""
        lows = self.coarse.lows[: -(buckets // MERGED)]
        return [*self._old, *map(min, lows, lows[1:], lows[2:])]
