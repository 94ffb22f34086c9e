"""Host memory: this process's, and the whole machine's. On Jetson, the machine's is the GPU's too."""

from __future__ import annotations

import os

from trtmon.worker.memory.source import Reading
from trtmon.worker.memory.sources import kernel

_PAGE = os.sysconf("SC_PAGE_SIZE")


def read_process() -> Reading:
    return Reading(used=int(kernel.read("/proc/self/statm").split()[1]) * _PAGE)


def read_system() -> Reading:
    text = kernel.read("/proc/meminfo")
    total, available = kernel.number(text, b"MemTotal:"), kernel.number(text, b"MemAvailable:")
    return Reading(used=(total - available) * 1024, limit=total * 1024)
