"""The allocator interface-info design gate: is there enough copied metadata to describe the allocators?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from trtmon.channel import events
from trtmon.channel.snapshot import OwnerSnapshot
from trtmon.gates.families import FAMILIES, GPU_ALLOCATORS, LINES
from trtmon.gates.faults import seen
from trtmon.gates.result import Blocker, GateResult

_GATE = "allocator_interface_info"
_LINES_WITH_INFO = (10, 11)
_LINE = Blocker("line", "only TensorRT 10 and 11 have `interface_info`", "Use TensorRT 10 or 11.")
_METADATA = (
    Blocker(
        "interface_info",
        "no allocator has reported it",
        "Make an IGpuAllocator or an IGpuAsyncAllocator after trtmon attaches.",
    ),
    Blocker(
        "temporary_allocator", "no context has one", "Set a context's `temporary_allocator`, if you need one."
    ),
    Blocker("output_allocator", "none was seen", "Call a context's `set_output_allocator`, if you need one."),
)
_MODELS = (
    Blocker(
        "owner_lifetime",
        "no allocator's life is known from its start",
        "Attach trtmon before the allocator is made.",
    ),
    Blocker("device_memory", "no allocator has a ledger", "Load an engine through a Python allocator."),
    Blocker(
        "async_streams",
        "no allocation on a stream was seen",
        "Use an IGpuAsyncAllocator or `reallocate_output_async`, if you need stream order.",
    ),
)


def allocator_interface_info_gate(
    line: int | None,
    copied_interface_info_metadata_ready: bool,
    temporary_storage_allocator_snapshot_available: bool,
    output_allocator_snapshot_available: bool,
    allocator_owner_lifetime_modeled: bool,
    device_memory_ownership_modeled: bool,
    async_stream_lifetime_modeled: bool,
) -> GateResult:
    """Passes on line 10 or 11 with the first three flags. The last three only add blockers."""
    needed = (
        line in _LINES_WITH_INFO,
        copied_interface_info_metadata_ready,
        temporary_storage_allocator_snapshot_available,
        output_allocator_snapshot_available,
    )
    flags = (
        *needed,
        allocator_owner_lifetime_modeled,
        device_memory_ownership_modeled,
        async_stream_lifetime_modeled,
    )
    blockers = tuple(
        each for each, flag in zip((_LINE, *_METADATA, *_MODELS), flags, strict=True) if not flag
    )
    if all(needed):
        return GateResult(_GATE, "passing", blockers, blockers[0].work_item if blockers else "")
    return GateResult(_GATE, "failing" if line in LINES else "unknown", blockers, blockers[0].work_item)


def allocator_interface_info_known_surface(line: int | None) -> GateResult:
    """The gate with a flag for each thing that trtmon can observe on `line`."""
    known, has_info = line in LINES, line in _LINES_WITH_INFO
    has_streams = line is not None and known and line >= FAMILIES["gpu_async_allocator"].first_line
    return allocator_interface_info_gate(line, has_info, known, known, known, known, has_streams)


def observed_interface_info(line: int | None, owners: Sequence[OwnerSnapshot]) -> GateResult:
    """The gate with the flags that workers have earned."""
    allocators = [owner for owner in owners if owner.family in GPU_ALLOCATORS]
    result = allocator_interface_info_gate(
        line,
        any(seen(owner, events.INTERFACE_INFO) for owner in allocators),
        any(e.method == "temporary_allocator" for owner in allocators for e in seen(owner, events.ATTACHED)),
        any(owner.family == "output_allocator" for owner in owners),
        any(not seen(owner, events.LATE) for owner in allocators),
        any(owner.ledger is not None for owner in allocators),
        any(e.method.endswith("_async") for owner in owners for e in seen(owner, events.CALLED)),
    )
    # A correct program need not use every kind of allocator, so what was not seen is no fault.
    return result if result.ready else replace(result, state="unknown")
