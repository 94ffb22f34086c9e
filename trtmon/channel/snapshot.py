"""A copy of one segment at one moment. Parts are decoded on first use, since most samples need few of them.

Times are the reader's `time.monotonic()`, in seconds.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from trtmon.channel import events
from trtmon.channel.index import Index, Key, SeriesIndex
from trtmon.channel.layout import ENDINGS, OTHER, SEVERITIES, WORD, Header, Series, bounds_of, clock_offset

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        """Before Python 3.12, the standard one takes a lock, which costs more than most of these parts."""

        def __init__(self, compute):
            self._compute = compute
            self.__doc__ = compute.__doc__

        def __get__(self, snapshot, _=None):
            if snapshot is None:
                return self
            value = snapshot.__dict__[self._compute.__name__] = self._compute(snapshot)
            return value


_OWN_CLOCK_OFFSET = clock_offset()


class InFlight(NamedTuple):
    """The calls of one series that have not returned."""

    family: str
    owner: str
    method: str
    calls: int
    oldest_start: float | None  # None if the segment had no room for their start times
    stuck_after: float | None  # a span's own limit


@dataclass(frozen=True, slots=True)
class Calls:
    """One series. `buckets` has a count for each of `bounds` and one for the rest; it is not cumulative."""

    family: str
    owner: str
    method: str
    buckets: tuple[float, ...] = ()
    seconds: float = 0.0
    failures: Mapping[str, int] = field(default_factory=dict)
    in_flight: int = 0
    peak: int = 0
    oldest_start: float | None = None
    last_end: float | None = None
    last_error: str | None = None  # "ValueError at app.py:12"

    @property
    def bounds(self) -> tuple[float, ...]:
        return bounds_of(self.family)

    @property
    def finished(self) -> int:
        return int(sum(self.buckets))

    @property
    def failed(self) -> int:
        return sum(self.failures.values())


class Ledger(NamedTuple):
    live_bytes: int
    peak_bytes: int
    live_blocks: int
    peak_blocks: int


@dataclass(frozen=True, slots=True)
class Evidence:
    """How often something in `trtmon.channel.events` happened."""

    event: str
    method: str = ""
    where: str = ""
    detail: str = ""
    count: int = 1

    @property
    def is_violation(self) -> bool:
        return self.event not in events.LIFE


@dataclass(frozen=True, slots=True)
class OwnerSnapshot:
    """All that is known of one worker's callback objects of one family and name."""

    family: str
    name: str
    line: int | None = None  # TensorRT's API line: 8, 10 or 11
    evidence: tuple[Evidence, ...] = ()
    calls: tuple[Calls, ...] = ()
    ledger: Ledger | None = None
    worker_id: str = ""


@dataclass(frozen=True, eq=False)
class Snapshot:
    index: Index
    data: bytes = field(repr=False)

    @classmethod
    def parse(cls, data: bytes) -> Snapshot:
        """Raises `Rejected` unless `data` is a whole, valid segment."""
        index = Index(data)
        index.check(data)
        return cls(index, data[: index.size])

    @cached_property
    def words(self) -> memoryview[float]:
        return memoryview(self.data)[: len(self.data) // WORD * WORD].cast("d")

    @property
    def worker_id(self) -> str:
        return self.index.worker_id

    @property
    def workload(self) -> str:
        return self.index.workload

    @property
    def started_at(self) -> float:
        """Unix time."""
        return self.words[Header.STARTED_AT]

    @property
    def heartbeat(self) -> float:
        return self._local(self.words[Header.HEARTBEAT])

    @property
    def ending(self) -> str | None:
        """How the worker said that it ends. A dead worker that said nothing was killed."""
        code = int(self.words[Header.ENDING])
        return ENDINGS[code] if code < len(ENDINGS) else None

    @property
    def overflow(self) -> int:
        return int(self.words[Header.OVERFLOW])

    @cached_property
    def notes(self) -> Mapping[str, str]:
        """Versions, each source's status (`source:NAME`), GPU names (`gpu:UUID`), and `exit_error`."""
        texts, words = self.index.texts, self.words
        return {key: texts[words[at]] for key, at in self.index.notes.items() if words[at] in texts}

    @property
    def line(self) -> int | None:
        """TensorRT's API line, once the worker has imported it."""
        line = self.notes.get("tensorrt_line", "")
        return int(line) if line.isdecimal() else None

    @cached_property
    def figures(self) -> Mapping[Key, float]:
        """Memory figures by (source, gpu_uuid, field). One that is unknown is absent."""
        values = self.index.pick_figures.unpack_from(self.data)
        return {key: x for key, x in zip(self.index.figure_keys, values, strict=True) if 0.0 <= x < 2.0**64}

    @cached_property
    def ledgers(self) -> Mapping[Key, Ledger]:
        """By (family, owner)."""
        return {key: Ledger(*map(int, self.words[at : at + 4])) for key, at in self.index.ledgers.items()}

    @property
    def log_messages(self) -> Mapping[Key, int]:
        """By (owner, severity)."""
        return {
            (owner, severity): int(self.words[at + n])
            for owner, at in self.index.logs.items()
            for n, severity in enumerate(SEVERITIES)
        }

    @cached_property
    def in_flight(self) -> tuple[InFlight, ...]:
        index, words = self.index, self.words
        starts: dict[int, list[float]] = {}
        for n, start in enumerate(self._all_slots):
            if start > 0.0:
                starts.setdefault(index.slot_series[n], []).append(start)
        untimed = index.pick_untimed.unpack_from(self.data)
        if any(untimed):
            starts = {n: [] for n, count in enumerate(untimed) if count >= 1} | starts
        busy = []
        for n, timed in sorted(starts.items()):
            series = index.series[n]
            oldest = self._local(min(timed)) if timed else None
            limit = words[series.start + Series.STUCK_AFTER] or None
            count = len(timed) + int(untimed[n])
            busy.append(InFlight(series.family, series.owner, series.method, count, oldest, limit))
        return tuple(busy)

    def is_brisk(self, now: float, seconds: float) -> bool:
        """Whether each call in flight is younger than `seconds`, and than any span's own limit.

        That is so at nearly every sample, and far cheaper to find out than `in_flight`.
        """
        index, data = self.index, self.data
        if any(index.pick_untimed.unpack_from(data)):
            return False
        slots = sorted(index.pick_slots.unpack_from(data))
        if not slots or slots[-1] <= 0.0:
            return True
        age = now - self._local(slots[bisect_right(slots, 0.0)])
        return age <= seconds and age <= min(filter(None, index.pick_limits.unpack_from(data)), default=age)

    @property
    def overcounted(self) -> list[InFlight]:
        """Callbacks with more calls in flight than their peak, which no sound segment shows for long."""
        index = self.index
        if max(index.pick_callback_slots.unpack_from(self.data), default=0.0) <= 0.0:
            return []
        peaks = index.pick_peaks.unpack_from(self.data)
        return [busy for busy in self.in_flight if busy.calls > peaks[index.positions[busy[:3]]]]

    @cached_property
    def calls(self) -> tuple[Calls, ...]:
        """Every series, but for an "other" into which nothing has been folded."""
        every = map(self._calls, self.index.series)
        return tuple(calls for calls in every if calls.peak or calls.family != OTHER)

    @property
    def failing(self) -> tuple[Calls, ...]:
        """The series that have ever failed. Much cheaper than `calls` when there are none."""
        if not any(self.index.pick_failures.unpack_from(self.data)):
            return ()
        failed = (s for s in self.index.series if any(self.words[s.failures.start : s.failures.stop]))
        return tuple(map(self._calls, failed))

    @property
    def last_call(self) -> float | None:
        """When a call last started or ended."""
        latest = max(map(abs, self._all_slots), default=0)
        return self._local(latest) if latest else None

    @property
    def evidence_seen(self) -> bytes:
        """Changes when a new kind of evidence appears, but not when known evidence is repeated."""
        return bytes(map(bool, self.index.pick_evidence.unpack_from(self.data)))

    @cached_property
    def owners(self) -> tuple[OwnerSnapshot, ...]:
        grouped: dict[Key, list[Evidence]] = {}
        counts = self.index.pick_evidence.unpack_from(self.data)
        for key, count in zip(self.index.evidence_keys, counts, strict=True):
            if count >= 1:
                grouped.setdefault(key[:2], []).append(Evidence(key[2], key[3], key[4], key[5], int(count)))
        calls: dict[Key, list[Calls]] = {}
        for series in self.calls if grouped else ():
            calls.setdefault((series.family, series.owner), []).append(series)
        return tuple(
            OwnerSnapshot(
                key[0],
                key[1],
                self.line,
                tuple(evidence),
                tuple(calls.get(key, ())),
                self.ledgers.get(key),
                self.worker_id,
            )
            for key, evidence in grouped.items()
        )

    @property
    def _all_slots(self) -> tuple[float, ...]:
        return self.index.pick_slots.unpack_from(self.data)

    def _local(self, moment: float) -> float:
        return moment - self.words[Header.CLOCK_OFFSET] + _OWN_CLOCK_OFFSET

    def _slots(self, series: SeriesIndex) -> list[float]:
        return [at for span in series.slots for at in self.words[span.start : span.stop]]

    def _calls(self, series: SeriesIndex) -> Calls:
        words, start, slots = self.words, series.start, self._slots(series)
        starts, last_end = [at for at in slots if at > 0], -min(slots, default=0)
        return Calls(
            series.family,
            series.owner,
            series.method,
            buckets=tuple(words[series.buckets.start : series.buckets.stop]),
            seconds=words[start + Series.SECONDS],
            failures={name: int(words[at]) for name, at in zip(series.reasons, series.failures, strict=True)},
            in_flight=len(starts) + int(words[start + Series.UNTIMED]),
            peak=int(words[start + Series.PEAK]),
            oldest_start=self._local(min(starts)) if starts else None,
            last_end=self._local(last_end) if last_end > 0 else None,
            last_error=self.index.texts.get(words[start + Series.LAST_ERROR]),
        )
