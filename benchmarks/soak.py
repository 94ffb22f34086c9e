"""A real daemon under churn, to show that its memory, descriptors and files stay level.

    python -m benchmarks.soak [--minutes 20]

Of 64 busy workers about eight are replaced each second, and each second brings a scrape and a status request.
It fails if the last third of the run holds more than the middle one did; the first third is warm-up.
"""

import argparse
import os
import time

from benchmarks.fleet import MIB, fleet
from tests.daemons import Daemon

WORKERS = 64
# Each figure, with how far it may wander: workers come and go between two looks.
SLACK = {"MiB": 1.0, "descriptors": 4, "files": 16, "saved KiB": 16, "series": 500}


def look(daemon, directory):
    scrape = daemon.metrics()
    daemon.status()
    figures = (
        scrape.value("process_resident_memory_bytes") / MIB,
        scrape.value("process_open_fds"),
        len(os.listdir(directory)),
        os.path.getsize(os.path.join(directory, "totals.json")) / 1024,
        len(scrape.samples),
    )
    return scrape.value("trtmon_calls_total"), figures


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    seconds = parser.parse_args(arguments).minutes * 60
    thirds, calls = [], 0
    with fleet(WORKERS, churn=4) as (directory, step), Daemon(directory, interval="1s") as daemon:
        print(f"{'highest in':10}" + "".join(f"{name:>13}" for name in (*SLACK, "restarts")))
        for third in ("first", "middle", "last"):
            looks, end = [], time.monotonic() + seconds / 3
            while time.monotonic() < end:
                before, (calls, figures) = calls, look(daemon, directory)
                assert calls >= before, "a total fell"
                looks.append(figures)
                time.sleep(1)
            thirds.append([max(column) for column in zip(*looks, strict=True)])
            print(
                f"{third:10}" + "".join(f"{value:13.1f}" for value in thirds[-1]) + f"{step():13}", flush=True
            )
    _, middle, last = thirds
    if grown := [name for name, a, b in zip(SLACK, middle, last, strict=True) if b > a + SLACK[name]]:
        raise SystemExit(f"these grew: {', '.join(grown)}")


if __name__ == "__main__":
    main(None)
