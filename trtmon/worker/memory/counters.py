"""What graph memory and stream-ordered pools share: four counters, read through cuda-python."""

from __future__ import annotations

from trtmon.worker.memory import libcuda, libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Each current value comes before its high mark, so that growth in between is no inversion.
_SUFFIXES = {
    "used": "USED_MEM_CURRENT",
    "used_high": "USED_MEM_HIGH",
    "reserved": "RESERVED_MEM_CURRENT",
    "reserved_high": "RESERVED_MEM_HIGH",
}
_attributes: dict[str, dict[str, Any]] = {}


def driver() -> Any:
    """Never the runtime API, whose calls can make a context."""
    return libraries.load("cuda.bindings.driver", "cuda-bindings")


def checked(result: tuple[Any, Any]) -> Any:
    if result[0]:
        raise libcuda.failure(int(result[0]))
    return result[1]


def read(query: Callable[[Any, Any], tuple[Any, Any]], of: object, enum: Any, prefix: str) -> dict[str, int]:
    if prefix not in _attributes:
        _attributes[prefix] = {field: getattr(enum, prefix + suffix) for field, suffix in _SUFFIXES.items()}
    for _ in range(2):  # the reads are separate, and the application may reset a mark between them
        values = {field: int(checked(query(of, name))) for field, name in _attributes[prefix].items()}
        if values["used"] <= values["used_high"] and values["reserved"] <= values["reserved_high"]:
            break
    return values
