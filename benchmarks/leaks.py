"""The leak gate beside Prometheus's usual `predict_linear` rule, on the same seeded traces.

    python -m benchmarks.leaks [--traces 2000] [--first-seed 9000000]

The gate was tuned on seeds below 3,000,000, and the rule is tuned here on the first of those.
Nothing is timed, so it uses every core.
"""

import argparse
import itertools
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import quantiles

import numpy as np

from benchmarks.leak_traces import healthy, leaking
from trtmon.gates.operational import Thresholds
from trtmon.gates.operational.history import SCALES
from trtmon.gates.operational.memory_leak import MemoryLeak

TUNING_SEEDS = range(300)
# predict_linear(used[range], horizon) > limit, for a while: each in windows, and again at each longer scale.
RULES = list(itertools.product((0.25, 0.5, 1, 1.5), (8, 48, 240, 1000, 5000), (0, 0.5, 1, 1.5, 1.75)))
FIGURE = ("torch", "GPU-0", "used")


def gate_finds(trace):
    """The first leak that the gate reports, counting from the true leak's start if there is one."""
    gate = MemoryLeak(Thresholds(leak_window=trace.window))
    gate.plan({FIGURE: 0.0})
    for at, value in zip(trace.times, trace.values, strict=True):
        if gate.judge({FIGURE: value}, at).blockers and at >= (trace.begins or 0):
            return gate.leaks[0]
    return None


def rules_fire(trace, rules):
    """Whether each rule fires. It sees every sample, and waits for a whole range of them."""
    values = np.array(trace.values) - trace.values[0]
    index = np.arange(len(values))
    per_window = round(trace.window * (len(values) - 1) / (trace.times[-1] - trace.times[0]))
    sums, moments = (np.concatenate(([0], np.cumsum(terms))) for terms in (values, values * index))
    counted = np.array(trace.times) >= (trace.begins or 0)
    fired, fits = np.zeros(len(rules), bool), {}
    for scale, (n, (span, horizon, wait)) in itertools.product(SCALES, enumerate(rules)):
        size = max(round(span * scale * per_window), 2)
        if size > len(values):
            continue
        if size not in fits:
            total, middle = sums[size:] - sums[:-size], index[size - 1 :] - (size - 1) / 2
            slope = (moments[size:] - moments[:-size] - middle * total) / (size * (size**2 - 1) / 12)
            fits[size] = total / size + slope * (size - 1) / 2, slope
        level, slope = fits[size]
        over = level + slope * horizon * scale * per_window > trace.limit - trace.values[0]
        steps = index[: len(over)]
        held = steps - np.maximum.accumulate(np.where(over, -1, steps))
        fired[n] |= np.any((held > wait * scale * per_window) & counted[size - 1 :])
    return fired


def rule_errors(seed):
    return 1 + rules_fire(healthy(seed), RULES) - rules_fire(leaking(seed), RULES)


def outcome(make, rule, seed):
    """The trace's kind and true rate, the gate's leak, and whether the rule fired."""
    trace = make(seed)
    return trace.kind, trace.rate, gate_finds(trace), bool(rules_fire(trace, [rule])[0])


def report(title, outcomes):
    total, gate, peer, errors = Counter(), Counter(), Counter(), []
    for name, rate, leak, fired in outcomes:
        for kind in (name, "all"):
            total[kind] += 1
            gate[kind] += leak is not None
            peer[kind] += fired
        if leak and rate:
            errors.append(abs(leak.rate / rate - 1))
    print(f"\n{title:36}{'traces':>8}{'trtmon':>10}{'predict_linear':>16}")
    for kind in sorted(total, key=lambda kind: (kind == "all", kind)):
        count = total[kind]
        print(f"{kind:36}{count:8}{gate[kind] / count:10.2%}{peer[kind] / count:16.2%}")
    if errors:
        deciles = quantiles(errors, n=10)
        print(f"error of the first reported rate: median {deciles[4]:.0%}, 90th percentile {deciles[8]:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--traces", type=int, default=2000, help="how many of each: leaking and healthy")
    parser.add_argument("--first-seed", type=int, default=9_000_000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.traces)
    with ProcessPoolExecutor() as pool:
        rule = RULES[int(np.argmin(sum(pool.map(rule_errors, TUNING_SEEDS, chunksize=20))))]
        print("best of {} rules, in windows: range {}, horizon {}, for {}".format(len(RULES), *rule))
        for title, make in (("leaks found within two windows", leaking), ("false alarms", healthy)):
            report(title, pool.map(partial(outcome, make, rule), seeds, chunksize=20))


if __name__ == "__main__":
    main()
