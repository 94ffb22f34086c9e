"""The private channel of `trtmon check`, and what has been seen on it."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic, sleep

from trtmon.channel.directory import check_room
from trtmon.channel.index import Rejected
from trtmon.channel.layout import MAX_BYTES, SUFFIX
from trtmon.channel.reader import read_directory
from trtmon.gates import GateResult, Miscounts, Review, Snapshot, count_miscounts, review
from trtmon.gates.operational import GATES, Judge, Thresholds

_PREFIX = "trtmon-private-"
_RANK = {"unknown": 0, "passing": 1, "failing": 2}
_CLOSURE_LATER = GateResult("closure", "unknown")  # workers latch its evidence, so once at the end is enough


@contextmanager
def private_directory() -> Iterator[str]:
    """Raises OSError if there is nowhere to make it."""
    try:
        check_room("/dev/shm", MAX_BYTES)
        path = tempfile.mkdtemp(prefix=_PREFIX, dir="/dev/shm")
    except OSError:
        path = tempfile.mkdtemp(prefix=_PREFIX)
    try:
        yield path
    finally:
        if _in_use(path):
            _remove_later(path)
        else:
            shutil.rmtree(path, ignore_errors=True)


def _read(path: str) -> tuple[list[tuple[Snapshot, bool]], dict[str, Rejected]]:
    try:
        return read_directory(path)
    except FileNotFoundError:  # something deleted it, and its workers will make it again
        return [], {}


def _in_use(path: str) -> bool:
    return any(alive for _, alive in _read(path)[0])


def _remove_later(path: str) -> None:
    """A live worker would make the directory again, so a process of its own removes it after the last one."""
    if os.fork() == 0:
        try:
            os.setsid()
            os.closerange(0, os.sysconf("SC_OPEN_MAX"))  # or whoever reads our output would wait for it
            while _in_use(path):
                sleep(1)
            shutil.rmtree(path, ignore_errors=True)
        finally:
            os._exit(0)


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
        self._miscounts: dict[tuple[str, str, str, str], int] = {}
        self._worst = {g: GateResult(g, "unknown", (), "No worker lived long enough.") for g in GATES}

    def sample(self) -> None:
        found, self.rejected = _read(self._directory)
        for snapshot, alive in found:
            if snapshot.ending == "moved":
                continue
            worker = self.workers.setdefault(snapshot.worker_id, Worker(snapshot, None))
            worker.snapshot = snapshot
            if alive:
                self._judge(worker)
            else:
                worker.judge = None
                with suppress(OSError):  # room for the next, however many workers come and go
                    os.unlink(os.path.join(self._directory, snapshot.worker_id + SUFFIX))

    def verdicts(self) -> tuple[Review, tuple[GateResult, ...]]:
        """The review of all workers, and at its worst each operational gate that is on for any of them."""
        every = [worker.snapshot for worker in self.workers.values()]
        off = {name: self._thresholds_of(name).disabled for name in {each.workload for each in every}}
        judged = [each for each in every if "closure" not in off[each.workload]]
        worst = self._worst | {"closure": review(judged, self._miscounts).closure}
        on = (gate for gate in GATES if any(gate not in disabled for disabled in off.values()))
        return review(every, self._miscounts), tuple(worst[gate] for gate in on)

    def _judge(self, worker: Worker) -> None:
        worker.judge = worker.judge or Judge(self._thresholds_of(worker.snapshot.workload))
        worker.miscounts = count_miscounts(worker.snapshot, worker.miscounts)
        for key, samples in worker.miscounts.items():
            self._miscounts[key] = max(samples, self._miscounts.get(key, 0))
        for gate, result in worker.judge.judge(worker.snapshot, monotonic(), _CLOSURE_LATER).items():
            if _RANK[result.state] >= _RANK[self._worst[gate].state]:
                self._worst[gate] = result
