"""The memory that the driver maps for this process's CUDA graphs."""

from __future__ import annotations

from trtmon.worker.memory import counters
from trtmon.worker.memory.devices import Gpu
from trtmon.worker.memory.source import Reading


def read(gpu: Gpu) -> Reading:
    driver = counters.driver()
    values = counters.read(
        driver.cuDeviceGetGraphMemAttribute, gpu.ordinal, driver.CUgraphMem_attribute, "CU_GRAPH_MEM_ATTR_"
    )
    return Reading(gpu_uuid=gpu.uuid, device=None, ordinal=gpu.ordinal, **values)
