"""All the operational gates for one worker."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf

from trtmon.channel.index import Key
from trtmon.channel.snapshot import Snapshot
from trtmon.gates.operational import graph_memory, memory_headroom, memory_leak, stale_worker, stuck_call
from trtmon.gates.operational.call_failures import CallFailures
from trtmon.gates.operational.capacity import Figures
from trtmon.gates.operational.thresholds import GATES, Thresholds
from trtmon.gates.operational.verdicts import unknown
from trtmon.gates.result import GateResult

_NO_FIGURES = tuple(
    unknown(gate, "The worker's heartbeat has stopped, so its memory figures are out of date.")
    for gate in (memory_leak.GATE, memory_headroom.GATE, graph_memory.GATE)
)
_AFTER_PAUSE = {
    gate: unknown(gate, "Sampling was paused, and the worker may have been too. The next sample will tell.")
    for gate in (stuck_call.GATE, stale_worker.GATE)
}


class Judge:
    """Holds one worker's history. A new process gets a new judge."""

    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._stuck = stuck_call.StuckCall(thresholds)
        self._stale = stale_worker.StaleWorker(thresholds)
        self._failures = CallFailures(thresholds)
        self._leak = memory_leak.MemoryLeak(thresholds)
        self._headroom = memory_headroom.MemoryHeadroom(thresholds)
        self._graph = graph_memory.GraphMemory(thresholds)
        self._long = min(thresholds.stuck_after, thresholds.stale_after) / 2
        self._judged_at = self._heartbeat = -inf
        self._spacing = inf
        self._known: list[Key] | None = None
        self._memory: tuple[GateResult, ...] = _NO_FIGURES
        self._results: tuple[GateResult, ...] = ()
        self._by_name: Mapping[str, GateResult] = {}

    @property
    def leaks(self) -> tuple[memory_leak.Leak, ...]:
        """What `memory_leak` is failing for, in the order of its blockers."""
        result = self._by_name.get(memory_leak.GATE)
        return self._leak.leaks if result and result.blockers else ()

    @property
    def is_stale(self) -> bool:
        """Whether `stale_worker` fails, or would if it were on."""
        return self._fails(stale_worker.GATE)

    def judge(self, snapshot: Snapshot, now: float, closure: GateResult) -> Mapping[str, GateResult]:
        """Each gate that is on. `now` is monotonic. While nothing changes, the same mapping is returned."""
        heartbeat = snapshot.heartbeat
        stuck = self._stuck.judge(snapshot, now)
        stale = self._stale.judge(snapshot, now - heartbeat, now)
        spacing = now - self._judged_at
        if spacing > self._long and spacing > 3 * self._spacing:
            stuck, stale = self._after_pause(stuck), self._after_pause(stale)
        self._judged_at, self._spacing = now, spacing

        # Figures change only with a beat. Reading one twice would make a stopped worker look level.
        current = stale.state == "passing"
        if current and heartbeat != self._heartbeat:
            self._heartbeat = heartbeat
            self._memory = self._judge_memory(snapshot.figures, heartbeat if heartbeat < now else now)
        memory = self._memory if current else _NO_FIGURES

        results = (stuck, stale, self._failures.judge(snapshot, now), *memory, closure)
        if results != self._results:
            self._results = results
            off = self._thresholds.disabled
            self._by_name = {gate: r for gate, r in zip(GATES, results, strict=True) if gate not in off}
        return self._by_name

    def _after_pause(self, result: GateResult) -> GateResult:
        """A paused machine or frozen pod wakes with every age long, and the daemon may wake first."""
        return _AFTER_PAUSE[result.gate] if result.blockers and not self._fails(result.gate) else result

    def _fails(self, gate: str) -> bool:
        return bool(self._results and self._results[GATES.index(gate)].blockers)

    def _judge_memory(self, figures: Figures, at: float) -> tuple[GateResult, ...]:
        known = list(figures)
        if known != self._known:
            self._known = known
            for gate in (self._leak, self._headroom, self._graph):
                gate.plan(figures)
        return (
            self._leak.judge(figures, at),
            self._headroom.judge(figures, at),
            self._graph.judge(figures, at),
        )
