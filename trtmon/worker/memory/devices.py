"""Which GPUs this process uses. Asking about any other could make the driver set it up."""

from __future__ import annotations

import os

from trtmon.worker.guard import harmless
from trtmon.worker.memory import libcuda
from trtmon.worker.memory.source import Unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from trtmon.worker.memory.source import Reading


class Gpu:
    __slots__ = ("name", "ordinal", "uuid")

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.uuid = libcuda.uuid(ordinal)
        self.name = libcuda.name(ordinal)


_by_ordinal: dict[int, Gpu] = {}
_with_own_context: set[int] = set()


@harmless
def note_current_device() -> None:
    """Have the device of this thread's context sampled, even if that is not a primary one. Never raises."""
    try:
        if libcuda.device_count() and not libcuda.has_primary_context(ordinal := libcuda.current_device()):
            _with_own_context.add(ordinal)
    except Unavailable:  # most often, this thread has no context yet
        return


def gpu(ordinal: int) -> Gpu:
    if ordinal not in _by_ordinal:
        if not 0 <= ordinal < libcuda.device_count():
            raise Unavailable("error", "no such CUDA device")
        _by_ordinal[ordinal] = Gpu(ordinal)
    return _by_ordinal[ordinal]


class Devices:
    """The GPUs in use as of the last `refresh`."""

    def __init__(self) -> None:
        names = os.environ.get("TRTMON_DEVICES", "").split(",")
        self._listed = {name.strip() for name in names if name.strip()}
        self.in_use: list[Gpu] = []
        self._failure: tuple[str, ...] = ()  # not the exception, whose traceback would make a cycle

    def refresh(self, count: int) -> None:
        """If the driver fails, the GPUs stay as they were: NVML may still know about them."""
        try:
            self.in_use = self._find(count) if count else []
            self._failure = ()
        except Unavailable as why:
            self.failed(why)

    def failed(self, why: Unavailable) -> None:
        self._failure = why.args

    def each(self, read: Callable[[Gpu], Reading | None]) -> Iterator[Reading]:
        """Read every GPU in use. One that fails gives the status, but hides no other's figures."""
        failure = () if self.in_use else self._failure
        for one in self.in_use:
            try:
                if reading := read(one):
                    yield reading
            except Unavailable as why:
                failure = failure or why.args
        if failure:
            raise Unavailable(*failure)

    def _find(self, count: int) -> list[Gpu]:
        if not self._listed:
            return [gpu(n) for n in range(count) if n in _with_own_context or libcuda.has_primary_context(n)]
        # Processes that share the variable may each see only some of its GPUs.
        if found := [one for one in map(gpu, range(count)) if {str(one.ordinal), one.uuid} & self._listed]:
            return found
        raise Unavailable("error", "TRTMON_DEVICES has no ordinal or UUID of a visible GPU")
