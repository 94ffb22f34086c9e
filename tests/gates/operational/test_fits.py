import itertools
import random
from statistics import pvariance

import pytest

from trtmon.gates.operational import fits


@pytest.mark.parametrize("seed", range(10))
def test_no_other_stairs_fit_better(seed):
    rng = random.Random(seed)
    values = [rng.gauss(n / 3, 1) for n in range(10)]

    def error(cuts):
        return sum((b - a) * pvariance(values[a:b]) for a, b in itertools.pairwise((0, *cuts, 10))) / 10

    assert fits.stairs(values, 3) == pytest.approx(min(map(error, itertools.combinations(range(1, 10), 3))))


@pytest.mark.parametrize("jump_at", [1, 20, 42, 99])
def test_a_line_keeps_its_slope_wherever_it_jumps(jump_at):
    times = range(0, 45, 3)
    assert fits.line(times, [7.0 * t + 500 * (t >= jump_at) for t in times]) == pytest.approx(
        (0, 7), abs=1e-6
    )


def test_a_cycle_has_its_own_period_and_rise():
    cycle = fits.cycle([50.0 * (n % 11) + 2 * n for n in range(45)], range(8, 17), 16)
    assert (cycle.error, cycle.rise, cycle.period) == (0, 22, 11)
