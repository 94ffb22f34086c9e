"""Counters per workload that never fall and never count a call twice.

A total is what retired workers left, plus each present worker's counts. All counters lie end to end in flat
lists, so that workers are summed in bulk.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Sequence
from operator import add, lt
from struct import Struct
from typing import NamedTuple
from weakref import WeakValueDictionary

from trtmon.channel.index import Index, Key, picker
from trtmon.channel.snapshot import Snapshot
from trtmon.daemon.counters import OWN_KINDS, counter_words, has_used_last_resort, series_of, width_of
from trtmon.daemon.logs import Log
from trtmon.daemon.saved import Counts

MAX_SERIES = 20_000
MAX_OWN_SERIES = 16_384  # exits and trips: enough for 1,024 workloads


class _Plan:
    """Which words of a segment count toward which totals. Workers that are laid out alike share one."""

    def __init__(self, parts: Sequence[tuple[range, Key, range]]) -> None:
        """Each part is a counter's words in the segment, its key, and its cells in the totals."""
        self.keys = [key for _, key, _ in parts]
        self.pick: Struct = picker(words for words, _, _ in parts)
        self.words = array("i", (word for words, _, _ in parts for word in words))
        self.cells = array("i", (cell for _, _, cells in parts for cell in cells))


class Account:
    """One worker's share of the totals: the highest value that each of its counts has had."""

    def __init__(self) -> None:
        self.index: Index | None = None
        self.last_resort = False
        self.plan = _Plan(())
        self.high = array("d")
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
        self._plans: WeakValueDictionary[tuple[tuple[range, Key, range], ...], _Plan] = WeakValueDictionary()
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
        alike: dict[_Plan, list[Sequence[float]]] = {}
        credits = []
        for account, snapshot in workers:
            if account.credit:
                credits.append(self._share(account, snapshot))
            else:
                row = self._read(account, snapshot)
                alike.setdefault(account.plan, []).append(row)
        values = self._retired.copy()
        for plan, rows in alike.items():
            for cell, value in zip(plan.cells, map(sum, zip(*rows, strict=True)), strict=True):
                values[cell] += value
        for share in credits:
            self._apply(values, share, 1)
        return values

    def _read(self, account: Account, snapshot: Snapshot) -> Sequence[float]:
        last_resort = account.last_resort or has_used_last_resort(snapshot)
        if snapshot.index is not account.index or last_resort != account.last_resort:
            self._replan(account, snapshot.index, last_resort)
        row: Sequence[float] = account.plan.pick.unpack_from(snapshot.data)
        if any(map(lt, row, account.high)):
            row = list(map(max, row, account.high))
            if not account.went_back:
                self._log.warning("counts_went_back", workload=snapshot.workload, id=snapshot.worker_id)
            account.went_back = True
        account.high = array("d", row)
        return row

    def _replan(self, account: Account, index: Index, last_resort: bool) -> None:
        found = [(words, key, self._place(key)) for key, words in counter_words(index, last_resort)]
        parts = tuple(sorted((part for part in found if part[2]), key=lambda part: part[0].start))
        plan = self._plans.get(parts) or self._plans.setdefault(parts, _Plan(parts))
        old = account.plan
        before = dict(zip(zip(old.words, old.cells, strict=True), account.high, strict=True))
        high = array("d", [before.pop(where, 0.0) for where in zip(plan.words, plan.cells, strict=True)])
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
            if any(counts := account.high[start:end]):
                share[key] = list(map(add, share[key], counts)) if key in share else counts.tolist()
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
