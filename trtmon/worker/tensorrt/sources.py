"""What trtmon's threads publish about TensorRT's objects. They read their records, never the objects."""

from __future__ import annotations

import atexit

from trtmon.worker import process
from trtmon.worker.guard import harmless
from trtmon.worker.memory import Reading, add_source
from trtmon.worker.tensorrt import ledger
from trtmon.worker.tensorrt.borrowers import live
from trtmon.worker.tensorrt.owners import Owner, lent, to_review, unused
from trtmon.worker.tensorrt.tracked import everything

_unused_at_last_beat: set[Owner] = set()


def install() -> None:
    add_source("tensorrt", _engines_and_contexts)
    add_source("allocators", _ledgers)
    atexit.register(_review_all)


def tend() -> None:
    ledger.publish_totals()
    to_review.update(lent)
    # An owner that is still unused after a whole beat has had time to be named by `watch`.
    for owner in _unused_at_last_beat & unused:
        unused.discard(owner)
        owner.define_series()
    _unused_at_last_beat.clear()
    _unused_at_last_beat.update(unused)


@harmless
def _review_all() -> None:
    for owner in list(everything.values()):
        if isinstance(owner, Owner) and owner.process is process.current():
            owner.review()


def _engines_and_contexts() -> Reading:
    borrowers = list(live)
    sizes = [each.engine.context_bytes for each in borrowers if each.engine]
    return Reading(
        used=sum(sizes), contexts=len(sizes), engines=sum(each.kind == "engine" for each in borrowers)
    )


def _ledgers() -> Reading | None:
    totals = list(ledger.totals.values())
    return Reading(used=sum(each.bytes for each in totals)) if totals else None
