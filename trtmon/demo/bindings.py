"""As much of TensorRT's shape as the hooks need to take on callback objects.

It has no entry point, so no call can seem to come from TensorRT, and none counts as runtime proof.
"""

from __future__ import annotations

from types import ModuleType

from trtmon.worker import tensorrt


class IGpuAllocator: ...


class IGpuAsyncAllocator(IGpuAllocator): ...


class IOutputAllocator: ...


class IDebugListener: ...


class IStreamReaderV2: ...


class ILogger: ...


class Runtime:
    def _lend(self, allocator: IGpuAllocator) -> None:
        self._allocator = allocator

    gpu_allocator = property(fset=_lend)


class ICudaEngine:
    def __init__(self, name: str, device_memory_size: int) -> None:
        self.name = name
        self.device_memory_size = device_memory_size


class IExecutionContext:
    def __init__(self, engine: ICudaEngine) -> None:
        self.engine = engine
        self._outputs: dict[str, IOutputAllocator] = {}

    def set_output_allocator(self, name: str, allocator: IOutputAllocator) -> None:
        self._outputs[name] = allocator

    def get_output_allocator(self, name: str) -> IOutputAllocator:
        return self._outputs[name]


def hook() -> None:
    """Hand these classes to the instrumentation, as an import of TensorRT would."""
    module = ModuleType("simulated")
    vars(module).update({name: value for name, value in globals().items() if isinstance(value, type)})
    tensorrt.hook(module)
