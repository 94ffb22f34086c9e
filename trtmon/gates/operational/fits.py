"""Shapes fitted to a figure's history. Each gives its mean squared error, so that they can be compared."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import inf, isfinite
from operator import add, mul, sub
from statistics import fmean, median
from typing import NamedTuple


class Line(NamedTuple):
    error: float
    slope: float


class Cycle(NamedTuple):
    error: float
    rise: float  # in each period
    period: float
    pace: list[float]  # that rise in each third of the history


def _centred(values: Sequence[float]) -> list[float]:
    mean = fmean(values)
    return [value - mean for value in values]


def _dot(a: Sequence[float], b: Sequence[float]) -> float:
    return float(sum(map(mul, a, b)))


def stairs(values: Sequence[float], steps: int) -> float:
    """Level stretches, with so many steps between them, wherever those fit best."""
    values = _centred(values)
    sums = [0.0, *accumulate(values)]
    # What one level explains of values[start:end], and then the most that all can explain of values[:end].
    gains = [
        [(top - sums[start]) ** 2 / (end - start) for start in range(end)] for end, top in enumerate(sums)
    ]
    best = [row[0] if row else 0.0 for row in gains]
    for _ in range(steps):
        best = [max(map(add, best, row), default=0.0) for row in gains]
    return (_dot(values, values) - best[-1]) / len(values)


def ramp(times: Sequence[int], values: Sequence[float], length: int) -> float:
    """Level, then a straight rise of this length, then level again."""
    values, explained = _centred(values), 0.0
    for start in range(times[0], times[-1] - length + 1):
        shape = _centred([min(max(time - start, 0), length) for time in times])
        explained = max(explained, _dot(shape, values) ** 2 / _dot(shape, shape))
    return (_dot(values, values) - explained) / len(values)


def line(times: Sequence[int], values: Sequence[float]) -> Line:
    """A straight line that may jump up once, as when a model is loaded during a leak."""
    x, y, count = _centred(times), _centred(values), len(values)
    width = _dot(x, x)
    slope = _dot(x, y) / width
    rest = [b - slope * a for a, b in zip(x, y, strict=True)]
    explained = tilt = 0.0
    for n, off, lever in zip(range(1, count), accumulate(rest), accumulate(x), strict=False):
        jump = -off / (n - n * n / count - lever * lever / width)
        if jump > 0 and -jump * off > explained:
            explained, tilt = -jump * off, jump * lever / width
    return Line((_dot(rest, rest) - explained) / count, slope + tilt)


def cycle(values: Sequence[float], periods: Sequence[float], fewest: int) -> Cycle | None:
    """Any shape that repeats, a little higher each time. An infinite value is a gap."""
    best, least = None, inf
    for period in periods:
        whole, part = int(period), period % 1
        before = [part * a + (1 - part) * b for a, b in pairwise(values)] if part else values
        changes = [*filter(isfinite, map(sub, values[whole + bool(part) :], before))]
        if len(changes) >= fewest and (misfit := sum(map(abs, _centred(changes))) / len(changes)) < least:
            best, least = (period, changes), misfit
    if best is None:
        return None
    period, changes = best
    count = len(changes)
    # A sharp edge tells the period, but never lines up exactly with its copy. So the extremes are left out.
    kept = sorted(changes)[count // 8 : -(count // 8)]
    spread = _centred(kept)
    pace = [median(changes[count * n // 3 : count * (n + 1) // 3]) for n in range(3)]
    return Cycle(_dot(spread, spread) / len(kept), fmean(kept), period, pace)
