"""What goes wrong in each simulated workload, and the thresholds that catch it within half a minute."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

SETTINGS = {"interval": "250ms", "stuck_after": "5s", "failure_window": "5s", "leak_window": "10s"}

_TROUBLE_STARTS = 3.0
# Long enough for the default thresholds too, and for an alert to fire and then resolve.
_HANG, _HANG_EVERY = 120.0, 300.0


class Story(NamedTuple):
    """Its methods take the worker's age in seconds."""

    plot: str
    gate: str = ""  # the one that catches it
    leak_rate: int = 0  # bytes per second
    hangs: bool = False
    raises: bool = False
    lifetime: float = inf

    def hang(self, age: float) -> float:
        """For how much longer the GPU does not answer."""
        if not self.hangs or age < _TROUBLE_STARTS:
            return 0.0
        return max(_HANG - (age - _TROUBLE_STARTS) % _HANG_EVERY, 0.0)

    def output(self, age: float) -> str:
        """The name of the model's output. Its allocator knows only the first."""
        return "scores" if self.raises and age >= _TROUBLE_STARTS else "logits"


STORIES = {
    "simulated-healthy": Story("serves requests"),
    "simulated-leak": Story("keeps tensors until its GPU is full", "memory_leak", leak_rate=6 << 20),
    "simulated-hang": Story("waits on its GPU for 2 min in every 5", "stuck_call", hangs=True),
    "simulated-raise": Story("has an output allocator that raises", "call_failures", raises=True),
    "simulated-batch": Story("ends after 20 s, and starts again", lifetime=20.0),
}
