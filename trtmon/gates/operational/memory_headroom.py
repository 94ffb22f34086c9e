"""`memory_headroom`: the device, the container, a budget or any source with a limit is nearly used up."""

from __future__ import annotations

from math import inf

from trtmon.channel.index import Key
from trtmon.gates.operational.capacity import BUDGET, Figures, held_on_gpus
from trtmon.gates.operational.thresholds import Thresholds
from trtmon.gates.operational.verdicts import CONFIRMING_SAMPLES, PASSING, failing, on_gpu, size, unknown
from trtmon.gates.result import Blocker, GateResult

GATE = "memory_headroom"
_NO_LIMIT = unknown(GATE, "No memory limit is known: run `trtmon doctor`, or set memory_budget.")
_TOO_SOON = unknown(GATE, "Memory is nearly full, but has not been watched long enough to see if it grows.")

# Shares of the limit.
_GROWTH = 0.001
_RELIEF = 0.01

_REMEDIES = {
    "device": "See which source or other process holds the GPU. Trim idle reserve, or lower the batch size.",
    "container": "Raise the container's memory limit or restart the worker, before the kernel kills it.",
    "system": "The machine's memory is nearly gone. Stop other processes, or restart the worker.",
    BUDGET: "See which source has grown. Trim idle reserve, lower the batch size, or raise memory_budget.",
}
_USERS_SOURCE = "This source is near the limit that it reports. Free some of it, or raise that limit."


class _Gauge:
    """One limit. Growth means a new peak, so that noise under an old peak is none."""

    __slots__ = ("failing", "grew_at", "near_peak_at", "peak", "since", "tight_at", "tight_for")

    def __init__(self, share: float, now: float) -> None:
        self.peak = share
        self.since = self.near_peak_at = now
        self.grew_at = self.tight_at = -inf
        self.tight_for = 0
        self.failing = False

    def update(self, share: float, now: float, limits: Thresholds) -> None:
        window = limits.leak_window
        if share > self.peak + _GROWTH:
            self.peak, self.grew_at = share, now
        if share > self.peak - _RELIEF:
            self.near_peak_at = now
        elif now - self.near_peak_at > window:
            self.peak, self.near_peak_at = share, now
        bar = limits.headroom_full_share
        if now - self.grew_at <= window and limits.headroom_share < bar:
            bar = limits.headroom_share
        if share >= bar - _RELIEF * self.failing:
            self.tight_at = now
            self.tight_for += 1
            self.failing = self.failing or self.tight_for >= CONFIRMING_SAMPLES
        else:
            self.tight_for = 0
            self.failing = self.failing and now - self.tight_at < window / 30


class MemoryHeadroom:
    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._limits: list[tuple[Key, Key]] = []
        self._gauges: dict[Key, _Gauge] = {}

    def plan(self, figures: Figures) -> None:
        limits = [key for key in figures if key[2] == "limit"]
        # Only where the GPU reports no memory of its own, as on Jetson, does it use the machine's.
        if any(key[0] == "device" for key in limits):
            limits = [key for key in limits if key[0] != "system"]
        pairs = (((*limit[:2], "used"), limit) for limit in limits)
        self._limits = [(used, limit) for used, limit in pairs if used in figures]

    def judge(self, figures: Figures, now: float) -> GateResult:
        thresholds, gauges = self._thresholds, self._gauges
        readings = [(key, figures[key], figures[limit]) for key, limit in self._limits]
        if budget := thresholds.memory_budget:
            readings += [((BUDGET, gpu), held, budget) for gpu, held in held_on_gpus(figures).items()]
        result, found = _NO_LIMIT, []
        for key, used, limit in readings:
            if not limit:
                continue
            share = used / limit
            gauge = gauges.get(key) or gauges.setdefault(key, _Gauge(share, now))
            gauge.update(share, now, thresholds)
            if gauge.failing:
                problem = f"{share:.1%} of {size(limit)} is in use{on_gpu(key[1])}"
                found.append((share, Blocker(key[0], problem, _REMEDIES.get(key[0], _USERS_SOURCE))))
            elif gauge.tight_for or (
                share >= thresholds.headroom_share and now - gauge.since < thresholds.leak_window
            ):
                result = _TOO_SOON
            elif result is _NO_LIMIT:
                result = PASSING[GATE]
        if found:
            return failing(GATE, [blocker for _, blocker in sorted(found, key=lambda pair: -pair[0])])
        return result
