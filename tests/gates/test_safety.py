import dataclasses

import pytest

from tests.gates.owners import owner
from trtmon import gates
from trtmon.channel import events


def stream_gate(owners):
    return gates.stream_io_gate(10, owners)


ATTACH = [events.ATTACH_FAILED, events.GETTER_MISMATCH, events.RELEASED_ATTACHED]
BUFFER = [events.MISALIGNED, events.NULL_OUTPUT, events.SHAPE_BEFORE_BUFFER]
FREES = [events.DOUBLE_FREE, events.UNKNOWN_FREE, events.LEAK_AT_RELEASE, events.TEMPORARY_KEPT]
BLOCKS = [*FREES, events.DUPLICATE_ADDRESS, events.MISALIGNED]
# Each gate, its family, the first stage at which it passes, and the faults that fail it.
GATES = [
    (gates.allocator_ledger_gate, "gpu_allocator", "called", BLOCKS),
    (gates.allocator_ledger_gate, "gpu_async_allocator", "called", BLOCKS),
    (gates.output_attach_detach_gate, "output_allocator", "attached", ATTACH),
    (gates.output_buffer_ownership_gate, "output_allocator", "called", ATTACH + BUFFER),
    (gates.output_allocator_precheck, "output_allocator", "attached", [*ATTACH, *BUFFER, events.RAISED]),
    (gates.debug_listener_precheck, "debug_listener", "attached", [events.RELEASED_ATTACHED, events.RAISED]),
    (stream_gate, "stream_io", "registered", [events.FAILED_SEEK, events.LONG_READ, events.SHORT_WRITE]),
]
each_gate = pytest.mark.parametrize(("gate", "family", "first", "faults"), GATES)


@each_gate
def test_a_gate_is_unknown_until_it_has_evidence_and_then_passes(gate, family, first, faults):
    stages = ["registered", "attached", "called", "proved", "released"]
    results = [gate([]), *(gate(owner(family, until=stage)) for stage in stages)]
    unknown = stages.index(first) + 1
    assert [result.state for result in results] == ["unknown"] * unknown + ["passing"] * (6 - unknown)
    assert all(result.next_work_item for result in results[:unknown])


@each_gate
def test_a_fault_fails_its_gate_and_names_the_place(gate, family, first, faults):
    for fault in faults:
        result = gate([owner(family, name="Good"), owner(family, (fault, "method", "app.py:9"))])
        (blocker,) = result.blockers
        assert (result.state, blocker.owner, blocker.where) == ("failing", "Mine", "app.py:9")
        assert blocker.remedy in result.next_work_item


@each_gate
def test_an_owner_of_another_family_is_refused(gate, family, first, faults):
    with pytest.raises(ValueError, match="'Log' is of the family logger"):
        gate(gates.OwnerSnapshot("logger", "Log"))


def test_a_fault_of_another_kind_leaves_a_narrow_gate_alone():
    assert gates.allocator_ledger_gate(owner("gpu_allocator", (events.RAISED, "allocate"))).ready
    assert gates.output_attach_detach_gate(owner("output_allocator", (events.MISALIGNED,))).ready


def test_a_fault_with_no_place_points_at_the_class():
    result = gates.allocator_ledger_gate(owner("gpu_allocator", (events.LEAK_AT_RELEASE,)))
    assert result.blockers[0].where == "app.py:1"


@pytest.mark.parametrize(
    ("faults", "status"), [((), "can-attempt-runtime-proof"), (((events.MISALIGNED,),), "precheck-blocked")]
)
def test_the_three_forms_of_the_precheck_agree_and_none_needs_an_earlier_inference(faults, status):
    allocator = owner("output_allocator", *faults, until="attached")
    attach = gates.output_attach_detach_gate(allocator)
    ownership = gates.output_buffer_ownership_gate(allocator, attach)
    results = {
        gates.output_allocator_precheck(allocator, *given) for given in [(), [attach], [attach, ownership]]
    }
    assert [result.status for result in results] == [status]


def test_the_precheck_heeds_a_result_that_it_is_given():
    allocator = owner("output_allocator")
    failed = dataclasses.replace(allocator, evidence=(gates.Evidence(events.ATTACH_FAILED),))
    attach = gates.output_attach_detach_gate(failed)
    assert gates.output_allocator_precheck(allocator, attach).blockers == attach.blockers != ()


@pytest.mark.parametrize("change", [{"name": "Another"}, {"worker_id": "another"}])
def test_results_about_another_owner_are_refused(change):
    mine = owner("output_allocator")
    other = dataclasses.replace(mine, **change)
    with pytest.raises(ValueError, match="output_attach_detach result describes another owner"):
        gates.output_allocator_precheck(mine, gates.output_attach_detach_gate(other))
    with pytest.raises(ValueError, match="output_buffer_ownership result describes another owner"):
        gates.output_allocator_precheck(mine, None, gates.output_buffer_ownership_gate(other))


def test_results_in_the_wrong_order_are_refused():
    mine = owner("output_allocator")
    with pytest.raises(ValueError, match="order"):
        gates.output_allocator_precheck(mine, gates.output_buffer_ownership_gate(mine))
    with pytest.raises(ValueError, match="order"):
        gates.closure_matrix(*[gates.allocator_ledger_gate([])] * 4)


@pytest.mark.parametrize(
    ("line", "state"), [(8, "failing"), (10, "passing"), (11, "passing"), (None, "unknown")]
)
def test_listeners_and_streams_need_line_10_or_11(line, state):
    assert gates.debug_listener_precheck(owner("debug_listener", line=line)).state == state
    assert gates.stream_io_gate(line, owner("stream_io")).state == state
