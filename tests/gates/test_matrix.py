import pytest

from tests.gates.owners import REQUIRED, in_state, live, row_of, worker
from trtmon import gates
from trtmon.channel import events
from trtmon.channel.layout import Series

each_family = pytest.mark.parametrize("family", REQUIRED)
TEARDOWN = {"create_destroy_symmetric", "detach_before_release", "no_throw_destructor"}


@each_family
def test_a_whole_correct_life_closes_its_family_and_leaves_the_others_unknown(family):
    reviewed = gates.review([live(worker(), family).snapshot()])
    row = reviewed.matrix.row(family)
    assert (row.ready_closure_column_count, row.status, row.next_work_item) == (15, "closure-ready", "")
    assert [other.count("unknown") for other in reviewed.matrix.rows if other is not row] == [15] * 4
    assert reviewed.closure.state == "passing"


@each_family
def test_a_worker_in_service_lacks_only_its_teardown_and_passes(family):
    reviewed = gates.review([live(worker(), family, until="proved").snapshot()])
    row = reviewed.matrix.row(family)
    assert in_state(row, "unknown") == TEARDOWN
    assert (reviewed.closure.state, row.closure_ready) == ("passing", False)
    assert row.next_work_item.startswith("Mine: Drop")


@each_family
def test_direct_calls_prove_nothing(family):
    row = row_of(family, live(worker(), family, until="called"))
    assert {"runtime_proof", "no_throw_vtable", "exception_status_mapping"} <= in_state(row, "unknown")
    assert (row.runtime_evidence_kind, row.runtime_proof_blocked) == ("unproved-calls", True)


def test_proof_can_be_attempted_before_any_call_but_not_without_tensorrt():
    for line, can_attempt in [(10, True), (None, False)]:
        row = row_of("debug_listener", live(worker(line), "debug_listener", until="attached"))
        assert row.can_attempt_runtime_proof is can_attempt


def test_a_required_method_that_was_never_called_keeps_15_of_15_from_closing():
    scripted = live(worker(), "stream_io")
    scripted.evidence("stream_io", "Writer", events.REQUIRES, "write")
    row = row_of("stream_io", scripted)
    assert (row.ready_closure_column_count, row.closure_ready) == (15, False)
    assert row.next_work_item.startswith("Writer.write: ")

    other = worker()
    other.evidence("stream_io", "Writer", events.CALLED, "write")
    assert row_of("stream_io", scripted, other).closure_ready


def test_with_no_owner_the_closure_gate_is_unknown():
    assert gates.review([]).closure.state == gates.review([worker().snapshot()]).closure.state == "unknown"


def test_families_that_line_8_lacks_say_so():
    rows = gates.review([worker(8).snapshot()]).matrix.rows
    assert [row.usage for row in rows] == ["unused", "unsupported", "unused", "unsupported", "unsupported"]
    assert rows[3].next_work_item == "This TensorRT has no IDebugListener."
    assert rows[3].supported_lines == (10, 11)


def test_an_ignored_method_blocks_only_when_nothing_else_serves():
    scripted = live(worker(), "gpu_allocator")
    scripted.evidence("gpu_allocator", "Mine", events.IGNORED_METHOD, "allocate_async", detail="allocate")
    assert row_of("gpu_allocator", scripted).closure_ready
    scripted.evidence("gpu_allocator", "Mine", events.MISSING_METHOD, "allocate")
    (blocker,) = row_of("gpu_allocator", scripted).blockers["design_gate"]
    assert blocker.subject == "allocate_async"
    assert blocker.remedy.startswith("Override `allocate`")


@pytest.mark.parametrize(("method", "hidden"), [("notify_shape", True), ("reallocate_output", False)])
def test_an_exception_blocks_status_mapping_only_where_tensorrt_takes_it_for_success(method, hidden):
    scripted = live(worker(), "output_allocator")
    scripted.evidence("output_allocator", "Mine", events.RAISED, method, "app.py:5", "KeyError")
    expected = {"no_throw_vtable", "runtime_smoke", "runtime_proof"}
    blocked = in_state(row_of("output_allocator", scripted), "blocked")
    assert blocked == (expected | {"exception_status_mapping"} if hidden else expected)


@pytest.mark.parametrize(
    ("family", "evidence"),
    [
        ("output_allocator", (events.NULL_OUTPUT, "reallocate_output")),
        ("stream_io", (events.FAILED_SEEK, "seek", "app.py:5", "bool")),
        ("stream_io", ("an_event_of_a_newer_worker",)),
    ],
)
def test_an_honest_failure_or_an_unheard_of_event_blocks_no_column(family, evidence):
    scripted = live(worker(), family)
    scripted.evidence(family, "Mine", *evidence)
    assert row_of(family, scripted).closure_ready


def test_counts_must_disagree_in_three_samples_in_a_row_to_block_and_a_busy_owner_is_healthy():
    scripted = live(worker(), "gpu_allocator")
    for _ in range(5):
        scripted.enter("gpu_allocator", "Mine", "allocate", at=3)
    words, history, states = scripted.series.get("gpu_allocator", "Mine", "allocate").words, {}, []
    for peak in [5, 4, 4, 5, 4, 4, 4, 4, 5]:
        words[Series.PEAK] = float(peak)
        snapshot = scripted.snapshot()
        history = gates.count_miscounts(snapshot, history)
        states.append(gates.review([snapshot], history).matrix.rows[0].columns["in_flight_accounting"])
    assert states == ["ready", *["unknown"] * 2, "ready", *["unknown"] * 2, *["blocked"] * 2, "ready"]


def test_a_repeated_fault_does_not_change_the_review():
    scripted, reviews = live(worker(), "gpu_allocator"), []
    for _ in range(2):
        scripted.evidence("gpu_allocator", "Mine", events.DOUBLE_FREE, "deallocate")
        reviews.append(gates.review([scripted.snapshot()]))
    assert reviews[0] == reviews[1]
    assert reviews[0].closure.state == "failing"


def test_a_row_is_found_by_either_name():
    matrix = gates.review([]).matrix
    assert matrix.row("StreamReaderWriter") is matrix.row("stream_io")
    with pytest.raises(KeyError, match="use one of gpu_allocator"):
        matrix.row("logger")
