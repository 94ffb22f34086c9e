"""One pass over every source. Each fails alone, and says how it fared."""

from __future__ import annotations

from trtmon.channel.layout import Kind
from trtmon.worker.guard import describe
from trtmon.worker.memory import libcuda
from trtmon.worker.memory.devices import Devices, gpu
from trtmon.worker.memory.source import Reading, Unavailable, added

TYPE_CHECKING = False
if TYPE_CHECKING:
    from trtmon.channel.writer import Segment
    from trtmon.worker.memory.source import Source
    from trtmon.worker.memory.sources.unattributed import Figures

_UNKNOWN = float("nan")
_NO_CUDA_CALLS = {"process", "device", "host", "container", "system", "unattributed"}


class Memory:
    """Publishes one process's figures. `sample` may be called from any thread, but from one at a time."""

    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._devices = Devices()
        self._figures: dict[str, Figures] = {}
        self._statuses: dict[str, str] = {}
        self._described: set[str] = set()
        self._built_in: dict[str, Source] = {}
        self._reading = ""

    def sample(self) -> None:
        """Leaves the thread's capture mode as it was."""
        sources = self._sources()
        mode = refusal = None
        self._reading = "the driver"
        try:
            if count := libcuda.device_count():
                # In any other mode, a query would ruin a stream capture in the application's threads.
                mode = libcuda.exchange_capture_mode(libcuda.RELAXED)
            self._devices.refresh(count)
            self._describe(count)
        except Exception as error:
            refusal = str(_explain(error))
            self._devices.failed(_explain(error))
        try:
            for name, read in sources.items():
                if refusal and mode is None and (name in added or name not in _NO_CUDA_CALLS):
                    self._publish(name, {}, refusal)
                else:
                    self._reading = name
                    self._publish(name, *_read(read))
        finally:
            if mode is not None:
                _restore(mode)

    def withdraw(self) -> None:
        """From another thread, while a pass is blocked: old figures must not pass for new ones."""
        for name in [*self._built_in, *added]:
            self._publish(name, {}, f"error: {self._reading} does not answer")

    def _sources(self) -> dict[str, Source]:
        if not self._built_in:
            # Imported here, on the sampler's thread, to keep `import trtmon` short.
            from trtmon.worker.memory.sources import container, graph, host, nvml, pool, torch, unattributed

            each = self._devices.each
            self._built_in = {
                "graph": lambda: each(graph.read),
                "pool": lambda: each(pool.read),
                "torch": lambda: each(torch.read),
                "torch_graphs": lambda: each(torch.read_graphs),
                "process": lambda: each(nvml.read_process),
                "device": lambda: each(nvml.read_device),
                "host": host.read_process,
                "container": container.Container(),
                "system": host.read_system,
                "unattributed": unattributed.Unattributed(self._figures, self._statuses),
            }
        sources = self._built_in | added
        sources["unattributed"] = sources.pop("unattributed")  # last, since it reads the others' results
        return sources

    def _describe(self, count: int) -> None:
        for one in self._devices.in_use:
            if one.uuid not in self._described:
                self._segment.note(f"gpu:{one.uuid}", one.name)
                self._described.add(one.uuid)
        if count and "driver" not in self._described:
            self._segment.note("driver", libcuda.version())
            self._described.add("driver")

    def _publish(self, source: str, figures: Figures, status: str) -> None:
        if figures != self._figures.get(source) or status != self._statuses.get(source):
            with self._segment.lock:
                self._write(source, figures, status)

    def _write(self, source: str, figures: Figures, status: str) -> None:
        before = self._figures.get(source, {})
        if figures != before:
            for uuid in before | figures:
                old, new = before.get(uuid, {}), figures.get(uuid, {})
                # Backwards, so that a high mark rises before its current value, whenever a reader looks.
                for field in reversed(old | new):
                    if (value := new.get(field, _UNKNOWN)) != old.get(field):
                        self._segment.set(Kind.FIGURE, (source, uuid, field), float(value))
        self._figures[source] = figures
        if status != self._statuses.get(source):
            self._segment.note(f"source:{source}", status)
            self._statuses[source] = status


def _restore(mode: int) -> None:
    try:
        libcuda.exchange_capture_mode(mode)
    except Unavailable:  # the driver has failed or shut down meanwhile, which the next pass will say
        return


def _read(read: Source) -> tuple[Figures, str]:
    """What the source gave, up to any failure, and its status."""
    figures: Figures = {}
    try:
        result = read()
        for reading in (result,) if isinstance(result, Reading) else result or ():
            uuid = reading.gpu_uuid or ("" if reading.device is None else gpu(reading.device).uuid)
            figures[uuid] = reading.figures
    except BaseException as error:  # even a source that calls sys.exit must not end the sampler
        return figures, str(_explain(error))
    return figures, "ok" if figures else "idle"


def _explain(error: BaseException) -> Unavailable:
    return error if isinstance(error, Unavailable) else Unavailable("error", describe(error))
