"""The status document, and the history behind it."""

import time
from itertools import pairwise
from types import SimpleNamespace

import pytest

from tests.daemon.parts import FileWorker, Stepped
from tests.daemon.test_metrics import with_everything
from tests.segments import ScriptedWorker
from trtmon.cli.client import NoAnswer, daemon_address, fetch_status
from trtmon.daemon import monitor
from trtmon.daemon.history import POINTS, History
from trtmon.daemon.status import Status


def test_the_client_gets_the_whole_document_or_a_clear_refusal(channel, daemon):
    _worker = with_everything(channel)
    with_everything(channel, "gone").die()
    (channel / "bad.seg").touch()
    daemon.next_sample()
    status = fetch_status(daemon_address(daemon.listen))
    assert status.keys() == Status.__required_keys__
    gone, svc = status["workloads"]
    assert (gone["live"], gone["exits"]["killed"], gone["matrix"]) == (0, 1, None)
    assert (svc["live"], svc["trips"]["closure"], len(svc["matrix"]["rows"])) == (1, 1, 5)
    (worker,) = status["workers"]
    assert worker["failing"] == ["closure"]
    assert worker["sources"] == [{"source": "pool", "status": "error", "detail": "broke"}]
    assert worker["ledgers"][0]["live_bytes"] == 12
    graph = worker["memory"][0]
    assert (graph["source"], graph["figures"]["reserved"], set(graph["history"])) == ("graph", 3, {1})
    span, allocate = worker["calls"]
    assert (span["finished"], span["failures"], span["last_error"]) == (
        5,
        {"exception": 2},
        "ValueError at app.py:3",
    )
    assert (allocate["in_flight"], allocate["oldest_age"] >= 5) == (1, True)
    assert status["exits"][0]["in_flight"] == ["gone.allocate"]
    assert (status["rejected"][0]["file"], status["rejected_counts"]) == ("bad.seg", {"truncated": 1})
    daemon.stop()
    with pytest.raises(NoAnswer, match=r"no daemon answers at .*start `trtmon serve`"):
        fetch_status(daemon_address(daemon.listen))


def test_rates_and_quantiles_cover_recent_calls_and_add_up_per_workload(channel, stepped, monkeypatch):
    now = time.monotonic()
    monkeypatch.setattr(monitor, "time", SimpleNamespace(monotonic=lambda: now, time=time.time))
    slow, fast = FileWorker(channel).calls(1000, seconds=1.5), FileWorker(channel).calls(1, seconds=0.009)
    assert [worker["calls"][0]["rate"] for worker in stepped.status()["workers"]] == [None, None]
    now += 5
    slow.calls(10, seconds=0.012, failure="exception").calls(5, "new")
    fast.calls(90, seconds=0.009)
    status = stepped.status()
    calls = {worker["id"]: worker["calls"] for worker in status["workers"]}
    infer, new = calls[slow.segment.worker_id]
    assert (infer["rate"], infer["failure_rate"], new["rate"]) == pytest.approx((2, 2, 1))
    assert infer["p50"] == pytest.approx(0.012, rel=0.1)
    both = status["workloads"][0]["calls"][0]
    assert (both["finished"], both["rate"], both["failures"]) == (1101, pytest.approx(20), {"exception": 10})
    assert (both["p50"], both["p99"]) == pytest.approx((0.009, 0.012), rel=0.12)


def test_a_disabled_gate_is_absent_for_its_workload_only(channel, tmp_path):
    (tmp_path / "c.toml").write_text('[workloads.a]\ndisabled_gates = ["stuck_call"]')
    _workers = FileWorker(channel, "a"), FileWorker(channel, "b")
    with Stepped(channel, config=str(tmp_path / "c.toml")) as daemon:
        series = daemon.metrics().series("trtmon_gate_failing", gate="stuck_call")
        assert [sample.labels["workload"] for sample in series] == ["b"]
        assert [len(worker["gates"]) for worker in daemon.status()["workers"]] == [6, 7]


def test_history_stays_short_evenly_spaced_and_covers_the_leak_window():
    worker = ScriptedWorker()
    history = History(worker.snapshot(), 0.0, interval=1.0, span=600.0)
    for second in range(3000):
        worker.figures("host", used=second)
        if second > 2900:
            worker.figures("late", used=1)
        history.add(worker.snapshot(), second + 0.01 * (second % 3))
        points = history.used("host", "")
        assert 0 < len(points) <= POINTS
        assert {later - earlier for earlier, later in pairwise(points)} <= {history.step}
    assert 600 <= points[-1] - points[0] < 1200
    late = history.used("late", "")
    assert (len(late), late[0], late[-1]) == (len(points), None, 1)
