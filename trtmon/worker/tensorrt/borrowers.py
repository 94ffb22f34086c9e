"""Runtimes, builders, engines and contexts: they borrow callback owners and hold device memory."""

from __future__ import annotations

from _thread import get_ident

from trtmon.channel import events
from trtmon.worker.guard import calling_line
from trtmon.worker.tensorrt.owners import Loan, Owner, to_review
from trtmon.worker.tensorrt.tracked import Tracked, everything, forget_all_sites

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

KINDS = {"Runtime": "runtime", "Builder": "builder", "ICudaEngine": "engine", "IExecutionContext": "context"}

kind_of_class: dict[type, str] = {}  # filled for each flavour of TensorRT
live: set[Borrower] = set()  # every live one


class Borrower(Tracked):
    def __init__(self, subject: Any, kind: str, engine: Borrower | None) -> None:
        super().__init__(subject, str(subject.name) if kind == "engine" else kind.title())
        self.kind = kind
        self.engine = engine
        self.named = False
        self.loans: dict[tuple[str, str], Loan] = {}  # by setter and tensor
        self.allocators: tuple[tuple[Owner, bool], ...] = ()  # those an enqueue uses, and whether for scratch
        self.context_bytes = _context_bytes(subject) if kind == "engine" else 0
        # A replaced output allocator still holds its buffers, and TensorRT keeps it alive with the context.
        self._outputs: set[Owner] = set()

    def register(self) -> Tracked:
        if (standing := super().register()) is self:
            live.add(self)
        return standing

    @property
    def label(self) -> str:
        """A context goes by its engine's name, unless it has been given its own."""
        return self.engine.name if self.engine and not self.named else self.name

    def rename(self, name: str) -> None:
        self.name, self.named = name, True
        forget_all_sites()

    def borrow(self, key: tuple[str, str], owner: Owner | None, where: str) -> None:
        """What a setter has done. Setting the same owner again, as some do for each request, is nothing."""
        old = self.loans.get(key)
        if (old and old.owner) is owner:
            return
        if owner is None:
            del self.loans[key]
        else:
            self.loans[key] = Loan(owner, key[0], where, self.kind)
            if owner.family == "output_allocator":
                self._outputs.add(owner)
        used = ("temporary_allocator", "set_output_allocator")
        loans = self.loans.copy().items()
        self.allocators = tuple({(loan.owner, name == used[0]) for (name, _), loan in loans if name in used})
        if old:
            self._give_back(old)

    def enqueuing(self) -> tuple[tuple[Owner, bool], ...]:
        """Returns the allocators, to be passed to `enqueued`."""
        allocators, this = self.allocators, (get_ident(), self)
        for owner, _ in allocators:
            owner.enqueues.append(this)
            owner.enqueues_begun += 1
            if len(owner.enqueues) == 1:
                owner.blocks_before_enqueues = len(owner.ledger.blocks)
        return allocators

    def enqueued(self, allocators: tuple[tuple[Owner, bool], ...]) -> None:
        for owner, is_temporary in allocators:
            owner.enqueues.remove((get_ident(), self))
            if is_temporary and not owner.has_other_blocks:
                inspected, owner.inspecting, begun = owner.inspecting, False, owner.enqueues_begun
                kept = not owner.enqueues and len(owner.ledger.blocks) > owner.blocks_before_enqueues
                if kept and owner.enqueues_begun == begun:  # else they may be the next enqueue's blocks
                    if inspected:
                        owner.record(events.TEMPORARY_KEPT, "temporary_allocator", calling_line())
                    owner.inspecting = True  # the application may have taken them: watch the next enqueue
                    to_review.add(owner)

    def collected(self) -> None:
        super().collected()
        live.discard(self)
        self.allocators = ()
        while self.loans:
            self._give_back(self.loans.popitem()[1])
        while self._outputs:
            self._outputs.pop().buffers.drop(self)

    def _give_back(self, loan: Loan) -> None:
        loan.owner.review()
        loan.end()


def _context_bytes(engine: Any) -> int:
    """An upper bound on each context's device memory. The older name warns wherever the newer one exists."""
    newer = hasattr(type(engine), "device_memory_size_v2")
    return int(engine.device_memory_size_v2 if newer else engine.device_memory_size)


def borrower_of(subject: Any, engine: Borrower | None = None) -> Borrower | None:
    """The record of one of TensorRT's objects, which is made if there is none. None for anything else."""
    borrower = everything.get(id(subject))
    if borrower is None:
        kind = next((kind_of_class[each] for each in type(subject).__mro__ if each in kind_of_class), None)
        if kind == "context" and engine is None:
            engine = borrower_of(subject.engine)
        if kind is not None:
            borrower = Borrower(subject, kind, engine if kind == "context" else None).register()
    return borrower if isinstance(borrower, Borrower) else None
