"""What `trtmon check` has seen on its private channel."""

from __future__ import annotations

import os
import resource
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

from trtmon.channel.index import Rejected
from trtmon.channel.layout import SUFFIX
from trtmon.channel.reader import SegmentReader
from trtmon.gates import GateResult, Miscounts, Review, Snapshot, count_miscounts, review
from trtmon.gates.operational import GATES, Judge, Thresholds, call_failures

_SPARE_DESCRIPTORS = 32
_RANK = {"unknown": 0, "passing": 1, "failing": 2}
_CLOSURE_LATER = GateResult("closure", "unknown")  # workers latch its evidence, so once at the end is enough


@dataclass
class Worker:
    snapshot: Snapshot
    judge: Judge | None  # None once it has ended
    miscounts: Miscounts = field(default_factory=dict)

    @property
    def ending(self) -> str:
        return "running" if self.judge else self.snapshot.ending or "killed"


class Observer:
    """Latches what it sees: a gate that failed at any time has failed."""

    def __init__(self, directory: str, thresholds_of: Callable[[str], Thresholds]) -> None:
        self.workers: dict[str, Worker] = {}
        self.rejected: dict[str, Rejected] = {}
        self._directory = directory
        self._thresholds_of = thresholds_of
        self._readers: dict[str, SegmentReader] = {}  # kept open, since the first read is the dear one
        self._most_readers = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS
        self._miscounts: dict[tuple[str, str, str, str], int] = {}
        self._worst = {g: GateResult(g, "unknown", (), "No worker lived long enough.") for g in GATES}

    def close(self) -> None:
        while self._readers:
            self._readers.popitem()[1].close()

    def sample(self) -> None:
        self.rejected = {}
        for name in list(self._readers):  # first, since a worker may have left its file for a new one
            self._visit(name)
        with suppress(FileNotFoundError):  # something deleted it, and its workers will make it again
            for name in sorted(os.listdir(self._directory)):
                if name.endswith(SUFFIX) and name not in self._readers:
                    self._visit(name)

    def verdicts(self) -> tuple[Review, tuple[GateResult, ...]]:
        """The review of all workers, and at its worst each operational gate that is on for any of them."""
        every = [worker.snapshot for worker in self.workers.values()]
        limits = {name: self._thresholds_of(name) for name in {each.workload for each in every}}
        off = {name: thresholds.disabled for name, thresholds in limits.items()}
        judged = [each for each in every if "closure" not in off[each.workload]]
        worst = self._worst | {"closure": review(judged, self._miscounts).closure}
        # A good start, or another worker, must not pass calls that failed for less than a window.
        if worst[call_failures.GATE].state != "failing" and any(
            call_failures.mostly_failed(each, limits[each.workload])
            for each in every
            if call_failures.GATE not in off[each.workload]
        ):
            worst[call_failures.GATE] = call_failures.UNCONFIRMED
        on = (gate for gate in GATES if any(gate not in disabled for disabled in off.values()))
        return review(every, self._miscounts), tuple(worst[gate] for gate in on)

    def _visit(self, name: str) -> None:
        try:
            reader = self._readers.pop(name, None) or SegmentReader(os.path.join(self._directory, name))
            try:
                if self._read(reader) and len(self._readers) < self._most_readers:
                    self._readers[name] = reader
            finally:
                if name not in self._readers:
                    reader.close()
        except FileNotFoundError:
            return
        except Rejected as rejection:
            self.rejected[name] = rejection

    def _read(self, reader: SegmentReader) -> bool:
        """Returns whether the worker still writes to this file."""
        alive, snapshot = reader.is_alive(), reader.read()
        if snapshot.ending == "moved":
            return False
        worker = self.workers.setdefault(snapshot.worker_id, Worker(snapshot, None))
        worker.snapshot = snapshot
        if alive:
            self._judge(worker)
        else:
            worker.judge = None
            with suppress(OSError):  # room for the next, however many workers come and go
                if os.lstat(reader.path).st_ino == reader.inode:
                    os.unlink(reader.path)
        return alive

    def _judge(self, worker: Worker) -> None:
        worker.judge = worker.judge or Judge(self._thresholds_of(worker.snapshot.workload))
        worker.miscounts = count_miscounts(worker.snapshot, worker.miscounts)
        for key, samples in worker.miscounts.items():
            self._miscounts[key] = max(samples, self._miscounts.get(key, 0))
        for gate, result in worker.judge.judge(worker.snapshot, monotonic(), _CLOSURE_LATER).items():
            if _RANK[result.state] >= _RANK[self._worst[gate].state]:
                self._worst[gate] = result
