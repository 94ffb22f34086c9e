"""A simulated GPU and host, published through `trtmon.add_source`. Its figures add up as real ones do."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from random import Random

import trtmon
from trtmon import Reading

MIB, GIB = 1 << 20, 1 << 30
CAPACITY = 24 * GIB
WEIGHTS = 1800 * MIB
_CONTEXT = 420 * MIB  # in no pool, so trtmon finds it as `unattributed`
_DRIVER = 310 * MIB
_GRAPH, _GRAPH_RESERVE = 96 * MIB, 128 * MIB
_POOL_RESERVE = WEIGHTS + 248 * MIB
_TENSORS, _ACTIVATIONS = 1200 * MIB, 16 * MIB
_TORCH_BLOCK = 256 * MIB
_HOST = 1400 * MIB


class Gpu:
    def __init__(self, number: int, random: Random) -> None:
        self.uuid = f"GPU-simulated-{number}"
        self.leaked = 0
        self._random = random

    def leak(self, size: int) -> None:
        """Raises MemoryError when the GPU is full."""
        if _DRIVER + self._held(self.leaked + size) > CAPACITY:
            raise MemoryError("the simulated GPU is full")
        self.leaked += size

    def sources(self) -> dict[str, Callable[[], Reading]]:
        on_gpu = partial(Reading, gpu_uuid=self.uuid)
        return {
            "graph": lambda: on_gpu(
                used=_GRAPH, used_high=_GRAPH, reserved=_GRAPH_RESERVE, reserved_high=_GRAPH_RESERVE
            ),
            "pool": lambda: on_gpu(
                used=WEIGHTS + self._sometimes(32 * MIB),
                used_high=WEIGHTS + 32 * MIB,
                reserved=_POOL_RESERVE,
                reserved_high=_POOL_RESERVE,
            ),
            "torch": lambda: on_gpu(
                used=_TENSORS + self.leaked + self._sometimes(_ACTIVATIONS),
                used_high=_TENSORS + self.leaked + _ACTIVATIONS,
                reserved=_torch_reserve(self.leaked),
                reserved_high=_torch_reserve(self.leaked),
                retries=0,
                ooms=0,
            ),
            "torch_graphs": lambda: on_gpu(reserved=64 * MIB),
            "process": lambda: on_gpu(used=self._held(self.leaked)),
            "device": lambda: on_gpu(used=_DRIVER + self._held(self.leaked), limit=CAPACITY),
            "host": lambda: Reading(used=_HOST + self._sometimes(4 * MIB)),
            "container": lambda: Reading(used=_HOST + 200 * MIB, limit=8 * GIB),
            "system": lambda: Reading(used=21 * GIB, limit=128 * GIB),
        }

    def publish(self) -> None:
        for name, read in self.sources().items():
            trtmon.add_source(name, read)

    def _sometimes(self, most: int) -> int:
        """What a request holds, if the sample happens to fall in one."""
        return self._random.randrange(most) if self._random.random() < 0.4 else 0

    @staticmethod
    def _held(leaked: int) -> int:
        return _CONTEXT + _GRAPH_RESERVE + _POOL_RESERVE + _torch_reserve(leaked)


def _torch_reserve(leaked: int) -> int:
    return ((_TENSORS + _ACTIVATIONS + leaked) // _TORCH_BLOCK + 1) * _TORCH_BLOCK
