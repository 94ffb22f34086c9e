import random

import pytest

from tests.gates.operational.watching import GIB, GPU, MIB, Watched


def using(worker, share, source="device", gpu=GPU):
    return lambda age: worker.figures(source, gpu, used=share(age) * 80 * GIB, limit=80 * GIB)


def test_a_reserve_that_nears_the_device_in_warm_up_fails_with_graph_counters_at_zero():
    worker = Watched()
    worker.figures("graph", GPU, ordinal=0, used=0, used_high=0, reserved=0, reserved_high=0)

    def warm_up(age):
        worker.figures("torch", GPU, used=GIB, reserved=min(age, 76) * GIB)
        worker.figures("device", GPU, used=min(age + 1, 77) * GIB, limit=80 * GIB)

    assert worker.run(90, warm_up).tripped() == {"memory_headroom"}
    assert worker.subjects("memory_headroom") == ["device"]


@pytest.mark.parametrize(("share", "state"), [(0.9, "passing"), (0.97, "passing"), (0.995, "failing")])
def test_a_level_device_fails_only_when_it_is_all_but_full(share, state):
    worker, rng = Watched(leak_window=60), random.Random(0)
    worker.run(300, using(worker, lambda age: share + rng.uniform(-0.0004, 0.0004)))
    assert worker.state("memory_headroom") == state
    assert len(worker.trips("memory_headroom")) == (state == "failing")


def test_a_nearly_full_device_is_unknown_until_it_has_been_level_for_a_window():
    worker = Watched(leak_window=60)
    worker.run(100, using(worker, lambda age: 0.97))
    assert worker.changes["memory_headroom"] == [("unknown", 1), ("passing", 61)]


def test_growth_counts_for_one_window_and_a_familiar_peak_is_not_growth():
    worker = Watched(leak_window=60)
    worker.run(600, using(worker, lambda age: 0.96 if age % 20 >= 10 else 0.8))
    assert max(worker.trips("memory_headroom")) < 75


def test_hovering_at_the_threshold_trips_it_once():
    worker, rng = Watched(), random.Random(0)
    worker.run(600, using(worker, lambda age: 0.99 + rng.uniform(-0.004, 0.004)))
    assert len(worker.trips("memory_headroom")) == 1
    assert worker.run(70, using(worker, lambda age: 0.5)).state("memory_headroom") == "passing"


def test_one_odd_sample_trips_nothing():
    worker = Watched()
    assert not worker.run(20, using(worker, lambda age: 1 if age == 10 else 0.5)).tripped()


def test_a_budget_is_held_against_the_largest_of_the_overlapping_sources():
    worker = Watched(memory_budget=4 * GIB)
    worker.figures("tensorrt", used=9 * GIB)
    worker.figures("host", used=9 * GIB)
    worker.figures("torch", GPU, used=2 * GIB, reserved=3 * GIB)
    worker.figures("process", GPU, used=3 * GIB + 500 * MIB)
    assert worker.run(5).state("memory_headroom") == "passing"
    worker.figures("process", GPU, used=4 * GIB)
    assert worker.run(5).subjects("memory_headroom") == ["budget"]


@pytest.mark.parametrize(("has_device", "subjects"), [(True, []), (False, ["system"])])
def test_the_machines_memory_stands_in_where_the_gpu_reports_none(has_device, subjects):
    worker = Watched()
    if has_device:
        worker.figures("device", GPU, used=GIB, limit=8 * GIB)
    assert (
        worker.run(5, using(worker, lambda age: 0.995, "system", "")).subjects("memory_headroom") == subjects
    )


@pytest.mark.parametrize("limit", [float("nan"), 0])
def test_with_no_limit_it_is_unknown(limit):
    worker = Watched()
    worker.figures("container", used=GIB, limit=limit)
    assert worker.run(5).state("memory_headroom") == "unknown"


@pytest.mark.parametrize("gpu", ["", GPU])
@pytest.mark.parametrize(("share", "subjects"), [(0.5, []), (0.995, ["kv_cache"])])
def test_a_users_source_is_held_to_its_own_limit(gpu, share, subjects):
    worker = Watched()
    worker.run(5, using(worker, lambda age: share, "kv_cache", gpu))
    assert worker.subjects("memory_headroom") == subjects
    assert worker.state("memory_headroom") != "unknown"


def test_a_full_device_is_not_passed_while_the_samples_are_being_confirmed():
    worker = Watched(headroom_full_share=0.8)
    worker.run(5, using(worker, lambda age: 0.85))
    assert worker.changes["memory_headroom"] == [("unknown", 1), ("failing", 3)]
