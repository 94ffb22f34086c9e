"""`graph_memory`: the graph pool's counters stay outside their watermarks, or over a budget.

Whatever its state, the result says how much idle reserve each pool has, and which trim returns it.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from trtmon.gates.graph import GraphMemorySummary
from trtmon.gates.operational.capacity import Figures
from trtmon.gates.operational.thresholds import Thresholds
from trtmon.gates.operational.verdicts import CONFIRMING_SAMPLES, on_gpu, size
from trtmon.gates.result import Blocker, GateResult, State

GATE = "graph_memory"
_COUNTERS = ("used", "used_high", "reserved", "reserved_high")
_WORTH_A_TRIM = 2 << 20  # the driver maps memory in blocks of this size
_LONGEST_PAUSE = 10.0

_TRIMS = {
    "graph": "cuDeviceGraphMemTrim returns it",
    "pool": "cuMemPoolTrimTo returns it",
    "torch": "torch.cuda.empty_cache() returns it",
}
_UNREAD = "The graph counters have not been read: `trtmon doctor` says why."
_WATERMARKS = "Look for code that keeps resetting the high marks. If there is none, suspect the driver."
_TRIM = "Call cuDeviceGraphMemTrim after recapturing; the next launch pays to map the memory again."
_IN_USE = (
    "Graphs have this memory mapped. Free what they allocate and destroy old ones, or raise graph_budget."
)


def _idle(figures: Figures, source: str, gpu: str) -> float:
    return max(figures.get((source, gpu, "reserved"), 0.0) - figures.get((source, gpu, "used"), inf), 0.0)


def _idle_reserves(figures: Figures) -> Iterator[str]:
    for source, gpu, field in figures:
        if field == "reserved":
            idle = _idle(figures, source, gpu)
            if source == "torch":  # its reserve includes the graphs' private pools, which no trim returns
                idle -= figures.get(("torch_graphs", gpu, "reserved"), 0.0)
            if idle >= _WORTH_A_TRIM:
                trim = _TRIMS.get(source, "that pool's own trim returns it")
                yield f"{source} has {size(idle)} of idle reserve{on_gpu(gpu)}; {trim}."
            elif source == "torch_graphs" and (held := figures[source, gpu, field]):
                yield f"{source} holds {size(held)}{on_gpu(gpu)}, which only deleting its graphs returns."


class GraphMemory:
    def __init__(self, thresholds: Thresholds) -> None:
        self._budget = thresholds.graph_budget
        self._pause = min(thresholds.leak_window / 24, _LONGEST_PAUSE)
        self._due = -inf
        self._gpus: list[str] = []
        self._blockers: tuple[Blocker, ...] = ()
        self._dissent = 0  # samples in a row that disagree with the verdict
        self._result = GateResult(GATE, "unknown", (), _UNREAD)

    def plan(self, figures: Figures) -> None:
        gpus = dict.fromkeys(key[1] for key in figures if key[0] == "graph")
        self._gpus = [gpu for gpu in gpus if all(("graph", gpu, name) in figures for name in _COUNTERS)]
        self._due = -inf

    def judge(self, figures: Figures, now: float) -> GateResult:
        """Only a lasting fault counts, so a settled verdict is not looked at on every sample."""
        if now < self._due:
            return self._result
        found = tuple(blocker for gpu in self._gpus for blocker in self._faults(figures, gpu))
        self._dissent = self._dissent + 1 if bool(found) != bool(self._blockers) else 0
        if self._dissent in (0, CONFIRMING_SAMPLES) or not self._gpus:
            self._blockers, self._dissent, self._due = found, 0, now + self._pause
        state: State = "failing" if self._blockers else "passing" if self._gpus and not found else "unknown"
        advice = [blocker.remedy for blocker in self._blockers[:1]] if self._gpus else [_UNREAD]
        self._result = GateResult(GATE, state, self._blockers, " ".join([*advice, *_idle_reserves(figures)]))
        return self._result

    def _faults(self, figures: Figures, gpu: str) -> Iterator[Blocker]:
        counters = [int(figures["graph", gpu, name]) for name in _COUNTERS]
        used, used_high, reserved, reserved_high = counters
        if self._budget and reserved > self._budget:
            problem = (
                f"{size(reserved)} is reserved{on_gpu(gpu)} and {size(used)} used, "
                f"against a budget of {size(self._budget)}"
            )
            yield Blocker("graph", problem, _IN_USE if used > self._budget else _TRIM)
        if not GraphMemorySummary(0, *counters).current_counters_within_high_watermarks:
            problem = (
                f"counters{on_gpu(gpu)} are above their high marks: used {size(used)} against "
                f"{size(used_high)}, reserved {size(reserved)} against {size(reserved_high)}"
            )
            yield Blocker("graph", problem, _WATERMARKS)
