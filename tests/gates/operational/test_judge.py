import dataclasses
import pickle
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.gates.operational.watching import CLOSURE, GIB, GPU, MIB, Watched
from tests.support import ROOT
from trtmon.gates.operational import GATES, Thresholds

MEMORY_GATES = ("memory_leak", "memory_headroom", "graph_memory")
SOURCES = ("graph", "pool", "torch", "process", "device", "unattributed", "host", "container", "tensorrt")
FIELDS = ("used", "reserved", "limit", "used_high", "reserved_high", "contexts", "ordinal")


def healthy(**thresholds):
    worker = Watched(**thresholds)
    worker.figures("graph", GPU, ordinal=0, used=0, used_high=0, reserved=0, reserved_high=0)
    worker.figures("device", GPU, used=GIB, limit=8 * GIB)
    worker.call("span", "", "infer")
    return worker


def test_each_result_is_under_its_gates_name_and_closure_is_passed_on():
    results = healthy().run(1).results
    assert tuple(results) == tuple(result.gate for result in results.values()) == GATES
    assert results["closure"] is CLOSURE


def test_a_quiet_worker_gets_the_same_mapping_each_time():
    worker = healthy(leak_window=8).run(20)
    assert worker.results is worker.run(20).results


@pytest.mark.parametrize("gate", GATES)
def test_a_gate_that_is_off_is_absent(gate):
    worker = Watched(disabled=frozenset({gate}), leak_window=8)
    worker.run(20, lambda age: worker.figures("host", used=age * 10 * MIB))
    assert set(worker.results) == set(GATES) - {gate}
    assert bool(worker.judge.leaks) == (gate != "memory_leak")


def test_the_figures_of_a_stopped_worker_prove_nothing():
    worker = healthy(leak_window=8).run(20)
    assert {worker.state(gate) for gate in MEMORY_GATES} == {"passing"}
    worker.run(30, beating=False)
    assert {worker.state(gate) for gate in MEMORY_GATES} == {"unknown"}


def test_waking_from_a_pause_before_the_worker_does_trips_nothing():
    worker = healthy().run(5)
    leave = worker.begin("tensorrt", "resnet", "execute_async_v3")
    worker.now += 300
    leave(worker.run(1, beating=False).now)
    assert not worker.run(5).tripped()


def test_a_pause_delays_a_real_hang_by_one_sample():
    worker = healthy().run(5)
    worker.begin("tensorrt", "resnet", "execute_async_v3")
    worker.now += 300
    assert worker.run(2, beating=False).tripped() == {"stuck_call", "stale_worker"}


def test_history_stops_growing():
    worker = healthy(leak_window=8, failure_window=8)

    def work(age):
        worker.call("tensorrt", "resnet", "execute_async_v3", "false")
        for source in SOURCES:
            worker.figures(source, GPU, used=GIB + age % 7)

    sizes = [len(pickle.dumps(worker.run(1000, work).judge)) for _ in range(5)]
    assert sizes[-1] < sizes[-2] + 200 < 30_000


@settings(max_examples=60)
@given(
    st.dictionaries(
        st.tuples(st.sampled_from(SOURCES), st.sampled_from(("", GPU, "GPU-1")), st.sampled_from(FIELDS)),
        st.tuples(st.floats() | st.floats(0, 2**64), st.sampled_from((0, 1e-30, 1, 1e9, -1e9))),
        max_size=20,
    ),
    st.lists(st.tuples(st.sampled_from((0.25, 1, 3, 1e6)), st.booleans()), max_size=4),
)
def test_any_figures_give_well_formed_results(figures, phases):
    worker = Watched(leak_window=8, memory_budget=GIB, graph_budget=GIB)

    def work(age):
        for (source, gpu, field), (start, slope) in figures.items():
            worker.figures(source, gpu, **{field: start + slope * age})

    for every, beating in [(1, True), *phases]:
        for result in worker.run(20 * every, work, every=every, beating=beating).results.values():
            assert bool(result.blockers) == (result.state == "failing")
        assert all(leak.rate > 0 and (leak.exhaustion or 0) >= 0 for leak in worker.judge.leaks)


@pytest.mark.parametrize(
    "bad",
    [
        {"stuck_after": 0},
        {"stale_after": float("nan")},
        {"leak_window": 7},
        {"headroom_share": 95},
        {"graph_budget": -1},
    ],
)
def test_a_bad_threshold_is_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Thresholds(**bad)


def test_an_unknown_gate_cannot_be_disabled():
    with pytest.raises(ValueError, match=r"stuck_calls.*the gates are stuck_call,"):
        Thresholds(disabled=frozenset({"stuck_calls"}))


def test_the_runbook_has_each_gate_and_each_threshold():
    runbook = (ROOT / "docs/runbook.md").read_text()
    assert tuple(re.findall(r"^## (\w+)$", runbook, re.MULTILINE)) == GATES
    names = {field.name for field in dataclasses.fields(Thresholds)} - {"disabled"}
    assert set(re.findall(r"^\| `(\w+)` \| (?:`\d[^|]*|none )\| ", runbook, re.MULTILINE)) == names
