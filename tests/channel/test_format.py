"""What the writer writes, the reader reads; and whatever else the reader is given, it only rejects."""

import struct
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.channel.fuzz import read_everything, sample_segment
from tests.segments import ScriptedWorker
from trtmon.channel.index import Rejected
from trtmon.channel.layout import COARSE_BOUNDS, FINE_BOUNDS, MAX_BYTES, MAX_RECORDS, Kind
from trtmon.channel.snapshot import Snapshot
from trtmon.channel.writer import clip

names = st.text(st.characters(), max_size=200)


def test_the_bytes_are_as_specified():
    worker = ScriptedWorker("svc")
    worker.figures("host", used=3)
    data = bytes(worker.segment)
    assert data[:32] == b"TRTMONSG\1\0\0\0\0\0\0\0" + bytes.fromhex(worker.segment.worker_id)
    assert data[128:144] == b"\1\0\10\0\0\0\0\0svc\0\xff\xff\xff\xff"
    assert data[-32:] == b"\6\0\20\0\1\0\0\0host\0\0used\0\xff\xff\xff\xff\xff" + struct.pack("<d", 3)


def test_fine_buckets_tell_9_ms_from_12_over_the_whole_range():
    assert (FINE_BOUNDS[0], FINE_BOUNDS[-1] >= 16, len(COARSE_BOUNDS) + 1) == (0.00025, True, 8)
    assert all(FINE_BOUNDS[n + 4] == pytest.approx(2 * FINE_BOUNDS[n], rel=0.01) for n in range(61))
    assert any(0.009 < bound < 0.012 for bound in FINE_BOUNDS)


@given(st.lists(st.tuples(st.sampled_from(["span", "logger"]), names, st.floats(0, 100), st.booleans())))
def test_calls_are_read_back_whatever_their_names_and_durations(script):
    worker, finished, busy = ScriptedWorker(), Counter(), Counter()
    held = []
    for family, name, took, ends in script:
        held.append(worker.enter(family, "owner", name, 1000))
        if ends:
            held.pop()(1000 + took)
            bounds = FINE_BOUNDS if family == "span" else COARSE_BOUNDS
            finished[family, clip(name), sum(1000 + took - 1000 > bound for bound in bounds)] += 1
        else:
            busy[family, clip(name)] += 1
    snapshot = worker.snapshot()
    buckets = {
        (c.family, c.method, n): count for c in snapshot.calls for n, count in enumerate(c.buckets) if count
    }
    assert buckets == finished
    assert {(each.family, each.method): each.calls for each in snapshot.in_flight} == busy


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("x" * 128, "x" * 128),
        ("x" * 1280, "x" * 128),
        ("x" + "é" * 64, "x" + "é" * 63),
        ("a\0\udc80", r"a\x00\udc80"),
    ],
)
def test_a_name_is_cut_between_characters_and_made_valid(name, stored):
    assert ScriptedWorker(name).snapshot().workload == stored


@pytest.mark.parametrize("times", [1, 10])
def test_records_past_their_limit_are_left_out_visibly(times):
    worker = ScriptedWorker()
    for n in range(MAX_RECORDS[Kind.FIGURE] * times):
        worker.figures(f"source {n}", used=n)
    snapshot = worker.snapshot()
    assert (len(snapshot.figures), bool(snapshot.overflow)) == (MAX_RECORDS[Kind.FIGURE], times > 1)


def test_when_the_segment_is_full_counts_stay_exact_and_only_ages_are_lost():
    worker = ScriptedWorker()
    series = worker.series.get("span", "", "infer")
    while worker.segment.slots(("filler", "", ""), 4096) or worker.segment.slots(("filler", "", ""), 8):
        pass
    leaves = [worker.enter("span", "", "infer", 5) for _ in range(1000)]
    worker.enter("span", "", "new", 5)(6)
    worker.series.tidy(6)
    full = worker.snapshot()
    assert len(full.data) <= MAX_BYTES
    assert full.overflow
    assert [(each.method, each.in_flight, each.finished) for each in full.calls] == [
        ("other", 0, 1),
        ("infer", 1000, 0),
    ]
    for leave in leaves:
        leave(6)
    series.tidy(6)
    assert [(each.in_flight, each.finished) for each in worker.snapshot().calls] == [(0, 1), (0, 1000)]


def test_a_record_of_an_unknown_kind_is_skipped():
    data = bytes(ScriptedWorker("svc").segment) + struct.pack("<HHI8sd", 99, 8, 1, b"\xfe", float("nan"))
    assert Snapshot.parse(data).workload == "svc"


damage = st.one_of(st.binary(min_size=1, max_size=8), st.floats().map(struct.Struct("<d").pack))


@settings(max_examples=500)
@given(st.lists(st.tuples(st.floats(0, 1), damage), max_size=3), st.floats(0.9, 1.5))
def test_a_damaged_segment_is_rejected_or_read_whole(patches, length):
    data = bytearray(sample_segment())
    for where, patch in patches:
        at = int(where * len(data)) // len(patch) * len(patch)
        data[at : at + len(patch)] = patch
    try:
        snapshot = Snapshot.parse(bytes(data[: int(length * len(data))]))
    except Rejected as rejection:
        reason = rejection.reason
    else:
        read_everything(snapshot)
        reason = None
        assert all(min(each.buckets) >= 0 and each.in_flight >= 0 for each in snapshot.calls)
    assert reason in (None, *Rejected.REASONS)
    assert reason is None or patches or length < 1
