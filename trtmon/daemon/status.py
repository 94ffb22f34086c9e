"""The shape of `/api/v1/status`. `None` means unknown; sizes are bytes; durations and ages are seconds.

Every string in it may come from a worker, so a view must show it as text.
"""

from __future__ import annotations

from typing import Any, Literal, TypedDict

# A gate's result or the closure matrix, as `trtmon.gates.to_json` gives it. A result has at least
# `gate`, `state`, `blockers` (each with subject, problem, remedy, owner, where) and `next_work_item`.
Verdict = dict[str, Any]


class CallStatus(TypedDict):
    """One series. Rates and quantiles cover the last 10 to 20 s."""

    family: str
    owner: str
    method: str
    finished: int
    failures: dict[str, int]  # by reason; only those that have happened
    rate: float | None  # finished calls per second
    failure_rate: float | None
    p50: float | None  # quantiles cover the worker's whole life if no call has finished lately
    p90: float | None
    p99: float | None
    in_flight: int
    peak: int
    oldest_age: float | None
    last_error: str | None  # "ValueError at app.py:12"


class MemoryStatus(TypedDict):
    source: str
    gpu_uuid: str  # empty for a source that belongs to no GPU
    figures: dict[str, float]  # used, used_high, reserved, reserved_high, limit, and counts; if known
    history: list[float | None]  # of `used`, oldest first, one point each `history_step`


class SourceStatus(TypedDict):
    source: str
    status: str  # ok, idle, missing, unsupported or error
    detail: str


class LeakStatus(TypedDict):
    source: str
    gpu_uuid: str
    field: str  # `used`, or the name of a count
    rate: float  # per second
    exhaustion: float | None


class LedgerStatus(TypedDict):
    family: str
    owner: str
    live_bytes: int
    peak_bytes: int
    live_blocks: int
    peak_blocks: int


class WorkerStatus(TypedDict):
    workload: str
    worker: int  # its slot
    id: str
    state: Literal["live", "stale"]
    started_at: float  # Unix time
    heartbeat_age: float
    last_call_age: float | None
    overflows: int
    notes: dict[str, str]  # version, python, pid, tensorrt, driver, gpu:UUID and any others
    sources: list[SourceStatus]
    memory: list[MemoryStatus]
    history_step: float
    ledgers: list[LedgerStatus]
    calls: list[CallStatus]
    gates: list[Verdict]  # the operational gates that are on
    failing: list[str]  # their names, where they fail
    leaks: list[LeakStatus]


class WorkloadStatus(TypedDict):
    """A workload that has workers, or has had."""

    name: str
    live: int
    stale: int
    calls: list[CallStatus]  # summed over its present workers
    exits: dict[str, int]  # by reason, since the totals began
    trips: dict[str, int]  # by gate, likewise
    gates: list[Verdict]  # the design and safety gates
    matrix: Verdict | None  # None with no workers


class ExitStatus(TypedDict):
    workload: str
    worker: int | None  # None if it came and went between two samples
    at: float  # Unix time at which the daemon noticed
    reason: str  # clean, error or killed
    error: str | None
    in_flight: list[str]  # "owner.method"


class RejectedStatus(TypedDict):
    file: str
    reason: str
    detail: str


class DirectoryStatus(TypedDict):
    path: str
    error: str | None  # why it cannot be read, with the fix
    save_error: str | None  # why the totals cannot be saved in it
    free_bytes: int | None
    total_bytes: int | None


class DaemonStatus(TypedDict):
    version: str
    started_at: float  # Unix time
    sampled_at: float  # Unix time
    interval: float
    samples: int
    samples_missed: int
    max_workers: int
    dropped_series: int
    dropped_log_lines: int


class Status(TypedDict):
    daemon: DaemonStatus
    directory: DirectoryStatus
    workloads: list[WorkloadStatus]  # by name
    workers: list[WorkerStatus]  # by workload and slot
    exits: list[ExitStatus]  # the last 50 that this daemon saw, oldest first
    rejected: list[RejectedStatus]  # at most 100
    rejected_counts: dict[str, int]  # by reason
