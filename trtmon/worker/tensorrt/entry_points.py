"""Counts the calls into TensorRT, and keeps track of the engines and contexts that they make."""

from __future__ import annotations

from trtmon.channel.interfaces import ENTRY_POINTS
from trtmon.worker import process
from trtmon.worker.memory import note_current_device
from trtmon.worker.tensorrt.borrowers import KINDS, Borrower, borrower_of, kind_of_class
from trtmon.worker.tensorrt.callbacks import owner_of
from trtmon.worker.tensorrt.caller import ENTRY_POINT
from trtmon.worker.tensorrt.owners import Owner, to_review
from trtmon.worker.wrappers import Hooks, Site, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from trtmon.channel.series import SeriesWriter

_EXECUTE = Hooks(
    before="used = ()\nif site.to_review: site.review()\n"
    "if site.borrower.allocators: used = site.borrower.enqueuing()",
    after="if used: site.borrower.enqueued(used)\nif not result: series.fail('false')",
    undo="site.borrower.enqueued(used)",
)
_MAKE = Hooks(before="site.making((*args, *kwargs.values()))", after="site.made(result)")
_GPU_ALLOCATOR = ("gpu_allocator", "")


def _reasons(method: str) -> tuple[str, ...]:
    return ("false",) if ENTRY_POINTS[method][1] == "execute" or method.endswith("_to_stream") else ("null",)


class _EntrySite(Site):
    def __init__(self, series: SeriesWriter, borrower: Borrower) -> None:
        super().__init__(series, borrower.subject)
        self.borrower = borrower
        self.to_review: set[Owner] = to_review

    def review(self) -> None:
        while to_review:
            try:
                owner = to_review.pop()
            except KeyError:  # another thread took the last
                return
            if owner.process is process.current():
                owner.review()

    def making(self, arguments: tuple[Any, ...]) -> None:
        # A stream reader or writer is lent for this call only.
        for owner in filter(None, map(owner_of, arguments)):
            owner.announce()
            owner.exposed, owner.inherited = True, False
            to_review.add(owner)
        self.review()

    def made(self, result: Any) -> None:
        if result is None or result is False:
            self.series.fail("null" if result is None else "false")
        elif (made := borrower_of(result, self.borrower)) is not None:
            note_current_device()
            # An engine goes on using its maker's allocator, even if a builder then lets go of it.
            if made.kind == "engine" and (loan := self.borrower.loans.get(_GPU_ALLOCATOR)):
                made.borrow(_GPU_ALLOCATOR, loan.owner, loan.facts[1])


def hook(trt: ModuleType) -> None:
    for name, kind in KINDS.items():
        if hasattr(trt, name):  # the lean and dispatch flavours have no builder
            kind_of_class[getattr(trt, name)] = kind
    for method, (name, work) in ENTRY_POINTS.items():
        if hasattr(cls := getattr(trt, name, None), method):
            _hook_method(cls, method, _EXECUTE if work == "execute" else _MAKE)


def _hook_method(cls: Any, method: str, hooks: Hooks) -> None:
    sites: dict[int, Site] = {}

    def admit(subject: object) -> Site | None:
        if (borrower := borrower_of(subject)) is None:
            return None
        series = process.working_series("tensorrt", borrower.label, method, _reasons(method))
        return borrower.remember(sites, _EntrySite(series, borrower))

    setattr(cls, method, wrap(getattr(cls, method), sites, admit, hooks, arity=0, name=ENTRY_POINT))
