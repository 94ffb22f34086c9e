"""Every design and safety gate, and the closure matrix, over the workers of one workload."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from trtmon.channel.snapshot import Evidence, OwnerSnapshot, Snapshot
from trtmon.gates import safety
from trtmon.gates.families import GPU_ALLOCATORS
from trtmon.gates.faults import MISCOUNTED
from trtmon.gates.interface_info import observed_interface_info
from trtmon.gates.matrix import ClosureMatrix, closure_gate, closure_matrix
from trtmon.gates.result import GateResult

# For how many samples in a row each (worker id, family, owner, method) has had more in flight than its peak.
Miscounts = Mapping[tuple[str, str, str, str], int]

_SAMPLES_TO_BLOCK = 3  # one copy can be torn between the two words


@dataclass(frozen=True)
class Review:
    gates: tuple[GateResult, ...]
    matrix: ClosureMatrix
    closure: GateResult


def count_miscounts(snapshot: Snapshot, before: Miscounts) -> Miscounts:
    """The history that `in_flight_accounting` needs. Start from `{}`, then pass the last result."""
    if not (wrong := snapshot.overcounted):
        return {}
    keys = ((snapshot.worker_id, calls.family, calls.owner, calls.method) for calls in wrong)
    return {key: min(before.get(key, 0) + 1, _SAMPLES_TO_BLOCK) for key in keys}


def review(snapshots: Iterable[Snapshot], miscounts: Miscounts | None = None) -> Review:
    """Judge workers together, in any order. `miscounts` is the union of their `count_miscounts`."""
    workers = tuple(snapshots)
    owners = [_with_miscounts(owner, miscounts) for worker in workers for owner in worker.owners]
    line = max((worker.line for worker in workers if worker.line is not None), default=None)
    listed = [worker.notes["tensorrt_bases"] for worker in workers if "tensorrt_bases" in worker.notes]

    def of(*families: str) -> list[OwnerSnapshot]:
        return [owner for owner in owners if owner.family in families]

    outputs = of("output_allocator")
    ledger = safety.allocator_ledger_gate(of(*GPU_ALLOCATORS))
    attach_detach = safety.output_attach_detach_gate(outputs)
    ownership = safety.output_buffer_ownership_gate(outputs, attach_detach)
    output = safety.output_allocator_precheck(outputs, attach_detach, ownership)
    listener = safety.debug_listener_precheck(of("debug_listener"))
    stream = safety.stream_io_gate(line, of("stream_io"))
    bases = ",".join(listed).split(",") if listed else None
    matrix = closure_matrix(ledger, output, listener, stream, bases=bases)
    gates = (
        observed_interface_info(line, owners),
        ledger,
        attach_detach,
        ownership,
        output,
        listener,
        stream,
    )
    return Review(gates, matrix, closure_gate(matrix))


def _with_miscounts(owner: OwnerSnapshot, miscounts: Miscounts | None) -> OwnerSnapshot:
    if not miscounts:
        return owner
    lasting = tuple(
        Evidence(MISCOUNTED, calls.method)
        for calls in owner.calls
        if miscounts.get((owner.worker_id, owner.family, owner.name, calls.method), 0) >= _SAMPLES_TO_BLOCK
    )
    return replace(owner, evidence=owner.evidence + lasting)
