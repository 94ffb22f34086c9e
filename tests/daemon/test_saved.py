"""The saved totals are untrusted input, and format 1 stays readable."""

import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.daemon.parts import CALLS, EXITS, REJECTED, TRIPS, FileWorker, Stepped
from tests.support import ROOT
from trtmon.channel.index import Rejected
from trtmon.channel.writer import clip
from trtmon.daemon import saved
from trtmon.daemon.counters import LABELS, width_of

FORMAT_1 = ROOT / "tests/fixtures/format-1"

names = st.text(max_size=8).map(clip) | st.just("logger")
keys = st.sampled_from(list(LABELS)).flatmap(
    lambda kind: st.tuples(st.just(kind), *[names] * len(LABELS[kind]))
)
counts = st.dictionaries(keys, st.floats(0, 2.0**80), max_size=4).map(
    lambda found: {key: [value] * width_of(key) for key, value in found.items()}
)
seats = st.builds(saved.Seat, st.integers(0, 1023), st.tuples(names))
totals = st.builds(
    saved.Saved,
    counts,
    counts,
    st.dictionaries(names, seats),
    st.dictionaries(names, st.none() | counts, max_size=2),
)
anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.just(10**400) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)


@given(st.lists(totals, min_size=1, max_size=3))
def test_what_is_saved_is_read_back_exactly_whatever_was_saved_before(saves):
    encoder = saved.Encoder()
    for written in saves:
        assert saved.decode(encoder.encode(written)) == written
        for worker in written.departed:  # in place, as when a worker's counts are given up
            written.departed[worker] = None
            assert saved.decode(encoder.encode(written)) == written


@given(st.data(), anything)
def test_a_file_with_any_part_replaced_is_rejected_or_safe_to_save_again(data, part):
    document = node = json.loads((FORMAT_1 / "totals.json").read_bytes())
    while True:
        at = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (node[at] and isinstance(node[at], dict | list) and data.draw(st.integers(0, 4))):
            break
        node = node[at]
    node[at] = part
    try:
        found = saved.decode(json.dumps(document).encode())
    except Rejected:
        return
    assert saved.decode(saved.Encoder().encode(found)) == found
    assert all(0 <= value < 2**100 for values in found.shown.values() for value in values)


def sparse(path):
    path.touch()
    os.truncate(path, 1 << 40)


BAD = {
    "empty": lambda path: path.touch(),
    "cut short": lambda path: path.write_bytes((FORMAT_1 / "totals.json").read_bytes()[:500]),
    "deeply nested": lambda path: path.write_text("[" * 1_000_000),
    "from a later daemon": lambda path: path.write_text('{"format": 2}'),
    "huge": sparse,
    "a FIFO": os.mkfifo,
    "a directory": lambda path: path.mkdir(),
    "a symlink": lambda path: path.symlink_to(FORMAT_1 / "totals.json"),
}


@pytest.mark.parametrize("make", BAD.values(), ids=BAD)
def test_an_unusable_totals_file_is_kept_logged_and_counted(channel, make):
    make(channel / "totals.json")
    inode = (channel / "totals.json").lstat().st_ino
    FileWorker(channel).calls(2).die()
    with Stepped(channel) as daemon:
        assert daemon.value(CALLS) == 2
        (kept,) = channel.glob("totals.json.rejected-*")
        assert kept.lstat().st_ino == inode
        daemon.restart()
        scrape = daemon.metrics()
        assert (scrape.value(CALLS), scrape.value(REJECTED, reason="saved_totals")) == (2, 1)
        assert len(daemon.logs("totals_rejected")) == 1


def test_saving_writes_through_no_symlink(channel):
    outside = channel.parent / "outside"
    outside.write_text("mine")
    (channel / "totals.json.new").symlink_to(outside)
    with Stepped(channel) as daemon:
        assert daemon.value("trtmon_totals_saved") == 1
    assert outside.read_text() == "mine"


def test_a_directory_left_by_the_first_release_is_read(channel):
    """Never regenerate these files: workers and the daemon are upgraded separately."""
    shutil.copytree(FORMAT_1, channel, dirs_exist_ok=True)
    with Stepped(channel) as daemon:
        scrape = daemon.metrics()
        (line,) = daemon.logs("worker_exited")
    assert scrape.value(REJECTED) == 0
    # 30 and 400 are in the totals, though the file that had the 400 is still there. 5 are in a segment only.
    assert scrape.value(CALLS, workload="detector", method="infer") == 435
    assert scrape.value("trtmon_call_duration_seconds_sum", method="infer") == pytest.approx(4.35)
    assert scrape.value("trtmon_call_duration_seconds_bucket", method="infer", le="0.00951") == 0
    assert scrape.value("trtmon_call_duration_seconds_bucket", method="infer", le="0.0113") == 435
    assert scrape.value("trtmon_call_failures_total", method="deallocate", reason="exception") == 2
    assert scrape.value("trtmon_violations_total", owner="Pool", kind="raised") == 1
    assert scrape.value("trtmon_log_messages_total", severity="warning") == 6
    assert scrape.value(EXITS, reason="clean") == 1
    assert scrape.value(EXITS, reason="killed", busy="false") == 1
    assert scrape.value(EXITS, reason="error", busy="true") == 1
    assert scrape.value(TRIPS, gate="stuck_call") == 1
    assert (line["error"], line["in_flight"]) == ("MemoryError at app.py:9", ["Pool.deallocate"])
    assert line["memory"] == {"graph/GPU-1/used": 1 << 20, "ledger/Pool/live": 4096}
