"""Each of the daemon's limits, just below and ten times above, under a cap on memory and CPU time."""

import fcntl
import os
import resource
import struct
from contextlib import ExitStack

import pytest

from tests.daemon.parts import CALLS, EXITS, REJECTED, FileWorker
from tests.daemons import Daemon
from tests.support import eventually, need, program
from trtmon.channel import directory, layout
from trtmon.daemon.monitor import MAX_WORKERS
from trtmon.daemon.totals import MAX_SERIES

SPAN_SERIES = len(layout.FINE_BOUNDS) + 5  # with +Inf, _sum, _count, _total and one failure reason


def capped(channel, mebibytes, descriptors="1024:4096"):
    caps = (f"--data={mebibytes << 20}", "--cpu=60", f"--nofile={descriptors}")
    return Daemon(channel, prefix=(program("prlimit"), *caps), interval="500ms")


@pytest.fixture
def clones(channel):
    """Makes live workers that have each made one call. `size` pads their segments with a sparse record."""
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    model = FileWorker(channel).calls(1)
    data = model.path.read_bytes()
    model.path.unlink()

    def make(count, size=0):
        need(count + 200 < before[1], f"the limit on open files is too low for {count} workers")
        padding = layout.TAG.pack(layout.Kind.VOID, 0, (size - len(data)) // 8 - 1) if size else b""
        files = []
        for _ in range(count):
            worker_id = os.urandom(16)
            files.append(file := stack.enter_context((channel / f"{worker_id.hex()}.seg").open("wb", 0)))
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
            file.write(data[:16] + worker_id + data[32:] + padding)
            file.truncate(size or None)
        return files

    with ExitStack() as stack:
        yield make
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize("count", [MAX_WORKERS, 10 * MAX_WORKERS])
def test_workers_past_the_limit_are_turned_away_visibly_and_counted_when_they_end(channel, clones, count):
    files = clones(count)
    with capped(channel, 256) as daemon:
        scrape = daemon.metrics()
        assert scrape.value("trtmon_workers") == scrape.value(CALLS) == MAX_WORKERS
        assert scrape.value(REJECTED, reason="too_many_workers") == count - MAX_WORKERS
        assert len(daemon.status()["rejected"]) <= 100
        for file in files:
            file.close()
        assert daemon.stop() == 0
        scrape = daemon.start().metrics()
        assert (scrape.value(CALLS), scrape.value(EXITS), scrape.value(REJECTED)) == (count, count, 0)


def test_a_low_descriptor_limit_lowers_the_worker_limit_and_says_so(channel, clones):
    clones(500)
    with capped(channel, 256, descriptors="400:400") as daemon:
        room = daemon.wait_for_log("few_descriptors")["max_workers"]
        scrape = daemon.metrics()
        assert scrape.value("trtmon_workers") == room >= 100
        assert scrape.value(REJECTED, reason="too_many_workers") == 500 - room


@pytest.mark.parametrize("times", [1, 10])
def test_series_past_the_limit_are_dropped_visibly_and_exits_still_count(channel, times):
    fitting = MAX_SERIES // SPAN_SERIES
    workers = [FileWorker(channel, f"svc-{n}") for n in range(2 * times)]
    for n in range(fitting * times):
        workers[n % len(workers)].calls(1, f"span-{n}")
    with capped(channel, 256) as daemon:
        scrape = daemon.metrics()
        assert scrape.value(CALLS) == fitting
        counters = [s for s in scrape.samples if s.name.startswith(("trtmon_call_", CALLS))]
        assert MAX_SERIES - SPAN_SERIES < len(counters) <= MAX_SERIES
        assert scrape.value("trtmon_dropped_series") == fitting * times * SPAN_SERIES - len(counters)
        assert len(daemon.logs("series_limit_reached")) == (times > 1)
        for worker in workers:
            worker.die()
        assert daemon.wait_for(EXITS, len(workers)).value(CALLS) == fitting


def test_a_segment_at_the_size_limit_is_read_and_one_ten_times_over_is_not(channel, clones):
    clones(1, layout.MAX_BYTES)
    clones(1, 10 * layout.MAX_BYTES)
    with capped(channel, 128) as daemon:
        scrape = daemon.metrics()
        assert (scrape.value(CALLS), scrape.value(REJECTED, reason="too_large")) == (1, 1)


@pytest.mark.parametrize("times", [1, 10])
def test_segments_take_no_more_memory_than_the_directory_may_hold(channel, clones, times):
    fitting = directory.MAX_BYTES // layout.MAX_BYTES
    clones(fitting * times, layout.MAX_BYTES)
    with capped(channel, 512) as daemon:
        scrape = daemon.metrics()
        assert scrape.value("trtmon_workers") == fitting
        assert scrape.value(REJECTED, reason="too_large") == fitting * (times - 1)


def test_a_flood_of_junk_files_holds_up_no_new_worker(channel):
    for n in range(20_000):
        (channel / f"{n}.seg").touch()
    with capped(channel, 256) as daemon:
        _worker = FileWorker(channel).calls(1)
        eventually(lambda: daemon.value(CALLS) == 1)
        assert daemon.value(REJECTED) == 20_000
