import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.segments import ScriptedWorker
from trtmon.gates import GraphMemorySummary, graph_memory_summaries, to_json

SIZES = st.integers(0, 2**64 - 1)


@pytest.mark.parametrize(
    ("counters", "within"),
    [((0, 0, 0, 0), True), ((2, 2, 4, 4), True), ((3, 2, 4, 4), False), ((2, 2, 5, 4), False)],
)
def test_counters_are_within_their_watermarks_unless_either_is_above_its_own(counters, within):
    summary = GraphMemorySummary(0, *counters)
    assert summary.current_counters_within_high_watermarks is within
    assert ("within" if within else "outside") in str(summary)


@given(SIZES, SIZES, SIZES, SIZES)
def test_no_counters_prove_or_promote_anything(used, used_high, reserved, reserved_high):
    summary = GraphMemorySummary(1, used, used_high, reserved, reserved_high)
    claims = {name: value for name, value in to_json(summary).items() if name.startswith(("can_", "is_"))}
    assert list(claims.values()) == [False] * 5
    assert summary.runtime_evidence_kind == "copied-readonly-summary"
    assert summary.copied_scalar_counter_count == 4
    assert len(str(summary).splitlines()) == 1


@pytest.mark.parametrize("bad", [-1, 1.5, None])
def test_a_counter_that_is_not_a_size_is_refused_by_name(bad):
    with pytest.raises(ValueError, match="used_memory_high_bytes"):
        GraphMemorySummary(0, 1, bad, 1, 1)


def test_a_device_with_an_unknown_counter_has_no_summary():
    worker = ScriptedWorker()
    worker.figures("graph", "GPU-a", ordinal=1, used=1, used_high=2, reserved=3, reserved_high=4)
    worker.figures("graph", "GPU-b", ordinal=0, used="nan", used_high=2, reserved=3, reserved_high=4)
    worker.figures("pool", "GPU-c", ordinal=2, used=1, used_high=2, reserved=3, reserved_high=4)
    assert graph_memory_summaries(worker.snapshot()) == {"GPU-a": GraphMemorySummary(1, 1, 2, 3, 4)}
