"""Whether a figure's troughs keep rising.

There are two tests. In the first, a stretch of history is cut into blocks, and each block must stand above
the one before: a few steps leave some blocks level, a wave brings one down, and a warm-up bends away from
the line at one end. The second sees through a large wave, by comparing each moment with one period earlier.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import isfinite
from statistics import fmean, linear_regression, median, median_low
from typing import NamedTuple

from trtmon.gates.operational.history import GAP, SPAN, usual

Buckets = Sequence[float]
Point = tuple[int, float]  # a bucket's position, and its value


class Rise(NamedTuple):
    slope: float  # per bucket
    buckets: int  # how far back it was seen
    trough: float  # where it has got to


class _View(NamedTuple):
    of_troughs: bool  # else of usual levels, which show a trend through much more noise
    buckets: int
    blocks: int  # enough that two steps a window cannot lift them all
    evenness: float  # the least rise of a block, against the mean rise
    clearance: float  # the mean rise of a block, against the noise
    falls: int = 0  # without real troughs, the levels tell a warm-up from a leak better


_VIEWS = (
    _View(False, SPAN, 6, 0.4, 1.6),
    _View(True, SPAN, 6, 0.45, 3.0, falls=2),
    _View(True, SPAN, 6, 0.6, 7.0),
    _View(False, 2 * SPAN, 8, 0.4, 1.6),
    _View(True, 2 * SPAN, 8, 0.42, 2.5),
)
_FEWEST_POINTS = 8
_SLOWING = 0.6  # a rise whose end is slower than this share of its start is levelling off
_PERIODS = [quarter / 4 for quarter in range(32, 65)]  # in buckets; each shorter one has a multiple here


def is_covered(lows: Buckets) -> bool:
    """Whether there are enough samples for a verdict."""
    return any(_blocks(lows, view) for view in _VIEWS)


def find_rise(lows: Buckets, levels: Buckets, least: float) -> Rise | None:
    """A steady rise of at least `least` a span, up to the end of these buckets."""
    for buckets in (SPAN, 2 * SPAN):
        if len(lows) < buckets:
            break
        third = buckets // 3
        first, middle, last = (min(lows[-buckets:][n : n + third]) for n in range(0, buckets, third))
        lift = last - first
        if not least / 4 <= lift < GAP:  # where a healthy figure nearly always stops
            continue
        # The lowest sample of a short stretch is mostly luck, unless the figure really dips that far.
        telling = buckets > SPAN or usual(levels[-third:]) - last > 3 * lift
        if telling and not 0.25 < (last - middle) / lift < 0.75:
            continue
        slopes = [_twice(lows if v.of_troughs else levels, v) for v in _VIEWS if v.buckets == buckets]
        if buckets > SPAN and not any(slopes) and _gain(levels) > max(lift / 4, least / 2):
            slopes = [_under_a_wave(lows, levels)]
        for slope in slopes:
            if slope * SPAN >= least and lift >= (1.3 if telling else 0.7) * third * slope:
                return Rise(slope, buckets, min(lows[-buckets // 6 :]))
    return None


def goes_on(lows: Buckets, rise: Rise) -> bool:
    """A far looser test than `find_rise`, so that a known leak does not come and go."""
    half = rise.buckets // 2
    before, after = _known(lows[-2 * half : -half]), _known(lows[-half:])
    return bool(before and after) and median(after) - median(before) >= 0.3 * half * rise.slope


def is_a_swing(earlier: Buckets, rise: Rise) -> bool:
    """Whether the figure has swung about this high before and come back, as it does with daily traffic."""
    if not (earlier := _known(earlier)):
        return False
    peak = max(earlier)
    swing = peak - min(*earlier[earlier.index(peak) :], rise.trough - rise.slope * rise.buckets)
    # One or two moves are a model that was unloaded, which is no excuse for what comes after.
    moves = sum(abs(b - a) > swing / 50 for a, b in pairwise(earlier))
    return moves > 4 and rise.trough < peak + swing / 4


def _known(values: Buckets) -> list[float]:
    return [value for value in values if isfinite(value)]


def _gain(levels: Buckets) -> float:
    """By how much the last span is above the one before, on average. It is cheap, and noise has little."""
    return fmean(_known(levels[-SPAN:])) - fmean(_known(levels[:-SPAN]))


def _spread(changes: Sequence[float]) -> float:
    """For changes between noisy values, about one standard deviation of that noise."""
    centre = median(changes)
    return median([abs(change - centre) for change in changes])


def _blocks(values: Buckets, view: _View) -> list[list[Point]] | None:
    first, size = len(values) - view.buckets, view.buckets // view.blocks
    if first < 0:
        return None
    blocks = [
        [(n, values[n]) for n in range(start, start + size) if values[n] != GAP]
        for start in range(first, len(values), size)
    ]
    if sum(map(len, blocks)) < _FEWEST_POINTS and first and values[first - 1] != GAP:
        blocks[0].insert(0, (first - 1, values[first - 1]))  # the shortest window has no sample to spare
    return blocks if all(blocks) and sum(map(len, blocks)) >= _FEWEST_POINTS else None


def _twice(values: Buckets, view: _View) -> float:
    """Under noise, a cache that took most of a window to fill can pass for a leak, but only for a moment."""
    slope = _by_blocks(values, view)
    if not slope:
        return 0
    earlier = _known(values[: -view.buckets])
    rose_before = len(values) > 1.6 * SPAN and earlier and earlier[-1] - earlier[0] > 0.5 * SPAN * slope
    if rose_before or len(earlier) <= (GAP in values):  # a gap makes the first look borrow a sample
        return slope
    newest = max(n for n, value in enumerate(values) if value != GAP)
    return slope if _by_blocks(values[:newest], view) else 0


def _by_blocks(values: Buckets, view: _View) -> float:
    """The slope, or 0 if there is no steady rise."""
    blocks = _blocks(values, view)
    if blocks is None:
        return 0
    pick = min if view.of_troughs else median_low
    rises = [b - a for a, b in pairwise(pick([value for _, value in block]) for block in blocks)]
    rise, half = fmean(rises), len(rises) // 2
    if rise <= 0 or min(rises) < view.evenness * rise or sum(rises[-half:]) < _SLOWING * sum(rises[:half]):
        return 0
    points = [point for block in blocks for point in block]
    noise = _spread([b - a for (_, a), (_, b) in pairwise(points)])
    if rise < view.clearance * noise * view.buckets / len(points):
        return 0
    if _falls([value for _, value in points], max(rise, 4.5 * noise)) < view.falls:
        return 0
    line = [min(block, key=lambda point: point[1]) for block in blocks] if view.of_troughs else points
    slope = linear_regression([n for n, _ in line], [value for _, value in line]).slope
    return slope if slope > 0 and _is_straight(points, slope, slope / 4 + 1.3 * noise) else 0


def _is_straight(points: Sequence[Point], slope: float, slack: float) -> bool:
    """Whether the rise was at its usual pace at the first point, and still is at the last."""
    off = [value - slope * n for n, value in points]
    edge, half = max(len(off) // 6, 1), len(off) // 2
    return (
        min(off[edge:-edge]) - 2.5 * slack <= off[0] <= max(off[edge : half + 1]) + slack
        and min(off[half - 1 : -edge]) - slack <= off[-1]
    )


def _under_a_wave(lows: Buckets, levels: Buckets) -> float:
    """The slope, or 0 unless the figure swings and is always about as much above its last period."""
    known = _known(levels)
    jump = max(b - a for a, b in pairwise(known))
    # A wave of a few buckets is too coarse to be shifted by a fraction of one, so it is averaged away.
    smooth = [fmean(levels[n : n + 4]) for n in range(len(levels) - 3)]
    for values in (levels, lows, smooth):
        for period, rise, noise in _steady_periods(values):
            # Two steps a window are periodic too. They differ in being jumps, with no real fall between.
            depth = rise * (2 if values is smooth else 0.1 if jump < 0.45 * rise else 0.5)
            witnesses = (known, _known(lows)) if values is lows else (known,)
            if all(_falls(witness, max(depth, 4.5 * noise)) >= 3 for witness in witnesses):
                return rise / period
    return 0


def _steady_periods(values: Buckets) -> Iterator[tuple[float, float, float]]:
    """Each period over which the figure always rises by much the same, with that rise and its noise."""
    for period in _PERIODS:
        whole, part = int(period), period % 1
        before = [part * a + (1 - part) * b for a, b in pairwise(values)] if part else values
        changes = _known([b - a for a, b in zip(before, values[whole + bool(part) :], strict=False)])
        count = len(changes)
        if count < 2 * _FEWEST_POINTS:
            continue
        quarters = [median(changes[count * n // 4 : count * (n + 1) // 4]) for n in range(4)]
        if min(quarters) > max(_SLOWING * max(quarters), 0):
            rise, noise = median(changes), _spread(changes)
            # The mean is far below the median along the teeth of a slower sawtooth.
            if rise >= 3 * noise and abs(fmean(changes) - rise) < rise / 3:
                yield period, rise, noise


def _falls(values: Buckets, depth: float) -> int:
    """How often the figure turns and comes down by `depth`. Mere steps never do."""
    count, rising, turn = 0, True, values[0]
    for value in values:
        if (value > turn) == rising:
            turn = value
        elif abs(value - turn) > depth:
            count, rising, turn = count + rising, not rising, value
    return count
