import math
import random

import pytest

from benchmarks.leak_traces import healthy, leaking
from benchmarks.leaks import gate_finds
from tests.gates.operational.watching import GIB, GPU, MIB, Watched

WINDOW = 60
DAY = 86400


def watch(used, windows, window=WINDOW, every=1.0, source="torch"):
    worker = Watched(leak_window=window)
    return worker.run(windows * window, lambda age: worker.figures(source, GPU, used=used(age)), every=every)


@pytest.mark.parametrize(("window", "every"), [(8, 1), (8, 0.1), (60, 1), (1800, 20), (1800, 300)])
@pytest.mark.parametrize("base", [MIB, 40 * GIB])
@pytest.mark.parametrize("steps", [6, 10**6])
def test_ten_percent_a_window_is_a_leak_at_any_size_and_window(window, every, base, steps):
    worker = watch(lambda age: base * (1 + int(age / window * steps + 0.01) / steps / 10), 3, window, every)
    (tripped,) = worker.trips("memory_leak")
    assert tripped <= 2 * window + every
    assert worker.judge.leaks[0].rate == pytest.approx(base / 10 / window, rel=0.25)


NOT_LEAKS = {
    "the first context keeps 14 MiB": lambda t: 14 * MIB * (t > 0.3),
    "a model loads": lambda t: 8 * GIB * min(t / 0.8, 1),
    "a cache fills": lambda t: GIB * -math.expm1(-3 * t),
    "two steps a window": lambda t: 200 * MIB * int(2 * t),
    "a level sawtooth": lambda t: GIB * (t / 0.85 % 1),
    "a wave": lambda t: GIB * (1 + math.sin(math.tau * t / 0.95)),
    "reloads with level troughs": lambda t: GIB * (t % 0.3 > 0.1),
    "rising peaks over level troughs": lambda t: GIB * t * (t % 0.2 > 0.05),
    "a trickle": lambda t: MIB * t,
}


@pytest.mark.parametrize("shape", NOT_LEAKS)
def test_what_healthy_services_do_is_no_leak(shape):
    worker = watch(lambda age: GIB + NOT_LEAKS[shape](age / WINDOW), 6)
    assert worker.changes["memory_leak"] == [("unknown", 1), ("passing", pytest.approx(WINDOW, abs=2))]


@pytest.mark.parametrize("period", [4, 10, 17, 30])
def test_reloads_whose_troughs_rise_are_a_leak(period):
    worker = watch(lambda age: GIB + age // period * 40 * MIB + 4 * GIB * (age % period >= period / 3), 5)
    (tripped,) = worker.trips("memory_leak")
    assert tripped <= 2 * WINDOW


@pytest.mark.parametrize(("window", "every"), [(8, 1), (60, 1)])
@pytest.mark.parametrize("loaded", [0.3, 0.7, 1.1, 1.5])
def test_a_model_that_is_loaded_during_a_leak_neither_hides_it_nor_adds_to_its_rate(window, every, loaded):
    worker = watch(lambda age: GIB + 10 * MIB * age + 4 * GIB * (age > loaded * window), 2, window, every)
    assert worker.judge.leaks[0].rate == pytest.approx(10 * MIB, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [lambda rng: rng.uniform(-50, 50), lambda rng: rng.gauss(0, 25)])
def test_4_mb_a_minute_under_50_mb_of_noise_is_found_in_a_window_with_its_time_to_exhaustion(noise, seed):
    worker, rng = Watched(), random.Random(seed)

    def leak(age):
        used = 6e9 + 4e6 * age / 60 + 1e6 * noise(rng)
        worker.figures("unattributed", GPU, used=used)
        worker.figures("device", GPU, used=used + 1e9, limit=8e9)

    assert worker.run(1800, leak).subjects("memory_leak") == ["unattributed"]
    assert worker.judge.leaks[0].exhaustion == pytest.approx(1e9 / 4e6 * 60 - 1800, rel=0.25)


def test_contexts_that_stay_referenced_are_named_first():
    worker = Watched(leak_window=WINDOW)

    def serve(age):
        worker.figures("unattributed", GPU, used=GIB + age * 30 * MIB)
        worker.figures("tensorrt", used=age * 30 * MIB, engines=1, contexts=age)

    assert worker.run(70, serve).subjects("memory_leak") == ["contexts", "tensorrt", "unattributed"]
    assert "live contexts an hour" in worker.results["memory_leak"].blockers[0].problem
    assert worker.judge.leaks[0].rate == pytest.approx(1, rel=0.05)


def test_a_rising_total_over_level_pools_is_unattributed_and_a_rising_mark_or_neighbour_is_nothing():
    worker = Watched(leak_window=WINDOW)

    def grow(age):
        worker.figures("pool", GPU, used=4096, reserved=0, used_high=age * GIB, reserved_high=age * GIB)
        worker.figures("process", GPU, used=GIB + age * MIB)
        worker.figures("unattributed", GPU, used=GIB + age * MIB)
        for shared in ("device", "container", "system"):
            worker.figures(shared, GPU * (shared == "device"), used=GIB + age * 50 * MIB, limit=80 * GIB)

    assert worker.run(130, grow).subjects("memory_leak") == ["unattributed"]


def test_a_container_that_climbs_to_its_limit_is_a_leak_first_and_then_short_of_headroom():
    worker = Watched(leak_window=WINDOW)

    def grow(age):
        worker.figures("host", used=age * 10 * MIB)
        worker.figures("container", used=(100 + age * 10) * MIB, limit=2100 * MIB)
        worker.figures("system", used=8 * GIB, limit=64 * GIB)

    worker.run(100, grow)
    assert worker.judge.leaks[0].exhaustion == pytest.approx(100, rel=0.1)
    assert worker.run(99, grow).trips("memory_leak") < worker.trips("memory_headroom")
    assert worker.subjects("memory_leak") + worker.subjects("memory_headroom") == ["host", "container"]


def test_time_to_exhaustion_counts_a_pools_idle_reserve_and_is_unknown_without_a_limit():
    worker = watch(lambda age: age * MIB, 2)
    assert worker.judge.leaks[0].exhaustion is None
    worker.figures("device", GPU, used=7000 * MIB, limit=8000 * MIB)
    worker.run(5, lambda age: worker.figures("torch", GPU, used=age * MIB, reserved=1125 * MIB))
    assert worker.judge.leaks[0].exhaustion == pytest.approx(2000, rel=0.05)


def test_a_noisy_leak_trips_once_and_clears_within_two_windows_of_its_end():
    rng = random.Random(0)
    worker = watch(lambda age: GIB + (min(age, 8 * WINDOW) + rng.gauss(0, 5)) * MIB, 10)
    assert len(worker.trips("memory_leak")) == 1
    assert (worker.state("memory_leak"), worker.judge.leaks) == ("passing", ())


def test_200_mb_a_day_is_found_in_about_a_day():
    rng = random.Random(0)
    worker = watch(lambda age: 10e9 + 200e6 * age / DAY + rng.uniform(0, 50e6), 54, 1800, 60)
    assert worker.judge.leaks[0].rate == pytest.approx(200e6 / DAY, rel=0.25)


@pytest.mark.parametrize("phase", [0, 0.25, 0.5, 0.75])
def test_a_daily_wave_is_no_leak_once_a_whole_day_has_been_seen(phase):
    rng = random.Random(0)
    busy = [1, 1.05, 0.9, 1.1, 1]

    def used(age):
        days = age / DAY + phase
        return 4 * GIB + GIB * busy[int(days)] * (1 - math.cos(math.tau * days)) + rng.gauss(0, 20 * MIB)

    assert all(age < DAY for age in watch(used, 4 * 48, 1800, 120).trips("memory_leak"))


def test_monday_is_no_leak_after_a_quiet_weekend():
    busy = [1, 1, 0.2, 0.2, 0.2, 1]
    worker = watch(
        lambda age: GIB * (4 + busy[int(age / DAY)] * (1 - math.cos(math.tau * age / DAY))), 286, 1800, 200
    )
    assert max(worker.trips("memory_leak")) < DAY


def test_a_leak_under_a_daily_wave_is_found_once_it_passes_yesterdays_peak():
    worker = watch(
        lambda age: 4 * GIB + GIB * (math.sin(math.tau * age / DAY) + age / DAY), 3 * 48, 1800, 120
    )
    assert any(age > DAY for age in worker.trips("memory_leak"))


def test_a_model_that_was_unloaded_does_not_excuse_a_later_leak():
    worker = watch(lambda age: 20 * GIB if age < 5 * WINDOW else GIB + max(age - 8 * WINDOW, 0) * MIB, 10)
    assert worker.state("memory_leak") == "failing"


def test_gaps_in_a_figure_are_not_zeros_and_do_not_hide_a_leak():
    assert not watch(lambda age: math.nan if age < 50 or age % 40 < 15 else GIB, 6).tripped()
    assert watch(lambda age: math.nan if age % 20 < 4 else GIB + age * MIB, 2).tripped() == {"memory_leak"}


def test_a_figure_that_is_gone_takes_its_leak_with_it():
    worker = watch(lambda age: GIB + age * MIB if age < 2 * WINDOW else math.nan, 4)
    assert [state for state, _ in worker.changes["memory_leak"]] == ["unknown", "failing", "unknown"]


def test_a_leak_does_not_pass_because_its_source_can_no_longer_be_read():
    worker = Watched(leak_window=WINDOW)
    worker.figures("host", "", used=GIB)
    worker.run(2 * WINDOW, lambda age: worker.figures("torch", GPU, used=GIB + age * MIB))
    worker.figures("torch", GPU, used=math.nan)
    assert worker.run(5 * WINDOW).state("memory_leak") == "unknown"
    worker.figures("torch", GPU, used=GIB)
    worker.run(2 * WINDOW)
    assert [state for state, _ in worker.changes["memory_leak"]] == [
        "unknown",
        "failing",
        "unknown",
        "passing",
    ]


@pytest.mark.parametrize("pause", [3 * WINDOW, 10**9])
def test_after_a_gap_in_sampling_it_needs_a_new_window(pause):
    worker = watch(lambda age: GIB, 2)
    worker.now += pause
    worker.figures("torch", GPU, used=2 * GIB)
    assert worker.run(WINDOW / 2).state("memory_leak") == "unknown"
    assert worker.run(WINDOW).state("memory_leak") == "passing"
    assert not worker.tripped()


def test_varied_traces_are_judged_rightly_but_for_a_few():
    seeds = range(20_000, 20_100)
    assert sum(gate_finds(leaking(seed)) is None for seed in seeds) <= 2
    assert sum(gate_finds(healthy(seed)) is not None for seed in seeds) <= 2
