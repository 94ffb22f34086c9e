"""Writes Prometheus's formats. prometheus-client encodes each series once; a scrape fills in only the values.

The library takes about 9 microseconds a line, which would be nearly all of a scrape's cost.
"""

from __future__ import annotations

import sys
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
_EOF = b"# EOF\n"

# Stands for the slot, so that workers share their lines. No name can hold a NUL.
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


@lru_cache(maxsize=256)
def _one_copy(text: bytes) -> bytes:
    return text


class Template:
    """Some series, in the order of the values that will fill them. A `None` skips its value."""

    def __init__(self, lines: Iterable[Line | None], *, shared: bool = False) -> None:
        """`shared` says that other templates have many of the same lines."""
        found: dict[str, dict[int, bytes]] = {}
        for position, line in enumerate(lines):
            if line is not None:
                found.setdefault(line.family, {})[position] = (_encode_shared if shared else _encode)(line)
        self.order = [position for family in found.values() for position in family]
        self.families = tuple(map(sys.intern, found))
        self.sizes = tuple(map(len, found.values()))
        self.texts = tuple(_one_copy(b"".join(family.values())) for family in found.values())


class _Numbers(dict[float, bytes]):
    def __missing__(self, value: float) -> bytes:
        encoded = self[value] = floatToGoString(value).encode()  # type: ignore[no-untyped-call]
        return encoded  # type: ignore[no-any-return]


class Exposition:
    """One answer, while it is being put together."""

    def __init__(self) -> None:
        self._families: dict[str, list[bytes]] = {name: [] for name in FAMILIES}
        self._numbers = _Numbers()  # most values repeat

    def add(self, template: Template, values: Sequence[Any], worker: bytes = b"") -> None:
        """`worker` is what THIS_WORKER stands for."""
        numbers = tuple(map(self._numbers.__getitem__, map(values.__getitem__, template.order)))
        families, end = self._families, 0
        for family, size, lines in zip(template.families, template.sizes, template.texts, strict=True):
            start, end = end, end + size
            families[family].append(lines.replace(b"\0", worker) % numbers[start:end])

    def parts(self, content_type: str) -> list[bytes]:
        parts: list[bytes] = []
        for header, lines in zip(_headers(content_type), self._families.values(), strict=True):
            if lines:
                parts += header, *lines
        if content_type == OPENMETRICS:
            parts.append(_EOF)
        return parts
