"""The public interface of a memory source: a function that gives readings, or says why it cannot."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import SupportsInt, TypeAlias

    Source: TypeAlias = "Callable[[], Reading | Iterable[Reading] | None]"

_STATUSES = ("idle", "missing", "unsupported", "error")

added: dict[str, Source] = {}


def add_source(name: str, read: Source) -> None:
    """Publish what `read()` returns or yields, each interval. A source of the same name is replaced.

    It is called on trtmon's thread, and must be quick. Nothing that it raises reaches the application.
    """
    added[name] = read


class Reading:
    """One source's figures for one GPU, or for none. A figure that is None is unknown.

    Name the GPU by `gpu_uuid`, or by `device`, its CUDA ordinal in this process. The figures in bytes are
    `used`, `reserved`, `limit`, `used_high` and `reserved_high`. Any other keyword is a count.
    """

    __slots__ = ("device", "figures", "gpu_uuid")

    def __init__(
        self, *, gpu_uuid: str | None = None, device: int | None = None, **figures: SupportsInt | None
    ) -> None:
        if not isinstance(gpu_uuid, str | None):
            raise TypeError(f"gpu_uuid is {gpu_uuid!r}: pass a string, or an ordinal as `device`")
        self.gpu_uuid = gpu_uuid or ""
        self.device = device
        self.figures = {field: int(value) for field, value in figures.items() if value is not None}
        for field, value in self.figures.items():
            if not 0 <= value < 2**64:
                raise ValueError(f"{field} is {value}, which is out of range: pass None if it is unknown")


class Unavailable(Exception):
    """Raised by a source that has no figures. The status is idle, missing, unsupported or error.

    `detail` is published, so it is a code's name or fixed words, never an exception's message.
    """

    def __init__(self, status: str, detail: str = "") -> None:
        if status not in _STATUSES:
            raise ValueError(f"the status is {status!r}: use one of {', '.join(_STATUSES)}")
        super().__init__(status, detail)
        self.status = status
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}" if self.detail else self.status
