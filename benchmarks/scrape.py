"""CPU time of one scrape, against prometheus-client's multiprocess mode holding the same series.

    python -m benchmarks.scrape

The peer's files are filled from trtmon's own output. It is tuned as its manual says: gauges are `liveall`,
and dead workers are marked. Both write OpenMetrics, in this process and without HTTP. trtmon reads its
workers when it samples, and the peer when it is scraped, so the last column charges trtmon a sample too.
"""

import os
import resource
import statistics
import tempfile
from contextlib import closing
from pathlib import Path
from time import thread_time

from prometheus_client import CollectorRegistry
from prometheus_client.mmap_dict import MmapedDict, mmap_key
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from benchmarks.fleet import fleet
from trtmon.daemon.exposition import OPENMETRICS
from trtmon.daemon.logs import open_log
from trtmon.daemon.metrics import Metrics
from trtmon.daemon.monitor import Monitor
from trtmon.daemon.settings import load_settings
from trtmon.daemon.store import Store

CASES = ((64, 0, 15), (512, 0, 5), (64, 5000, 3))  # workers, restarts, rounds


def fill_peer(folder, exposition, workers, restarts):
    """Give each of the peer's workers the gauges that trtmon has for it, and a share of each counter."""
    files = {}

    def write(kind, pid, family, sample):
        labels = {name: value for name, value in sample.labels.items() if name != "worker"}  # it adds `pid`
        key = mmap_key(family.name, sample.name, list(labels), list(labels.values()), family.documentation)
        if (path := folder / f"{kind}_{pid}.db") not in files:
            files[path] = MmapedDict(str(path))
        files[path].write_value(key, sample.value, 0.0)

    for family in text_string_to_metric_families(exposition.decode()):
        for sample in family.samples:
            if family.type == "gauge":
                write("gauge_liveall", sample.labels.get("worker", 0), family, sample)
            elif not sample.name.endswith("_count"):
                # What the daemon counts itself is held once, not by every worker.
                from_worker = family.name.startswith(("trtmon_call", "trtmon_log", "trtmon_violations"))
                write(family.type, 0 if from_worker else 10**6, family, sample)
    for file in files.values():
        file.close()
    for pid in range(1, workers + restarts):
        for kind in ("counter", "histogram"):
            os.link(folder / f"{kind}_0.db", folder / f"{kind}_{pid}.db")
    for pid in range(workers, workers + restarts):
        mark_process_dead(pid, folder)


def timed(function, *arguments):
    start = thread_time()
    result = function(*arguments)
    return thread_time() - start, result


def render(metrics):
    return b"".join(metrics.render(OPENMETRICS))


def count_series(exposition):
    return sum(not line.startswith(b"#") for line in exposition.splitlines())


def measure(workers, restarts, rounds, log, lines):
    with (
        fleet(workers) as (directory, step),
        tempfile.TemporaryDirectory(dir="/dev/shm") as peer_folder,
        closing(Store(directory)) as store,
        closing(Monitor(load_settings({"dir": directory}), store, log)) as monitor,
    ):
        metrics = Metrics(monitor, lines)
        monitor.sample()
        for done in range(0, restarts, 50):
            step(min(50, restarts - done))
            monitor.sample()
        monitor.sample(last=True)
        first, exposition = timed(render, metrics)
        fill_peer(Path(peer_folder), exposition, workers, restarts)
        registry = CollectorRegistry()
        MultiProcessCollector(registry, peer_folder)
        times = []
        for _ in range(rounds):
            step()
            sample, _ = timed(monitor.sample)
            scrape, ours = timed(render, metrics)
            peer, theirs = timed(generate_latest, registry)
            times.append((sample, scrape, peer))
        assert len(monitor.workers) == workers
        assert count_series(theirs) == count_series(ours), (count_series(theirs), count_series(ours))
    return count_series(ours), first, *map(statistics.median, zip(*times, strict=True))


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print("Median CPU time in ms; `first` is trtmon's first scrape, which encodes the labels.")
    print("workers restarts  series    first   sample   scrape     peer    ratio  with the sample")
    with open_log("json", "error") as (log, lines):
        for workers, restarts, rounds in CASES:
            series, *seconds = measure(workers, restarts, rounds, log, lines)
            _, sample, scrape, peer = seconds
            times = "".join(f"{value * 1e3:9.1f}" for value in seconds)
            ratios = f"{peer / scrape:8.0f}x{peer / (scrape + sample):8.0f}x"
            print(f"{workers:7}{restarts:9}{series:8}{times}{ratios}", flush=True)


if __name__ == "__main__":
    main()
