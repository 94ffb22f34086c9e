"""Seeded memory traces, with and without a leak. Time is in windows, and size in `unit`s.

A trace is a sum of shapes and noise. For a leak, `unit` is what it loses in one window of its scale.
"""

import math
import random
from bisect import bisect
from typing import NamedTuple

MIB = 1 << 20
# Window and sampling interval, in seconds.
CLOCKS = ((8, 1), (8, 0.1), (20, 1), (60, 1), (300, 1), (600, 10), (1800, 1), (1800, 15), (3600, 5))
LONG_CLOCKS = ((8, 1), (60, 1), (600, 10), (1800, 15))


class Trace(NamedTuple):
    kind: str
    window: float
    times: list[float]
    values: list[float]
    limit: float
    begins: float | None  # when the leak starts; the trace ends two windows of its scale later
    rate: float  # bytes a second


def between(rng, low, high):
    """Evenly spread over orders of magnitude."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sawtooth(rng, height, periods):
    period, phase = rng.uniform(*periods), rng.random()
    return lambda t: height * ((t / period + phase) % 1)


def wave(rng, height, periods):
    period, phase = rng.uniform(*periods), rng.random()
    return lambda t: height * (1 + math.sin(math.tau * (t / period + phase))) / 2


def reloads(rng, height, periods):
    period, phase, unloaded = rng.uniform(*periods), rng.random(), rng.uniform(0.15, 0.5)
    return lambda t: height * ((t / period + phase) % 1 > unloaded)


def spikes(rng, height):
    chance = between(rng, 0.002, 0.1)
    return lambda t: height * rng.uniform(0.3, 1) if rng.random() < chance else 0


def exponential_warm_up(rng, height, slowest=0.35):
    time_constant = rng.uniform(0.02, slowest)
    return lambda t: height * -math.expm1(-t / time_constant)


def ramp(rng, height, start=0.0, longest=0.85):
    length = rng.uniform(0.05, longest)
    return lambda t: height * min(max(t - start, 0) / length, 1)


def stairs(rng, moments, height, unevenness):
    tops = [0.0]
    for _ in moments:
        tops.append(tops[-1] + height * rng.uniform(1 - unevenness, 1 + unevenness))
    return lambda t: tops[bisect(moments, t)]


def two_steps_a_window(rng, height):
    moments = [rng.uniform(0, 0.5), rng.uniform(0.5, 1)]
    while moments[-1] < 6:
        moments.append(max(moments[-2] + 1 + rng.choice((0, rng.random())), moments[-1] + 0.05))
    return stairs(rng, moments, height, rng.choice((0, 0.5)))


def growing_peaks(rng, height):
    load = reloads(rng, height, (0.1, 0.3))
    return lambda t: load(t) * (1 + t)


def steady(rng, begins, scale):
    return lambda t: max(t - begins, 0) / scale


def stepwise(rng, begins, scale):
    steps, jitter = rng.choice((6, 6, 7, 8, 12, 30)), rng.choice((0, 0.2))
    moments = [begins + scale * (n + 0.5 + rng.uniform(-jitter, jitter)) / steps for n in range(3 * steps)]
    return stairs(rng, moments, 1 / steps, jitter)


def noise(rng, sigma, samples):
    """One of several distributions. `samples` is how many there are to a window."""
    kind = rng.choice(("none", "normal", "uniform", "one-sided", "heavy-tailed", "correlated"))
    memory, state = math.exp(-1 / (samples * rng.uniform(0.005, 0.05))), [0.0]

    def correlated(t):
        state[0] = memory * state[0] + rng.gauss(0, math.sqrt(1 - memory**2))
        return state[0] * sigma / 4

    return {
        "none": lambda t: 0,
        "normal": lambda t: rng.gauss(0, sigma),
        "uniform": lambda t: sigma * rng.uniform(-1.73, 1.73),
        "one-sided": lambda t: sigma * rng.expovariate(1),
        "heavy-tailed": lambda t: sigma * rng.gauss(0, 1) / math.sqrt(rng.gammavariate(1.5, 2)),
        "correlated": correlated,
    }[kind]


# What a healthy service does, given a height in units. The long ones run for 110 windows, the rest for 6.
HEALTHY = {
    "noise": lambda rng, h: [],
    "sawtooth": lambda rng, h: [sawtooth(rng, h, (0.05, 0.9))],
    "wave": lambda rng, h: [wave(rng, h, (0.05, 1))],
    "reloads": lambda rng, h: [reloads(rng, h, (0.1, 1))],
    "spikes": lambda rng, h: [spikes(rng, 5 * h)],
    "growing peaks": lambda rng, h: [growing_peaks(rng, h)],
    "two steps a window": lambda rng, h: [two_steps_a_window(rng, h)],
    "exponential warm-up": lambda rng, h: [exponential_warm_up(rng, 3 * h)],
    "linear warm-up": lambda rng, h: [ramp(rng, 3 * h)],
    "cache fills later": lambda rng, h: [ramp(rng, 3 * h, rng.uniform(0.5, 4))],
    "warm-up, sawtooth, spikes": lambda rng, h: [
        exponential_warm_up(rng, 3 * h),
        sawtooth(rng, h / 2, (0.05, 0.9)),
        spikes(rng, h),
    ],
    "long: noise": lambda rng, h: [exponential_warm_up(rng, h)],
    "long: wave": lambda rng, h: [wave(rng, h, (0.05, 1))],
    "long: a few model loads": lambda rng, h: [
        stairs(rng, sorted(rng.uniform(0, 110) for _ in range(4)), h, 0.8)
    ],
}
# What lies on top of a leak, given a height in units and the shortest period that sampling can follow.
ON_A_LEAK = {
    "noise": lambda rng, h, fastest, begins: [],
    "sawtooth": lambda rng, h, fastest, begins: [sawtooth(rng, h, (fastest, 0.5))],
    "wave": lambda rng, h, fastest, begins: [wave(rng, h, (fastest, 0.5))],
    "reloads": lambda rng, h, fastest, begins: [reloads(rng, h, (fastest, 0.5))],
    "spikes": lambda rng, h, fastest, begins: [spikes(rng, 5 * h)],
    "a step": lambda rng, h, fastest, begins: [stairs(rng, [begins + rng.uniform(0, 2)], h, 0)],
    "exponential warm-up": lambda rng, h, fastest, begins: [exponential_warm_up(rng, 3 * h, 0.2)],
    "linear warm-up": lambda rng, h, fastest, begins: [ramp(rng, 3 * h)],
}
PERIODIC = ("sawtooth", "wave", "reloads")


def healthy(seed):
    rng = random.Random(f"healthy {seed}")
    kind = rng.choice(list(HEALTHY))
    long = kind.startswith("long")
    window, interval = rng.choice(LONG_CLOCKS if long else CLOCKS)
    while kind == "growing peaks" and window / interval < 60:  # with its troughs unsampled, it is a leak
        window, interval = rng.choice(CLOCKS)
    shapes = HEALTHY[kind](rng, between(rng, 0.2, 5))
    sigma = between(rng, 0.01, 1 if "noise" in kind else 0.4)
    shapes.append(noise(rng, sigma, window / interval))
    return _sample(rng, kind, window, interval, 110 if long else 6, shapes, between(rng, 20, 2000) * MIB)


def leaking(seed):
    rng = random.Random(f"leaking {seed}")
    scale = rng.choice((1, 1, 1, 1, 1, 1, 12, 48))
    window, interval = rng.choice(CLOCKS if scale == 1 else LONG_CLOCKS)
    samples = window / interval
    # Eight samples a window cannot follow a wave, and fewer samples can see through less noise.
    extra = rng.choice([kind for kind in ON_A_LEAK if samples * scale >= 60 or kind not in PERIODIC])
    sigma = between(rng, 0.05, 1) * 0.4 * min(samples * scale / 1800, 1) ** 0.4
    begins = rng.choice((0, rng.uniform(0, 2))) * scale
    leak = rng.choice((steady, steady, stepwise))
    shapes = [leak(rng, begins, scale), noise(rng, sigma, samples)]
    shapes += ON_A_LEAK[extra](rng, between(rng, 0.2, 5), max(0.05, min(10 / samples, 0.25)), begins)
    # A slow leak is too slight for a shorter scale: from 70 to 300 MiB a day, by default.
    unit = MIB * {1: between(rng, 20, 2000), 12: between(rng, 40, 80), 48: between(rng, 70, 300)}[scale]
    kind = f"{leak.__name__} + {extra}" if scale == 1 else f"slow, over {scale} windows"
    trace = _sample(rng, kind, window, interval, begins + 2 * scale, shapes, unit)
    return trace._replace(begins=begins * window, rate=unit / (scale * window))


def _sample(rng, kind, window, interval, windows, shapes, unit):
    base, grain = unit * between(rng, 5, 60), rng.choice((1, 4096, 2 * MIB))
    times = [(n + rng.uniform(0, 0.05)) * interval for n in range(int(windows * window / interval))]
    values = [max(base + unit * sum(f(t / window) for f in shapes), 0) // grain * grain for t in times]
    return Trace(kind, window, times, values, max(values) * between(rng, 1.2, 4), None, 0.0)
