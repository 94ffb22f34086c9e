"""Keeps the totals true across restarts. A dead worker's file is deleted only after its counts are saved."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable

from trtmon.channel.index import Rejected
from trtmon.channel.snapshot import Snapshot
from trtmon.daemon.departures import Departures
from trtmon.daemon.logs import Log
from trtmon.daemon.saved import Saved, Seat
from trtmon.daemon.store import SET_ASIDE, TOTALS, Store
from trtmon.daemon.totals import Account, Sums, Totals
from trtmon.daemon.watched import Watched
from trtmon.gates.operational import GATES

EXIT_REASONS = ("clean", "error", "killed")
ABSENCE_SECONDS = 30.0  # how long a new daemon waits for the last one's workers to publish again
_TIDY_SECONDS = 60.0


class Books:
    def __init__(self, store: Store, log: Log, now: float) -> None:
        try:
            saved = store.load()
        except Rejected as rejection:
            saved = Saved()
            outcome = f"the counts of past workers start again from 0, and the file is kept as {SET_ASIDE}*"
            log.error("totals_rejected", reason=rejection.reason, detail=str(rejection), outcome=outcome)
        self.totals = Totals(saved.retired, saved.shown, log)
        self.absent = saved.seats  # the last daemon's workers that this one has not met yet
        self.save_error: str | None = None
        self._store = store
        self._log = log
        self._departures = Departures(saved.departed, now)
        self._write_off_at: float | None = now + ABSENCE_SECONDS
        self._tidy_at = now
        self._to_delete: dict[str, int] = {}
        self._is_changed = True

    def open(self, snapshot: Snapshot) -> tuple[Account, Seat | None, bool]:
        """A newly met worker's account, its seat under the last daemon, and whether it was retired before."""
        self._is_changed = True
        for reason in EXIT_REASONS:
            self.totals.add(("exits", snapshot.workload, reason, "false"), 0)
            self.totals.add(("exits", snapshot.workload, reason, "true"), 0)
        for gate in GATES:
            self.totals.add(("trips", snapshot.workload, gate), 0)
        seat = self.absent.pop(snapshot.worker_id, None)
        if snapshot.worker_id in self._departures.counts:
            return self.totals.reopen(snapshot, self._departures.remove(snapshot.worker_id)), seat, True
        return Account(), seat, False

    def retire(
        self, account: Account, snapshot: Snapshot, now: float, delete: tuple[str, int] | None = None
    ) -> None:
        """`delete` is the name and inode of a file that can go once this is saved."""
        self._is_changed = True
        self._tidy_at = now
        may_return = delete is None or snapshot.ending in (None, "moved")
        self._departures.add(
            snapshot.worker_id, self.totals.retire(account, snapshot), now, may_return=may_return
        )
        if delete:
            self._to_delete[delete[0]] = delete[1]

    def count_exit(self, workload: str, reason: str, busy: bool) -> None:
        self.totals.add(("exits", workload, reason, str(busy).lower()))

    def count_trips(self, workload: str, gates: Iterable[str]) -> None:
        self._is_changed = True
        for gate in gates:
            self.totals.add(("trips", workload, gate))

    def sum(self, workers: Iterable[Watched]) -> Sums:
        self._is_changed = True  # what was shown is the floor for the next daemon
        return self.totals.sum((worker.account, worker.snapshot) for worker in workers)

    def settle(self, workers: Collection[Watched], files: Container[str], now: float) -> None:
        """End a sample: save if anything has changed, then delete the files that this has made spare."""
        if self._write_off_at is not None and now >= self._write_off_at:
            self._write_off(workers, now)
        if now >= self._tidy_at:
            self._tidy_at = now + _TIDY_SECONDS
            self._departures.forget(files, now)
        if not self._is_changed and TOTALS in files:
            return
        seats = self.absent | {worker.snapshot.worker_id: worker.seat for worker in workers}
        error = None
        try:
            self._store.save(Saved(*self.totals.to_save(), seats, self._departures.counts))
        except OSError as failure:
            error = f"{failure.strerror}: let the daemon write to {self._store.path}, and leave room there"
        else:
            self._is_changed = False
            while self._to_delete:
                self._store.delete(*self._to_delete.popitem())
                self._tidy_at = now
        if error != self.save_error:
            self.save_error = error
            (self._log.error if error else self._log.info)("saving_changed", error=error)

    def _write_off(self, workers: Iterable[Watched], now: float) -> None:
        self._write_off_at, self._is_changed = None, True
        self.totals.write_off((worker.account, worker.snapshot) for worker in workers)
        if self.absent:
            self._log.warning("workers_lost", count=len(self.absent))
        while self.absent:
            self._departures.add(self.absent.popitem()[0], None, now, may_return=True)
