"""Whether a figure's troughs keep rising.

One span of history is enough for a plain rise. It is cut into blocks, and each must stand above the one
before: a few steps leave some blocks level, a wave brings one down, and a warm-up bends away at one end.

Anything else takes nearly two spans, and is judged by what explains it best: a line or a rising cycle, which
are leaks, or two steps a window or a warm-up, which are not. A rise that keeps gathering pace is a leak too.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import exp, isfinite
from operator import sub
from statistics import fmean, linear_regression, median, median_low
from typing import NamedTuple

from trtmon.gates.operational import fits
from trtmon.gates.operational.history import GAP, SPAN, usual

Buckets = Sequence[float]
Point = tuple[int, float]  # a bucket's position, and its value


class Rise(NamedTuple):
    slope: float  # per bucket
    buckets: int  # how far back it was seen
    trough: float  # where it has got to


class _View(NamedTuple):
    of_troughs: bool  # else of usual levels, which show a trend through much more noise
    evenness: float  # the least rise of a block, against the mean rise
    clearance: float  # the mean rise of a block, against the noise
    falls: int = 0  # without real troughs, the levels tell a warm-up from a leak better


_VIEWS = (_View(False, 0.3, 1.6), _View(True, 0.45, 3.0, falls=2), _View(True, 0.6, 7.0))
_BLOCKS = 6  # enough that two steps a window cannot lift them all
_LONG = 2 * SPAN - 3  # buckets that two windows are sure to fill, even at the slowest sampling
_LONG_BLOCKS = 9
_STEPS = 4  # that are no leak in so many buckets
_WARM_UP = SPAN - 2  # buckets
_CONFIRMING = 4  # buckets, which hold a sample even in the shortest window
_FEWEST_POINTS = 8
_SLOWING = 0.6  # a rise whose end is slower than this share of its start is levelling off
_QUICKENING = 1.2
_LEAP = 8  # a rise that suddenly goes this many times faster is a step
_PERIODS = [quarter / 4 for quarter in range(32, 65)]  # in buckets; each shorter one has a multiple here


def is_covered(lows: Buckets) -> bool:
    """Whether there are enough samples for a verdict."""
    return _blocks(lows) is not None


def find_rise(lows: Buckets, levels: Buckets, least: float) -> Rise | None:
    """A steady rise of at least `least` a span, up to the end of these buckets."""
    for buckets, test in ((SPAN, _in_one_span), (_LONG, _in_two_spans), (_LONG, _ever_faster)):
        if len(lows) >= buckets and (slope := test(lows, levels, least)):
            return Rise(slope, buckets, usual(lows[-buckets // _BLOCKS :]))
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


def _spread(changes: Sequence[float]) -> float:
    """For changes between noisy values, about one standard deviation of that noise."""
    centre = median(changes)
    return median([abs(change - centre) for change in changes])


def _thirds(values: Buckets) -> list[Buckets]:
    size = len(values) // 3
    return [values[:size], values[size:-size], values[-size:]]


def _in_one_span(lows: Buckets, levels: Buckets, least: float) -> float:
    """The slope, or 0 if there is no steady rise; and so for each test below."""
    first, middle, last = map(min, _thirds(lows[-SPAN:]))
    lift, third = last - first, SPAN // 3
    if not least / 4 <= lift < GAP:  # where a healthy figure nearly always stops
        return 0
    # The lowest sample of a short stretch is mostly luck, unless the figure really dips that far.
    telling = usual(levels[-third:]) - last > 3 * lift
    if telling and not 0.25 < (last - middle) / lift < 0.75:
        return 0
    for view in _VIEWS:
        slope = _twice(lows if view.of_troughs else levels, view)
        if slope * SPAN >= least and lift >= (1.3 if telling else 0.7) * third * slope:
            return slope
    return 0


def _blocks(values: Buckets) -> list[list[Point]] | None:
    first, size = len(values) - SPAN, SPAN // _BLOCKS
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
    earlier = _known(values[:-SPAN])
    rose_before = (
        len(values) > 1.6 * SPAN and earlier and min(values[-SPAN:]) - min(earlier) > SPAN * slope / 2
    )
    if rose_before or not (earlier or GAP in values):  # a first span with no gaps need not wait
        return slope
    return slope if _by_blocks(values[:-_CONFIRMING], view) else 0


def _by_blocks(values: Buckets, view: _View) -> float:
    blocks = _blocks(values)
    if blocks is None:
        return 0
    pick = min if view.of_troughs else median_low
    rises = [b - a for a, b in pairwise(pick([value for _, value in block]) for block in blocks)]
    rise, half = fmean(rises), len(rises) // 2
    if rise <= 0 or min(rises) < view.evenness * rise or sum(rises[-half:]) < _SLOWING * sum(rises[:half]):
        return 0
    points = [point for block in blocks for point in block]
    noise = _spread([b - a for (_, a), (_, b) in pairwise(points)])
    if rise < view.clearance * noise * SPAN / len(points):
        return 0
    if _falls([value for _, value in points], max(rise, 4.5 * noise)) < view.falls:
        return 0
    line = [min(block, key=lambda point: point[1]) for block in blocks] if view.of_troughs else points
    slope = linear_regression([n for n, _ in line], [value for _, value in line]).slope
    return slope if slope > 0 and _is_straight(points, slope, slope / 4 + 2 * noise) else 0


def _is_straight(points: Sequence[Point], slope: float, slack: float) -> bool:
    """Whether the rise was at its usual pace at the first point, and still is at the last."""
    off = [value - slope * n for n, value in points]
    edge, half = max(len(off) // 6, 1), len(off) // 2
    return (
        min(off[edge:-edge]) - 2.5 * slack <= off[0] <= max(off[edge : half + 1]) + slack
        and min(off[half - 1 : -edge]) - slack <= off[-1]
    )


def _in_two_spans(lows: Buckets, levels: Buckets, least: float) -> float:
    lows, levels = lows[-_LONG:], levels[-_LONG:]
    first, middle, last = map(_floor, _thirds(lows))
    less, more = sorted((middle - first, last - middle))
    if not (least / 8 < less and more < GAP):
        return 0
    # The fits cost a hundred times as much as these checks. Noise lifts the troughs, but hardly the mean.
    if fmean(_known(levels[-SPAN:])) - fmean(_known(levels[:-SPAN])) < (last - first) / 3:
        return 0
    for test in (_as_a_line, _as_a_cycle) if more < 3 * less else (_as_a_line,):
        for values in (lows,) if levels == lows else (levels, lows):
            if slope := test(values, lows, least):
                return slope
    return 0


def _ever_faster(lows: Buckets, _: Buckets, least: float) -> float:
    """A rise that gathers pace fits no line. But it lifts every block, which steps and a warm-up do not."""
    lows, size = lows[-_LONG:], _LONG // _LONG_BLOCKS
    troughs = [min(lows[start : start + size]) for start in range(0, _LONG, size)]
    rises, half = list(map(sub, troughs[1:], troughs)), _LONG_BLOCKS // 2
    if GAP in troughs or min(rises) <= least / SPAN or sum(rises[half:]) < _QUICKENING * sum(rises[:half]):
        return 0
    # Noise alone would leave the pace falling and rising, and a step would make it leap.
    if not all(_SLOWING < later / earlier < _LEAP for earlier, later in pairwise(rises)):
        return 0
    return rises[-1] / size if rises[-1] / size * SPAN >= least else 0


def _floor(lows: Buckets) -> float:
    """The lowest but one, since the lowest may be a glitch."""
    return sorted(lows)[1]


def _lifts_troughs(lows: Buckets, slope: float, least: float) -> bool:
    """Whether this slope is enough for a leak, and the troughs keep up with it from start to end."""
    if slope * SPAN < least:
        return False
    off = [low - slope * n for n, low in enumerate(lows)]
    half = len(off) // 2
    if _floor(off[:half]) - _floor(off[-half:]) > 0.4 * slope * half:
        return False
    return all(a - b < 0.6 * slope * len(off) / 3 for a, b in pairwise(map(_floor, _thirds(off))))


def _as_a_line(values: Buckets, lows: Buckets, least: float) -> float:
    times, known = [n for n, value in enumerate(values) if value != GAP], _known(values)
    if len(known) < _FEWEST_POINTS:
        return 0
    # A median of three removes spikes, and leaves steps as they are.
    known[1:-1] = [sorted(known[n : n + 3])[1] for n in range(len(known) - 2)]
    error, slope = fits.line(times, known)
    if error > (4 * slope) ** 2 or not _lifts_troughs(lows, slope, least):
        return 0
    # The fewer the points, the better a fit can be by luck. No bucket's time is exact, so nor is a fit.
    bar = (error + (slope / 4) ** 2) * exp(10 / len(known))
    return slope if fits.stairs(known, _STEPS) > bar and fits.ramp(times, known, _WARM_UP) > bar else 0


def _as_a_cycle(values: Buckets, lows: Buckets, least: float) -> float:
    known = _known(values)
    if known == sorted(known) or not (cycle := fits.cycle(values, _PERIODS, 2 * _FEWEST_POINTS)):
        return 0
    slope = cycle.rise / cycle.period
    steady = cycle.rise**2 > 4 * cycle.error and min(cycle.pace) > _SLOWING * max(cycle.pace)
    if not (steady and _lifts_troughs(lows, slope, least)):
        return 0
    # Samples that drift along the teeth of a level sawtooth seem to rise, by up to the climb between two.
    # Teeth not much longer than a bucket seem to run backwards.
    climb = max(median(map(sub, _known(lows)[1:], known)), median(map(sub, known, known[1:])))
    if slope * SPAN < 1.5 * climb:
        return 0
    # Two steps a window are a rising cycle too, but stairs fit them as well.
    return slope if fits.stairs(known, _STEPS) > 3.5 * cycle.error + (cycle.rise / 10) ** 2 else 0


def _falls(values: Buckets, depth: float) -> int:
    """How often the figure turns and comes down by `depth`. Mere steps never do."""
    count, rising, turn = 0, True, values[0]
    for value in values:
        if (value > turn) == rising:
            turn = value
        elif abs(value - turn) > depth:
            count, rising, turn = count + rising, not rising, value
    return count
