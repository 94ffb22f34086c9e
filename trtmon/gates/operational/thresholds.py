"""The operational gates' names, and the limits by which they judge."""

from __future__ import annotations

from dataclasses import dataclass, fields

GATES = (
    "stuck_call",
    "stale_worker",
    "call_failures",
    "memory_leak",
    "memory_headroom",
    "graph_memory",
    "closure",
)

MIN_LEAK_WINDOW = 8.0


@dataclass(frozen=True, slots=True)
class Thresholds:
    """Durations are in seconds, sizes in bytes and shares from 0 to 1. `None` means no limit."""

    stuck_after: float = 15.0
    span_stuck_after: float = 60.0
    load_stuck_after: float = 600.0
    build_stuck_after: float | None = None
    stale_after: float = 20.0
    failure_share: float = 0.5
    failure_window: float = 60.0
    failure_min_calls: int = 5
    leak_window: float = 1800.0
    leak_min_growth: int = 8 << 20
    headroom_share: float = 0.95
    headroom_full_share: float = 0.99
    memory_budget: int | None = None  # for one worker on one GPU
    graph_budget: int | None = None  # for the graph pool's reserve, likewise
    disabled: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if unknown := sorted(set(self.disabled) - set(GATES)):
            raise ValueError(f"cannot disable {', '.join(unknown)}: the gates are {', '.join(GATES)}")
        for name in (field.name for field in fields(self) if field.name != "disabled"):
            value = getattr(self, name)
            if value is not None and not 0 < value < 2**63:
                raise ValueError(f"{name} is {value}: give a value above 0, or disable its gate")
            if name.endswith("_share") and value > 1:
                raise ValueError(f"{name} is {value}: give a share of at most 1, such as 0.95 for 95%")
        if self.failure_share == 1:
            raise ValueError("failure_share is 1, which no share can exceed: give less, such as 0.99")
        if self.leak_window < MIN_LEAK_WINDOW:
            raise ValueError(
                f"leak_window is {self.leak_window:g}s, too short to show a trend: "
                f"give at least {MIN_LEAK_WINDOW:g}s"
            )
