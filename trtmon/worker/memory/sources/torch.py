"""PyTorch's caching allocator, and the private pools within it that CUDA graphs hold."""

from __future__ import annotations

import sys

from trtmon.worker.memory.devices import Gpu
from trtmon.worker.memory.source import Reading, Unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PRIVATE_POOLS = "reserved_bytes_by_private_pools"

_unread: dict[int, dict[str, Any]] = {}  # from `read` to `read_graphs`, which saves a second query


def read(gpu: Gpu) -> Reading | None:
    if not (stats := _statistics(gpu)):
        return None
    _unread[gpu.ordinal] = stats
    used, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
    return Reading(
        gpu_uuid=gpu.uuid,
        used=used["current"],
        used_high=used["peak"],
        reserved=reserved["current"],
        reserved_high=reserved["peak"],
        retries=stats["num_alloc_retries"],
        ooms=stats["num_ooms"],
    )


def read_graphs(gpu: Gpu) -> Reading | None:
    if not (stats := _unread.pop(gpu.ordinal, None) or _statistics(gpu)):
        return None
    if (pools := stats.get(_PRIVATE_POOLS)) is None:
        raise Unavailable("unsupported", "this PyTorch does not report its private pools")
    return Reading(gpu_uuid=gpu.uuid, reserved=sum(pool["all"]["current"] for pool in pools.values()))


def _statistics(gpu: Gpu) -> dict[str, Any]:
    cuda: Any = sys.modules.get("torch.cuda")
    # Another thread may be in the middle of importing it.
    if not hasattr(cuda, "get_allocator_backend") or not cuda.is_initialized():
        return {}
    backend = cuda.get_allocator_backend()
    # Under that backend, PyTorch would only repeat the driver's counters, through the runtime API.
    if backend != "native":
        raise Unavailable("unsupported", f"PyTorch's allocator is {backend}")
    # `memory_stats` gives the same figures, but flattens and sorts a hundred of them first.
    stats: dict[str, Any] = cuda.memory_stats_as_nested_dict(gpu.ordinal)
    return stats
