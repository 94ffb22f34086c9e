import pytest

from tests.gates.operational.watching import GIB, GPU, MIB, Watched


def counters(worker, used, reserved, **others):
    marks = {"used_high": used, "reserved_high": reserved, **others}
    worker.figures("graph", GPU, ordinal=0, used=used, reserved=reserved, **marks)


@pytest.mark.parametrize("mark", ["used_high", "reserved_high"])
def test_counters_must_stay_above_their_marks_to_fail(mark):
    worker = Watched()
    worker.run(100, lambda age: counters(worker, GIB, GIB, **{mark: GIB * (age % 3 == 0)}))
    assert not worker.tripped()
    counters(worker, GIB, GIB, **{mark: 0})
    assert worker.run(15).state("graph_memory") == "failing"
    counters(worker, GIB, GIB)
    assert worker.run(15).state("graph_memory") == "passing"


def test_recaptures_give_idle_reserve_per_pool_with_its_trim_and_no_leak():
    worker = Watched(leak_window=60)

    def recapture(age):
        step = min(age, 128) * 8 * MIB
        counters(worker, GIB, GIB + step)
        worker.figures("pool", GPU, used=GIB, reserved=GIB + 2 * step)
        worker.figures("torch", GPU, used=GIB, reserved=GIB + 3 * step)
        worker.figures("process", GPU, used=4 * GIB + 6 * step)
        worker.figures("unattributed", GPU, used=GIB)

    assert not worker.run(140, recapture).tripped()
    assert worker.results["graph_memory"].next_work_item == (
        "graph has 1.0 GiB of idle reserve on GPU-0; cuDeviceGraphMemTrim returns it. "
        "pool has 2.0 GiB of idle reserve on GPU-0; cuMemPoolTrimTo returns it. "
        "torch has 3.0 GiB of idle reserve on GPU-0; torch.cuda.empty_cache() returns it."
    )


def test_allocations_that_outlive_their_graphs_are_a_leak_with_no_advice_to_trim():
    worker = Watched(leak_window=60, graph_budget=GIB)
    worker.run(130, lambda age: counters(worker, age // 5 * 64 * MIB, age // 5 * 64 * MIB))
    assert worker.subjects("memory_leak") == worker.subjects("graph_memory") == ["graph"]
    assert "trim" not in repr(worker.results).lower()


def test_a_budget_that_only_idle_reserve_exceeds_asks_for_a_trim():
    worker = Watched(graph_budget=GIB)
    counters(worker, 100 * MIB, 2 * GIB)
    assert "cuDeviceGraphMemTrim" in worker.run(5).results["graph_memory"].blockers[0].remedy


def test_counters_that_can_no_longer_be_read_make_it_unknown():
    worker = Watched(graph_budget=GIB)
    counters(worker, 2 * GIB, 2 * GIB)
    assert worker.run(5).state("graph_memory") == "failing"
    counters(worker, float("nan"), float("nan"))
    assert worker.run(1).state("graph_memory") == "unknown"


def test_a_pool_over_its_budget_is_not_passed_while_the_samples_are_being_confirmed():
    worker = Watched(graph_budget=1)
    worker.figures("graph", GPU, used=2, used_high=2, reserved=2, reserved_high=2)
    assert worker.run(5).changes["graph_memory"] == [("unknown", 1), ("failing", 3)]
