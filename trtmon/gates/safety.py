"""The design and safety gates over callback owners.

Each takes one owner's snapshot, or several to judge together, and refuses an owner of another family.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from trtmon.channel import events
from trtmon.channel.snapshot import OwnerSnapshot
from trtmon.gates.families import GPU_ALLOCATORS
from trtmon.gates.faults import REFUSED_SEEK, RULES, UNSUPPORTED, findings, seen
from trtmon.gates.result import GateResult

Owners = OwnerSnapshot | Iterable[OwnerSnapshot]

LEDGER = "allocator_ledger"
ATTACH_DETACH = "output_attach_detach"
OWNERSHIP = "output_buffer_ownership"
OUTPUT_PRECHECK = "output_allocator_precheck"
LISTENER_PRECHECK = "debug_listener_precheck"
STREAM_IO = "stream_io"

# The faults that fail each gate.
_FAULTS: dict[str, Collection[str]] = {
    LEDGER: {
        events.DOUBLE_FREE,
        events.UNKNOWN_FREE,
        events.DUPLICATE_ADDRESS,
        events.MISALIGNED,
        events.LEAK_AT_RELEASE,
        events.TEMPORARY_KEPT,
    },
    ATTACH_DETACH: {events.ATTACH_FAILED, events.GETTER_MISMATCH, events.RELEASED_ATTACHED},
    OWNERSHIP: {events.DUPLICATE_ADDRESS, events.MISALIGNED, events.NULL_OUTPUT, events.SHAPE_BEFORE_BUFFER},
    OUTPUT_PRECHECK: RULES,
    LISTENER_PRECHECK: RULES,
    STREAM_IO: {
        UNSUPPORTED,
        events.MISSING_METHOD,
        events.FAILED_SEEK,
        REFUSED_SEEK,
        events.LONG_READ,
        events.SHORT_WRITE,
    },
}
_ATTACH_OUTPUT = "No output allocator was seen being attached. Pass one to `set_output_allocator`."


def allocator_ledger_gate(allocators: Owners) -> GateResult:
    """Every block is aligned, handed out once and freed once."""
    owners = _owners(allocators, *GPU_ALLOCATORS)
    used = any(owner.ledger is not None and seen(owner, events.CALLED) for owner in owners)
    return _verdict(LEDGER, owners, used, "No GPU allocator was called. Load an engine through one.")


def output_attach_detach_gate(allocator: Owners) -> GateResult:
    """TensorRT accepted the allocator, and it was not released while attached."""
    owners = _owners(allocator, "output_allocator")
    attached = any(seen(owner, events.ATTACHED) for owner in owners)
    return _verdict(ATTACH_DETACH, owners, attached, _ATTACH_OUTPUT)


def output_buffer_ownership_gate(allocator: Owners, attach_detach: GateResult | None = None) -> GateResult:
    """Each output has one buffer, aligned and not null, before its shape is announced."""
    owners = _owners(allocator, "output_allocator")
    attach_detach = _same(attach_detach or output_attach_detach_gate(owners), ATTACH_DETACH, owners)
    used = any(e.method.startswith("reallocate_output") for o in owners for e in seen(o, events.CALLED))
    to_do = "No output was given a buffer. Run an inference." if attach_detach.ready else _ATTACH_OUTPUT
    return _verdict(OWNERSHIP, owners, attach_detach.ready and used, to_do, attach_detach)


def output_allocator_precheck(
    allocator: Owners, attach_detach: GateResult | None = None, ownership: GateResult | None = None
) -> GateResult:
    """Can a real inference be tried? It needs no earlier one. A result that is not given is evaluated."""
    owners = _owners(allocator, "output_allocator")
    attach_detach = _same(attach_detach or output_attach_detach_gate(owners), ATTACH_DETACH, owners)
    ownership = _same(ownership or output_buffer_ownership_gate(owners, attach_detach), OWNERSHIP, owners)
    return _verdict(OUTPUT_PRECHECK, owners, attach_detach.ready, _ATTACH_OUTPUT, attach_detach, ownership)


def debug_listener_precheck(listener: Owners) -> GateResult:
    """The listener is attached on line 10 or 11, is kept alive, and has not failed."""
    owners = _owners(listener, "debug_listener")
    held = any(o.line is not None and (seen(o, events.ATTACHED) or seen(o, events.PROVED)) for o in owners)
    to_do = (
        "No debug listener was seen being attached. Pass one to `set_debug_listener` on TensorRT 10 or 11."
    )
    return _verdict(LISTENER_PRECHECK, owners, held, to_do)


def stream_io_gate(line: int | None, stream: Owners) -> GateResult:
    """This TensorRT has stream interfaces, and no seek failed, no read was long and no write was short."""
    owners = tuple(replace(owner, line=line) for owner in _owners(stream, "stream_io"))
    to_do = "No stream reader or writer was seen. They need TensorRT 10 or 11."
    return _verdict(STREAM_IO, owners, bool(owners) and line is not None, to_do)


def expect(result: GateResult, gate: str) -> GateResult:
    if result.gate != gate:
        raise ValueError(f"got the result of {result.gate} in place of {gate}: check the arguments' order")
    return result


def _owners(given: Owners, *families: str) -> tuple[OwnerSnapshot, ...]:
    owners = (given,) if isinstance(given, OwnerSnapshot) else tuple(given)
    for owner in owners:
        if owner.family not in families:
            wanted = " or ".join(families)
            raise ValueError(
                f"{owner.name!r} is of the family {owner.family}: give this gate {wanted} owners"
            )
    return owners


def _same(result: GateResult, gate: str, owners: Sequence[OwnerSnapshot]) -> GateResult:
    theirs, ours = ({(o.worker_id, o.name) for o in each} for each in (expect(result, gate).owners, owners))
    if theirs != ours:
        raise ValueError(f"the {gate} result describes another owner: evaluate it from the same snapshot")
    return result


def _verdict(
    gate: str, owners: tuple[OwnerSnapshot, ...], enough: bool, to_do: str, *earlier: GateResult
) -> GateResult:
    own = [finding.blocker for finding in findings(owners) if finding.fault in _FAULTS[gate]]
    blockers = tuple(dict.fromkeys(own + [blocker for result in earlier for blocker in result.blockers]))
    if blockers:
        return GateResult(gate, "failing", blockers, blockers[0].work_item, owners)
    return GateResult(gate, "passing" if enough else "unknown", (), "" if enough else to_do, owners)
