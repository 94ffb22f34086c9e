"""The saved totals, format 1: what a daemon leaves for the next one. The file is untrusted input."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from trtmon.channel.index import Key, Rejected
from trtmon.channel.layout import MAX_NAME_BYTES
from trtmon.daemon.counters import width_of

FORMAT = 1
MAX_BYTES = 32 << 20
MAX_SLOT = 1 << 16
_LARGEST = 2.0**100

Counts = dict[Key, list[float]]


@dataclass(frozen=True)
class Seat:
    """What a live worker keeps when the daemon restarts."""

    slot: int
    tripped: tuple[str, ...]  # gates whose present failure has been counted


@dataclass
class Saved:
    retired: Counts = field(default_factory=dict)  # all but the counts of the workers in `seats`
    shown: Counts = field(default_factory=dict)  # the highest totals that were exported
    seats: dict[str, Seat] = field(default_factory=dict)
    # Workers whose counts are in `retired`: their share of it, or None where that is no longer known.
    departed: dict[str, Counts | None] = field(default_factory=dict)


class Encoder:
    """Departed workers can be most of the file, and their counts never change, so each is encoded once."""

    def __init__(self) -> None:
        self._departed: dict[str, Counts | None] = {}
        self._members: dict[str, bytes] = {}
        self._joined = b""

    def encode(self, saved: Saved) -> bytes:
        if saved.departed != self._departed:
            self._take(saved.departed)
        rest = to_json(
            {
                "format": FORMAT,
                "retired": list(saved.retired.items()),
                "shown": list(saved.shown.items()),
                "seats": {worker: (seat.slot, seat.tripped) for worker, seat in saved.seats.items()},
            }
        )
        return b'%s,"departed":{%s}}' % (rest[:-1], self._joined)

    def _take(self, departed: dict[str, Counts | None]) -> None:
        self._members = {
            worker: self._members[worker]
            if worker in self._members and self._departed[worker] is counts
            else to_json({worker: None if counts is None else list(counts.items())})[1:-1]
            for worker, counts in departed.items()
        }
        self._departed, self._joined = departed.copy(), b",".join(self._members.values())


def decode(data: bytes) -> Saved:
    """Raises `Rejected`."""
    try:
        document = json.loads(data)
        if (version := document["format"]) != FORMAT:
            raise Rejected("version", f"its format is {version!r:.20}, not {FORMAT}; upgrade the daemon")
        return Saved(
            _counts(document["retired"], lowest=-_LARGEST),
            _counts(document["shown"]),
            {_name(worker): _seat(*seat) for worker, seat in document["seats"].items()},
            {
                _name(worker): None if counts is None else _counts(counts)
                for worker, counts in document["departed"].items()
            },
        )
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise Rejected("malformed", f"it is not a totals file: {error!s:.200}") from None


def _name(name: Any) -> str:
    if not isinstance(name, str) or len(name.encode()) > MAX_NAME_BYTES or "\0" in name:
        raise ValueError(f"{name!r:.40} is not a name")
    return name


def _seat(slot: Any, tripped: Any) -> Seat:
    if type(slot) is not int or not 0 <= slot < MAX_SLOT:
        raise ValueError(f"{slot!r:.40} is not a slot")
    return Seat(slot, tuple(map(_name, tripped)))


def _counts(pairs: Any, lowest: float = 0.0) -> Counts:
    counts: Counts = {}
    for names, values in pairs:
        key = tuple(map(_name, names))
        if key in counts or len(values) != width_of(key) or not all(lowest <= x < _LARGEST for x in values):
            raise ValueError(f"the counts of {key} are not valid")
        counts[key] = list(map(float, values))
    return counts
