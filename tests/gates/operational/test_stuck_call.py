import pytest

from tests.gates.operational.watching import Watched
from trtmon.channel.layout import Series

ENQUEUE = ("tensorrt", "resnet", "execute_async_v3")
LOAD = ("tensorrt", "Runtime", "deserialize_cuda_engine")
BUILD = ("tensorrt", "Builder", "build_serialized_network")
READ = ("stream_io", "Reader", "read")
SPAN = ("span", "", "infer")


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (ENQUEUE, 15),
        (("cuda", "torch", "synchronize"), 15),
        (("gpu_allocator", "Pool", "allocate"), 15),
        (READ, 15),
        (SPAN, 60),
        (("span", "", "build_engine"), 60),
        (LOAD, 600),
        (("tensorrt", "resnet", "create_execution_context"), 600),
    ],
)
def test_a_call_is_named_at_the_first_sample_past_its_limit_and_forgotten_when_it_returns(call, limit):
    worker = Watched()
    leave = worker.begin(*call)
    worker.run(limit + 3)
    assert worker.trips("stuck_call") == [limit + 1]
    (blocker,) = worker.results["stuck_call"].blockers
    assert (blocker.owner, blocker.subject) == call[1:]
    leave(worker.now)
    assert worker.run(1).state("stuck_call") == "passing"


def test_a_stuck_call_is_seen_in_a_worker_that_is_stopped():
    worker = Watched().run(5)
    worker.begin(*ENQUEUE)
    assert worker.run(30, beating=False).trips("stuck_call") == [21]


def test_a_wait_that_never_ends_is_named_before_the_span_around_it():
    worker = Watched()
    worker.begin(*SPAN)
    worker.call(*ENQUEUE)
    worker.begin("cuda", "cuda-python", "cuStreamSynchronize")
    assert worker.run(70).subjects("stuck_call") == ["cuStreamSynchronize", "infer"]
    assert "Xid" in worker.results["stuck_call"].next_work_item


def test_overlapping_short_calls_are_not_one_long_one():
    worker, calls = Watched(), []

    def work(age):
        calls.append(worker.begin(*ENQUEUE))
        if len(calls) > 10:
            calls.pop(0)(worker.now)

    assert not worker.run(100, work).tripped()


@pytest.mark.parametrize("own", [2, 300])
def test_a_span_is_held_to_its_own_limit(own):
    worker = Watched()
    worker.begin(*SPAN)
    worker.series.get(*SPAN).words[Series.STUCK_AFTER] = float(own)
    assert worker.run(own + 2).trips("stuck_call") == [own + 1]


def test_raising_stuck_after_raises_the_longer_limits_with_it():
    worker = Watched(stuck_after=120)
    worker.begin(*SPAN)
    assert worker.run(125).trips("stuck_call") == [121]


@pytest.mark.parametrize(("limit", "trips"), [(None, []), (3600, [3610])])
def test_a_build_has_no_limit_unless_one_is_set(limit, trips):
    worker = Watched(build_stuck_after=limit)
    worker.begin(*BUILD)
    assert worker.run(7200, every=10).trips("stuck_call") == trips


def test_a_span_is_not_charged_for_the_build_within_it():
    worker = Watched()
    worker.begin(*SPAN)
    leave = worker.run(10).begin(*BUILD)
    leave(worker.run(900).now)
    assert worker.run(60).trips("stuck_call") == [961]


def test_contexts_made_by_other_requests_do_not_excuse_a_span():
    worker = Watched()
    worker.begin(*SPAN)
    worker.run(62, lambda age: worker.call("tensorrt", "resnet", "create_execution_context"))
    assert worker.trips("stuck_call") == [61]


def test_a_slow_load_is_healthy_while_its_reader_advances_and_stuck_when_that_stalls():
    worker = Watched()
    worker.begin(*LOAD)
    assert not worker.run(1500, lambda age: worker.call(*READ), every=5).tripped()
    worker.begin(*READ)
    assert worker.run(16).subjects("stuck_call") == ["read"]


def test_at_exit_a_frozen_daemon_thread_is_not_stuck_but_a_hung_free_is():
    worker = Watched().run(5)
    worker.begin(*ENQUEUE)
    worker.run(1)
    worker.segment.end("clean")
    assert not worker.run(60, beating=False).tripped()
    worker.begin("gpu_allocator", "Pool", "deallocate")
    assert worker.run(16, beating=False).subjects("stuck_call") == ["deallocate"]


def test_calls_without_a_start_time_leave_the_gate_unknown():
    worker = Watched()
    worker.series.get(*ENQUEUE).words[Series.UNTIMED] = 1.0
    assert worker.run(30).state("stuck_call") == "unknown"
