"""A callback object's life, latched as evidence: who borrows it, what went wrong, and how it was released."""

from __future__ import annotations

from ctypes import c_ssize_t
from gc import callbacks as gc_callbacks
from sys import is_finalizing

from trtmon.channel import events
from trtmon.channel.interfaces import CLOSURE_FAMILIES, REASONS
from trtmon.channel.layout import Kind
from trtmon.worker import process
from trtmon.worker.guard import harmless
from trtmon.worker.tensorrt import classes, ledger
from trtmon.worker.tensorrt.tracked import Tracked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from trtmon.channel.interfaces import Interface
    from trtmon.worker.tensorrt.borrowers import Borrower

_ALLOCATORS = ("gpu_allocator", "gpu_async_allocator", "output_allocator")

# Owners to look at when the application next enters TensorRT. trtmon's threads must not touch them: one
# could be left holding the last reference, and run their destructors.
to_review: set[Owner] = set()
lent: set[Owner] = set()
unused: set[Owner] = set()  # made, but neither lent nor called yet


class Loan:
    """TensorRT holds a pointer to `owner`, which `setter` gave it at `where`."""

    def __init__(self, owner: Owner, setter: str, where: str, borrower: str) -> None:
        self.owner = owner
        self.facts = setter, where, borrower
        owner.announce()
        self._process = owner.process
        owner.loans.add(self)
        owner.exposed = True
        owner.record(events.ATTACHED, *self.facts)
        lent.add(owner)
        to_review.add(owner)

    def end(self) -> None:
        self.owner.loans.discard(self)
        if not self.owner.loans:
            lent.discard(self.owner)
            self.owner.forget_sites()  # TensorRT may keep it alive, unused, for as long as the borrower lives
        if self._process is process.current() and not self.owner.released:
            self.owner.record(events.DETACHED, *self.facts)


class Owner(Tracked):
    def __init__(
        self,
        subject: object,
        base: type,
        interface: Interface,
        instrument: Callable[[], set[str]],
        *,
        late: bool,
    ) -> None:
        super().__init__(subject, type(subject).__name__)
        self.cls = type(subject)
        self.base = base
        self.interface = interface
        self.family = interface.family
        self.late = late  # its earlier life is unknown
        self.exposed = late  # TensorRT has, or may have, been given it
        self.inherited = False  # a parent process gave it to TensorRT
        self.has_other_blocks = late  # besides temporary storage: an engine's, or the application's own
        self.inspecting = False  # each call of the present enqueue is asked who made it
        self.proved = self.finalised = self.released = False
        self.process: process.Process | None = None  # the one in which it has been announced
        self.loans: set[Loan] = set()
        self.enqueues: list[tuple[int, Borrower]] = []  # those that use it now, by thread
        self.enqueues_begun = self.blocks_before_enqueues = 0
        self.ledger = ledger.Ledger(frees=self.family.startswith("gpu"))
        self.buffers = ledger.OutputBuffers(self.ledger)
        self.instrument = instrument  # patches the class, and names the methods that the user has overridden
        self.methods = instrument()
        self._life: dict[tuple[str, str, str, str], int] = {}
        unused.add(self)

    def define_series(self) -> None:
        for method in self.interface.methods:
            if method.name in self.methods:
                process.current().series.get(self.family, self.name, method.name, REASONS[method.contract])

    def announce(self) -> None:
        """Publish what is known, at its first use. That is late enough for `watch` to have named it."""
        previous, self.process = self.process, process.current()
        if previous is self.process:
            return
        unused.discard(self)
        if previous is not None:  # in a forked child, whose evidence starts here
            self.inherited, self.late, self.proved, self._life = self.exposed, True, False, {}
        self.methods = self.instrument()
        self._open_books()
        self.record(events.REGISTERED, "", classes.where(self.cls), self.interface.base)
        if self.late:
            self.record(events.LATE)
        self._judge_design()
        self.review()
        super().announce()

    def rename(self, name: str) -> None:
        old = self.name
        super().rename(name)
        if self.process is process.current():
            for facts, count in self._life.copy().items():
                self.process.segment.add(Kind.EVIDENCE, (self.family, old, *facts), -count)
                self.process.segment.add(Kind.EVIDENCE, (self.family, name, *facts), count)
            self._open_books()

    def record(self, event: str, method: str = "", where: str = "", detail: str = "") -> None:
        if self.family in CLOSURE_FAMILIES:
            facts = event, method, where, detail
            process.current().segment.add(Kind.EVIDENCE, (self.family, self.name, *facts))
            if event in events.LIFE:
                self._life.setdefault(facts, 0)
                self._life[facts] += 1

    def record_once(self, event: str, method: str = "", where: str = "", detail: str = "") -> None:
        if (event, method, where, detail) not in self._life:
            self.record(event, method, where, detail)
            self._life.setdefault((event, method, where, detail), 1)

    def review(self) -> None:
        """Look for methods that have been replaced, and ask the next call who made it."""
        attributes = getattr(self.subject(), "__dict__", {})
        for method in self.interface.methods:
            name = method.name
            if name in attributes or (name in self.methods and not classes.is_instrumented(self.cls, name)):
                function = attributes.get(name) or classes.lookup(self.cls, name)
                self.record_once(events.REPLACED_METHOD, name, classes.where(function))
        if self.inspecting or not self.proved:
            for _, site in self.sites:
                site.probe()

    def collected(self) -> None:
        # The cycle collector clears weak references first. Finalisers are still to come, this object's or its
        # holder's, and may detach it or free its blocks. Only then does the object have references left.
        if c_ssize_t.from_address(self.key).value:
            _doomed.append(self)
            if _after_collection not in gc_callbacks:
                gc_callbacks.append(_after_collection)
        else:
            self.release()

    def release(self) -> None:
        super().collected()
        for owners in (to_review, lent, unused):
            owners.discard(self)
        self.released = True
        if self.process is process.current():
            self._judge_release()
            self.ledger.count_in(ledger.Totals())

    def _open_books(self) -> None:
        self.define_series()
        if self.family in _ALLOCATORS:
            self.ledger.count_in(ledger.totals.setdefault((self.family, self.name), ledger.Totals()))

    def _judge_design(self) -> None:
        served = {*self.methods, *getattr(self.subject(), "__dict__", ())}
        for method in self.interface.methods:
            if method.required:
                name = method.unless if method.unless in served else method.name
                self.record(events.REQUIRES, name)
                if name not in served:
                    self.record_once(events.MISSING_METHOD, name, classes.where(self.cls))
        for ignored, method in zip(self.interface.ignored, self.interface.methods, strict=False):
            if method.name not in served and (function := classes.overridden(self.cls, self.base, ignored)):
                self.record_once(events.IGNORED_METHOD, ignored, classes.where(function), method.name)

    def _judge_release(self) -> None:
        leaks = self.family != "output_allocator" and bool(self.ledger.blocks)
        if is_finalizing() and (leaks or self.loans):
            return  # at exit, objects go in any order, and TensorRT frees late or never
        for loan in list(self.loans):
            self.record(events.RELEASED_ATTACHED, *loan.facts)
        if leaks and not self.loans:  # a borrower's blocks are not a leak
            self.record(events.LEAK_AT_RELEASE, "", classes.where(self.cls))
        self.record(events.RELEASED)


_doomed: list[Owner] = []


@harmless
def _after_collection(phase: str, _: object) -> None:
    if phase == "stop":
        if gc_callbacks[-1] is _after_collection:  # else the collector would skip the next callback
            gc_callbacks.pop()
        while _doomed:
            _doomed.pop().release()
