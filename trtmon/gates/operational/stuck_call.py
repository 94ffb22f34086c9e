"""`stuck_call`: the oldest call in flight is past its limit."""

from __future__ import annotations

from math import inf

from trtmon.channel.layout import OTHER
from trtmon.channel.snapshot import InFlight, Snapshot
from trtmon.gates.operational.thresholds import Thresholds
from trtmon.gates.operational.verdicts import PASSING, duration, failing, unknown
from trtmon.gates.operational.work import LONG_WORK, long_work
from trtmon.gates.result import Blocker, GateResult

GATE = "stuck_call"
_UNTIMED = unknown(GATE, "Some calls in flight have no start time: make room in the shared directory.")
_REMEMBERED_WORK = 32
_WORTH_NOTING = 1.0  # a shorter load is not taken off the span around it

_STACKS = "Take the worker's stacks with `py-spy dump --native`"
# By kind of call, innermost first: an outer call is usually stuck only because an inner one is.
_REMEDIES = {
    "callback": f"{_STACKS} to see what this callback waits for, such as a lock or storage, then restart it.",
    "cuda": "The GPU has not finished its work. Look for Xid errors in `dmesg`, then restart the worker.",
    "tensorrt": f"{_STACKS} and look for Xid errors in `dmesg`, then restart it.",
    "load": "Check the storage that holds the engine. If loads take this long, raise load_stuck_after.",
    "build": "Check the builder's log for progress. If builds take this long, raise build_stuck_after.",
    "span": f"{_STACKS}, then restart it. If this work takes so long, give the span its own stuck_after.",
}
_ORDER = list(_REMEDIES)


def _kind(call: InFlight) -> str:
    if call.method == OTHER and call.family in ("tensorrt", OTHER):
        return "load"  # what overflowed could be anything, so it gets the longest usual limit
    return long_work(call) or (call.family if call.family in _REMEDIES else "callback")


class StuckCall:
    def __init__(self, thresholds: Thresholds) -> None:
        self._usual = thresholds.stuck_after
        self._limits = {
            "span": max(thresholds.span_stuck_after, self._usual),
            "load": max(thresholds.load_stuck_after, self._usual),
            "build": thresholds.build_stuck_after or inf,
        }
        self._soonest = min(self._usual, *self._limits.values())
        self._work: list[tuple[float, float]] = []  # when loads and builds were seen, in order and apart

    def judge(self, snapshot: Snapshot, now: float) -> GateResult:
        if snapshot.is_brisk(now, min(self._soonest, _WORTH_NOTING)):
            return PASSING[GATE]
        result, late = PASSING[GATE], []
        for call in snapshot.in_flight:
            start = call.oldest_start
            if start is None:
                result = _UNTIMED
                continue
            if call.method in LONG_WORK and long_work(call):
                self._note_work(start, now)
            if now - start > (call.stuck_after or self._soonest):
                late.append((call, start))
        if not late:
            return result
        late.sort(key=lambda found: (_ORDER.index(_kind(found[0])), found[1]))
        blockers = [blocker for call, start in late if (blocker := self._blocker(snapshot, call, start, now))]
        return failing(GATE, blockers) if blockers else result

    def _note_work(self, start: float, now: float) -> None:
        work = self._work
        while work and work[-1][1] >= start:
            start = min(start, work.pop()[0])
        if len(work) >= _REMEMBERED_WORK:
            work.remove(min(work, key=lambda seen: seen[1] - seen[0]))
        work.append((start, now))

    def _blocker(self, snapshot: Snapshot, call: InFlight, start: float, now: float) -> Blocker | None:
        kind = _kind(call)
        limit = call.stuck_after or self._limits.get(kind, self._usual)
        waited = now - start
        if waited <= limit:
            return None
        if kind == "span" and not call.stuck_after:
            waited -= sum(end - max(begin, start) for begin, end in self._work if end > start)
        elif kind == "load":  # it advances for as long as its reader does
            streams = (calls for calls in snapshot.calls if calls.family == "stream_io")
            waited = now - max(
                [start, *(at or start for c in streams for at in (c.last_end, c.oldest_start))]
            )
        # An exiting interpreter freezes its daemon threads wherever they are.
        abandoned = snapshot.ending in ("clean", "error") and snapshot.heartbeat - limit < start
        if waited <= limit or (abandoned and start < snapshot.heartbeat):
            return None
        others = f" (the oldest of {call.calls})" if call.calls > 1 else ""
        problem = f"in flight for {duration(now - start)}{others}, past its limit of {duration(limit)}"
        return Blocker(call.method, problem, _REMEDIES[kind], call.owner)
