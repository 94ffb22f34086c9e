"""The present workers of one workload: their slots, and the closure review of them all."""

from __future__ import annotations

from itertools import count

from trtmon.daemon.logs import Log
from trtmon.daemon.watched import Watched, verdict_fields
from trtmon.gates import Review, review

_NOTHING_SEEN = review([])


class Workload:
    def __init__(self, name: str, log: Log) -> None:
        self.workers: dict[int, Watched] = {}
        self.review: Review = _NOTHING_SEEN
        self.is_changed = False  # a worker has come or gone, or has new evidence
        self._log = log.bind(workload=name)

    @property
    def stale(self) -> int:
        return sum(worker.judge.is_stale for worker in self.workers.values())

    def free_slot(self, wanted: int | None) -> int:
        if wanted is not None and wanted not in self.workers:
            return wanted
        return next(slot for slot in count() if slot not in self.workers)

    def review_again(self) -> None:
        self.is_changed = False
        # Workers with the same evidence get the same verdict, so one speaks for all that are like it.
        distinct = {worker.evidence: worker for worker in self.workers.values()}.values()
        miscounts = {key: samples for worker in distinct for key, samples in worker.miscounts.items()}
        before, self.review = self.review, review([worker.snapshot for worker in distinct], miscounts)
        for old, new in zip(before.gates, self.review.gates, strict=True):
            if (new.state, new.blockers) != (old.state, old.blockers):
                say = self._log.warning if new.state == "failing" else self._log.info
                say("safety_gate_changed", **verdict_fields(new), was=old.state)
        for was, row in zip(before.matrix.rows, self.review.matrix.rows, strict=True):
            if row.columns != was.columns:
                say = self._log.warning if row.blockers else self._log.info
                say(
                    "closure_changed",
                    family=row.family,
                    ready=row.ready_closure_column_count,
                    blocked={column: str(blockers[0]) for column, blockers in row.blockers.items()},
                    next_work_item=row.next_work_item,
                )
