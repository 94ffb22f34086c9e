"""`memory_leak`: the troughs of a live figure, or of the engine and context counts, keep rising."""

from __future__ import annotations

from array import array
from dataclasses import dataclass
from math import inf, sqrt

from trtmon.channel.index import Key
from trtmon.gates.operational import trend
from trtmon.gates.operational.capacity import SHARED, Figures, room
from trtmon.gates.operational.history import BUCKETS_PER_WINDOW, GAP, SCALES, SPAN, History
from trtmon.gates.operational.thresholds import Thresholds
from trtmon.gates.operational.verdicts import PASSING, duration, failing, on_gpu, size, unknown
from trtmon.gates.result import Blocker, GateResult

GATE = "memory_leak"
_TOO_SOON = unknown(GATE, "It takes one leak_window of memory figures to tell, with 8 samples or more in it.")
_COUNTS = ("contexts", "engines")
_MAX_FIGURES = 96  # eight GPUs' worth, with room for sources that users add
_RUN = 32  # samples that are held before they are summed up
_PATIENCE = SPAN // 4  # buckets for which a leak must look gone
_LONGEST_GAP = 2 * SPAN * SCALES[-1]  # buckets, after which no history is left

# The most telling first, since one leak shows in every layer that it passes through.
_REMEDIES = {
    "contexts": "Execution contexts are made and kept. Reuse them, or drop every reference to old ones.",
    "engines": "Engines are loaded and kept. Drop every reference to an old engine and to its contexts.",
    "allocators": "Blocks from a TensorRT allocator are never freed. Look for objects that outlive a reload.",
    "tensorrt": "Live contexts need more and more memory. Drop every reference to old ones.",
    "torch_graphs": "Captured graphs pile up. Delete old ones and their outputs, or capture fewer shapes.",
    "graph": "Allocations made in graphs outlive them. Free each one, and destroy old graphs.",
    "torch": "Tensors stay referenced. Find their owner with torch.cuda.memory._record_memory_history().",
    "pool": "Stream-ordered allocations are never freed. Match each cudaMallocAsync with a cudaFreeAsync.",
    "": "Look for what allocates from this source and never frees.",
    "unattributed": "No known pool holds it. Look for cudaMalloc in plugins, and for streams or handles "
    "made per request; `compute-sanitizer --leak-check full` lists allocations.",
    "process": "Look for GPU allocations that are never freed, with `compute-sanitizer --leak-check full`.",
    "host": "Look for a cache or list with no bound, or pinned buffers, with `memray` or `tracemalloc`.",
}
_ORDER = list(_REMEDIES)


@dataclass(frozen=True, slots=True)
class Leak:
    source: str
    gpu_uuid: str
    field: str  # "used" for bytes; "contexts" or "engines" for a count
    rate: float  # per second
    exhaustion: float | None  # seconds until the nearest known limit

    @property
    def subject(self) -> str:
        return self.source if self.field == "used" else self.field


def _advice(leak: Leak) -> str:
    return leak.subject if leak.subject in _REMEDIES else ""  # a source that a user added


def _is_live(key: Key, figures: Figures) -> bool:
    source, gpu, field = key
    if source == "process":  # it includes idle reserve, so it serves only when nothing else is known
        return field == "used" and not any(k[1] == gpu and k[0] not in (source, *SHARED) for k in figures)
    return source not in SHARED and (field == "used" or (source == "tensorrt" and field in _COUNTS))


def _blocker(leak: Leak) -> Blocker:
    hourly = leak.rate * 3600
    growth = size(hourly) if leak.field == "used" else f"{hourly:,.1f} live {leak.field}"
    problem = f"grows by {growth} an hour{on_gpu(leak.gpu_uuid)}"
    if leak.exhaustion is not None:
        problem += f"; memory runs out in about {duration(leak.exhaustion)}"
    return Blocker(leak.subject, problem, _REMEDIES[_advice(leak)])


class _Watch:
    """One figure: its history, and for each scale that shows a leak, the rise and the looks since."""

    __slots__ = ("history", "least", "rises")

    def __init__(self, least: float) -> None:
        self.history = History()
        self.least = least
        self.rises: dict[int, tuple[trend.Rise, int]] = {}

    def look(self, scale: int) -> None:
        lows, levels = self.history.at_scale(scale)
        # A small figure may leak by less, and a long stretch must show more.
        least = min(self.least * sqrt(scale), max(min(lows[-SPAN:], default=0) / 20, self.least / 128))
        rise = trend.find_rise(lows, levels, least)
        if rise and (
            scale in self.rises
            or not trend.is_a_swing(self.history.troughs_before(rise.buckets * scale), rise)
        ):
            self.rises[scale] = (rise, 0)
        elif scale in self.rises:
            rise, doubts = self.rises.pop(scale)
            doubts = 0 if trend.goes_on(lows, rise) else doubts + 1
            if doubts < _PATIENCE:
                self.rises[scale] = (rise, doubts)


class MemoryLeak:
    def __init__(self, thresholds: Thresholds) -> None:
        self.leaks: tuple[Leak, ...] = ()
        self._thresholds = thresholds
        self._width = thresholds.leak_window / BUCKETS_PER_WINDOW
        self._watches: dict[Key, _Watch] = {}
        self._keys: list[Key] = []
        self._samples = array("d")  # a row for each sample, with a column for each of `_keys`
        self._lost: set[Key] = set()  # figures that were leaking, and can no longer be read
        self._closed = 0
        self._closes_at = -inf
        self._result = _TOO_SOON

    def plan(self, figures: Figures) -> None:
        self._sum_up()
        for key in figures:
            if key not in self._watches and len(self._watches) < _MAX_FIGURES and _is_live(key, figures):
                self._watches[key] = _Watch(self._thresholds.leak_min_growth if key[2] == "used" else 1)
        leaking = {(leak.source, leak.gpu_uuid, leak.field) for leak in self.leaks}
        self._lost = (self._lost | leaking) - figures.keys()
        self._keys = [key for key in self._watches if key in figures and _is_live(key, figures)]

    def judge(self, figures: Figures, now: float) -> GateResult:
        if now >= self._closes_at:
            self._close(now)
            self._result = self._verdict(figures)
        self._samples.extend(map(figures.__getitem__, self._keys))
        if len(self._samples) >= _RUN * len(self._keys):
            self._sum_up()
        return self._result

    def _sum_up(self) -> None:
        if self._samples:
            for column, key in enumerate(self._keys):
                self._watches[key].history.add(self._samples[column :: len(self._keys)])
            del self._samples[:]

    def _close(self, now: float) -> None:
        self._sum_up()
        if now - self._closes_at > _LONGEST_GAP * self._width:
            self._watches = {key: _Watch(watch.least) for key, watch in self._watches.items()}
            self._closes_at = now + self._width
            return
        before, passed = self._closed, int((now - self._closes_at) / self._width) + 1
        self._closed += passed
        self._closes_at += passed * self._width
        scales = [scale for scale in SCALES if self._closed // scale > before // scale]
        for watch in self._watches.values():
            for number in range(before + 1, self._closed + 1):
                watch.history.close(number)
            for scale in scales:
                watch.look(scale)

    def _verdict(self, figures: Figures) -> GateResult:
        leaks = []
        for (source, gpu, field), watch in self._watches.items():
            if watch.rises and min(watch.history.fine.lows[-SPAN:]) != GAP:
                scale = min(watch.rises)
                rate = watch.rises[scale][0].slope / (scale * self._width)
                free = room(figures, source, gpu, self._thresholds.memory_budget) if field == "used" else None
                leaks.append(Leak(source, gpu, field, rate, None if free is None else free / rate))
        self.leaks = tuple(sorted(leaks, key=lambda leak: _ORDER.index(_advice(leak))))
        if self.leaks:
            return failing(GATE, [_blocker(leak) for leak in self.leaks])
        if self._lost:
            return unknown(
                GATE, f"{min(self._lost)[0]} was leaking, and cannot be read: see `trtmon doctor`."
            )
        covered = any(trend.is_covered(watch.history.fine.lows) for watch in self._watches.values())
        return PASSING[GATE] if covered else _TOO_SOON
