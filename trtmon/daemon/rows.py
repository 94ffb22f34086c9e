"""The rows of the views' tables, with their figures as text. Names are as the worker gave them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from trtmon.daemon import display
from trtmon.daemon.problems import urgency
from trtmon.daemon.status import CallStatus, MemoryStatus, WorkerStatus
from trtmon.gates.operational.capacity import MACHINE_WIDE
from trtmon.gates.result import qualified

# From the whole of a process's GPU memory to its parts, then the host's. Users' own sources go at "".
_SOURCES = (
    *("device", "process", "torch", "torch_graphs", "pool", "graph", "tensorrt", "allocators", ""),
    *("unattributed", "host", "container", "system"),
)
_FACTS = {"pid": "PID", "python": "Python", "tensorrt": "TensorRT", "driver": "CUDA driver"}
_FAMILIES = ("span", "tensorrt", "cuda", "")


class MemoryRow(NamedTuple):
    source: str
    gpu: str
    used: str
    reserved: str  # this and `limit` are empty for a source that has none
    limit: str
    note: str  # a leak's rate, or counts
    history: list[float | None]
    is_blamed: bool


class CallRow(NamedTuple):
    name: str
    family: str
    rate: str
    failed: str
    p50: str
    p99: str
    in_flight: int
    oldest: str
    error: str
    is_failing: bool


def worker_name(worker: WorkerStatus) -> str:
    return f"{worker['workload']}/{worker['worker']}"


def in_order(workers: Iterable[WorkerStatus]) -> list[WorkerStatus]:
    return sorted(workers, key=lambda w: (urgency(w["failing"]), w["workload"], w["worker"]))


def blamed(worker: WorkerStatus, *gates: str) -> set[tuple[str, str]]:
    """The owner and subject of each blocker of these gates."""
    failing = (gate for gate in worker["gates"] if gate["state"] == "failing" and gate["gate"] in gates)
    return {(blocker["owner"], blocker["subject"]) for gate in failing for blocker in gate["blockers"]}


def is_stuck(worker: WorkerStatus, call: CallStatus) -> bool:
    return (call["owner"], call["method"]) in blamed(worker, "stuck_call")


def uptime(worker: WorkerStatus, now: float) -> str:
    return display.age(max(round(now - worker["started_at"]), 1))


def facts(worker: WorkerStatus) -> str:
    notes = worker["notes"]
    known = [f"{label} {notes[key]}" for key, label in _FACTS.items() if notes.get(key)]
    gpus = [name for key, name in notes.items() if key.startswith("gpu:")]
    return ", ".join([*known, *dict.fromkeys(gpus)])


def gate_tally(worker: WorkerStatus) -> str:
    """For a worker with no failing gate."""
    states = [gate["state"] for gate in worker["gates"]]
    unknown = states.count("unknown")
    return f"{states.count('passing')} pass" + (f", {unknown} {display.UNKNOWN}" if unknown else "")


def memory_rows(worker: WorkerStatus) -> list[MemoryRow]:
    """A source that fails has a row too, so that it is not taken for empty."""
    subjects = {subject for _, subject in blamed(worker, "memory_headroom", "graph_memory")}
    rows = [_memory_row(worker, memory, subjects) for memory in worker["memory"] if memory["figures"]]
    known = {row.source for row in rows}
    rows += [
        MemoryRow(each["source"], "", display.UNKNOWN, "", "", f"error: {each['detail']}", [], False)
        for each in worker["sources"]
        if each["status"] == "error" and each["source"] not in known
    ]
    return sorted(rows, key=lambda row: (_rank(_SOURCES, row.source), row.source, row.gpu))


def has_several_gpus(rows: Iterable[MemoryRow]) -> bool:
    return len({row.gpu for row in rows if row.gpu}) > 1


def headline_memory(rows: Iterable[MemoryRow]) -> MemoryRow | None:
    """The one row that stands for a worker: the source at fault, else the most inclusive that is its own."""
    own = [row for row in rows if row.used != display.UNKNOWN and row.source not in MACHINE_WIDE]
    return min(own, key=lambda row: (not row.is_blamed, row.used == display.size(0)), default=None)


def _memory_row(worker: WorkerStatus, memory: MemoryStatus, subjects: set[str]) -> MemoryRow:
    source, gpu, figures = memory["source"], memory["gpu_uuid"], memory["figures"]
    leaks = [leak for leak in worker["leaks"] if (leak["source"], leak["gpu_uuid"]) == (source, gpu)]
    notes = [
        f"+{display.size(leak['rate'] * 3600)}/h"
        if leak["field"] == "used"
        else f"+{display.rate(leak['rate'] * 3600)} {leak['field']}/h"
        for leak in leaks
    ]
    notes += [
        f"{field} {value:,.0f}"
        for field, value in figures.items()
        if value and not field.startswith(("used", "reserved", "limit"))
    ]
    reserved, limit = (display.size(figures[key]) if key in figures else "" for key in ("reserved", "limit"))
    used, is_blamed = display.size(figures.get("used")), bool(leaks) or source in subjects
    return MemoryRow(source, gpu, used, reserved, limit, ", ".join(notes), memory["history"], is_blamed)


def call_name(call: CallStatus) -> str:
    return qualified(call["owner"], call["method"])


def call_rows(calls: Iterable[CallStatus]) -> Iterator[CallRow]:
    """Those that fail now come first, then the outer calls before the inner."""
    for call in sorted(
        calls, key=lambda c: (not c["failure_rate"], _rank(_FAMILIES, c["family"]), call_name(c))
    ):
        failures = ", ".join(f"{count:,} {reason}" for reason, count in call["failures"].items())
        yield CallRow(
            call_name(call),
            call["family"],
            display.rate(call["rate"]),
            "" if call["rate"] == 0 else display.share(call["failure_rate"], call["rate"]),
            display.age(call["p50"]),
            display.age(call["p99"]),
            call["in_flight"],
            display.age(call["oldest_age"]) if call["in_flight"] else "",
            failures + (f"; last {call['last_error']}" if call["last_error"] else ""),
            bool(call["failure_rate"]),
        )


def in_flight(workers: Iterable[WorkerStatus]) -> list[tuple[WorkerStatus, CallStatus]]:
    """Oldest first. A call of unknown age may be the oldest."""
    busy = [(worker, call) for worker in workers for call in worker["calls"] if call["in_flight"]]
    return sorted(busy, key=lambda pair: -(inf if pair[1]["oldest_age"] is None else pair[1]["oldest_age"]))


def _rank(order: tuple[str, ...], name: str) -> int:
    return order.index(name if name in order else "")
