"""The callback objects of a simulated service. Their addresses are only numbers."""

from __future__ import annotations

from itertools import count

from trtmon.demo import bindings

_addresses = count(1 << 32, 1 << 12)


class PoolAllocator(bindings.IGpuAllocator):
    def allocate(self, size: int, alignment: int, flags: int) -> int:
        return next(_addresses)

    def deallocate(self, memory: int) -> bool:
        return True


class OutputBuffers(bindings.IOutputAllocator):
    def __init__(self, *tensors: str) -> None:
        super().__init__()
        self._buffers = {tensor: next(_addresses) for tensor in tensors}

    def reallocate_output(self, tensor: str, memory: int, size: int, alignment: int) -> int:
        return self._buffers[tensor]

    def notify_shape(self, tensor: str, shape: tuple[int, ...]) -> None:
        self.shape = shape


class Logger(bindings.ILogger):
    def log(self, severity: int, message: str) -> None:
        self.last = message
