"""What each callback's result means to TensorRT: whether the call failed, and what goes on the ledger.

Results are converted as pybind11 converts them, so that the ledger holds what TensorRT received. The hooks
settle an ordinary call by themselves, and call the site's methods for the rest.
"""

from __future__ import annotations

from _thread import get_ident
from operator import index

from trtmon.channel import events
from trtmon.channel.layout import SEVERITIES, Kind
from trtmon.channel.writer import private_words
from trtmon.worker import process
from trtmon.worker.guard import calling_line, describe, where_raised
from trtmon.worker.tensorrt import caller, classes
from trtmon.worker.tensorrt.ledger import ADDRESS_LIMIT
from trtmon.worker.tensorrt.owners import to_review
from trtmon.worker.wrappers import Hooks, Site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from trtmon.channel.series import SeriesWriter
    from trtmon.worker.tensorrt.owners import Owner

_MAX_TENSORS = 65536


def _hooks(succeeded: str = "True", *, before: str = "", undo: str = "") -> Hooks:
    return Hooks(before=before, undo=undo, after=f"if ({succeeded}) and site.probing: site.witness()")


# These two run for nearly every block, so an ordinary one is entered and taken off without a call.
_ALLOCATED = f"""\
ledger = site.ledger
blocks = ledger.blocks
if type(result) is int and 0 < result < {ADDRESS_LIMIT} and not (a2 and result % a2) and result not in blocks:
    totals = ledger.totals
    totals.bytes = live = totals.bytes + a1
    totals.blocks = count = totals.blocks + 1
    blocks[result] = a1
    if live > totals.peak_bytes or count > totals.peak_blocks: totals.add(0, 0)
    if site.probing: site.witness()
elif site.allocated(result, a1, a2, start) and site.probing: site.witness()"""
# The block comes off before the user's free runs, since another thread may then be handed its address.
_FREEING = """\
size = None
ledger = site.ledger
if (size := ledger.blocks.pop(a1, None)) is None:
    size = site.freeing_unknown(a1)
else:
    totals = ledger.totals
    totals.bytes -= size
    totals.blocks -= 1
    ledger.freed.append(a1)"""

HOOKS = {
    "plain": _hooks(),
    "allocate": Hooks(after=_ALLOCATED),
    "deallocate": _hooks(
        "result is True or site.freed(result, a1, size)", before=_FREEING, undo="site.put_back(a1, size)"
    ),
    "reallocate": _hooks(
        "site.reallocated(result, a1, a2, a3)", before="site.reallocating(a1)", undo="site.stop_moving(a1)"
    ),
    "output": _hooks("site.gave_output(result, a1, a3, a4)"),
    "shape": _hooks("a1 in site.owner.buffers.tensors or site.shape_before_buffer()"),
    "read": _hooks("site.read(result, a1)"),
    "seek": _hooks(f"result or site.fail('false', {events.FAILED_SEEK!r}, result)"),
    "write": _hooks("site.wrote(result, a1)"),
    "log": Hooks(before="severity = a1.__index__()\nsite.severities[severity] += 1.0"),
    "step": _hooks("result is not None or site.fail('none')"),
}


def _address(result: Any) -> int | None:
    """None if TensorRT cannot convert `result`, in which case it receives null."""
    try:
        convertible = hasattr(result, "__int__") or hasattr(result, "__index__")
        address = int(result) if convertible and not isinstance(result, float) else -1
    except (TypeError, ValueError, OverflowError):
        return None
    return address if 0 <= address < ADDRESS_LIMIT else None


class CallbackSite(Site):
    """Its methods that judge a result return whether the call succeeded."""

    def __init__(self, series: SeriesWriter, owner: Owner, method: str) -> None:
        super().__init__(series, owner.subject)
        self.owner = owner
        self.method = method
        self.ledger = owner.ledger
        self.probing = True
        if method == "log":
            words = process.current().segment.record(Kind.LOG, (owner.name,), len(SEVERITIES))
            self.severities = words or private_words(len(SEVERITIES))

    def probe(self) -> None:
        self.probing = True

    def witness(self) -> None:
        """After a successful call, while it matters who makes them."""
        owner = self.owner
        self._is_from_tensorrt()
        if not caller.is_entry_point():
            owner.has_other_blocks |= "deallocate" not in self.method
        elif not owner.proved:
            owner.proved = True
            owner.record(events.PROVED, self.method)
        if (owner.proved and not owner.inspecting) or not caller.tensorrt_is_running():
            self.probing = False
            if owner.exposed and (owner.inspecting or not owner.proved):
                to_review.add(owner)

    def on_exception(self, error: BaseException) -> None:
        where = where_raised(error) or self._where()  # a wrong signature leaves no line in the traceback
        self.series.fail("exception", describe(error, where))
        if self._is_from_tensorrt():
            self.owner.record(events.RAISED, self.method, where, type(error).__name__)

    def fail(self, reason: str, event: str = "", result: object = None) -> bool:
        self.series.fail(reason)
        if self._is_from_tensorrt() and event:
            self.owner.record(event, self.method, self._where(), type(result).__name__)
        return False

    def allocated(self, result: Any, size: Any, alignment: Any, start: float) -> bool:
        if (address := self._usable(result, size, alignment)) and not self.ledger.put(address, index(size)):
            # A method that retries by calling itself returns the block that the inner call has entered.
            retried = self.ledger.blocks.get(address, -1) >= size and self.series.calls_since(start) > 1
            if not retried:
                self._violation(events.DUPLICATE_ADDRESS)
        return bool(address) or (address == 0 and not size)

    def freeing_unknown(self, address: Any) -> int | None:
        if not isinstance(address, int):  # a direct call with, say, a pointer object
            return self.ledger.take(_address(address) or 0)
        if (
            self.ledger.moving.pop(address, None) is None
            and address
            and not self.owner.late
            and not caller.is_recursive()
        ):
            self._violation(events.DOUBLE_FREE if address in self.ledger.freed else events.UNKNOWN_FREE)
        return None

    def freed(self, result: Any, address: Any, size: int | None) -> bool:
        if not address:
            return True
        # In these two cases the memory was most likely freed, so they are not taken for leaks.
        if result is None:
            return self.fail("none", events.RETURNED_NONE)
        if not hasattr(type(result), "__bool__"):
            return self.fail("bad_result", events.BAD_RESULT, result)
        if result:
            return True
        self.put_back(address, size)
        return self.fail("false")

    def put_back(self, address: Any, size: int | None) -> None:
        if size is not None:
            self.ledger.put(index(address), size)

    def reallocating(self, address: int) -> None:
        if (size := self.ledger.take(address)) is not None:
            self.ledger.moving[address] = size

    def stop_moving(self, address: int) -> None:
        self.put_back(address, self.ledger.moving.pop(address, None))

    def reallocated(self, result: Any, old: int, alignment: Any, size: Any) -> bool:
        if not (address := self._usable(result, size, alignment)):
            self.stop_moving(old)  # null means that the old block stands
            return address == 0 and not size
        self.ledger.moving.pop(old, None)
        self.ledger.take(address)  # there already, if the user's method called its own `allocate`
        return self.ledger.put(address, size)

    def gave_output(self, result: Any, tensor: str, size: Any, alignment: Any) -> bool:
        owner = self.owner
        if len(owner.buffers.tensors) < _MAX_TENSORS:
            owner.buffers.tensors.add(tensor)
        if not (address := self._usable(result, size, alignment, events.NULL_OUTPUT)):
            return address == 0 and not size
        running, context = owner.enqueues[:], None
        for thread, context in running:  # noqa: B007  (on a native thread, any context that runs will do)
            if thread == get_ident():
                break
        owner.buffers.replace(context, tensor, address, size)
        return True

    def shape_before_buffer(self) -> bool:
        if (
            not self.owner.late
            and len(self.owner.buffers.tensors) < _MAX_TENSORS
            and self._is_from_tensorrt()
        ):
            self._violation(events.SHAPE_BEFORE_BUFFER)
        return True

    def read(self, result: Any, wanted: Any) -> bool:
        try:
            with memoryview(result) as view:
                size = view.nbytes
        except TypeError:
            return self.fail("bad_result", events.BAD_RESULT, result)
        return size <= wanted or self.fail("long_read", events.LONG_READ, result)

    def wrote(self, result: Any, data: Any) -> bool:
        if not isinstance(result, int):  # even a numpy integer counts as 0 here
            return self.fail("bad_result", events.BAD_RESULT, result)
        return result >= len(data) or self.fail("short_write", events.SHORT_WRITE, result)

    def _usable(self, result: Any, size: Any, alignment: Any, if_null: str = "") -> int | None:
        """The address that TensorRT receives. A null or unconvertible one is counted as a failure."""
        address = _address(result)
        if address is None:
            self.fail("bad_result", events.BAD_RESULT, result)
        elif not address and size:
            self.fail("null", if_null, result)
        elif alignment and address % alignment:
            self._violation(events.MISALIGNED)
        return address

    def _is_from_tensorrt(self) -> bool:
        if not self.owner.exposed or caller.is_direct(self.method):
            return False
        if self.owner.inherited:
            self.owner.record_once(events.FORKED_CALL, self.method, calling_line())
        return True

    def _violation(self, event: str) -> None:
        self.owner.record(event, self.method, self._where())

    def _where(self) -> str:
        return classes.where(classes.lookup(self.owner.cls, self.method))
