"""Instruments each flavour of TensorRT's bindings, whenever the application imports it."""

from __future__ import annotations

from trtmon.channel.interfaces import CLOSURE_FAMILIES, INTERFACES
from trtmon.worker import process, sampler
from trtmon.worker.guard import harmless, warn_once
from trtmon.worker.imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# Each flavour has classes of its own. They live in NAME_bindings where that exists, and NAME re-exports them.
_FLAVOURS = ("tensorrt", "tensorrt_rtx", "tensorrt_lean", "tensorrt_dispatch")
_hooked: list[type] = []


def install() -> None:
    for flavour in _FLAVOURS:
        when_imported(flavour, hook)
        when_imported(flavour + "_bindings", hook)


def hook(trt: ModuleType) -> None:
    runtime = getattr(trt, "Runtime", None)
    if runtime is None or runtime in _hooked:
        return
    from trtmon.worker.tensorrt import callbacks, entry_points, setters, sources  # only TensorRT users pay

    if not _hooked:
        sources.install()
        sampler.chores.append(sources.tend)
    _hooked.append(runtime)
    present = [interface for interface in INTERFACES if hasattr(trt, interface.base)]
    # Told by the interfaces, since RTX numbers its releases differently.
    line = 8 if not hasattr(trt, "IGpuAsyncAllocator") else 10 if hasattr(trt, "IStreamReader") else 11
    _describe(trt, line, [interface.base for interface in present if interface.family in CLOSURE_FAMILIES])
    callbacks.hook_bases([(getattr(trt, interface.base), interface.on_line(line)) for interface in present])
    entry_points.hook(trt)
    setters.hook(trt)


def _describe(trt: ModuleType, line: int, bases: list[str]) -> None:
    flavour = trt.__name__.removesuffix("_bindings").removeprefix("tensorrt").lstrip("_")
    version = str(getattr(trt, "__version__", ""))
    process.note("tensorrt", f"{flavour} {version}".strip())
    process.note("tensorrt_line", str(line))
    process.note("tensorrt_bases", ",".join(bases))


@harmless
def watch(subject: object, name: str | None) -> None:
    if _hooked:
        from trtmon.worker.tensorrt import borrowers, callbacks

        if tracked := callbacks.owner_of(subject) or borrowers.borrower_of(subject):
            if name is not None:
                tracked.rename(str(name))
            tracked.announce()
            return
    kind = type(subject).__name__
    warn_once(
        "watch", f"watch() takes a TensorRT callback object or an engine, so this {kind} is not watched"
    )
