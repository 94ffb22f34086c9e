"""Totals never fall and never count twice."""

import contextlib
import errno
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from tests.daemon.parts import CALLS, EXITS, REJECTED, TRIPS, FileWorker, Stepped
from tests.support import eventually
from trtmon.daemon import books
from trtmon.daemon.store import Store


class Killed(BaseException):
    pass


def raising(error):
    def fail(*_):
        raise error

    return fail


class Lives(RuleBasedStateMachine):
    """Workers and the daemon come and go in any order, and each scrape has the true count."""

    picks = st.integers(0, 100)

    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp(prefix="trtmon-test-", dir="/dev/shm"))
        self.daemon = Stepped(self.directory)
        self.workers, self.truth, self.shown = [], {}, {}

    def teardown(self):
        self.scrape()
        assert set(os.listdir(self.directory)) == {
            "totals.json",
            *(worker.path.name for worker in self.workers),
        }
        self.daemon.__exit__()
        shutil.rmtree(self.directory)

    def pick(self, n):
        return self.workers[n % len(self.workers)]

    @rule(workload=st.sampled_from("ab"))
    def start(self, workload):
        self.workers.append(FileWorker(self.directory, workload))

    @precondition(lambda self: self.workers)
    @rule(n=picks, count=st.integers(1, 5), method=st.sampled_from("xyz"), seconds=st.floats(0, 20))
    def work(self, n, count, method, seconds):
        worker = self.pick(n).calls(count, method, seconds, family="logger")
        key = (worker.snapshot().workload, method)
        self.truth[key] = self.truth.get(key, 0) + count

    @precondition(lambda self: self.workers)
    @rule(n=picks, ending=st.sampled_from([None, "clean", "error"]))
    def die(self, n, ending):
        self.workers.pop(n % len(self.workers)).die(ending)

    @precondition(lambda self: self.workers)
    @rule(n=picks, how=st.sampled_from(["deleted", "unlocked"]), seen=st.booleans(), restart=st.booleans())
    def republish(self, n, how, seen, restart):
        worker = self.pick(n)
        worker.path.unlink() if how == "deleted" else worker.die()
        if seen:
            self.daemon.monitor.sample()
        if restart:
            self.daemon.restart()
            self.daemon.monitor.sample()
        worker.publish()

    @rule(step=st.sampled_from(["save", "_rename", "delete"]))
    def kill_the_daemon_at(self, step):
        real = getattr(self.daemon.store, step)

        def die(name, *rest):
            if name == "totals.json.new" and step == "delete":
                return real(name)
            raise Killed

        setattr(self.daemon.store, step, die)
        with contextlib.suppress(Killed):
            self.daemon.monitor.sample()
        self.daemon.restart()

    @rule()
    def sample(self):
        self.daemon.monitor.sample()

    @rule()
    def scrape(self):
        self.daemon.monitor.sample()
        scrape = self.daemon.metrics()
        counted = {(s.labels["workload"], s.labels["method"]): s.value for s in scrape.series(CALLS)}
        assert counted == self.truth
        shown = {
            (s.name, *sorted(s.labels.items())): s.value
            for s in scrape.samples
            if s.name.startswith("trtmon") and s.name.endswith(("_total", "_bucket", "_count"))
        }
        assert all(shown[key] >= value for key, value in self.shown.items())
        self.shown = shown


TestLives = Lives.TestCase
TestLives.settings = settings(max_examples=80, stateful_step_count=30)


def test_a_file_that_outlives_its_retirement_is_not_counted_again(channel, stepped, monkeypatch):
    FileWorker(channel).calls(7).die("clean")
    with monkeypatch.context() as patch:
        patch.setattr(Store, "delete", lambda *_: None)
        stepped.monitor.sample()
        stepped.restart()
        assert stepped.value(CALLS) == 7
    stepped.restart()
    scrape = stepped.metrics()
    assert (scrape.value(CALLS), scrape.value(EXITS)) == (7, 1)
    assert os.listdir(channel) == ["totals.json"]


def test_a_dead_workers_file_stays_until_its_counts_are_saved(channel, stepped, monkeypatch):
    worker = FileWorker(channel).calls(7)
    worker.die()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raising(OSError(errno.ENOSPC, "No space left on device")))
        for _ in range(3):
            scrape = stepped.metrics()
        assert (scrape.value(CALLS), scrape.value("trtmon_totals_saved")) == (7, 0)
        assert os.listdir(channel) == [worker.path.name]
        assert len(stepped.logs("saving_changed")) == 1
    assert stepped.value("trtmon_totals_saved") == 1
    assert os.listdir(channel) == ["totals.json"]


def test_counts_that_go_back_in_a_segment_are_held_and_not_counted_again(channel, stepped):
    worker, other = FileWorker(channel), FileWorker(channel)
    early = bytes(worker.calls(2).segment)
    worker.calls(8)
    assert stepped.value(CALLS) == 10
    worker.flush(early)
    other.calls(1)
    assert stepped.value(CALLS) == 11
    worker.calls(1)
    assert stepped.value(CALLS) == 12
    assert len(stepped.logs("counts_went_back")) == 1


def test_a_segment_that_breaks_and_recovers_is_counted_once(channel, stepped):
    worker = FileWorker(channel).calls(5)
    assert stepped.value(CALLS) == 5
    os.truncate(worker.path, 200)
    scrape = stepped.metrics()
    assert (scrape.value(CALLS), scrape.value(REJECTED), scrape.value("trtmon_workers")) == (5, 1, None)
    stepped.restart()
    worker.calls(1)
    scrape = stepped.metrics()
    assert (scrape.value(CALLS), scrape.value(REJECTED), scrape.value(EXITS)) == (6, 0, 0)


def test_a_segment_laid_out_anew_under_the_same_id_adds_only_the_difference(channel, stepped):
    worker = FileWorker(channel).calls(5, "a").calls(3, "b")
    assert stepped.value(CALLS) == 8
    twin = FileWorker(channel).calls(4, "b").calls(1, "a")
    twin.path.unlink()
    worker.publish()
    worker.flush(bytes(worker.segment)[:32] + bytes(twin.segment)[32:])
    scrape = stepped.metrics()
    assert (scrape.value(CALLS, method="a"), scrape.value(CALLS, method="b")) == (5, 4)


def test_totals_hold_when_a_workers_file_vanishes_while_no_daemon_runs(channel, stepped, monkeypatch):
    lost, kept = FileWorker(channel).calls(100), FileWorker(channel).calls(1)
    assert stepped.value(CALLS) == 101
    stepped.monitor.sample(last=True)
    stepped.restart(lost.path.unlink)
    assert stepped.value(CALLS) == 101
    monkeypatch.setattr(books, "ABSENCE_SECONDS", 0)
    stepped.restart()
    assert stepped.value(CALLS) == 101
    kept.calls(1)
    assert stepped.value(CALLS) == 102, "once the loss is written off, new calls show"
    lost.publish()
    assert stepped.value(CALLS) == 102, "a worker that returns after that is not counted again"
    lost.calls(1)
    assert stepped.value(CALLS) == 103
    assert stepped.logs("workers_lost", count=1)


def test_a_gate_that_fails_across_a_restart_trips_once(channel):
    worker = FileWorker(channel)
    leave = worker.enter("span", "", "infer", at=1e-3)
    worker.flush()
    with Stepped(channel, stuck_after="1ms", span_stuck_after="1ms") as daemon:
        assert daemon.value(TRIPS, gate="stuck_call") == 1
        daemon.restart()
        assert daemon.value(TRIPS, gate="stuck_call") == 1
        leave(2e-3)
        worker.flush()
        eventually(lambda: daemon.value("trtmon_gate_failing", gate="stuck_call") == 0)
        worker.enter("span", "", "infer", at=1e-3)
        worker.flush()
        assert daemon.value(TRIPS, gate="stuck_call") == 2


def test_slots_are_reused_and_survive_a_restart(channel, stepped):
    def slots():
        return {worker["id"]: worker["worker"] for worker in stepped.status()["workers"]}

    workers = [FileWorker(channel) for _ in range(8)]
    other = FileWorker(channel, "other")
    before = slots()
    assert sorted(before.values()) == [0, *range(8)]
    assert before[other.segment.worker_id] == 0
    workers[3].die()
    freed = before.pop(workers[3].segment.worker_id)
    stepped.restart(lambda: workers.append(FileWorker(channel)))
    assert slots() == before | {workers[-1].segment.worker_id: freed}


@pytest.mark.parametrize("ending", [None, "clean"])
def test_5000_restarts_leave_exact_totals_and_nothing_that_grows(channel, stepped, ending):
    model = FileWorker(channel).calls(3)
    model.die(ending)
    data = model.path.read_bytes()
    model.path.unlink()
    sizes = []
    for _ in range(10):
        for _ in range(500):
            worker_id = os.urandom(16)
            (channel / f"{worker_id.hex()}.seg").write_bytes(data[:16] + worker_id + data[32:])
        stepped.monitor.sample(last=True)
        stepped.monitor.sample(last=True)
        sizes.append(((channel / "totals.json").stat().st_size, len(stepped.metrics().samples)))
    scrape = stepped.metrics()
    assert (scrape.value(CALLS), scrape.value(EXITS)) == (15_000, 5000)
    assert os.listdir(channel) == ["totals.json"]
    assert sizes[-1][0] < min(sizes[4][0] + 200, 256 << 10)
    assert sizes[-1][1] == sizes[0][1]
