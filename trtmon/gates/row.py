"""One family's row of the closure matrix."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, cast

from trtmon.gates.columns import COLUMNS, ColumnState
from trtmon.gates.families import FAMILIES, LINES
from trtmon.gates.result import Blocker


def _holds(column: str) -> bool:
    """A row's boolean for one column. It is a property, typed as what reading it gives."""
    return cast(bool, property(lambda row: row.columns[column] in ("ready", "not_applicable")))


@dataclass(frozen=True)
class ClosureRow:
    family: str  # as in metrics
    usage: Literal["used", "unused", "unsupported"]  # unsupported: this TensorRT lacks the interface
    owners: tuple[str, ...]
    columns: Mapping[str, ColumnState]
    blockers: Mapping[str, tuple[Blocker, ...]]  # for each blocked column, worst first
    deferred_methods: tuple[str, ...]  # each "owner.method" that is required and was never called
    evidence_kind: str  # the gate that the row's owners came from
    runtime_evidence_kind: Literal["tensorrt-calls", "unproved-calls", "none"]
    next_work_item: str

    design_gate_ready = _holds("design_gate")
    managed_owner_state_ready = _holds("owner_state")
    safe_handle_or_gc_handle_keep_alive_ready = _holds("keep_alive")
    native_non_copyable_owner_storage_ready = _holds("non_copyable_storage")
    native_create_destroy_symmetric_ready = _holds("create_destroy_symmetric")
    attach_detach_clear_control_ready = _holds("attach_detach_control")
    detach_before_release_ready = _holds("detach_before_release")
    no_throw_destructor_ready = _holds("no_throw_destructor")
    no_throw_vtable_ready = _holds("no_throw_vtable")
    managed_exception_capture_ready = _holds("exception_capture")
    exception_to_status_mapping_ready = _holds("exception_status_mapping")
    in_flight_callback_accounting_ready = _holds("in_flight_accounting")
    borrowed_pointer_escape_blocked = _holds("pointer_escape_blocked")
    opt_in_runtime_smoke_ready = _holds("runtime_smoke")
    package_consumer_runtime_proof_ready = _holds("runtime_proof")
    can_attempt_runtime_proof = _holds("runtime_smoke")

    total_closure_column_count: ClassVar[int] = len(COLUMNS)
    package_consumer_runtime_proof_required: ClassVar[bool] = True  # no family closes without it

    @property
    def owner_family(self) -> str:
        return FAMILIES[self.family].title

    @property
    def callback_kind(self) -> str:
        return "/".join(FAMILIES[self.family].bases)

    @property
    def callback_methods(self) -> tuple[str, ...]:
        return tuple(FAMILIES[self.family].methods)

    @property
    def supported_lines(self) -> tuple[int, ...]:
        return tuple(line for line in LINES if line >= FAMILIES[self.family].first_line)

    @property
    def ready_closure_column_count(self) -> int:
        return self.count("ready") + self.count("not_applicable")

    @property
    def runtime_proof_blocked(self) -> bool:
        """Proof is still outstanding. That includes `unknown`; for a fault, read `columns`."""
        return not (self.can_attempt_runtime_proof and self.package_consumer_runtime_proof_ready)

    @property
    def deferred_rows_still_required(self) -> bool:
        return bool(self.deferred_methods) or not self.owners

    @property
    def closure_ready(self) -> bool:
        return self.ready_closure_column_count == len(COLUMNS) and not self.deferred_rows_still_required

    @property
    def status(self) -> str:
        return "closure-ready" if self.closure_ready else "closure-blocked"

    @property
    def blocked_prerequisites(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(str(blocker) for each in self.blockers.values() for blocker in each))

    @property
    def blocked_prerequisite_count(self) -> int:
        return len(self.blocked_prerequisites)

    @property
    def diagnostic(self) -> str:
        score = f"{self.ready_closure_column_count} of {len(COLUMNS)} ready, {self.count('blocked')} blocked"
        return f"{self.owner_family}: {score if self.owners else self.usage}"

    def count(self, state: ColumnState) -> int:
        return sum(each == state for each in self.columns.values())
