"""What the gates share in giving their results."""

from __future__ import annotations

from collections.abc import Sequence

from trtmon.gates.operational.thresholds import GATES
from trtmon.gates.result import Blocker, GateResult

PASSING = {gate: GateResult(gate, "passing") for gate in GATES}

# A worker writes its words one by one, so a single sample can disagree with itself.
CONFIRMING_SAMPLES = 3


def failing(gate: str, blockers: Sequence[Blocker]) -> GateResult:
    return GateResult(gate, "failing", tuple(blockers), blockers[0].remedy)


def unknown(gate: str, why: str) -> GateResult:
    return GateResult(gate, "unknown", (), why)


def size(count: float) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 2**power:
            return f"{count / 2**power:.1f} {unit}"
    return f"{count:.0f} B"


def duration(seconds: float) -> str:
    for length, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * length:
            return f"{round(seconds / length, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def on_gpu(gpu_uuid: str) -> str:
    return f" on {gpu_uuid}" if gpu_uuid else ""
