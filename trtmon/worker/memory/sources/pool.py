"""The stream-ordered pools behind `cudaMallocAsync`: the default one, plus the current one if it differs."""

from __future__ import annotations

from trtmon.worker.memory import counters
from trtmon.worker.memory.devices import Gpu
from trtmon.worker.memory.source import Reading


def read(gpu: Gpu) -> Reading:
    driver = counters.driver()
    default = counters.checked(driver.cuDeviceGetDefaultMemPool(gpu.ordinal))
    current = counters.checked(driver.cuDeviceGetMemPool(gpu.ordinal))
    totals: dict[str, int] = {}
    for pool in (default,) if int(current) == int(default) else (current, default):
        values = counters.read(
            driver.cuMemPoolGetAttribute, pool, driver.CUmemPool_attribute, "CU_MEMPOOL_ATTR_"
        )
        totals = {field: value + totals.get(field, 0) for field, value in values.items()}
    return Reading(gpu_uuid=gpu.uuid, device=None, **totals)
