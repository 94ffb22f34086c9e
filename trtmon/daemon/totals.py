"""Counters per workload that never fall and never count a call twice.

A total is what retired workers left, plus each present worker's counts. All counters lie end to end in flat
lists, so that workers are summed in bulk.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from math import fsum
from operator import add
from typing import NamedTuple
from weakref import WeakValueDictionary

from trtmon.channel.index import Index, Key, picker
from trtmon.channel.layout import WORD
from trtmon.channel.snapshot import Snapshot
from trtmon.daemon.counters import OWN_KINDS, counter_words, has_used_last_resort, series_of, width_of
from trtmon.daemon.logs import Log
from trtmon.daemon.saved import Counts

MAX_SERIES = 20_000
MAX_OWN_SERIES = 16_384  # exits and trips: enough for 1,024 workloads


_Part = tuple[range, Key, range]  # a counter's words in a segment, its key, and its cells in the totals


class _Plan:
    """Takes a segment's counts out as a row of doubles. Workers that are laid out alike share one."""

    def __init__(self, parts: Sequence[_Part]) -> None:
        self._pick = picker((words for words, _, _ in parts), "s")
        # In the order of the totals, so that workers with the same series have rows that line up.
        self._order = sorted(range(len(parts)), key=lambda n: parts[n][2].start)
        self.keys = [parts[n][1] for n in self._order]
        self.words = array("i", (word for n in self._order for word in parts[n][0]))
        self.cells = array("i", (cell for n in self._order for cell in parts[n][2]))
        self.columns = self.cells.tobytes()
        self.signs = int.from_bytes(struct.pack("<d", -0.0) * len(self.cells), "little")

    def row(self, data: bytes) -> bytes:
        return b"".join(map(self._pick.unpack_from(data).__getitem__, self._order))


def _doubles(row: bytes) -> memoryview[float]:
    return memoryview(row).cast("d")


class Account:
    """One worker's share of the totals: the highest value that each of its counts has had."""

    def __init__(self) -> None:
        self.index: Index | None = None
        self.last_resort = False
        self.plan = _Plan(())
        self.high = b""  # a row
        self.credit: Counts = {}  # what it was known to have counted before this account was opened
        self.went_back = False


class Sums(NamedTuple):
    cells: dict[Key, range]  # where each counter is in `values`; only ever appended to
    values: list[float]


class Totals:
    def __init__(self, retired: Counts, shown: Counts, log: Log) -> None:
        self._log = log
        self._cells: dict[Key, range] = {}
        self._retired: list[float] = []
        self._shown: list[float] = []
        self._room = {False: MAX_SERIES, True: MAX_OWN_SERIES}
        self._dropped: set[int] = set()
        self.dropped_series = 0
        self._plans: WeakValueDictionary[tuple[_Part, ...], _Plan] = WeakValueDictionary()
        self._apply(self._shown, shown, 1)
        self._apply(self._retired, retired, 1)

    def add(self, key: Key, amount: float = 1.0) -> None:
        """Count an event of the daemon's own. An amount of 0 makes the series appear."""
        self._apply(self._retired, {key: [amount]}, 1)

    def own_counts(self) -> Iterator[tuple[Key, float]]:
        return ((key, self._retired[at.start]) for key, at in self._cells.items() if key[0] in OWN_KINDS)

    def reopen(self, snapshot: Snapshot, counted: Counts | None) -> Account:
        """An account for a worker that was retired with these counts; None if they are no longer known."""
        account = Account()
        if counted is None:  # so whatever it has may have been counted
            counted = self._share(account, snapshot)
        account.credit = counted
        self._apply(self._retired, counted, -1)
        return account

    def retire(self, account: Account, snapshot: Snapshot) -> Counts:
        """Move a worker's counts into the part of the totals that outlives it, and return them."""
        share = self._share(account, snapshot)
        self._apply(self._retired, share, 1)
        return share

    def sum(self, workers: Iterable[tuple[Account, Snapshot]]) -> Sums:
        """The totals, to export. None is lower than it was in an earlier answer."""
        values = self._add_up(workers)
        self._shown = list(map(max, values, self._shown))
        return Sums(self._cells, self._shown)

    def write_off(self, workers: Iterable[tuple[Account, Snapshot]]) -> None:
        """Stop waiting for counts that an earlier daemon showed and no segment holds: they hide new ones."""
        values = self._add_up(workers)
        for cell, (value, shown) in enumerate(zip(values, self._shown, strict=True)):
            self._retired[cell] += max(shown - value, 0.0)

    def to_save(self) -> tuple[Counts, Counts]:
        """The retired counts that are not zero, and every count as it was last shown."""
        shown = {key: self._shown[at.start : at.stop] for key, at in self._cells.items()}
        retired = {key: x for key, at in self._cells.items() if any(x := self._retired[at.start : at.stop])}
        return retired, shown

    def _add_up(self, workers: Iterable[tuple[Account, Snapshot]]) -> list[float]:
        rows: dict[bytes, list[bytes]] = {}
        in_use: dict[bytes, int] = {}  # most buckets are empty in every worker, and need no adding
        credits = []
        for account, snapshot in workers:
            bits = self._read(account, snapshot)
            if account.credit:
                credits.append(self._held(account))
            else:
                columns = account.plan.columns
                rows.setdefault(columns, []).append(account.high)
                in_use[columns] = in_use.get(columns, 0) | bits
        values = self._retired.copy()
        for columns, alike in rows.items():
            cells, table = memoryview(columns).cast("i"), _doubles(b"".join(alike))
            used = memoryview(in_use[columns].to_bytes(len(cells) * WORD, "little")).cast("Q")
            for column in compress(range(len(cells)), used):
                # `fsum` does not depend on the workers' order, which a new daemon may not keep.
                values[cells[column]] += fsum(table[column :: len(cells)])
        for share in credits:
            self._apply(values, share, 1)
        return values

    def _read(self, account: Account, snapshot: Snapshot) -> int:
        """Bring `account.high` up to date, and return its bits."""
        last_resort = account.last_resort or has_used_last_resort(snapshot)
        if snapshot.index is not account.index or last_resort != account.last_resort:
            self._replan(account, snapshot.index, last_resort)
        row, signs = account.plan.row(snapshot.data), account.plan.signs
        bits = int.from_bytes(row, "little")
        # Doubles that are not negative are ordered as their bits are. So one subtraction compares a whole
        # row: a count that has fallen borrows the sign bit set above it.
        if ((bits | signs) - int.from_bytes(account.high, "little")) & signs != signs:
            row = array("d", map(max, _doubles(row), _doubles(account.high))).tobytes()
            bits = int.from_bytes(row, "little")
            if not account.went_back:
                self._log.warning("counts_went_back", workload=snapshot.workload, id=snapshot.worker_id)
            account.went_back = True
        account.high = row
        return bits

    def _replan(self, account: Account, index: Index, last_resort: bool) -> None:
        found = [(words, key, self._place(key)) for key, words in counter_words(index, last_resort)]
        parts = tuple(sorted((part for part in found if part[2]), key=lambda part: part[0].start))
        plan = self._plans.get(parts) or self._plans.setdefault(parts, _Plan(parts))
        old = account.plan
        before = dict(zip(zip(old.words, old.cells, strict=True), _doubles(account.high), strict=True))
        high = array(
            "d", [before.pop(where, 0.0) for where in zip(plan.words, plan.cells, strict=True)]
        ).tobytes()
        if before:  # a republished file that is laid out anew: no real worker does that
            account.credit = self._held(account)
        account.index, account.last_resort, account.plan, account.high = index, last_resort, plan, high

    def _share(self, account: Account, snapshot: Snapshot) -> Counts:
        self._read(account, snapshot)
        return self._held(account)

    def _held(self, account: Account) -> Counts:
        share: Counts = {}
        end = 0
        for key in account.plan.keys:
            start, end = end, end + len(self._cells[key])
            if any(counts := list(_doubles(account.high)[start:end])):
                share[key] = list(map(add, share[key], counts)) if key in share else counts
        credit = {key: list(map(max, old, share.get(key, old))) for key, old in account.credit.items()}
        if all(share.get(key) == counts for key, counts in credit.items()):
            account.credit = {}  # its segment has caught up
        return share | credit

    def _apply(self, values: list[float], counts: Counts, sign: int) -> None:
        for key, amounts in counts.items():
            for cell, amount in zip(self._place(key), amounts, strict=False):  # a dropped key has no cells
                values[cell] += sign * amount

    def _place(self, key: Key) -> range:
        """A counter's cells, made on first use. None of them, past the limit."""
        if (cells := self._cells.get(key)) is not None:
            return cells
        own, series, width = key[0] in OWN_KINDS, series_of(key), width_of(key)
        if series > self._room[own]:
            if not self._dropped:
                fix = "use fewer span, owner and workload names, then stop the daemon and delete its totals"
                self._log.warning("series_limit_reached", limit=MAX_SERIES, first_dropped=key, fix=fix)
            if hash(key) not in self._dropped and len(self._dropped) < MAX_SERIES:
                self._dropped.add(hash(key))
                self.dropped_series += series
            return range(0)
        self._room[own] -= series
        cells = self._cells[key] = range(len(self._retired), len(self._retired) + width)
        self._retired += [0.0] * width
        self._shown += [0.0] * width
        return cells
