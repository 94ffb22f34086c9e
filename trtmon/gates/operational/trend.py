"""Whether a figure's troughs keep rising.

A stretch of history is cut into blocks, and each block must stand above the one before. A few steps leave
some blocks level, a wave brings one down, and a warm-up bends away from the line at one end.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from statistics import median, median_low
from typing import NamedTuple

from trtmon.gates.operational.history import GAP, SPAN

Point = tuple[int, float]  # a bucket's position, and its value


class Rise(NamedTuple):
    slope: float  # per bucket
    buckets: int  # how far back it was seen
    trough: float  # where it has got to


class _View(NamedTuple):
    of_troughs: bool  # else of usual levels, which show a trend through much more noise
    buckets: int
    blocks: int
    evenness: float  # the least rise of a block, against the usual rise
    clearance: float  # the usual rise of a block, against the noise
    needs_falls: bool = False  # so few blocks would take two steps a window for a leak, without real troughs


_VIEWS = (
    _View(False, SPAN, 6, 0.35, 1.5),
    _View(True, SPAN, 6, 0.35, 2.0),
    _View(False, 2 * SPAN, 8, 0.3, 1.0),
    _View(True, 2 * SPAN, 8, 0.3, 1.5),
    _View(True, 2 * SPAN, 6, 0.4, 2.5, needs_falls=True),
    _View(True, 2 * SPAN, 4, 0.6, 5.0, needs_falls=True),
)
_SLOWING = 0.6  # a rise whose end is slower than this share of its start is levelling off


def is_covered(lows: Sequence[float]) -> bool:
    """Whether the last span has enough samples for a verdict."""
    return _blocks(lows, _VIEWS[0]) is not None


def find_rise(lows: Sequence[float], levels: Sequence[float], least: float) -> Rise | None:
    """A steady rise of at least `least` a span, up to the end of these two spans of buckets."""
    if max((low for low in lows[-SPAN // 4 :] if low != GAP), default=0) - min(lows) < least / 2:
        return None
    for view in _VIEWS:
        slope = _slope(lows if view.of_troughs else levels, view, least)
        if slope:
            third = view.buckets // 3
            trough = min(lows[-third:])
            if trough - min(lows[-view.buckets :][:third]) >= 0.8 * third * slope:
                return Rise(slope, view.buckets, min(lows[-view.buckets // view.blocks :]))
    return None


def goes_on(lows: Sequence[float], rise: Rise) -> bool:
    """A far looser test than `find_rise`, so that a known leak does not come and go."""
    half = rise.buckets // 2
    before, after = ([low for low in part if low != GAP] for part in (lows[-2 * half : -half], lows[-half:]))
    return bool(before and after) and median(after) - median(before) >= 0.3 * half * rise.slope


def is_a_swing(earlier: Sequence[float], rise: Rise) -> bool:
    """Whether the figure has swung about this high before and come back, as it does with daily traffic."""
    if not earlier:
        return False
    peak = max(earlier)
    swing = peak - min(*earlier[earlier.index(peak) :], rise.trough - rise.slope * rise.buckets)
    # One or two moves are a model that was unloaded, which is no excuse for what comes after.
    moves = sum(abs(b - a) > swing / 50 for a, b in pairwise(earlier))
    return moves > 4 and rise.trough < peak + swing / 4


def _blocks(values: Sequence[float], view: _View) -> list[list[Point]] | None:
    size = view.buckets // view.blocks
    blocks = [
        [(n, values[n]) for n in range(start, start + size) if values[n] != GAP]
        for start in range(len(values) - view.buckets, len(values), size)
    ]
    return blocks if all(blocks) else None


def _slope(values: Sequence[float], view: _View, least: float) -> float | None:
    blocks = _blocks(values, view)
    if blocks is None:
        return None
    pick = min if view.of_troughs else median_low
    heights = [pick([value for _, value in block]) for block in blocks]
    rises = [b - a for a, b in pairwise(heights)]
    rise = median_low(rises)
    if rise <= 0 or min(rises) < view.evenness * rise:
        return None
    if max(rises[-2:]) < _SLOWING * min(rises[:2]):
        return None
    size = view.buckets // view.blocks
    points = [point for block in blocks for point in block]
    slope = _fit([(n, height) for n, height in zip(range(0, view.buckets, size), heights, strict=True)])
    if slope * SPAN < least:
        return None
    noise = _noise(values, view.buckets, SPAN if view.of_troughs else 1)
    if rise < view.clearance * noise * view.buckets / len(points):
        return None
    if view.needs_falls and _falls(points, max(rise / 4, 5 * noise)) < 3:
        return None
    return slope if _is_straight(points, slope, slope / 2 + noise) else None


def _fit(points: Sequence[Point]) -> float:
    """The median slope between pairs, which one large step does not move much."""
    return median((y - x) / (m - n) for k, (n, x) in enumerate(points) for m, y in points[k + 1 :])


def _noise(values: Sequence[float], buckets: int, longest_period: int) -> float:
    """About one standard deviation of what is neither trend nor a wave of up to `longest_period` samples."""
    known = [value for value in values[-buckets:] if value != GAP]
    spreads = []
    for lag in range(1, max(min(longest_period, len(known) - 16), 1) + 1):
        changes = [b - a for a, b in zip(known, known[lag:], strict=False)]
        centre = median(changes)
        spreads.append(median(abs(change - centre) for change in changes))
    return min(spreads)


def _falls(points: Sequence[Point], depth: float) -> int:
    """How often the figure turns and comes down by `depth`."""
    count, rising, turn = 0, True, points[0][1]
    for _, value in points:
        if (value > turn) == rising:
            turn = value
        elif abs(value - turn) > depth:
            count, rising, turn = count + rising, not rising, value
    return count


def _is_straight(points: Sequence[Point], slope: float, slack: float) -> bool:
    """Whether the rise was under way at the first point, and still is at the last."""
    off = [value - slope * n for n, value in points]
    edge, half = max(len(off) // 6, 1), len(off) // 2
    return off[0] <= max(off[edge : half + 1]) + slack and off[-1] >= min(off[half - 1 : -edge]) - slack
