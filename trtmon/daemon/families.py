"""Every metric that the daemon exports. `docs/metrics.md` lists the same, and a test compares them."""

from __future__ import annotations

from typing import NamedTuple

from trtmon.daemon.counters import LABELS


class Family(NamedTuple):
    name: str  # as in a query, so with `_total` or `_info`
    type: str
    labels: tuple[str, ...]  # one whose value is empty is left out
    help: str


_WORKER = ("workload", "worker")
_SERIES = (*_WORKER, "family", "owner", "method")
_LEDGER = (*_WORKER, "family", "owner")
_GPU = (*_WORKER, "gpu_uuid")
_SOURCE = (*_WORKER, "source", "gpu_uuid")
_ENQUEUE = "For execute_async_v3 this times the enqueue, not the inference."

_COUNTERS = {
    "calls_total": (LABELS["calls"], "Finished calls."),
    "call_failures_total": (LABELS["failures"], "Calls that raised, or whose result means failure."),
    "violations_total": (LABELS["violations"], "Breaches of a callback interface's rules."),
    "log_messages_total": (LABELS["logs"], "Messages that TensorRT gave to a logger."),
    "worker_exits_total": (LABELS["exits"], "Workers that ended; busy if a call was in flight."),
    "gate_trips_total": (LABELS["trips"], "Times that a gate began to fail for a worker."),
    "samples_missed_total": ((), "Samples that this daemon was too late to take."),
    "dropped_log_lines_total": ((), "Log lines lost because standard error was not being read."),
}
_GAUGES = {
    "calls_in_flight": (_SERIES, "Calls that have not returned."),
    "calls_in_flight_peak": (_SERIES, "The most calls that were ever in flight at once."),
    "oldest_call_age_seconds": (_SERIES, "Age of the oldest call in flight; 0 with none."),
    "last_call_age_seconds": (_WORKER, "Time since a call last started or ended."),
    "heartbeat_age_seconds": (_WORKER, "Time since the worker's last heartbeat."),
    "worker_start_time_seconds": (_WORKER, "When the worker attached, in Unix time."),
    "worker_overflows": (_WORKER, "Times that a record did not fit in the worker's segment."),
    "worker_info": ((*_WORKER, "version", "python", "tensorrt", "driver"), "The worker's versions."),
    "workers": (("workload", "state"), "Workers that are live or stale."),
    "graph_memory_used_bytes": (_GPU, "Memory that CUDA graphs are using."),
    "graph_memory_used_high_bytes": (_GPU, "The most memory that CUDA graphs have used."),
    "graph_memory_reserved_bytes": (_GPU, "Memory reserved for CUDA graphs."),
    "graph_memory_reserved_high_bytes": (_GPU, "The most memory that was reserved for CUDA graphs."),
    "memory_used_bytes": (_SOURCE, "Memory in use. Sources overlap, so do not sum them."),
    "memory_used_high_bytes": (_SOURCE, "The most memory that was in use."),
    "memory_reserved_bytes": (_SOURCE, "Memory that the source holds, in use or not."),
    "memory_reserved_high_bytes": (_SOURCE, "The most memory that the source has held."),
    "memory_limit_bytes": (_SOURCE, "The most memory that the source can have."),
    "memory_leak_bytes_per_second": (_SOURCE, "How fast a leak grows; only while it leaks."),
    "memory_exhaustion_seconds": (_SOURCE, "Time until a leak uses up the memory, where that is known."),
    "source_status": ((*_WORKER, "source", "status"), "1 for each memory source's present status."),
    "live_engines": (_WORKER, "TensorRT engines that are alive."),
    "live_contexts": (_WORKER, "TensorRT execution contexts that are alive."),
    "torch_allocation_retries": (_GPU, "Times that PyTorch emptied its cache to retry an allocation."),
    "torch_out_of_memory_errors": (_GPU, "Out-of-memory errors that PyTorch raised."),
    "allocator_live_bytes": (_LEDGER, "Bytes that the allocator has handed out and not got back."),
    "allocator_peak_bytes": (_LEDGER, "The most bytes that were live at once."),
    "allocator_live_blocks": (_LEDGER, "Blocks that the allocator has handed out and not got back."),
    "allocator_peak_blocks": (_LEDGER, "The most blocks that were live at once."),
    "gate_failing": (
        (*_WORKER, "gate", "subject"),
        "1 while a gate fails; absent if it is off or cannot tell.",
    ),
    "safety_gate_failing": (("workload", "gate"), "1 while a safety gate fails; absent if it cannot tell."),
    "closure_columns": (
        ("workload", "family", "state"),
        "How many of the closure columns are in each state.",
    ),
    "rejected_segments": (("reason",), "Files in the directory that the daemon is not using."),
    "dropped_series": ((), "Counter series that are not exported because of the limit."),
    "totals_saved": ((), "0 while the totals cannot be saved in the directory."),
    "last_sample_timestamp_seconds": ((), "When the last sample was taken, in Unix time."),
    "build_info": (("version",), "The daemon's version."),
}

FAMILIES = {
    family.name: family
    for family in (
        *(Family(f"trtmon_{name}", "counter", *rest) for name, rest in _COUNTERS.items()),
        Family(
            "trtmon_call_duration_seconds", "histogram", LABELS["calls"], f"How long calls took. {_ENQUEUE}"
        ),
        *(Family(f"trtmon_{name}", "gauge", *rest) for name, rest in _GAUGES.items()),
        Family("process_cpu_seconds_total", "counter", (), "The daemon's user and system CPU time."),
        Family("process_resident_memory_bytes", "gauge", (), "The daemon's resident memory."),
        Family("process_open_fds", "gauge", (), "The daemon's open file descriptors."),
        Family("process_start_time_seconds", "gauge", (), "When the daemon started, in Unix time."),
    )
}
