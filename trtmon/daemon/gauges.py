"""One worker's gauges. Labels are worked out only when they change; `_values` and `_lines` run in step."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter

from trtmon.channel.index import Key
from trtmon.channel.layout import OTHER
from trtmon.daemon.exposition import THIS_WORKER, Exposition, Line, Template
from trtmon.daemon.watched import VERSION_NOTES, Watched
from trtmon.gates.operational.capacity import MACHINE_WIDE

SIZES = ("used", "used_high", "reserved", "reserved_high", "limit")

_LEDGER = ("live_bytes", "peak_bytes", "live_blocks", "peak_blocks")
_LIVE = {("tensorrt", "", "engines"): "live_engines", ("tensorrt", "", "contexts"): "live_contexts"}
_TORCH = {"retries": "torch_allocation_retries", "ooms": "torch_out_of_memory_errors"}


class WorkerGauges:
    def __init__(self) -> None:
        self.shared: list[Key] = []  # figures that are exported once, whichever workers report them
        self._shape: object = None
        self._template = Template(())
        self._graph: list[Key] = []
        self._constants: list[float] = []

    def add_to(self, exposition: Exposition, worker: Watched, now: float) -> None:
        snapshot = worker.snapshot
        leaks = [leak for leak in worker.judge.leaks if leak.field == "used"]
        values = self._values(worker, now)
        for leak in leaks:
            values += leak.rate, leak.exhaustion
        unknown = [n for n, value in enumerate(values) if value is None] if None in values else None
        leaking = [(leak.source, leak.gpu_uuid) for leak in leaks]
        keys = list(snapshot.figures)
        shape = (snapshot.index, keys, worker.labels_changed, worker.account.last_resort, leaking, unknown)
        if shape != self._shape:
            self._shape = shape
            self._lay_out(worker, leaking, unknown or [])
        values += [snapshot.figures[key] for key in self._graph]
        values += self._constants
        exposition.add(self._template, values, b"%d" % worker.slot)

    @staticmethod
    def _values(worker: Watched, now: float) -> list[float | None]:
        snapshot = worker.snapshot
        index, words, last_call = snapshot.index, snapshot.words, snapshot.last_call
        in_flight: list[float] = [0.0] * len(index.series)
        oldest: list[float | None] = [0.0] * len(index.series)
        for calls in snapshot.in_flight:
            n = index.positions[calls[:3]]
            in_flight[n] = calls.calls
            oldest[n] = None if calls.oldest_start is None else max(now - calls.oldest_start, 0.0)
        values = [
            snapshot.started_at,
            max(now - snapshot.heartbeat, 0.0),
            snapshot.overflow,
            None if last_call is None else max(now - last_call, 0.0),
            *in_flight,
            *index.pick_peaks.unpack_from(snapshot.data),
            *oldest,
            *snapshot.figures.values(),
        ]
        for at in index.ledgers.values():
            values += words[at : at + len(_LEDGER)]
        return values

    @staticmethod
    def _lines(worker: Watched) -> Iterator[tuple[str, Key] | None]:
        index = worker.snapshot.index
        for name in (
            "worker_start_time_seconds",
            "heartbeat_age_seconds",
            "worker_overflows",
            "last_call_age_seconds",
        ):
            yield name, ()
        for name in ("calls_in_flight", "calls_in_flight_peak", "oldest_call_age_seconds"):
            for key, n in index.positions.items():
                yield (name, key) if n or key[0] != OTHER or worker.account.last_resort else None
        yield from map(_figure_line, worker.snapshot.figures)
        for key in index.ledgers:
            yield from ((f"allocator_{field}", key) for field in _LEDGER)

    def _lay_out(self, worker: Watched, leaking: list[tuple[str, str]], unknown: list[int]) -> None:
        figures = worker.snapshot.figures
        self.shared = [key for key in figures if key[0] in MACHINE_WIDE and key[2] in SIZES]
        self._graph = [key for key in figures if key[0] == "graph" and key[2] in SIZES[:4]]
        lines = list(self._lines(worker))
        for key in leaking:
            lines += ("memory_leak_bytes_per_second", key), ("memory_exhaustion_seconds", key)
        for n in unknown:
            lines[n] = None
        lines += [(f"graph_memory_{field}_bytes", (gpu_uuid,)) for _, gpu_uuid, field in self._graph]
        constants = list(_constants(worker))
        self._constants = list(map(itemgetter(2), constants))
        lines += map(itemgetter(0, 1), constants)
        labelled = (
            line and Line(f"trtmon_{line[0]}", (worker.workload, THIS_WORKER, *line[1])) for line in lines
        )
        self._template = Template(labelled, shared=True)


def _figure_line(key: Key) -> tuple[str, Key] | None:
    source, gpu_uuid, field = key
    if field in SIZES and source not in MACHINE_WIDE:
        return f"memory_{field}_bytes", (source, gpu_uuid)
    if source == "torch" and field in _TORCH:
        return _TORCH[field], (gpu_uuid,)
    return (_LIVE[source, gpu_uuid, field], ()) if key in _LIVE else None


def _constants(worker: Watched) -> Iterator[tuple[str, Key, float]]:
    yield "worker_info", tuple(worker.snapshot.notes.get(note, "") for note in VERSION_NOTES), 1.0
    for source, (status, _) in worker.sources.items():
        yield "source_status", (source, status), 1.0
    for gate, (state, subject) in worker.states.items():
        if state != "unknown":
            yield "gate_failing", (gate, subject), float(state == "failing")
