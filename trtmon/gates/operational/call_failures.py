"""`call_failures`: the share of a method's calls that fail stays high."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from trtmon.channel.snapshot import Calls, Snapshot
from trtmon.gates.operational.thresholds import Thresholds
from trtmon.gates.operational.verdicts import PASSING, duration, failing, unknown
from trtmon.gates.operational.work import long_work
from trtmon.gates.result import Blocker, GateResult

GATE = "call_failures"
_TOO_FEW = unknown(GATE, "Too few calls have finished to tell.")
UNCONFIRMED = unknown(GATE, "Calls have failed, but it takes one failure_window to tell whether that lasts.")
_LOOKS_PER_WINDOW = 20
_IDLE_WINDOWS = 5  # with no calls for so long, a failure is no longer news

_RESTART = "Read the worker's log for the first error. After a fatal CUDA error, only a restart helps."
_BY_FAMILY = {"tensorrt": _RESTART, "cuda": _RESTART}
_BY_REASON = {
    "exception": "Fix the exception at the line shown, or roll back the change that brought it.",
    "cancelled": "Callers give up before the work ends. Look for overload, or a timeout that is too short.",
    "null": "The allocator has no memory to give. See which source holds it, then free some or shed load.",
}
_WRONG_RESULT = "The callback's result tells TensorRT that it failed. Check what the method returns."


class _Mark(NamedTuple):
    at: float
    failed: int
    finished: int


class _Record:
    """One series' counts at the looks that found new calls."""

    __slots__ = ("blocker", "is_high", "is_new", "marks", "since")

    def __init__(self, first: _Mark, *, is_new: bool = False) -> None:
        self.marks = [first]
        self.is_new = is_new  # it began amid failures, so the last daemon may have been failing the gate
        self.is_high = False  # the share is over the limit, however briefly
        self.since: float | None = None  # the first failure of this bad spell
        self.blocker: Blocker | None = None

    def stretch(self, seconds: float, calls: int) -> int:
        """Where the shortest recent stretch with that many seconds and calls begins, or else 0."""
        last = self.marks[-1]
        for n in range(len(self.marks) - 2, 0, -1):
            if last.at - self.marks[n].at >= seconds and last.finished - self.marks[n].finished >= calls:
                return n
        return 0

    def share(self, begin: int) -> float:
        first, last = self.marks[begin], self.marks[-1]
        return min((last.failed - first.failed) / (last.finished - first.finished), 1.0)


def _failures(calls: Calls) -> dict[str, int]:
    # Null from `reallocate` is how an allocator declines to resize a block.
    return {why: n for why, n in calls.failures.items() if (calls.method, why) != ("reallocate", "null")}


def mostly_failed(snapshot: Snapshot, thresholds: Thresholds) -> bool:
    """Whether some method is over the limit, if all the calls of the worker's life are taken together."""
    share = thresholds.failure_share
    return any(sum(_failures(calls).values()) > share * calls.finished for calls in snapshot.failing)


class CallFailures:
    def __init__(self, thresholds: Thresholds) -> None:
        self._share = thresholds.failure_share
        self._window = thresholds.failure_window
        self._min_calls = thresholds.failure_min_calls
        self._records: dict[tuple[str, str, str], _Record] = {}
        self._looked_at = -inf
        self._called = False
        self._result = _TOO_FEW

    def judge(self, snapshot: Snapshot, now: float) -> GateResult:
        if now - self._looked_at >= self._window / _LOOKS_PER_WINDOW:
            self._result = self._look(snapshot, now)
            self._looked_at = now
        return self._result

    def _look(self, snapshot: Snapshot, now: float) -> GateResult:
        self._called = self._called or any(calls.finished for calls in snapshot.calls)
        result, blockers = PASSING[GATE] if self._called else _TOO_FEW, []
        for calls in snapshot.failing:
            key = (calls.family, calls.owner, calls.method)
            mark = _Mark(now, sum(_failures(calls).values()), calls.finished)
            # A builder asks for more memory than there is, to learn which tactics fit.
            probing = "gpu" in calls.family and "build" in map(long_work, snapshot.in_flight)
            if probing or (key not in self._records and self._looked_at == -inf):
                self._records[key] = _Record(mark, is_new=mark.failed > 0 and not probing)
            elif key not in self._records:
                self._records[key] = _Record(_Mark(self._looked_at, 0, mark.finished - mark.failed))
            record = self._records[key]
            if mark.finished > record.marks[-1].finished:
                self._advance(record, mark, calls)
            elif record.blocker and self._is_idle(record, now):
                record = self._records[key] = _Record(mark)
            elif mark.failed <= self._share * mark.finished and self._is_idle(record, now):
                record.is_new = record.is_high = False
            if record.blocker:
                blockers.append(record.blocker)
            elif record.is_new or record.is_high:
                result = UNCONFIRMED
            elif self._share * mark.finished < mark.failed and mark.finished < self._min_calls:
                result = _TOO_FEW
        blockers.sort(key=lambda blocker: not blocker.owner)  # a span fails because something in it does
        return failing(GATE, blockers) if blockers else result

    def _is_idle(self, record: _Record, now: float) -> bool:
        first, last = record.marks[0], record.marks[-1]
        return now - last.at > _IDLE_WINDOWS * max(self._window, (last.at - first.at) / len(record.marks))

    def _advance(self, record: _Record, mark: _Mark, calls: Calls) -> None:
        failed_again = mark.failed > record.marks[-1].failed
        record.marks.append(mark)
        del record.marks[: record.stretch(self._window, self._min_calls)]
        share = record.share(0)
        lately = record.share(record.stretch(self._window / 4, self._min_calls))
        count = mark.finished - record.marks[0].finished
        has_eased = lately <= self._share / 2
        record.is_high = not has_eased and max(share, lately) > self._share
        watched = mark.at - record.marks[0].at
        if count >= self._min_calls and watched >= (self._window / 4 if has_eased else self._window):
            record.is_new = False
        if has_eased or (record.blocker and share <= self._share * 0.8):
            record.since = record.blocker = None
        elif record.since is None:
            record.since = mark.at if failed_again else None
        elif record.blocker or (
            failed_again
            and mark.at - record.since >= self._window
            and count >= self._min_calls
            and min(share, lately) > self._share
        ):
            failures = _failures(calls)
            reason = max(failures, key=failures.__getitem__)
            problem = (
                f"{share:.0%} of the last {count} calls failed ({reason}), "
                f"and they have been failing for {duration(mark.at - record.since)}"
            )
            remedy = _BY_FAMILY.get(calls.family) or _BY_REASON.get(reason, _WRONG_RESULT)
            where = calls.last_error if reason == "exception" else None
            record.blocker = Blocker(calls.method, problem, remedy, calls.owner, where or "")
