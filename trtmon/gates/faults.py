"""What each violation means: the columns that it blocks, the problem and the remedy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from trtmon.channel import events
from trtmon.channel.snapshot import Evidence, OwnerSnapshot
from trtmon.gates.families import FAMILIES
from trtmon.gates.result import Blocker

# Faults that the gates work out, where the rest are latched by the worker.
UNSUPPORTED = "unsupported"
MISCOUNTED = "miscounted"
RAISED_UNSEEN = "raised_unseen"
REFUSED_SEEK = "refused_seek"


class Rule(NamedTuple):
    """`problem` and `remedy` may use the evidence's {method} and {detail}."""

    columns: tuple[str, ...]
    problem: str
    remedy: str


class Finding(NamedTuple):
    fault: str
    columns: tuple[str, ...]
    blocker: Blocker


# Worst first: a cause comes before what follows from it.
RULES = {
    UNSUPPORTED: Rule(
        ("design_gate",), "TensorRT {detail} does not have this interface", "Use TensorRT 10 or 11."
    ),
    events.IGNORED_METHOD: Rule(
        ("design_gate",),
        "TensorRT never calls it on this base class, and calls `{detail}`, which is missing",
        "Override `{detail}`, or change the base class: IGpuAllocator takes `allocate` and `deallocate`, "
        "and IGpuAsyncAllocator their `_async` forms.",
    ),
    events.MISSING_METHOD: Rule(
        ("design_gate",), "TensorRT needs it, and it is not overridden", "Define `{method}` in the class."
    ),
    events.RELEASED_ATTACHED: Rule(
        ("keep_alive", "detach_before_release"),
        "the owner was collected while its {detail} could still call it",
        "Keep a reference to the owner until that {detail} is gone, or detach it first.",
    ),
    events.CALL_AFTER_RELEASE: Rule(
        ("owner_state",),
        "called after the owner's `__del__` had run",
        "Let Python run `__del__`: do not call it yourself, and do not store `self` from it.",
    ),
    events.FORKED_CALL: Rule(
        ("non_copyable_storage",),
        "TensorRT called it in a forked child, on a copy of the parent's owner",
        "Make the runtime, the engine and their callback objects after the fork, or start with `spawn`.",
    ),
    events.ATTACH_FAILED: Rule(
        ("attach_detach_control",),
        "TensorRT did not accept the owner",
        "Check the arguments and the result of `{method}`; a tensor's name must be an output of the engine.",
    ),
    events.GETTER_MISMATCH: Rule(
        ("attach_detach_control",),
        "the getter then gave another object",
        "Set the owner from one thread, and check the getter after `{method}`.",
    ),
    RAISED_UNSEEN: Rule(
        ("no_throw_vtable", "exception_status_mapping", "runtime_proof"),
        "raised {detail}, which TensorRT takes for success",
        "Catch the exception in `{method}`, and report it yourself once the enqueue has returned.",
    ),
    events.RAISED: Rule(
        ("no_throw_vtable", "runtime_proof"),
        "raised {detail}, which TensorRT prints and drops",
        "Fix the cause, or catch it in `{method}` and return the failure: 0, False or empty bytes.",
    ),
    events.BAD_RESULT: Rule(
        ("no_throw_vtable", "runtime_proof"),
        "returned a value of type {detail} that TensorRT cannot convert",
        "Return an int that is 0 or more for an address or a count, a bool from a free, bytes from a read.",
    ),
    events.RETURNED_NONE: Rule(
        ("exception_status_mapping",),
        "returned None, which TensorRT takes for a failed free",
        "End `{method}` with `return True`.",
    ),
    events.SHORT_WRITE: Rule(
        ("exception_status_mapping",),
        "did not report all its data written, and TensorRT does not send the rest again",
        "Write in a loop until all of `data` is out, then return `len(data)`.",
    ),
    events.LONG_READ: Rule(
        ("exception_status_mapping",),
        "returned more bytes than TensorRT asked for, and the excess is lost",
        "Return at most the number of bytes asked for.",
    ),
    events.FAILED_SEEK: Rule(
        ("exception_status_mapping",),
        "returned a false value, which TensorRT takes for a failed seek",
        "Return True after seeking. `return file.seek(...)` is false at offset 0.",
    ),
    events.DUPLICATE_ADDRESS: Rule(
        ("create_destroy_symmetric",),
        "handed out an address that was still in use",
        "Give each live block an address of its own, and guard the free list with a lock.",
    ),
    events.DOUBLE_FREE: Rule(
        ("create_destroy_symmetric",),
        "a block was freed twice",
        "Free each block once. TensorRT frees those that it allocated.",
    ),
    events.UNKNOWN_FREE: Rule(
        ("create_destroy_symmetric",),
        "freed a block that this allocator never handed out",
        "Free each block through the allocator that it came from.",
    ),
    events.TEMPORARY_KEPT: Rule(
        ("create_destroy_symmetric",),
        "temporary storage was still allocated after the enqueue",
        "Use the temporary allocator for nothing else, and return True from each free.",
    ),
    events.LEAK_AT_RELEASE: Rule(
        ("create_destroy_symmetric",),
        "the owner was released with blocks still allocated",
        "Free every block that you allocated through it, and return True from each free.",
    ),
    events.MISALIGNED: Rule(
        ("owner_state",),
        "returned an address without the alignment that was asked for",
        "Round the address up to a multiple of `alignment`.",
    ),
    events.SHAPE_BEFORE_BUFFER: Rule(
        ("owner_state",),
        "called for a tensor that was never given a buffer",
        "Keep one allocator on a tensor for the whole enqueue, and let its reallocation return.",
    ),
    events.DESTRUCTOR_RAISED: Rule(
        ("no_throw_destructor",),
        "its destructor raised {detail}, so the rest of its clean-up was skipped",
        "Catch the exception in `__del__`, or clean up in a method that you call yourself.",
    ),
    events.REPLACED_METHOD: Rule(
        ("exception_capture",),
        "replaced after the owner was made, so its calls and failures go unseen",
        "Override `{method}` in a subclass, and do not assign to it later.",
    ),
    MISCOUNTED: Rule(
        ("in_flight_accounting",),
        "more calls are in flight than their peak, so the worker's counts are damaged",
        "Find what else writes to the worker's segment file or its mapping, then restart the worker.",
    ),
    # TensorRT was told the truth about these, so they fail their own gate and block no column.
    REFUSED_SEEK: Rule((), "returned False, so the load failed", "Read from a source that can seek."),
    events.NULL_OUTPUT: Rule(
        (), "returned null, so the enqueue had no output buffer", "Free device memory, or use smaller shapes."
    ),
}
_RANK = {fault: rank for rank, fault in enumerate(RULES)}


def seen(owner: OwnerSnapshot, event: str) -> list[Evidence]:
    return [evidence for evidence in owner.evidence if evidence.event == event]


def findings(owners: Iterable[OwnerSnapshot]) -> list[Finding]:
    """Each distinct fault of these owners, worst first, whatever their order."""
    found = {finding for owner in owners for finding in _findings(owner)}
    return sorted(found, key=lambda each: (_RANK[each.fault], each.columns, repr(each.blocker)))


def _findings(owner: OwnerSnapshot) -> Iterator[Finding]:
    class_at = min((each.where for each in seen(owner, events.REGISTERED)), default="")
    for fault, evidence in _faults(owner):
        rule, words = RULES[fault], {"method": evidence.method, "detail": evidence.detail}
        problem, remedy = rule.problem.format_map(words), rule.remedy.format_map(words)
        blocker = Blocker(evidence.method, problem, remedy, owner.name, evidence.where or class_at)
        yield Finding(fault, rule.columns, blocker)


def _faults(owner: OwnerSnapshot) -> Iterator[tuple[str, Evidence]]:
    family = FAMILIES[owner.family]
    if owner.line is not None and owner.line < family.first_line:
        yield UNSUPPORTED, Evidence(UNSUPPORTED, detail=str(owner.line))
    hides_errors = {name for name, method in family.methods.items() if method.hides_errors}
    missing = {each.method for each in seen(owner, events.MISSING_METHOD)}
    misnamed = {each.detail for each in seen(owner, events.IGNORED_METHOD)}
    for evidence in owner.evidence:
        event = evidence.event
        if event == events.IGNORED_METHOD and evidence.detail not in missing:
            continue  # harmless, since the method that TensorRT does call is there too
        if event == events.MISSING_METHOD and evidence.method in misnamed:
            continue  # the ignored method's blocker says it better
        if event == events.RAISED and evidence.method in hides_errors:
            yield RAISED_UNSEEN, evidence
        elif event == events.FAILED_SEEK and evidence.detail == "bool":
            yield REFUSED_SEEK, evidence
        elif event in RULES:  # a newer worker may know events that this version does not
            yield event, evidence
