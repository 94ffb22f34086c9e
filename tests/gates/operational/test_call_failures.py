import random

import pytest

from tests.gates.operational.watching import Watched

ENQUEUE = ("tensorrt", "resnet", "execute_async_v3")
ALLOCATE = ("gpu_allocator", "Pool", "allocate")


def traffic(worker, share, call=ENQUEUE, reason="false", calls=10):
    rng = random.Random(1)

    def work(age):
        for _ in range(calls):
            worker.call(*call, reason if rng.random() < share else None)

    return work


def test_enqueues_that_all_fail_after_a_healthy_past_trip_it_in_a_minute_and_it_clears_on_recovery():
    worker = Watched()
    worker.run(600, traffic(worker, 0)).run(70, traffic(worker, 1))
    (tripped,) = worker.trips("call_failures")
    assert 660 <= tripped <= 666
    (blocker,) = worker.results["call_failures"].blockers
    assert (blocker.owner, blocker.subject) == ENQUEUE[1:]
    assert "restart" in blocker.remedy
    assert worker.run(20, traffic(worker, 0)).state("call_failures") == "passing"


@pytest.mark.parametrize(("share", "trips"), [(0.02, 0), (0.35, 0), (0.55, 1), (0.9, 1)])
def test_a_steady_share_of_failures_gives_one_verdict(share, trips):
    worker = Watched()
    worker.run(900, traffic(worker, share, ALLOCATE, "null"))
    assert len(worker.trips("call_failures")) == trips


@pytest.mark.parametrize("afterwards", [0, 1])
def test_a_short_burst_is_not_a_lasting_failure_however_quiet_the_rest(afterwards):
    worker = Watched()
    worker.run(10, traffic(worker, 0)).run(20, traffic(worker, 1, calls=200))
    assert not worker.run(300, traffic(worker, 0, calls=afterwards)).tripped()


@pytest.mark.parametrize("spacing", [30, 600])
def test_slow_calls_that_all_fail_trip_it_at_the_fifth_and_it_holds_between_them(spacing):
    worker = Watched()
    worker.run(10 * spacing, lambda age: age % spacing or worker.call(*ENQUEUE, "false"), every=3)
    assert worker.changes["call_failures"] == [("unknown", 3), ("failing", 5 * spacing)]


def test_a_method_that_is_no_longer_called_stops_failing():
    worker = Watched()
    assert worker.run(70, traffic(worker, 1)).run(200).state("call_failures") == "failing"
    assert worker.run(200).state("call_failures") != "failing"


def test_failures_from_before_the_first_sample_do_not_count():
    worker = Watched()
    worker.call(*ENQUEUE, "false", times=5000)
    assert not worker.run(120, traffic(worker, 0.3, calls=3)).tripped()


def test_an_exception_is_reported_with_its_type_and_line():
    worker = Watched()
    worker.run(70, lambda age: worker.call("span", "", "infer", "exception", "KeyError at app.py:7"))
    assert worker.results["call_failures"].blockers[0].where == "KeyError at app.py:7"


def test_an_allocator_may_decline_to_resize():
    worker = Watched()
    assert not worker.run(120, traffic(worker, 1, ("gpu_allocator", "Pool", "reallocate"), "null")).tripped()


def test_an_allocator_may_refuse_a_builder_but_not_a_server():
    worker = Watched()
    leave = worker.begin("tensorrt", "Builder", "build_serialized_network")
    assert not worker.run(300, traffic(worker, 0.9, ALLOCATE, "null")).tripped()
    leave(worker.now)
    assert worker.run(70, traffic(worker, 0.9, ALLOCATE, "null")).subjects("call_failures") == ["allocate"]


def test_it_is_unknown_until_a_call_has_finished():
    worker = Watched()
    assert worker.run(10).state("call_failures") == "unknown"
    assert worker.run(5, traffic(worker, 0)).state("call_failures") == "passing"


def test_a_share_over_the_limit_is_unknown_until_it_is_confirmed():
    worker = Watched()
    worker.run(600, traffic(worker, 0)).run(70, traffic(worker, 1))
    assert [state for state, _ in worker.changes["call_failures"]] == ["passing", "unknown", "failing"]


@pytest.mark.parametrize("healthy_past", [0, 5000])
@pytest.mark.parametrize("share", [0.6, 1])
def test_a_new_daemon_never_passes_a_worker_that_is_still_failing(healthy_past, share):
    worker = Watched()
    worker.call(*ENQUEUE, times=healthy_past)
    worker.call(*ENQUEUE, "false", times=60)
    worker.run(10).run(90, traffic(worker, share))
    assert [state for state, _ in worker.changes["call_failures"]] == ["unknown", "failing"]


@pytest.mark.parametrize(("share", "calls", "seconds"), [(0, 10, 20), (0.35, 10, 70), (0, 0, 310)])
def test_a_new_daemon_comes_to_pass_a_worker_whose_failures_are_past(share, calls, seconds):
    worker = Watched()
    worker.call(*ENQUEUE, times=5000)
    worker.call(*ENQUEUE, "false", times=60)
    worker.run(seconds, traffic(worker, share, calls=calls))
    assert [state for state, _ in worker.changes["call_failures"]] == ["unknown", "passing"]
