"""Where things are in one segment: its records, parsed once and checked as untrusted input."""

from __future__ import annotations

import struct
import sys
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from trtmon.channel import layout
from trtmon.channel.interfaces import CLOSURE_FAMILIES
from trtmon.channel.layout import MAX_RECORDS, SEVERITIES, TAG, WORD, Header, Kind, Series

Key = tuple[str, ...]

# How many strings and words a record of each kind has; None where that varies.
_SHAPES = {
    Kind.WORKER: (1, 0),
    Kind.SERIES: (None, None),
    Kind.SLOTS: (3, None),
    Kind.TEXT: (1, 0),
    Kind.NOTE: (1, 1),
    Kind.FIGURE: (3, 1),
    Kind.LEDGER: (2, 4),
    Kind.LOG: (1, len(SEVERITIES)),
    Kind.EVIDENCE: (6, 1),
}
_MAX_RECORDS_IN_ALL = 2 * sum(MAX_RECORDS.values())

# A double's top byte shows whether it is negative, and whether it is NaN or at least 2**65.
_NEGATIVE, _HUGE = 1, 2
_FLAWS = bytes(
    (_NEGATIVE if byte & 0x80 else 0) | (_HUGE if byte & 0x7F > 0x43 else 0) for byte in range(256)
)
_FORBIDDEN = {Kind.FIGURE: 0, Kind.SLOTS: _HUGE}


class Rejected(Exception):
    """A file that is not a usable segment. `reason` is one of REASONS."""

    REASONS = ("permission", "unreadable", "not_a_file", "too_large", "truncated", "version", "malformed")

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class SeriesIndex:
    family: str
    owner: str
    method: str
    reasons: Key
    start: int
    slots: tuple[range, ...]

    @property
    def buckets(self) -> range:
        return range(self.start + Series.BUCKETS, self.start + layout.first_failure_word(self.family))

    @property
    def failures(self) -> range:
        return range(self.buckets.stop, self.buckets.stop + len(self.reasons))


# Workers of one workload are mostly laid out alike, and so share these.
_struct = lru_cache(maxsize=64)(struct.Struct)


def picker(spans: Iterable[range], code: str = "d") -> struct.Struct:
    """Unpacks just these words of a segment, in one C call. The spans must be in order."""
    parts, position, scale = [], 0, WORD if code == "s" else 1
    for span in spans:
        parts.append(f"{(span.start - position) * WORD}x{len(span) * scale}{code}")
        position = span.stop
    return _struct("<" + "".join(parts))


def _word_picker(words: Iterable[int]) -> struct.Struct:
    return picker(range(word, word + 1) for word in words)


def records(data: bytes) -> Iterator[tuple[int, range, range]]:
    """Each whole record's kind, the word indexes of its tag and key, and those of its words."""
    position = layout.HEADER_BYTES
    for _ in range(_MAX_RECORDS_IN_ALL):
        kind, key_bytes, size = TAG.unpack_from(data, position) if position + WORD <= len(data) else (0, 0, 0)
        if not kind:
            return
        first = (position + WORD + key_bytes) // WORD
        if key_bytes % WORD:
            raise Rejected("malformed", f"the key at byte {position} is not padded")
        if (first + size) * WORD > len(data):
            raise Rejected("truncated", f"the record at byte {position} ends after the file does")
        yield kind, range(position // WORD, first), range(first, first + size)
        position = (first + size) * WORD
    raise Rejected("too_large", "it has too many records")


def check_preamble(data: bytes) -> str:
    """The id of the worker that wrote `data`."""
    if len(data) < layout.HEADER_BYTES:
        raise Rejected("truncated", f"it has only {len(data)} bytes")
    magic, version, worker_id = layout.PREAMBLE.unpack_from(data)
    if magic != layout.MAGIC:
        raise Rejected("malformed", "it does not start as a trtmon segment does")
    if version != layout.VERSION:
        raise Rejected("version", f"its format is version {version}; upgrade the daemon")
    return bytes(worker_id).hex()


@lru_cache(maxsize=512)
def _key(kind: int, padded: bytes, words: int) -> Key:
    """Raises ValueError, which the cache does not keep, so only short keys stay in it."""
    *names, padding = padded.split(b"\0")
    key = tuple(sys.intern(name.decode()) for name in names)
    strings, size = _SHAPES[kind]
    if kind == Kind.SERIES and 3 <= len(key) <= 3 + layout.MAX_REASONS:
        strings, size = 3 + len(set(key[3:])), layout.first_failure_word(key[0]) + len(key) - 3
    too_long = len(padding) >= WORD or any(len(name) > layout.MAX_NAME_BYTES for name in names)
    if len(key) != strings or size not in (None, words) or too_long or padding.strip(b"\xff"):
        raise ValueError
    return key


class Index:
    """Valid for every later copy of the segment, until a record is appended."""

    def __init__(self, data: bytes) -> None:
        self.worker_id = check_preamble(data)
        self.size = layout.HEADER_BYTES
        found: dict[int, dict[Key, int]] = {kind: {} for kind in _SHAPES}
        slots: dict[Key, list[range]] = {}
        seen: Counter[int] = Counter()
        fixed = [range(layout.PREAMBLE.size // WORD)]
        forbidden = bytearray(len(data) // WORD)
        forbidden[Header.HEARTBEAT : Header.END] = bytes([_NEGATIVE | _HUGE]) * (
            Header.END - Header.HEARTBEAT
        )
        forbidden[Header.CLOCK_OFFSET] = _HUGE
        for kind, head, words in records(data):
            self.size = words.stop * WORD
            if kind not in _SHAPES:
                continue
            try:
                key = _key(kind, bytes(data[(head.start + 1) * WORD : head.stop * WORD]), len(words))
            except ValueError as error:
                flaw = "a name that is not UTF-8" if isinstance(error, UnicodeError) else "the wrong shape"
                raise Rejected("malformed", f"the record at byte {head.start * WORD} has {flaw}") from None
            seen[kind] += 1
            if seen[kind] > MAX_RECORDS[kind]:
                raise Rejected("too_large", f"it has over {MAX_RECORDS[kind]} records of kind {kind}")
            if kind == Kind.SLOTS:
                slots.setdefault(key, []).append(words)
            elif found[kind].setdefault(key, words.start) != words.start:
                raise Rejected("malformed", f"the record at byte {head.start * WORD} repeats an earlier one")
            fixed.append(head)
            forbidden[words.start : words.stop] = bytes([_FORBIDDEN.get(kind, _NEGATIVE | _HUGE)]) * len(
                words
            )
        if not found[Kind.WORKER]:
            raise Rejected("malformed", "it names no workload")
        if len({key[:3] for key in found[Kind.SERIES]}) != len(found[Kind.SERIES]):
            raise Rejected("malformed", "two of its series have one name")

        ((self.workload,),) = found[Kind.WORKER]
        self.texts = {float(index): text for (text,), index in found[Kind.TEXT].items()}
        self.notes = {key: index for (key,), index in found[Kind.NOTE].items()}
        self.ledgers = found[Kind.LEDGER]
        self.logs = {owner: index for (owner,), index in found[Kind.LOG].items()}
        self.figure_keys = tuple(found[Kind.FIGURE])
        self.evidence = found[Kind.EVIDENCE]
        self.evidence_keys = tuple(self.evidence)
        self.series = tuple(
            SeriesIndex(key[0], key[1], key[2], key[3:], start, tuple(slots.get(key[:3], ())))
            for key, start in found[Kind.SERIES].items()
        )
        self.positions = {key[:3]: n for n, key in enumerate(found[Kind.SERIES])}  # in `series`
        self.pick_figures = _word_picker(found[Kind.FIGURE].values())
        self.pick_evidence = _word_picker(self.evidence.values())
        self.pick_notes = _word_picker(self.notes.values())
        self.pick_failures = picker(series.failures for series in self.series)
        self.pick_counts = picker((range(s.buckets.start, s.failures.stop) for s in self.series), "s")
        self.pick_peaks = _word_picker(series.start + Series.PEAK for series in self.series)
        self.pick_limits = _word_picker(series.start + Series.STUCK_AFTER for series in self.series)
        self.pick_untimed = _word_picker(series.start + Series.UNTIMED for series in self.series)
        blocks = sorted(
            ((span, n) for n, s in enumerate(self.series) for span in s.slots), key=lambda b: b[0].start
        )
        self.pick_slots = picker(span for span, _ in blocks)
        self.pick_callback_slots = picker(s for s, n in blocks if self.series[n].family in CLOSURE_FAMILIES)
        self.slot_series = array("H", (n for span, n in blocks for _ in span))  # whose each of those slots is
        self._pick_fixed = picker(fixed, "s")
        self._fixed = hash(b"".join(self._pick_fixed.unpack_from(data)))
        self._forbidden = int.from_bytes(forbidden, "little")

    def is_outgrown(self, data: bytes) -> bool:
        return any(data[self.size : self.size + 2])

    def check(self, data: bytes) -> None:
        """Reject a copy that is shorter, has other records, or holds a count that cannot be one."""
        if len(data) < self.size:
            raise Rejected("truncated", "it shrank while its worker was being watched")
        if hash(b"".join(self._pick_fixed.unpack_from(data))) != self._fixed:
            raise Rejected("malformed", "it was rewritten while its worker was being watched")
        if int.from_bytes(data[WORD - 1 :: WORD].translate(_FLAWS), "little") & self._forbidden:
            raise Rejected("malformed", "a count or time in it is negative, huge or not a number")
