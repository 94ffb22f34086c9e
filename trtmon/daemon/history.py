"""The little that the daemon remembers of a worker for views: memory over time, and recent calls."""

from __future__ import annotations

from array import array
from math import isnan, nan

from trtmon.channel.index import Index, Key
from trtmon.channel.snapshot import Snapshot

POINTS = 64
_MAX_TRACKS = 64
_RATE_WINDOW = 10.0


def _counts(snapshot: Snapshot) -> bytes:
    return b"".join(snapshot.index.pick_counts.unpack_from(snapshot.data))


class History:
    """Starts at a point each sample, and halves its resolution when full, until it covers `span`."""

    def __init__(self, snapshot: Snapshot, now: float, interval: float, span: float) -> None:
        self.step = interval
        self._slack = interval / 2
        self._span = span
        self._due = now
        self._length = 0
        self._index: Index | None = None
        self._tracks: dict[Key, array[float]] = {}
        # Each series' buckets and failures 10 to 20 s ago, and up to 10 s ago. Rates are differences.
        self.earlier = self._later = (now, _counts(snapshot))
        self.has_rates = False

    def add(self, snapshot: Snapshot, now: float) -> None:
        self.has_rates = self._length > 0
        if now - self._later[0] >= _RATE_WINDOW:
            self.earlier, self._later = self._later, (now, _counts(snapshot))
        if now >= self._due - self._slack:
            self._add_point(snapshot)
            self._due = max(self._due + self.step, now)

    def used(self, source: str, gpu_uuid: str) -> list[float | None]:
        track = self._tracks.get((source, gpu_uuid, "used"), ())
        return [None if isnan(x) else x for x in track] if isnan(sum(track)) else list(track)

    def _add_point(self, snapshot: Snapshot) -> None:
        figures, tracks = snapshot.figures, self._tracks
        if snapshot.index is not self._index:
            self._index = snapshot.index
            for key in snapshot.index.figure_keys:
                if key[2] == "used" and key not in tracks and len(tracks) < _MAX_TRACKS:
                    tracks[key] = array("d", [nan]) * self._length
        for key, track in tracks.items():
            track.append(figures.get(key, nan))
        self._length += 1
        if self._length > POINTS:
            coarser = self.step * POINTS < self._span
            dropped = slice(1, None, 2) if coarser else slice(1)
            for track in tracks.values():
                del track[dropped]
            self._length -= len(range(self._length)[dropped])
            self.step *= 1 + coarser
