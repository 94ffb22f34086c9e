"""What one process publishes. A forked child starts afresh with a `Process` of its own."""

from __future__ import annotations

import os
import sys

import trtmon
from trtmon.channel.series import SeriesTable, SeriesWriter
from trtmon.channel.writer import Segment
from trtmon.worker import settings
from trtmon.worker.guard import is_from_signal_handler, warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Process:
    """Counts from the start, in private memory. It takes space in the directory only once it is a worker."""

    def __init__(self) -> None:
        self.segment = Segment()
        self.series = SeriesTable(self.segment)
        self.workload: str | None = None  # set on becoming a worker

    def become_worker(self) -> None:
        if self.workload is not None:
            return
        # A signal handler may raise at any step. Those before `workload` is set can be repeated, and the next
        # heartbeat makes up for those after.
        with self.segment.lock:
            workload = self.workload or chosen_workload or settings.workload()
            self.segment.name(workload)
            python = ".".join(map(str, sys.version_info[:3]))
            facts = {"version": trtmon.__version__, "python": python, "pid": str(os.getpid()), **shared_notes}
            for key, text in facts.items():
                self.segment.note(key, text)
            self.workload = workload
            self.publish()
        for callback in on_becoming_worker:
            callback()

    def publish(self) -> None:
        """Make sure that the daemon can find this worker. If it cannot, counting goes on for a later try."""
        with self.segment.lock:
            try:
                self.segment.publish(settings.directory())
            except OSError as error:
                if is_from_signal_handler(error):
                    raise
                hint = "; join the directory's group" if isinstance(error, PermissionError) else ""
                problem = f"cannot publish in {settings.directory()}: {error.strerror}{hint}"
                warn_once("channel", f"{problem}. The worker runs on, unmonitored until that changes")


chosen_workload: str | None = None
shared_notes: dict[str, str] = {}  # true of forked children too
on_becoming_worker: list[Callable[[], object]] = []
on_renewal: list[Callable[[], object]] = []  # these forget what they hold of the parent's segment
_current: list[Process] = []


def current() -> Process:
    if not _current:
        _current.append(Process())  # if two threads get here, both use the first
    return _current[0]


def working_series(family: str, owner: str, method: str, reasons: tuple[str, ...] = ()) -> SeriesWriter:
    """The series for a call that is about to be made, which makes this process a worker."""
    process = current()
    series = process.series.get(family, owner, method, reasons)
    process.become_worker()
    return series


def note(key: str, text: str) -> None:
    shared_notes[key] = text
    current().segment.note(key, text)


def renew() -> None:
    """In a forked child."""
    if _current:
        _current[0].segment.abandon()
    _current.clear()
    for callback in on_renewal:
        callback()
