"""The fix for each reason why a segment is rejected, or a memory source has no figures."""

from __future__ import annotations

NO_WORKERS = (
    "Start one with `trtmon run -- COMMAND`, or call `trtmon.attach()`. Under `run`, a process shows once it "
    "uses CUDA, TensorRT or a span. One that cannot publish says why on its standard error."
)

_REJECTIONS = {
    "permission": "Put the workers and the daemon in the directory's group, and give it mode 2770.",
    "version": "Upgrade the daemon to the workers' trtmon or a later one.",
    "too_many_workers": "Give some workers another TRTMON_DIR, and a daemon of their own.",
    "saved_totals": "The counters have started again from 0. Delete the file when you no longer need it.",
    "not_a_file": "Remove it. Nothing but trtmon's own files belongs in the directory.",
}

# The first row that matches: the source (or any), the status, words in the detail, and the fix.
_SOURCES = (
    ("", "missing", "cuda-bindings", "Run `pip install cuda-bindings` in the worker's Python."),
    ("", "missing", "nvidia-ml-py", "Run `pip install nvidia-ml-py` in the worker's Python."),
    (
        "",
        "missing",
        "NVML",
        "Give the worker libnvidia-ml.so.1: add `utility` to NVIDIA_DRIVER_CAPABILITIES.",
    ),
    ("unattributed", "", "needs", "It is what the other sources leave over, so fix the one that it needs."),
    ("unattributed", "unsupported", "", "Two pools count the same bytes. Go by `process`."),
    (
        "process",
        "unsupported",
        "PID",
        "NVML may know only the host's PIDs. Use `hostPID`, or go by the pools.",
    ),
    (
        "torch",
        "unsupported",
        "allocator",
        "With this PyTorch backend, its memory shows under `pool` and `graph`.",
    ),
    (
        "torch_graphs",
        "unsupported",
        "",
        "It needs a newer PyTorch, on its native allocator. `torch` includes it.",
    ),
    ("container", "idle", "", "The worker sees no memory cgroup. Go by `host` and `system`."),
    ("", "idle", "", "Nothing, if the worker does not use it. Figures come with its first use on a GPU."),
    ("", "unsupported", "", "This driver or GPU does not give the figure. A newer driver may."),
    ("", "missing", "", "Install what it names in the worker's environment."),
    ("", "error", "CUDA_ERROR", "Read the worker's log. After a fatal CUDA error, only a restart helps."),
    ("", "error", "NVML_ERROR", "Run `nvidia-smi` beside the worker, and look for Xid errors in `dmesg`."),
    ("", "", "", "The source raised at the line shown. It is tried again at each interval."),
)


def for_rejection(reason: str) -> str:
    return _REJECTIONS.get(
        reason, "Remove the file. If it is a live worker's, that worker publishes a new one."
    )


def for_source(source: str, status: str, detail: str) -> str:
    return next(
        fix
        for name, state, words, fix in _SOURCES
        if name in ("", source) and state in ("", status) and words in detail
    )
