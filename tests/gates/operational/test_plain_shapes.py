"""The shapes that define a leak, at many phases and sizes, and at every clock down to the coarsest."""

import math
import random

import pytest

from benchmarks import leak_traces as shapes
from tests.gates.operational.watching import GIB, GPU, MIB
from trtmon.gates.operational import Thresholds
from trtmon.gates.operational.memory_leak import MemoryLeak

CLOCKS = [(8, 1), (8, 0.25), (8, 0.1), (10, 1), (12, 1), (20, 1), (30, 1), (60, 1), (1800, 15)]
BYTES, CONTEXTS = ("torch", GPU, "used"), ("tensorrt", "", "contexts")
FIGURES = [(BYTES, 4 * MIB), (BYTES, 200 * MIB), (BYTES, 10 * GIB), (CONTEXTS, 10), (CONTEXTS, 60)]


def steps(rng, each_window, height):
    phase = rng.random()
    return lambda t: height * math.floor(t * each_window + phase)


# Each gives a share of the figure's size. A period of under three samples would pass for a slower one.
HEALTHY = {
    "level": lambda rng, h, sample: lambda t: 0,
    "noise": lambda rng, h, sample: lambda t: h * rng.uniform(0, 1),
    "linear warm-up": lambda rng, h, sample: shapes.ramp(rng, h, longest=0.75),
    "exponential warm-up": lambda rng, h, sample: shapes.exponential_warm_up(rng, h),
    "one step a window": lambda rng, h, sample: steps(rng, 1, h),
    "two steps a window": lambda rng, h, sample: steps(rng, 2, h),
    "two uneven steps a window": lambda rng, h, sample: shapes.two_steps_a_window(rng, h),
    "sawtooth": lambda rng, h, sample: shapes.sawtooth(rng, h, (3 * sample, 0.9)),
    "wave": lambda rng, h, sample: shapes.wave(rng, h, (3 * sample, 1)),
}


def fires(rng, clock, key, value, windows):
    window, interval = clock
    gate, jitter = MemoryLeak(Thresholds(leak_window=window)), rng.choice((0, 0.05))
    gate.plan({key: 0.0})
    times = ((n + rng.uniform(0, jitter)) * interval for n in range(int(windows * window / interval) + 1))
    return any(gate.judge({key: float(int(value(at / window)))}, at).blockers for at in times)


def is_taken_for_a_leak(name, clock, seed):
    rng = random.Random(f"{name} {clock} {seed}")
    key, size = rng.choice(FIGURES)
    shape = HEALTHY[name](rng, shapes.between(rng, 0.05, 1), clock[1] / clock[0])
    return fires(rng, clock, key, lambda t: size * (1 + shape(t)), 5)


def is_found(each_window, clock, seed):
    """Ten percent a window, from the start or after a level stretch."""
    rng = random.Random(f"{each_window} {clock} {seed}")
    key, size = rng.choice([*FIGURES[:3], (CONTEXTS, 60)])
    begins, shape = rng.choice((0, rng.uniform(0, 3))), steps(rng, each_window, size / 10 / each_window)
    return fires(rng, clock, key, lambda t: size + shape(max(t - begins, 0)), begins + 2)


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("name", HEALTHY)
def test_a_plain_healthy_shape_never_fires(name, clock):
    assert not [seed for seed in range(10) if is_taken_for_a_leak(name, clock, seed)]


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("each_window", [6, 10**6])
def test_six_steps_a_window_and_a_steady_rise_always_fire_within_two_windows(each_window, clock):
    assert not [seed for seed in range(30) if not is_found(each_window, clock, seed)]


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("growth", [lambda t: 1.4**t, lambda t: 2**t, lambda t: 10**t, lambda t: 1 + t**3])
def test_a_rise_that_gathers_pace_fires_within_two_windows(growth, clock):
    assert fires(random.Random(1), clock, BYTES, lambda t: GIB * growth(t), 2)
