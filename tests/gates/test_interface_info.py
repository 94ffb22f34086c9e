import itertools

import pytest

from tests.gates.owners import live, worker
from trtmon.channel import events
from trtmon.gates import allocator_interface_info_gate, allocator_interface_info_known_surface, review


@pytest.mark.parametrize("line", [8, 10, 11, None, 12])
def test_only_the_line_and_the_metadata_flags_decide_and_every_false_flag_is_a_blocker(line):
    for flags in itertools.product([True, False], repeat=6):
        result = allocator_interface_info_gate(line, *flags)
        assert result.ready == (line in (10, 11) and all(flags[:3]))
        assert result.blocked_prerequisite_count == flags.count(False) + (line not in (10, 11))
        assert bool(result.next_work_item) == bool(result.blockers)


@pytest.mark.parametrize(
    ("line", "state", "lacks"),
    [(10, "passing", []), (11, "passing", []), (8, "failing", ["line", "interface_info", "async_streams"])],
)
def test_the_known_surface_says_what_a_line_lacks(line, state, lacks):
    result = allocator_interface_info_known_surface(line)
    assert (result.state, [blocker.subject for blocker in result.blockers]) == (state, lacks)


def test_nothing_is_known_of_an_unknown_line():
    result = allocator_interface_info_known_surface(None)
    assert (result.state, result.blocked_prerequisite_count) == ("unknown", 7)


def test_a_review_takes_the_flags_from_the_worker_and_fails_none_for_what_it_does_not_use():
    scripted = live(worker(), "gpu_allocator")
    scripted.evidence("gpu_allocator", "Mine", events.INTERFACE_INFO, detail="IGpuAllocator 1.0")
    result = review([scripted.snapshot()]).gates[0]
    assert result.state == "unknown"
    assert [b.subject for b in result.blockers] == [
        "temporary_allocator",
        "output_allocator",
        "async_streams",
    ]

    scripted.evidence("gpu_allocator", "Mine", events.ATTACHED, "temporary_allocator")
    result = review([live(scripted, "output_allocator").snapshot()]).gates[0]
    assert (result.state, [b.subject for b in result.blockers]) == ("passing", ["async_streams"])
