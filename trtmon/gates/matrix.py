"""The closure matrix: five families by 15 columns."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from trtmon.channel import events
from trtmon.channel.snapshot import OwnerSnapshot
from trtmon.gates import safety
from trtmon.gates.columns import ABOVE_SMOKE, COLUMNS, NOT_APPLICABLE, ColumnState
from trtmon.gates.families import FAMILIES, Family
from trtmon.gates.faults import findings, seen
from trtmon.gates.result import Blocker, GateResult
from trtmon.gates.row import ClosureRow


@dataclass(frozen=True)
class ClosureMatrix:
    rows: tuple[ClosureRow, ...]

    def row(self, family: str) -> ClosureRow:
        """By either name: `gpu_allocator` or `GpuAllocator`."""
        for row in self.rows:
            if family in (row.family, row.owner_family):
                return row
        raise KeyError(f"{family!r} is not a closure family: use one of {', '.join(FAMILIES)}")


def closure_matrix(
    ledger: GateResult,
    output_precheck: GateResult,
    listener_precheck: GateResult,
    stream_io: GateResult,
    *,
    bases: Collection[str] | None = None,
) -> ClosureMatrix:
    """The rows of the owners that these results describe. `bases` are this TensorRT's classes, if known."""
    sources = (
        safety.expect(ledger, safety.LEDGER),
        ledger,
        safety.expect(output_precheck, safety.OUTPUT_PRECHECK),
        safety.expect(listener_precheck, safety.LISTENER_PRECHECK),
        safety.expect(stream_io, safety.STREAM_IO),
    )
    return ClosureMatrix(
        tuple(_row(family, source, bases) for family, source in zip(FAMILIES.values(), sources, strict=True))
    )


def closure_gate(matrix: ClosureMatrix) -> GateResult:
    """Fails on a blocked column. Unknown fails nothing: a worker in service has no teardown to show."""
    blockers = tuple(dict.fromkeys(b for row in matrix.rows for each in row.blockers.values() for b in each))
    if blockers:
        return GateResult("closure", "failing", blockers, blockers[0].work_item)
    if any(row.owners for row in matrix.rows):
        return GateResult("closure", "passing")
    return GateResult("closure", "unknown", (), "No allocator, debug listener or stream was seen.")


def _row(family: Family, source: GateResult, bases: Collection[str] | None) -> ClosureRow:
    owners = [owner for owner in source.owners if owner.family == family.name]
    blockers, deferred = _blockers(owners), _deferred(owners)
    columns = {column: "blocked" if column in blockers else _state(column, owners) for column in COLUMNS}
    lacking = bases is not None and not any(base in bases for base in family.bases)
    proved, called = (any(seen(owner, e) for owner in owners) for e in (events.PROVED, events.CALLED))
    names = tuple(sorted({owner.name for owner in owners}))
    unknown = [COLUMNS[column] for column, state in columns.items() if state == "unknown"]
    if blockers:
        to_do = next(iter(blockers.values()))[0].work_item
    elif not owners:
        interface = " or ".join(family.bases)
        to_do = f"This TensorRT has no {interface}." if lacking else f"The program uses no {interface}."
    elif unknown:
        subject = deferred[0] if deferred and unknown[0].about_calls else names[0]
        to_do = f"{subject}: {unknown[0].to_do.format(attach=family.how_to_attach)}"
    else:
        to_do = f"{deferred[0]}: It was never called. Run the path that needs it." if deferred else ""
    return ClosureRow(
        family.name,
        "used" if owners else "unsupported" if lacking else "unused",
        names,
        MappingProxyType(columns),
        MappingProxyType(blockers),
        deferred,
        source.gate,
        "tensorrt-calls" if proved else "unproved-calls" if called else "none",
        to_do,
    )


def _blockers(owners: Sequence[OwnerSnapshot]) -> dict[str, tuple[Blocker, ...]]:
    by_column: dict[str, list[Blocker]] = {column: [] for column in COLUMNS}
    for finding in findings(owners):
        for column in finding.columns:
            by_column[column].append(finding.blocker)
        if ABOVE_SMOKE.intersection(finding.columns):
            by_column["runtime_smoke"].append(finding.blocker)
    return {column: tuple(blockers) for column, blockers in by_column.items() if blockers}


def _state(column: str, owners: Sequence[OwnerSnapshot]) -> ColumnState:
    if owners and (owners[0].family, column) in NOT_APPLICABLE:
        return "not_applicable"
    return "ready" if any(map(COLUMNS[column].met, owners)) else "unknown"


def _deferred(owners: Sequence[OwnerSnapshot]) -> tuple[str, ...]:
    required, called = (
        {f"{owner.name}.{each.method}" for owner in owners for each in seen(owner, event)}
        for event in (events.REQUIRES, events.CALLED)
    )
    return tuple(sorted(required - called))
