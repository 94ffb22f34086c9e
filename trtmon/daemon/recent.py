"""Rates and latency quantiles for views, from the difference between two copies of a segment."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, islice, repeat
from operator import add, sub
from typing import NamedTuple

from trtmon.channel.layout import bounds_of
from trtmon.daemon.status import CallStatus
from trtmon.daemon.watched import Watched


class Recent(NamedTuple):
    """A series' status without its quantiles, and the buckets that they will come from."""

    status: CallStatus
    lately: Sequence[float]
    ever: Sequence[float]


def quantile(share: float, cumulative: Sequence[float], bounds: Sequence[float]) -> float | None:
    """As Prometheus's `histogram_quantile`: linear within a bucket, and at most the last bound."""
    rank = share * cumulative[-1]
    if not rank:
        return None
    n = bisect_left(cumulative, rank)
    if n == len(bounds):
        return bounds[-1]
    low, below = (bounds[n - 1], cumulative[n - 1]) if n else (0.0, 0.0)
    return low + (bounds[n] - low) * (rank - below) / (cumulative[n] - below)


def recent_calls(worker: Watched, now: float) -> list[Recent]:
    snapshot = worker.snapshot
    then, data = worker.history.earlier
    elapsed = now - then if worker.history.has_rates else None
    # Series are only appended, so the earlier counts are in the same order. A later series had zeros.
    words = chain(memoryview(data).cast("d"), repeat(0.0))
    before = [
        list(islice(words, series.failures.stop - series.buckets.start)) for series in snapshot.index.series
    ]
    found = []
    for calls in snapshot.calls:
        counts = before[snapshot.index.positions[calls.family, calls.owner, calls.method]]
        lately = list(map(sub, calls.buckets, counts))
        if min(lately) < 0:  # the segment was rewritten
            lately = [0.0] * len(lately)
        failed = max(calls.failed - sum(counts[len(lately) :]), 0.0)
        status = CallStatus(
            family=calls.family,
            owner=calls.owner,
            method=calls.method,
            finished=calls.finished,
            failures={reason: count for reason, count in calls.failures.items() if count},
            rate=sum(lately) / elapsed if elapsed else None,
            failure_rate=failed / elapsed if elapsed else None,
            p50=None,
            p90=None,
            p99=None,
            in_flight=calls.in_flight,
            peak=calls.peak,
            oldest_age=None if calls.oldest_start is None else max(now - calls.oldest_start, 0.0),
            last_error=calls.last_error,
        )
        found.append(Recent(status, lately, calls.buckets))
    return found


def with_quantiles(recent: Recent) -> CallStatus:
    status = recent.status
    cumulative = list(accumulate(recent.lately if any(recent.lately) else recent.ever))
    bounds = bounds_of(status["family"])
    status["p50"], status["p90"], status["p99"] = (quantile(q, cumulative, bounds) for q in (0.5, 0.9, 0.99))
    return status


def combined(one: Recent, other: Recent) -> Recent:
    """One series of two workers. The peak is the larger one, since theirs need not have coincided."""
    a, b = one.status, other.status
    status = a.copy()
    status["finished"] += b["finished"]
    status["in_flight"] += b["in_flight"]
    status["peak"] = max(a["peak"], b["peak"])
    status["last_error"] = a["last_error"] or b["last_error"]
    status["failures"] = (
        dict(Counter(a["failures"]) + Counter(b["failures"])) if b["failures"] else a["failures"]
    )
    status["rate"] = _either(add, a["rate"], b["rate"])
    status["failure_rate"] = _either(add, a["failure_rate"], b["failure_rate"])
    status["oldest_age"] = _either(max, a["oldest_age"], b["oldest_age"])
    return Recent(status, list(map(add, one.lately, other.lately)), list(map(add, one.ever, other.ever)))


def _either(combine: Callable[[float, float], float], a: float | None, b: float | None) -> float | None:
    return b if a is None else a if b is None else combine(a, b)
