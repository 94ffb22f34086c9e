"""Loads and builds: the calls that rightly take minutes, and during which other rules bend."""

from __future__ import annotations

from trtmon.channel.interfaces import ENTRY_POINTS
from trtmon.channel.snapshot import InFlight

LONG_WORK = {method: kind for method, (_, kind) in ENTRY_POINTS.items() if kind != "execute"}


def long_work(call: InFlight) -> str | None:
    """Either "load", "build" or None."""
    return LONG_WORK.get(call.method) if call.family == "tensorrt" else None
