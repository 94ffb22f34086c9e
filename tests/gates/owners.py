"""Owners and workers with scripted evidence."""

from tests.segments import ScriptedWorker
from trtmon import gates
from trtmon.channel import events
from trtmon.channel.layout import Kind
from trtmon.gates.families import FAMILIES

REQUIRED = {
    "gpu_allocator": ("allocate", "deallocate"),
    "gpu_async_allocator": ("allocate_async", "deallocate_async"),
    "output_allocator": ("reallocate_output", "notify_shape"),
    "debug_listener": ("process_debug_tensor",),
    "stream_io": ("read", "seek"),
}
STAGES = ("registered", "attached", "called", "proved", "released")


def worker(line=10):
    scripted = ScriptedWorker()
    if line:
        scripted.segment.note("tensorrt_line", str(line))
        bases = [base for family in FAMILIES.values() if line >= family.first_line for base in family.bases]
        scripted.segment.note("tensorrt_bases", ",".join(bases))
    return scripted


def live(scripted, family, name="Mine", until="released"):
    """Take a correct owner through its life, up to and including the stage `until`."""
    stages = STAGES[: STAGES.index(until) + 1]
    scripted.evidence(family, name, events.REGISTERED, where="app.py:1")
    if family.startswith("gpu"):
        scripted.segment.record(Kind.LEDGER, (family, name), 4)
    if "attached" in stages and family != "stream_io":
        scripted.evidence(family, name, events.ATTACHED, "setter", detail="context")
    for method in REQUIRED[family]:
        scripted.evidence(family, name, events.REQUIRES, method)
        if "called" in stages:
            scripted.enter(family, name, method, at=1)(at=2)
            scripted.evidence(family, name, events.CALLED, method)
    if "proved" in stages:
        scripted.evidence(family, name, events.PROVED, REQUIRED[family][0])
    if "released" in stages:
        scripted.evidence(family, name, events.RELEASED)
    return scripted


def owner(family, *faults, name="Mine", until="released", line=10):
    """Each fault is (event, method, where, detail), or its first items."""
    scripted = live(worker(line), family, name, until)
    for fault in faults:
        scripted.evidence(family, name, *fault)
    return scripted.snapshot().owners[0]


def row_of(family, *workers):
    return gates.review([each.snapshot() for each in workers]).matrix.row(family)


def in_state(row, state):
    return {column for column, each in row.columns.items() if each == state}
