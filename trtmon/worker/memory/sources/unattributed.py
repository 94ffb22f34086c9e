"""What NVML says the process holds, less the known pools: contexts, modules, plain `cudaMalloc`."""

from __future__ import annotations

from trtmon.worker.memory.source import Reading, Unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import TypeAlias

    Figures: TypeAlias = dict[str, dict[str, int]]  # by GPU, then by field

# `torch_graphs` lies within `torch`, `tensorrt` is only a bound, and `allocators` may draw on any pool.
_NOT_POOLS = {"process", "device", "unattributed", "torch_graphs", "tensorrt", "allocators"}


class Unattributed:
    def __init__(self, figures: Mapping[str, Figures], statuses: Mapping[str, str]) -> None:
        """Both are by source, and hold this pass's results by the time that this is called."""
        self._figures = figures
        self._statuses = statuses
        self._known: set[tuple[str, str]] = set()

    def __call__(self) -> Iterator[Reading]:
        totals = {gpu: one["used"] for gpu, one in self._figures["process"].items() if "used" in one}
        if not totals and (status := self._statuses["process"].partition(":")[0]) not in ("ok", "idle"):
            raise Unavailable(status, "needs process")
        why = None
        for gpu, total in totals.items():
            pools = self._pools(gpu)
            self._known.update((source, gpu) for source in pools)
            # Counting a pool that has stopped answering as empty would blame its bytes on the rest.
            lost = [source for source, on in self._known if on == gpu and source not in pools]
            if failing := [source for source in lost if self._statuses[source].startswith("error")]:
                why = ("error", f"needs {min(failing)}")
                continue
            ledgers = self._figures.get("allocators", {})
            ledger = ledgers.get(gpu) or (ledgers.get("", {}) if len(totals) == 1 else {})
            # Whether or not the ledgers overlap the pools, at least the larger of the two is explained.
            rest = total - max(sum(pools.values()), ledger.get("used", 0))
            if rest < 0:
                why = ("unsupported", "the pools add up to more than the process holds")
                continue
            yield Reading(gpu_uuid=gpu, used=rest)
        if why:
            raise Unavailable(*why)

    def _pools(self, gpu: str) -> dict[str, int]:
        return {
            source: max(one.get("reserved", 0), one.get("used", 0))
            for source, by_gpu in self._figures.items()
            if source not in _NOT_POOLS and (one := by_gpu.get(gpu))
        }
