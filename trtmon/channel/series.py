"""The writer's side of call accounting: a series of counts, and a slot for each call in flight.

Under the GIL, `words[i] += x` on a memoryview cannot be interrupted: CPython 3.10 and later switch threads
and run signal handlers only at calls and backward jumps. So all threads share one series and take no lock.
"""

from __future__ import annotations

from _weakref import ref
from bisect import bisect_left
from collections import deque

from trtmon.channel.layout import MAX_SERIES, OTHER, Kind, Series, bounds_of, first_failure_word
from trtmon.channel.writer import Segment, clip, private_words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from trtmon.channel.writer import Words

_OTHER_REASONS = ("exception", OTHER)
_FIRST_SLOTS = 4
_SECONDS, _BUCKETS = Series.SECONDS, Series.BUCKETS


class SeriesWriter:
    """A call pops a slot from `idle`, writes its start there, and at its end is counted and puts it back."""

    def __init__(
        self, segment: Segment, key: tuple[str, ...], reasons: tuple[str, ...], words: Words
    ) -> None:
        self.words = words
        self.bounds = bounds_of(key[0])
        self.quick = self.bounds[0]
        self.idle: deque[Words] = deque()
        # Copies of two words that nearly every call changes, since reading a memoryview is slow.
        self.seconds = self.quickest = 0.0
        self._segment = segment
        self._key = key
        self._failures = {reason: first_failure_word(key[0]) + n for n, reason in enumerate(reasons)}
        self._blocks: list[Words] = []
        self._private: list[Words] = []
        self._unused: list[tuple[Words, int]] = []
        self._places: dict[int, tuple[ref[Words], Words, int]] = {}
        self._dropped: list[ref[Words]] = []
        self._reserve(_FIRST_SLOTS)

    def new_slot(self) -> Words:
        """A slot for a call that found `idle` empty. The slots ever made are therefore the peak."""
        while True:
            try:
                block, n = self._unused.pop()
            except IndexError:
                self._reserve(min(max(int(self.words[Series.PEAK]), _FIRST_SLOTS), 4096))
            else:
                self.words[Series.PEAK] += 1.0
                return self._slot(block, n)

    def finish(self, slot: Words, start: float, end: float) -> None:
        """Count a call and give its slot back."""
        took, words = end - start, self.words
        if took <= self.quick:
            self.quickest = words[_BUCKETS] = self.quickest + 1.0
        else:
            bucket = _BUCKETS + bisect_left(self.bounds, took)
            words[bucket] += 1.0
        self.seconds = words[_SECONDS] = self.seconds + took
        slot[0] = -end
        self.idle.append(slot)

    def fail(self, reason: str, error: str = "") -> None:
        self.words[
            self._failures.get(reason) or self._failures.get(OTHER) or self._failures["exception"]
        ] += 1
        if error:
            self.words[Series.LAST_ERROR] = self._segment.text(error)

    def is_busy(self) -> bool:
        return any(max(block) > 0 for block in self._blocks)

    def calls_since(self, moment: float) -> int:
        """At least this many calls have started or ended since then."""
        return sum(abs(at) >= moment for block in self._blocks for at in block)

    def tidy(self, now: float) -> None:
        """Publish the calls that have no slot in the segment, and end those that can no longer end.

        A signal handler can raise between any two steps of a call's accounting. The call then drops its slot
        without giving it back, and would look stuck for ever.
        """
        while self._dropped:
            if (place := self._places.pop(id(self._dropped.pop()), None)) is None:
                continue  # dropped while it was being made
            slot = self._slot(*place[1:])
            if slot[0] > 0:
                self.finish(slot, slot[0], max(now, slot[0]))
                self.fail("exception")
            else:
                self.idle.append(slot)
        if self._private:
            self.words[Series.UNTIMED] = sum(start > 0 for block in self._private for start in block)

    def _slot(self, block: Words, n: int) -> Words:
        slot = block[n : n + 1]
        watch = ref(slot, self._dropped.append)
        self._places[id(watch)] = watch, block, n
        return slot

    def _reserve(self, size: int) -> None:
        block = self._segment.slots(self._key, size)
        if block is None:
            block = private_words(size)
            self._private.append(block)
        self._blocks.append(block)
        self._unused += [(block, n) for n in range(size)]


class SeriesTable:
    """A segment's series. Past the limit, or when the segment cannot grow, new ones fold into "other"."""

    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._named: dict[tuple[str, ...], SeriesWriter] = {}
        last_resort = self._make((OTHER, OTHER, OTHER), _OTHER_REASONS)
        assert last_resort is not None  # a new segment has room
        self._last_resort = last_resort

    def get(self, family: str, owner: str, method: str, reasons: tuple[str, ...] = ()) -> SeriesWriter:
        key, reasons = (family, clip(owner), clip(method)), ("exception", *reasons)
        if key[1:] == (OTHER, OTHER):
            return self._other(family)
        series = self._named.get(key)
        if series is None and self._segment.count(Kind.SERIES) <= MAX_SERIES:
            series = self._make(key, reasons)
        elif series is None:
            self._segment.overflowed()
        return series or self._other(family)

    def is_busy(self, family: str) -> bool:
        return any(series.is_busy() for key, series in self._named.copy().items() if key[0] == family)

    def tidy(self, now: float) -> None:
        for series in list(self._named.values()):
            series.tidy(now)

    def _other(self, family: str) -> SeriesWriter:
        key = (family, OTHER, OTHER)
        return self._named.get(key) or self._make(key, _OTHER_REASONS) or self._last_resort

    def _make(self, key: tuple[str, ...], reasons: tuple[str, ...]) -> SeriesWriter | None:
        words = self._segment.record(Kind.SERIES, key + reasons, first_failure_word(key[0]) + len(reasons))
        if words is None:
            return None
        return self._named.setdefault(key, SeriesWriter(self._segment, key, reasons, words))
