"""The counters that are summed per workload, and where a segment keeps its share of them.

A counter's key is its kind and then its labels' values. Its value is a list: for `calls`, the seconds and
then each bucket; for the other kinds, one number.
"""

from __future__ import annotations

from collections.abc import Iterator

from trtmon.channel import events
from trtmon.channel.index import Index, Key
from trtmon.channel.layout import OTHER, SEVERITIES, Series, bounds_of
from trtmon.channel.snapshot import Snapshot

_CALL = ("workload", "family", "owner", "method")
LABELS = {
    "calls": _CALL,
    "failures": (*_CALL, "reason"),
    "violations": ("workload", "family", "owner", "kind"),
    "logs": ("workload", "owner", "severity"),
    "exits": ("workload", "reason", "busy"),
    "trips": ("workload", "gate"),
}
# These the daemon counts itself. They have a limit of their own, so that calls cannot crowd them out.
OWN_KINDS = ("exits", "trips")


def width_of(key: Key) -> int:
    """How many numbers a counter holds. Raises LookupError for a key that is not one."""
    if len(key) != 1 + len(LABELS[key[0]]):
        raise LookupError(f"{key} has the wrong labels")
    return len(bounds_of(key[2])) + 2 if key[0] == "calls" else 1


def series_of(key: Key) -> int:
    """How many Prometheus series a counter takes. Calls also have `_count` and `_total`."""
    return width_of(key) + 2 * (key[0] == "calls")


def has_used_last_resort(snapshot: Snapshot) -> bool:
    """Every segment has a series for what fits nowhere else. Until it is used, it would be noise."""
    series = snapshot.index.series
    return bool(series and series[0].family == OTHER and snapshot.words[series[0].start + Series.PEAK])


def counter_words(index: Index, last_resort: bool) -> Iterator[tuple[Key, range]]:
    """Each counter in a segment, with its words. Several violations can share a key."""
    workload = index.workload
    for series in index.series:
        if last_resort or series is not index.series[0] or series.family != OTHER:
            names = (workload, series.family, series.owner, series.method)
            yield ("calls", *names), range(series.start + Series.SECONDS, series.buckets.stop)
            for reason, at in zip(series.reasons, series.failures, strict=True):
                yield ("failures", *names, reason), range(at, at + 1)
    for owner, first in index.logs.items():
        for at, severity in enumerate(SEVERITIES, first):
            yield ("logs", workload, owner, severity), range(at, at + 1)
    for (family, owner, event, *_), at in index.evidence.items():
        if event not in events.LIFE:
            yield ("violations", workload, family, owner, event), range(at, at + 1)
