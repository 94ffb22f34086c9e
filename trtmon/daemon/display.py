"""Figures and names as people read them, for the page and the terminal alike. Unknown is `?`, never 0."""

from __future__ import annotations

from collections.abc import Sequence

from trtmon.gates.operational import verdicts

UNKNOWN = "?"
_LEAST_RANGE = 0.05  # of a plot's highest value, so that noise does not look like a trend
_MOST_LISTED = 4


def printable(text: str) -> str:
    """Spells out control and direction characters, so that a user's words stay words."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def size(count: float | None) -> str:
    return UNKNOWN if count is None else verdicts.size(count)


def age(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds >= 1:
        return verdicts.duration(seconds)
    if seconds >= 1e-4:
        return f"{_short(seconds * 1e3)} ms"
    return f"{_short(max(seconds, 0.0) * 1e6)} us"


def rate(per_second: float | None) -> str:
    return UNKNOWN if per_second is None else _short(per_second)


def share(part: float | None, whole: float | None) -> str:
    """Neither a few in a million nor all but a few is rounded away."""
    if part is None or not whole:
        return UNKNOWN
    text = f"{min(part / whole, 1.0):.0%}"
    return "<1%" if text == "0%" and part else ">99%" if text == "100%" and part < whole else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: Sequence[object]) -> str:
    rest = len(items) - _MOST_LISTED
    return ", ".join(map(str, items[:_MOST_LISTED])) + (f" and {rest:,} more" if rest > 0 else "")


def heights(history: Sequence[float | None], width: int) -> list[float | None]:
    """At most `width` points from 0 to 1. A stretch with no figure stays a gap."""
    count = min(width, len(history))
    means: list[float | None] = []
    for n in range(count):
        stretch = history[n * len(history) // count : (n + 1) * len(history) // count]
        known = [value for value in stretch if value is not None]
        means.append(sum(known) / len(known) if known else None)
    known = [value for value in means if value is not None]
    low, high = min(known, default=0.0), max(known, default=0.0)
    span = max(high - low, high * _LEAST_RANGE) or 1.0
    bottom = max((low + high - span) / 2, 0.0)  # a level figure is drawn half-way up, unless it is 0
    return [None if value is None else min(max((value - bottom) / span, 0.0), 1.0) for value in means]


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:.1f}" if number >= 1 else f"{number:.2g}"
