import dataclasses

import pytest

from tests.gates.owners import live, row_of, worker
from trtmon import gates

BOOLEANS = {
    "design_gate": "design_gate_ready",
    "owner_state": "managed_owner_state_ready",
    "keep_alive": "safe_handle_or_gc_handle_keep_alive_ready",
    "non_copyable_storage": "native_non_copyable_owner_storage_ready",
    "create_destroy_symmetric": "native_create_destroy_symmetric_ready",
    "attach_detach_control": "attach_detach_clear_control_ready",
    "detach_before_release": "detach_before_release_ready",
    "no_throw_destructor": "no_throw_destructor_ready",
    "no_throw_vtable": "no_throw_vtable_ready",
    "exception_capture": "managed_exception_capture_ready",
    "exception_status_mapping": "exception_to_status_mapping_ready",
    "in_flight_accounting": "in_flight_callback_accounting_ready",
    "pointer_escape_blocked": "borrowed_pointer_escape_blocked",
    "runtime_smoke": "opt_in_runtime_smoke_ready",
    "runtime_proof": "package_consumer_runtime_proof_ready",
}
CLOSED_ROW = {
    "blocked_prerequisite_count": 0,
    "blocked_prerequisites": [],
    "callback_kind": "IDebugListener",
    "callback_methods": ["process_debug_tensor"],
    "can_attempt_runtime_proof": True,
    "closure_ready": True,
    "deferred_rows_still_required": False,
    "diagnostic": "DebugListener: 15 of 15 ready, 0 blocked",
    "evidence_kind": "debug_listener_precheck",
    "next_work_item": "",
    "owner_family": "DebugListener",
    "package_consumer_runtime_proof_required": True,
    "ready_closure_column_count": 15,
    "runtime_evidence_kind": "tensorrt-calls",
    "runtime_proof_blocked": False,
    "status": "closure-ready",
    "supported_lines": [10, 11],
    "total_closure_column_count": 15,
    **dict.fromkeys(BOOLEANS.values(), True),
    "family": "debug_listener",
    "usage": "used",
    "owners": ["Mine"],
    "columns": dict.fromkeys(BOOLEANS, "ready"),
    "blockers": {},
    "deferred_methods": [],
}
SUMMARY = {
    "can_delete_deferred_record": False,
    "can_promote_release_proof": False,
    "can_promote_runtime_proof": False,
    "copied_scalar_counter_count": 4,
    "current_counters_within_high_watermarks": True,
    "device_ordinal": 7,
    "is_runtime_execution_evidence": False,
    "is_runtime_execution_proof": False,
    "pointer_free_copied_summary": True,
    "reserved_memory_current_bytes": 3,
    "reserved_memory_high_bytes": 4,
    "runtime_evidence_kind": "copied-readonly-summary",
    "used_memory_current_bytes": 1,
    "used_memory_high_bytes": 2,
}


@pytest.fixture
def closed():
    return row_of("debug_listener", live(worker(), "debug_listener"))


def test_a_row_has_exactly_these_properties(closed):
    assert gates.to_json(closed) == CLOSED_ROW
    assert list(closed.columns) == list(BOOLEANS)


def test_a_graph_memory_summary_has_exactly_these_properties():
    assert gates.to_json(gates.GraphMemorySummary(7, 1, 2, 3, 4)) == SUMMARY


@pytest.mark.parametrize("column", BOOLEANS)
def test_each_boolean_follows_its_own_column_and_unknown_is_not_ready(closed, column):
    for state, false in [("unknown", [column]), ("blocked", [column]), ("not_applicable", [])]:
        row = dataclasses.replace(closed, columns={**closed.columns, column: state})
        assert [each for each, name in BOOLEANS.items() if not getattr(row, name)] == false


def test_a_row_cannot_be_changed(closed):
    with pytest.raises(dataclasses.FrozenInstanceError):
        closed.design_gate_ready = False
    with pytest.raises(TypeError):
        closed.columns["design_gate"] = "blocked"
