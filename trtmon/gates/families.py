"""The five callback families whose owners' lives are judged."""

from __future__ import annotations

from dataclasses import dataclass

from trtmon.channel.interfaces import INTERFACES, Method

LINES = (8, 10, 11)


@dataclass(frozen=True)
class Family:
    name: str  # as in metrics
    title: str
    first_line: int
    how_to_attach: str

    @property
    def bases(self) -> tuple[str, ...]:
        return tuple(interface.base for interface in INTERFACES if interface.family == self.name)

    @property
    def methods(self) -> dict[str, Method]:
        return {m.name: m for each in INTERFACES if each.family == self.name for m in each.methods}


_AS_ALLOCATOR = "Set it as `gpu_allocator` on a runtime or builder, or as a context's `temporary_allocator`."

FAMILIES = {
    family.name: family
    for family in (
        Family("gpu_allocator", "GpuAllocator", 8, _AS_ALLOCATOR),
        Family("gpu_async_allocator", "GpuAsyncAllocator", 10, _AS_ALLOCATOR),
        Family("output_allocator", "OutputAllocator", 8, "Pass it to a context's `set_output_allocator`."),
        Family("debug_listener", "DebugListener", 10, "Pass it to a context's `set_debug_listener`."),
        Family(
            "stream_io",
            "StreamReaderWriter",
            10,
            "Pass it to `deserialize_cuda_engine` or `build_serialized_network_to_stream`.",
        ),
    )
}
GPU_ALLOCATORS = ("gpu_allocator", "gpu_async_allocator")
