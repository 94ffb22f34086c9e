import pytest

from tests.gates.operational.watching import Watched


def test_a_stopped_heartbeat_fails_after_the_limit_and_passes_when_it_returns():
    worker = Watched().run(5).run(30, beating=False).run(1)
    assert worker.changes["stale_worker"] == [("passing", 1), ("failing", 26), ("passing", 36)]


@pytest.mark.parametrize("seconds", [8, 300])
@pytest.mark.parametrize("method", ["create_execution_context", "build_serialized_network"])
def test_a_load_or_build_that_holds_the_gil_trips_nothing_even_as_it_ends(method, seconds):
    worker = Watched().run(5)
    leave = worker.begin("tensorrt", "resnet", method)
    leave(worker.run(seconds, beating=False).now)
    assert not worker.run(2, beating=False).run(5).tripped()


def test_a_worker_that_freezes_after_a_load_is_stale():
    worker = Watched().run(5)
    leave = worker.begin("tensorrt", "Runtime", "deserialize_cuda_engine")
    leave(worker.run(95, beating=False).now)
    assert worker.run(30, beating=False).trips("stale_worker") == [121]


def test_a_slow_exit_is_allowed_but_not_an_endless_one():
    worker = Watched().run(5)
    worker.segment.end("clean")
    assert worker.run(700, beating=False).trips("stale_worker") == [606]
    assert worker.subjects("stale_worker") == ["exit"]
