"""What trtmon's threads publish about TensorRT's objects. They read their records, never the objects."""

from __future__ import annotations

import atexit

from trtmon.worker import process
from trtmon.worker.guard import harmless
from trtmon.worker.memory import Reading, add_source
from trtmon.worker.tensorrt import ledger
from trtmon.worker.tensorrt.borrowers import Borrower
from trtmon.worker.tensorrt.owners import Owner, to_review
from trtmon.worker.tensorrt.tracked import everything


def install() -> None:
    add_source("tensorrt", _engines_and_contexts)
    add_source("allocators", _ledgers)
    atexit.register(_review_all)


def _owners() -> list[Owner]:
    return [each for each in list(everything.values()) if isinstance(each, Owner)]


def tend() -> None:
    ledger.publish_totals()
    for owner in _owners():
        if owner.loans:
            to_review.add(owner)
        elif owner.process is None:
            owner.ticks += 1
            if owner.ticks == 2:  # not used yet, and by now `watch` has had time to name it
                owner.define_series()


@harmless
def _review_all() -> None:
    for owner in _owners():
        if owner.process is process.current():
            owner.review()


def _engines_and_contexts() -> Reading:
    borrowers = [each for each in list(everything.values()) if isinstance(each, Borrower)]
    sizes = [each.engine.context_bytes for each in borrowers if each.engine]
    return Reading(
        used=sum(sizes), contexts=len(sizes), engines=sum(each.kind == "engine" for each in borrowers)
    )


def _ledgers() -> Reading | None:
    totals = list(ledger.totals.values())
    return Reading(used=sum(each.bytes for each in totals)) if totals else None
