"""CPU and memory of a real daemon that samples busy workers each second and is scraped every 15 s.

    python -m benchmarks.daemon_load [--seconds 60] [--workers 64 256 1024]

Scrapes ask for OpenMetrics with gzip, as Prometheus does. The status document is timed after the rest.
"""

import argparse
import compileall
import time

from benchmarks.fleet import MIB, fleet
from tests.daemons import Daemon
from tests.support import ROOT

SCRAPE_EVERY = 15
AS_PROMETHEUS = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}


def cpu_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)  # clock_getcpuclockid; /proc counts only in steps of 10 ms


def timed_get(daemon, path):
    start = time.monotonic()
    answer = daemon.get(path, AS_PROMETHEUS)
    assert answer.code == 200
    return time.monotonic() - start


def measure(workers, seconds):
    with fleet(workers) as (directory, _), Daemon(directory, interval="1s", log_level="error") as daemon:
        first = timed_get(daemon, "/metrics")
        time.sleep(2)
        scrapes, start, cpu = [], time.monotonic(), cpu_seconds(daemon.process.pid)
        for _ in range(max(seconds // SCRAPE_EVERY, 1)):
            scrapes.append(timed_get(daemon, "/metrics"))
            time.sleep(max(start + len(scrapes) * SCRAPE_EVERY - time.monotonic(), 0))
        share = (cpu_seconds(daemon.process.pid) - cpu) / (time.monotonic() - start)
        scrape = daemon.metrics()
        assert scrape.value("trtmon_workers", state="live") == workers
        memory, missed = map(scrape.value, ("process_resident_memory_bytes", "trtmon_samples_missed_total"))
        times = "".join(
            f"{x * 1e3:14.0f}" for x in (first, max(scrapes), timed_get(daemon, "/api/v1/status"))
        )
        print(f"{workers:7}{share:11.2%}{memory / MIB:8.1f}{missed:8.0f}{times}")


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--workers", type=int, nargs="+", default=[64, 256, 1024])
    options = parser.parse_args(arguments)
    compileall.compile_dir(ROOT / "trtmon", quiet=1)  # as an install does; compiling at start-up costs memory
    print("workers  of a core     MiB  missed  first scrape  worst scrape        status (ms, wall clock)")
    for workers in options.workers:
        measure(workers, options.seconds)


if __name__ == "__main__":
    main(None)
