"""Which figures are a worker's own, and how much room is left for them."""

from __future__ import annotations

from collections.abc import Mapping

from trtmon.channel.index import Key

Figures = Mapping[Key, float]

MACHINE_WIDE = ("device", "system")  # the same for every worker that reports them
SHARED = (*MACHINE_WIDE, "container")  # other processes move these too
BUDGET = "budget"


def held_on_gpus(figures: Figures) -> dict[str, float]:
    """The least that this worker holds on each GPU. The sources overlap, so it is the largest of them."""
    held: dict[str, float] = {}
    for (source, gpu, field), value in figures.items():
        if field in ("used", "reserved") and (source == "allocators" or (gpu and source not in SHARED)):
            held[gpu] = max(value, held.get(gpu, 0.0))
    if len(held) > 1:
        held.pop("", None)  # the ledgers name no GPU, and serve only when nothing else is known
    return held


def room(figures: Figures, source: str, gpu: str, budget: int | None) -> float | None:
    """By how many bytes a source can grow before it meets its nearest limit, if any is known."""
    idle = max(figures.get((source, gpu, "reserved"), 0.0) - figures.get((source, gpu, "used"), 0.0), 0.0)
    rooms = [_free(figures, source, gpu)]
    if source == "host":
        rooms += [_free(figures, "container", ""), _free(figures, "system", "")]
    elif gpu or source in ("tensorrt", "allocators"):
        held = held_on_gpus(figures)
        gpus = {gpu} if gpu else {key[1] for key in figures if key[1]} or {""}
        if len(gpus) == 1:
            (only,) = gpus
            outer = [_free(figures, "device", only), budget - held[only] if budget and only in held else None]
            rooms += [free + idle for free in outer if free is not None]
    return min((max(free, 0.0) for free in rooms if free is not None), default=None)


def _free(figures: Figures, source: str, gpu: str) -> float | None:
    limit, used = figures.get((source, gpu, "limit")), figures.get((source, gpu, "used"))
    return limit - used if limit and used is not None else None
