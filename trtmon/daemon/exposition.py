"""Writes Prometheus's formats. prometheus-client encodes each series once; a scrape fills in only the values.

The library takes about 9 microseconds a line, which would be nearly all of a scrape's cost.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from prometheus_client import exposition as text
from prometheus_client.metrics_core import Metric
from prometheus_client.openmetrics import exposition as openmetrics
from prometheus_client.utils import floatToGoString

from trtmon.daemon.families import FAMILIES

TEXT = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"
_ENCODERS: dict[str, Callable[[Any], bytes]] = {
    TEXT: text.generate_latest,
    OPENMETRICS: openmetrics.generate_latest,
}
_POSITIONS = {name: position for position, name in enumerate(FAMILIES)}
_EOF = b"# EOF\n"

# No name can hold a NUL, so it is safe both as this stand-in and between a template's families.
THIS_WORKER = "\0"


class Line(NamedTuple):
    family: str
    labels: tuple[str, ...]  # the values of the family's labels and, for a bucket, of `le`
    suffix: str = ""


class _Only(NamedTuple):
    """A registry of one family."""

    metric: Metric

    def collect(self) -> list[Metric]:
        return [self.metric]


def content_type_for(accept: str) -> str:
    return OPENMETRICS if "openmetrics" in text.choose_encoder(accept)[1] else TEXT


def _metric(name: str) -> Metric:
    return Metric(name.removesuffix("_total"), FAMILIES[name].help, FAMILIES[name].type)


@cache
def _headers(content_type: str) -> list[bytes]:
    return [_ENCODERS[content_type](_Only(_metric(name))).removesuffix(_EOF) for name in FAMILIES]


def _encode(line: Line) -> bytes:
    """The line with `%s` for its value. It is the same in both formats."""
    metric, names = _metric(line.family), (*FAMILIES[line.family].labels, "le")
    labels = {name: value for name, value in zip(names, line.labels, strict=False) if value}
    metric.add_sample(line.family + line.suffix, labels, 0)
    encoded = _ENCODERS[TEXT](_Only(metric)).split(b"\n")[-2]
    return encoded.removesuffix(b"0.0").replace(b"%", b"%%") + b"%s\n"


_encode_shared = lru_cache(maxsize=4096)(_encode)


class Numbers(dict[float, bytes]):
    """Values as text, for one scrape. Most of them repeat."""

    def __missing__(self, value: float) -> bytes:
        encoded = self[value] = floatToGoString(value).encode()  # type: ignore[no-untyped-call]
        return encoded  # type: ignore[no-any-return]


class Template:
    """Some series, in the order of the values that will fill them. A `None` skips its value."""

    def __init__(self, lines: Iterable[Line | None], worker: int | None = None) -> None:
        """`worker` is what THIS_WORKER stands for, so that workers can share their encoded lines."""
        families: list[list[tuple[int, bytes]]] = [[] for _ in FAMILIES]
        for position, line in enumerate(lines):
            if line is not None:
                encoded = _encode(line) if worker is None else _encode_shared(line)
                families[_POSITIONS[line.family]].append((position, encoded))
        self._order = [position for family in families for position, _ in family]
        slot = str(worker).encode()
        self._text = b"\0".join(
            b"".join(line for _, line in family).replace(b"\0", slot) for family in families
        )

    def fill(self, values: Sequence[Any], numbers: Numbers) -> list[bytes]:
        """Each family's lines."""
        return (self._text % tuple([numbers[values[position]] for position in self._order])).split(b"\0")


def join(filled: Iterable[list[bytes]], content_type: str) -> bytes:
    parts: list[bytes] = []
    for header, lines in zip(_headers(content_type), zip(*filled, strict=True), strict=True):
        if any(lines):
            parts.append(header)
            parts += lines
    if content_type == OPENMETRICS:
        parts.append(_EOF)
    return b"".join(parts)
