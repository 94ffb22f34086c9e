"""CUDA's four graph-memory counters for one process on one device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from trtmon.channel.snapshot import Snapshot

_COUNTERS = ("used", "used_high", "reserved", "reserved_high")


@dataclass(frozen=True)
class GraphMemorySummary:
    device_ordinal: int
    used_memory_current_bytes: int
    used_memory_high_bytes: int
    reserved_memory_current_bytes: int
    reserved_memory_high_bytes: int

    # Counters say what is held. They cannot show that a graph ran, so they prove and promote nothing.
    runtime_evidence_kind: ClassVar[str] = "copied-readonly-summary"
    copied_scalar_counter_count: ClassVar[int] = len(_COUNTERS)
    pointer_free_copied_summary: ClassVar[bool] = True
    is_runtime_execution_evidence: ClassVar[bool] = False
    is_runtime_execution_proof: ClassVar[bool] = False
    can_promote_runtime_proof: ClassVar[bool] = False
    can_promote_release_proof: ClassVar[bool] = False
    can_delete_deferred_record: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, int) or value < 0:
                raise ValueError(f"{name} is {value!r}: give an int that is 0 or more")

    @property
    def current_counters_within_high_watermarks(self) -> bool:
        return (
            self.used_memory_current_bytes <= self.used_memory_high_bytes
            and self.reserved_memory_current_bytes <= self.reserved_memory_high_bytes
        )

    def __str__(self) -> str:
        return (
            f"graph memory on device {self.device_ordinal}: "
            f"{self.used_memory_current_bytes} bytes used (high {self.used_memory_high_bytes}), "
            f"{self.reserved_memory_current_bytes} reserved (high {self.reserved_memory_high_bytes}), "
            f"{'within' if self.current_counters_within_high_watermarks else 'outside'} the watermarks"
        )


def graph_memory_summaries(snapshot: Snapshot) -> dict[str, GraphMemorySummary]:
    """A worker's summaries by GPU UUID. A device with an unknown counter has none."""
    figures, summaries = snapshot.figures, {}
    for source, gpu_uuid, name in figures:
        if (source, name) == ("graph", "ordinal"):
            keys = [(source, gpu_uuid, each) for each in (name, *_COUNTERS)]
            if all(key in figures for key in keys):
                summaries[gpu_uuid] = GraphMemorySummary(*(int(figures[key]) for key in keys))
    return summaries
