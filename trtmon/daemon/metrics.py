"""The answer to a scrape, built from the last sample. A series whose subject is gone is not written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice

from prometheus_client import ProcessCollector
from prometheus_client.utils import floatToGoString

from trtmon import __version__
from trtmon.channel.index import Key
from trtmon.channel.layout import bounds_of
from trtmon.daemon.exposition import Exposition, Line, Template
from trtmon.daemon.families import FAMILIES
from trtmon.daemon.gauges import WorkerGauges
from trtmon.daemon.intake import REASONS
from trtmon.daemon.logs import LineQueue
from trtmon.daemon.monitor import Monitor
from trtmon.daemon.watched import Watched
from trtmon.daemon.workload import Workload
from trtmon.gates import COLUMN_STATES

_HISTOGRAM = "trtmon_call_duration_seconds"
_COUNTERS = {
    "calls": "trtmon_calls_total",
    "failures": "trtmon_call_failures_total",
    "violations": "trtmon_violations_total",
    "logs": "trtmon_log_messages_total",
    "exits": "trtmon_worker_exits_total",
    "trips": "trtmon_gate_trips_total",
}

_Row = tuple[str, Key, float]  # a family, its labels' values, and the value


class Metrics:
    def __init__(self, monitor: Monitor, lines: LineQueue) -> None:
        self._monitor = monitor
        self._log_lines = lines
        self._process = ProcessCollector(registry=None)
        self._counters: list[tuple[list[range], Template]] = []  # a batch for each scrape that met new ones
        self._known = 0
        self._workers: dict[str, WorkerGauges] = {}
        self._tables: dict[str | None, tuple[list[tuple[str, Key]], Template]] = {}

    def render(self, content_type: str) -> list[bytes]:
        """In parts, so that an answer which will be compressed is never held twice."""
        monitor, exposition = self._monitor, Exposition()
        self._add_counters(exposition)
        self._workers = {name: self._workers.get(name) or WorkerGauges() for name in monitor.workers}
        workers = list(zip(monitor.workers.values(), self._workers.values(), strict=True))
        for worker, gauges in workers:
            gauges.add_to(exposition, worker, monitor.now)
        tables: dict[str | None, Iterable[_Row]] = {None: (*_shared_rows(workers), *self._own_rows())}
        tables |= {name: _workload_rows(name, workload) for name, workload in monitor.workloads.items()}
        self._tables = {name: table for name, table in self._tables.items() if name in tables}
        for name, rows in tables.items():
            self._add_table(exposition, name, list(rows))
        return exposition.parts(content_type)

    def _add_counters(self, exposition: Exposition) -> None:
        cells, totals = self._monitor.sum()
        if new := dict(islice(cells.items(), self._known, None)):
            self._known = len(cells)
            self._counters.append(
                (list(new.values()), Template(x for key in new for x in _counter_lines(key)))
            )
        for batch, template in self._counters:
            values: list[float] = []
            for at in batch:
                if len(at) > 1:
                    values += accumulate(totals[at.start + 1 : at.stop])
                    values += values[-1], values[-1]
                values.append(totals[at.start])
            exposition.add(template, values)

    def _add_table(self, exposition: Exposition, name: str | None, rows: list[_Row]) -> None:
        shape = [row[:2] for row in rows]
        if name not in self._tables or self._tables[name][0] != shape:
            self._tables[name] = shape, Template((Line(*line) for line in shape), shared=True)
        exposition.add(self._tables[name][1], [row[2] for row in rows])

    def _own_rows(self) -> Iterator[_Row]:
        monitor = self._monitor
        rejected = Counter(status["reason"] for status in monitor.intake.rejected.values())
        for reason in REASONS:
            yield "trtmon_rejected_segments", (reason,), rejected[reason]
        yield "trtmon_build_info", (__version__,), 1
        yield "trtmon_last_sample_timestamp_seconds", (), monitor.sampled_at
        yield "trtmon_samples_missed_total", (), monitor.samples_missed
        yield "trtmon_dropped_series", (), monitor.books.totals.dropped_series
        yield "trtmon_totals_saved", (), monitor.books.save_error is None
        yield "trtmon_dropped_log_lines_total", (), self._log_lines.dropped
        for metric in self._process.collect():
            yield from (
                (sample.name, (), sample.value) for sample in metric.samples if sample.name in FAMILIES
            )


def _counter_lines(key: Key) -> Iterator[Line]:
    kind, labels = key[0], key[1:]
    if kind == "calls":
        for bound in (*bounds_of(key[2]), float("inf")):
            yield Line(_HISTOGRAM, (*labels, floatToGoString(bound)), "_bucket")  # type: ignore[no-untyped-call]
        yield Line(_HISTOGRAM, labels, "_count")
    yield Line(_COUNTERS[kind], labels)
    if kind == "calls":
        yield Line(_HISTOGRAM, labels, "_sum")


def _shared_rows(workers: list[tuple[Watched, WorkerGauges]]) -> Iterator[_Row]:
    """Each figure comes from the worker that read it last."""
    freshest_last = sorted(workers, key=lambda pair: pair[0].snapshot.heartbeat)
    reporters = {key: worker for worker, gauges in freshest_last for key in gauges.shared}
    for key in sorted(reporters):
        source, gpu_uuid, field = key
        yield f"trtmon_memory_{field}_bytes", ("", "", source, gpu_uuid), reporters[key].snapshot.figures[key]


def _workload_rows(name: str, workload: Workload) -> Iterator[_Row]:
    stale = workload.stale
    yield "trtmon_workers", (name, "live"), len(workload.workers) - stale
    yield "trtmon_workers", (name, "stale"), stale
    for result in workload.review.gates:
        if result.state != "unknown":
            yield "trtmon_safety_gate_failing", (name, result.gate), result.state == "failing"
    for row in workload.review.matrix.rows:
        for state in COLUMN_STATES:
            yield "trtmon_closure_columns", (name, row.family, state), row.count(state)
