"""`stale_worker`: the process lives, but its heartbeat has stopped."""

from __future__ import annotations

from math import inf

from trtmon.channel.snapshot import Snapshot
from trtmon.gates.operational.thresholds import Thresholds
from trtmon.gates.operational.verdicts import PASSING, duration, failing, unknown
from trtmon.gates.operational.work import long_work
from trtmon.gates.result import Blocker, GateResult

GATE = "stale_worker"
_WORKING = unknown(GATE, "A load or a build can hold the GIL, and so stop the heartbeat. Wait for it to end.")
_EXITING = unknown(GATE, "The worker is exiting.")
_FROZEN = (
    "If `ps` shows the worker as stopped (T), continue it. Otherwise a thread holds the GIL or waits in "
    "the kernel: take its stacks with `py-spy dump --native`, then restart it."
)
_LINGERING = "A destructor or the driver's teardown hangs. Take the stacks with `gdb -p`, then kill it."


class StaleWorker:
    def __init__(self, thresholds: Thresholds) -> None:
        self._limit = thresholds.stale_after
        self._exit_limit = max(thresholds.load_stuck_after, self._limit)
        self._worked_at = -inf

    def judge(self, snapshot: Snapshot, silence: float, now: float) -> GateResult:
        """`silence` is the heartbeat's age. While this passes, the worker's figures are current."""
        limit = self._limit
        if silence <= limit:
            return PASSING[GATE]
        if snapshot.ending in ("clean", "error"):
            if silence <= self._exit_limit:
                return _EXITING
            problem = f"the worker began to exit {duration(silence)} ago and is still there"
            return failing(GATE, [Blocker("exit", problem, _LINGERING)])
        if any(map(long_work, snapshot.in_flight)):
            self._worked_at = now
        if now - self._worked_at <= limit:  # the first beat after a load takes a moment
            return _WORKING
        problem = f"none for {duration(silence)}, past the limit of {duration(limit)}, yet the process lives"
        return failing(GATE, [Blocker("heartbeat", problem, _FROZEN)])
