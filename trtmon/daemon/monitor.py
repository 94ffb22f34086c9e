"""One sample: read each worker, retire the dead, admit the new, judge them, and save what has changed.

A sample is not interleaved with anything else, so a scrape never shows a count that could have been saved
and is not yet.
"""

from __future__ import annotations

import os
import time
from collections import deque
from math import inf

from trtmon.channel import directory
from trtmon.channel.index import Rejected
from trtmon.channel.layout import SUFFIX
from trtmon.channel.reader import SegmentReader
from trtmon.channel.snapshot import Snapshot
from trtmon.daemon.books import Books
from trtmon.daemon.history import History
from trtmon.daemon.intake import Intake
from trtmon.daemon.logs import Log
from trtmon.daemon.saved import Seat
from trtmon.daemon.settings import Settings
from trtmon.daemon.status import ExitStatus
from trtmon.daemon.store import DirectoryError, Store
from trtmon.daemon.totals import Account, Sums
from trtmon.daemon.watched import VERSION_NOTES, Watched, last_words, log_failures
from trtmon.daemon.workload import Workload

MAX_WORKERS = 1024
_INTAKE_SECONDS = 0.25  # of one sample; files that have to wait are only late


class Monitor:
    def __init__(self, settings: Settings, store: Store, log: Log, max_workers: int = MAX_WORKERS) -> None:
        self.settings = settings
        self.max_workers = max_workers
        self.workers: dict[str, Watched] = {}  # by file name
        self.workloads: dict[str, Workload] = {}
        self.exits: deque[ExitStatus] = deque(maxlen=50)
        self.intake = Intake(store, settings.interval, log)
        self.books = Books(store, log, time.monotonic())
        self.directory_error: str | None = None
        self.samples = 0
        self.samples_missed = 0
        self.now = -inf  # the monotonic time of the last sample
        self.started_at = self.sampled_at = time.time()
        self._log = log
        self._bytes = 0

    def sample(self, *, last: bool = False) -> None:
        for name, worker in list(self.workers.items()):
            self._read(name, worker)
        # The first sample must meet every worker, or the totals would start too low.
        self._admit_new(inf if last or not self.samples else time.monotonic() + _INTAKE_SECONDS)
        # Taken after the reads, so that no call has started later than now.
        self.now, self.sampled_at = time.monotonic(), time.time()
        self.samples += 1
        for name, worker in list(self.workers.items()):
            self._judge(name, worker)
        for workload in self.workloads.values():
            if workload.is_changed:
                workload.review_again()
        if last:
            self.sum()
        self.books.settle(self.workers.values(), self.intake.listing, self.now)

    def sum(self) -> Sums:
        return self.books.sum(self.workers.values())

    def close(self) -> None:
        for worker in self.workers.values():
            worker.reader.close()

    def _read(self, name: str, worker: Watched) -> None:
        try:
            alive = worker.reader.is_alive() or self._follow(worker)
            snapshot = worker.reader.read()
            if snapshot.index is not worker.snapshot.index:
                self._check_growth(snapshot, worker.snapshot)
        except Rejected as rejection:
            self._turn_away(name, worker, rejection)
            return
        worker.snapshot = snapshot
        if not alive:
            self._unseat(name, worker)
            log_failures(snapshot, worker.failures_logged, worker.log)
            self._count_exit(snapshot, worker.slot, worker.log)
            self._bury(name, worker.reader, worker.account, snapshot)

    @staticmethod
    def _follow(worker: Watched) -> bool:
        """A worker that let go of its file may have published another. Returns whether it lives there."""
        try:
            reader = SegmentReader(worker.reader.path)
        except (FileNotFoundError, Rejected):
            return False
        if reader.inode != worker.reader.inode:
            reader, worker.reader = worker.reader, reader
        reader.close()
        return worker.reader.is_alive()

    def _check_growth(self, snapshot: Snapshot, before: Snapshot | None) -> None:
        if before is not None and snapshot.workload != before.workload:
            raise Rejected("malformed", "its workload changed while it was being watched")
        extra = snapshot.index.size - (before.index.size if before else 0)
        if self._bytes + extra > directory.MAX_BYTES:
            raise Rejected(
                "too_large", f"the segments would take over {directory.MAX_BYTES >> 20} MiB in all"
            )
        self._bytes += extra

    def _admit_new(self, deadline: float) -> None:
        for name in self._due():
            if time.monotonic() > deadline:
                break
            try:
                reader = SegmentReader(os.path.join(self.settings.dir, name))
                try:
                    self._admit(name, reader)
                finally:
                    if name not in self.workers:
                        reader.close()
            except FileNotFoundError:
                continue
            except Rejected as rejection:
                self.intake.reject(name, rejection, time.monotonic())

    def _due(self) -> list[str]:
        error, names = None, []
        try:
            names = self.intake.due(self.workers, time.monotonic())
        except DirectoryError as failure:
            error = str(failure)
        if error != self.directory_error:
            self.directory_error = error
            (self._log.error if error else self._log.info)("directory_changed", error=error)
        # Those that had a slot under the last daemon go first, to get it back.
        return sorted(names, key=lambda name: name.removesuffix(SUFFIX) not in self.books.absent)

    def _admit(self, name: str, reader: SegmentReader) -> None:
        alive = reader.is_alive()
        if alive and len(self.workers) >= self.max_workers:
            detail = (
                f"this daemon has its {self.max_workers} workers; give the rest another directory and daemon"
            )
            raise Rejected("too_many_workers", detail)
        snapshot = reader.read()
        if alive:
            self._check_growth(snapshot, None)
        account, seat, returned = self.books.open(snapshot)
        if alive:
            self._seat(name, reader, snapshot, account, seat, returned)
            return
        if not returned:
            slot = seat.slot if seat else None
            log = self._log.bind(workload=snapshot.workload, worker=slot, id=snapshot.worker_id)
            log_failures(snapshot, set(), log)
            self._count_exit(snapshot, slot, log)
        self._bury(name, reader, account, snapshot)

    def _seat(
        self,
        name: str,
        reader: SegmentReader,
        snapshot: Snapshot,
        account: Account,
        seat: Seat | None,
        returned: bool,
    ) -> None:
        settings, workload_name = self.settings, snapshot.workload
        if workload_name not in self.workloads:
            self.workloads[workload_name] = Workload(workload_name, self._log)
        workload, thresholds = self.workloads[workload_name], settings.thresholds_of(workload_name)
        seat = Seat(workload.free_slot(seat.slot if seat else None), seat.tripped if seat else ())
        log = self._log.bind(workload=workload_name, worker=seat.slot, id=snapshot.worker_id)
        history = History(snapshot, time.monotonic(), settings.interval, thresholds.leak_window)
        worker = Watched(reader, snapshot, account, seat, thresholds, history, log)
        self.workers[name] = workload.workers[seat.slot] = worker
        notes = {key: snapshot.notes.get(key) for key in ("pid", *VERSION_NOTES)}
        log.info("worker_returned" if returned else "worker_arrived", **notes)

    def _judge(self, name: str, worker: Watched) -> None:
        evidence = worker.evidence
        try:
            trips = worker.observe(self.now)
        except Exception as error:  # whatever one segment holds, the other workers must be served
            self._turn_away(name, worker, Rejected("malformed", f"it could not be judged: {error!r:.200}"))
            return
        if evidence is None:  # its first verdict
            self.intake.accept(name)
        if worker.evidence is not evidence:
            self.workloads[worker.workload].is_changed = True
        if trips is not None:
            self.books.count_trips(worker.workload, trips)

    def _turn_away(self, name: str, worker: Watched, rejection: Rejected) -> None:
        """Keep the counts of its last good copy. If the file recovers, only the difference is added."""
        self._unseat(name, worker)
        self.books.retire(worker.account, worker.snapshot, time.monotonic())
        self.intake.reject(name, rejection, time.monotonic())

    def _unseat(self, name: str, worker: Watched) -> None:
        worker.reader.close()
        self._bytes -= worker.snapshot.index.size
        workload = self.workloads[worker.workload]
        del self.workers[name], workload.workers[worker.slot]
        workload.is_changed = True
        if not workload.workers:
            del self.workloads[worker.workload]

    def _count_exit(self, snapshot: Snapshot, slot: int | None, log: Log) -> None:
        if snapshot.ending == "moved":  # it lives on, in a file that will be met later
            return
        reason, busy, last = snapshot.ending or "killed", bool(snapshot.in_flight), last_words(snapshot)
        self.books.count_exit(snapshot.workload, reason, busy)
        say = log.info if reason == "clean" or (reason == "killed" and not busy) else log.warning
        say("worker_exited", reason=reason, pid=snapshot.notes.get("pid"), **last)
        self.exits.append(
            ExitStatus(
                workload=snapshot.workload,
                worker=slot,
                at=time.time(),
                reason=reason,
                error=last["error"],
                in_flight=last["in_flight"],
            )
        )

    def _bury(self, name: str, reader: SegmentReader, account: Account, snapshot: Snapshot) -> None:
        now = time.monotonic()
        self.books.retire(account, snapshot, now, delete=(name, reader.inode))
        self.intake.rejected.pop(name, None)
        self.intake.put_off(name, now)  # in case it cannot be deleted
