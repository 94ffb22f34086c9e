"""How long the commands and the page take, with few workers and with many.

    python -m benchmarks.commands [--workers 4 256 1024]

Times are wall clock, and each is the median of several runs.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.fleet import fleet
from tests.daemons import Daemon
from tests.support import ROOT

TRTMON = [sys.executable, "-m", "trtmon"]
NOTHING = [sys.executable, "-c", "pass"]
# Real processes, since `check` judges only what runs under it. They are all alive at once.
FORKS = """
import os, sys, trtmon
ended, running = os.pipe()
for _ in range(int(sys.argv[1])):
    if not os.fork():
        with trtmon.span("infer"):
            os.close(running)
            os.read(ended, 1)
        os._exit(0)
os.close(running)
for _ in range(int(sys.argv[1])):
    assert os.wait()[1] == 0
"""
MOST_FORKS = 256


def milliseconds(runs, *jobs):
    """The jobs take turns, so that other load on the machine falls on all alike."""
    times = [[] for _ in jobs]
    for _ in range(runs):
        for job, own in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            own.append((time.perf_counter() - start) * 1e3)
    return [statistics.median(own) for own in times]


def command(*arguments, **variables):
    options = {"env": os.environ | variables, "stdout": subprocess.DEVNULL, "check": True}
    return lambda: subprocess.run(arguments, **options)


def start_up():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        run = command(*TRTMON, "run", "--dir", directory, "--", *NOTHING)
        bare, monitored = milliseconds(15, command(*NOTHING), run)
    print(f"python -c pass: {bare:.0f} ms; under trtmon run: {monitored:.0f} ms (+{monitored - bare:.0f})\n")


def check(workers):
    program = [sys.executable, "-c", FORKS, str(workers)]
    unmonitored = command(*program, TRTMON_DISABLE="1")
    bare, checked = milliseconds(3, unmonitored, command(*TRTMON, "check", "--", *program))
    print(f"{workers} workers: {bare:.0f} ms; under trtmon check: {checked:.0f} ms (+{checked - bare:.0f})")


def views(workers):
    with fleet(workers) as (directory, _), Daemon(directory, interval="1s", log_level="error") as daemon:
        sizes = []

        def page():
            answer = daemon.get("/")
            assert answer.code == 200
            sizes.append(len(answer.body))

        def missed():
            return daemon.value("trtmon_samples_missed_total")

        time.sleep(5)  # for some history to plot
        before = missed()
        times = milliseconds(1, page) + milliseconds(50, page)
        lost = missed() - before
        status = [*TRTMON, "status", "--listen", daemon.listen]
        times += milliseconds(5, command(*status), command(*status, "--json"))
    print(f"{workers:7}" + "".join(f"{x:12.0f}" for x in (*times, max(sizes) / 1024, lost)))


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[4, 256, 1024])
    counts = parser.parse_args(arguments).workers
    compileall.compile_dir(ROOT / "trtmon", quiet=1)  # as an install does
    start_up()
    for workers in dict.fromkeys(min(count, MOST_FORKS) for count in counts):
        check(workers)
    print("\nTimes in ms. `missed` counts the samples lost while the page was fetched without a pause.")
    headings = ("first page", "page", "status", "--json", "page KiB", "missed")
    print("workers" + "".join(f"{heading:>12}" for heading in headings))
    for workers in counts:
        views(workers)


if __name__ == "__main__":
    main(None)
