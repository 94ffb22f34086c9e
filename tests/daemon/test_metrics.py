"""What a scrape holds, and that it is what prometheus-client would have written."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import exposition, parser
from prometheus_client.openmetrics import exposition as openmetrics
from prometheus_client.openmetrics import parser as openmetrics_parser

from tests.daemon.parts import CALLS, FileWorker, Process, Stepped
from tests.daemons import Prometheus
from tests.support import eventually, program
from trtmon.channel.index import records
from trtmon.channel.layout import OTHER, Header, Kind
from trtmon.daemon.exposition import OPENMETRICS, TEXT
from trtmon.daemon.families import FAMILIES

AWKWARD = 'a "b" \\ \n %s 100% {é}\r\x1b[31m'
GIB = 1 << 30


def with_everything(channel, name="svc"):
    worker = FileWorker(channel, name).calls(3, name).calls(2, name, failure="exception")
    worker.calls(1, "allocate", 1e-6, family="gpu_allocator", owner=name)
    worker.enter("gpu_allocator", name, "allocate", time.monotonic() - 5)
    worker.figures("graph", "GPU-1", used=1, used_high=2, reserved=3, reserved_high=4)
    worker.figures("torch", "GPU-1", used=5 * GIB, retries=6, ooms=7)
    worker.figures("tensorrt", engines=8, contexts=9)
    worker.figures("device", "GPU-1", used=10 * GIB, limit=80 * GIB)
    worker.figures(name, used=11)
    ledger = worker.segment.record(Kind.LEDGER, ("gpu_allocator", name), 4)
    ledger[0], ledger[1], ledger[2], ledger[3] = 12.0, 13.0, 14.0, 15.0
    worker.segment.record(Kind.LOG, (name,), 5)[1] = 16.0
    worker.evidence("gpu_allocator", name, "registered", detail="IGpuAllocator")
    for where in ("a.py:1", "a.py:2"):
        worker.evidence("gpu_allocator", name, "double_free", "deallocate", where)
    for key, text in {"tensorrt_line": "10", "driver": name, "source:pool": "error: broke"}.items():
        worker.segment.note(key, text)
    return worker.flush()


def test_each_published_figure_lands_in_its_own_series(channel, stepped):
    _worker = with_everything(channel)
    scrape = stepped.metrics()
    expected = [
        ("graph_memory_used_bytes", {"gpu_uuid": "GPU-1"}, 1),
        ("graph_memory_used_high_bytes", {}, 2),
        ("graph_memory_reserved_bytes", {}, 3),
        ("graph_memory_reserved_high_bytes", {}, 4),
        ("memory_reserved_bytes", {"source": "graph"}, 3),
        ("memory_used_bytes", {"source": "torch", "gpu_uuid": "GPU-1", "worker": 0}, 5 * GIB),
        ("torch_allocation_retries", {}, 6),
        ("torch_out_of_memory_errors", {}, 7),
        ("live_engines", {}, 8),
        ("live_contexts", {}, 9),
        ("memory_limit_bytes", {"source": "device"}, 80 * GIB),
        ("memory_used_bytes", {"source": "svc"}, 11),
        ("allocator_live_bytes", {"owner": "svc"}, 12),
        ("allocator_peak_bytes", {}, 13),
        ("allocator_live_blocks", {}, 14),
        ("allocator_peak_blocks", {}, 15),
        ("log_messages_total", {"severity": "error"}, 16),
        ("calls_total", {"family": "span"}, 5),
        ("call_failures_total", {"reason": "exception"}, 2),
        ("call_duration_seconds_count", {"family": "span"}, 5),
        ("call_duration_seconds_sum", {"family": "span"}, pytest.approx(0.05)),
        ("call_duration_seconds_bucket", {"method": "allocate", "le": "1e-05"}, 1),
        ("calls_in_flight", {"method": "allocate"}, 1),
        ("calls_in_flight", {"family": "span"}, 0),
        ("calls_in_flight_peak", {"family": "span"}, 1),
        ("oldest_call_age_seconds", {"family": "span"}, 0),
        ("violations_total", {"kind": "double_free"}, 2),
        ("source_status", {"source": "pool", "status": "error"}, 1),
        ("worker_info", {"driver": "svc"}, 1),
        ("gate_failing", {"gate": "closure", "subject": "deallocate"}, 1),
        ("gate_failing", {"gate": "memory_leak"}, None),
        ("safety_gate_failing", {}, 1),
        ("closure_columns", {"family": "gpu_allocator"}, 15),
        ("workers", {"state": "live"}, 1),
    ]
    assert [(n, labels, scrape.value(f"trtmon_{n}", **labels)) for n, labels, _ in expected] == expected
    assert scrape.value("trtmon_oldest_call_age_seconds", method="allocate") >= 5


@pytest.mark.parametrize("name", ["svc", AWKWARD])
def test_openmetrics_and_text_are_byte_for_byte_the_librarys(channel, stepped, name):
    workers = [with_everything(channel, name) for _ in range(2)]
    stepped.render()
    workers[0].calls(1, "new")  # the cached lines must follow
    monitor = stepped.monitor
    monitor.sample()
    monitor.sample = lambda: None
    ours = {content_type: stepped.render(content_type) for content_type in (OPENMETRICS, TEXT)}
    families = list(openmetrics_parser.text_string_to_metric_families(ours[OPENMETRICS]))  # a strict parser
    assert {sample.labels.get("workload") for family in families for sample in family.samples} == {name, None}
    assert (
        openmetrics.generate_latest(SimpleNamespace(collect=lambda: families)).decode() == ours[OPENMETRICS]
    )
    families = list(parser.text_string_to_metric_families(ours[TEXT]))
    assert exposition.generate_latest(SimpleNamespace(collect=lambda: families)).decode() == ours[TEXT]


def test_promtool_finds_nothing_in_any_family(channel):
    worker = with_everything(channel, AWKWARD)
    with Stepped(channel, leak_window="8s") as daemon:
        daemon.monitor.sample()
        (watched,) = daemon.monitor.workers.values()
        start = time.monotonic()
        for step in range(80):  # a leak, by a clock that runs ahead
            worker.figures("torch", "GPU-1", used=(5 + step / 10) * GIB)
            watched.snapshot = worker.snapshot(heartbeat=start + step / 4)
            watched.observe(start + step / 4)
        daemon.monitor.sample = lambda: None
        text, scrape = daemon.render(), daemon.metrics()
    assert scrape.value("trtmon_memory_leak_bytes_per_second") == pytest.approx(0.4 * GIB, rel=0.1)
    assert {line.split()[2] for line in text.split("\n") if line.startswith("# TYPE")} == set(FAMILIES)
    checked = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text.encode(), capture_output=True
    )
    assert (checked.returncode, checked.stdout, checked.stderr) == (0, b"", b"")


def test_an_unknown_figure_is_absent_and_returns(channel, stepped):
    worker = FileWorker(channel)
    for used, expected in ((5, 5), (float("nan"), None), (0, 0)):
        worker.figures("pool", "GPU-1", used=used)
        worker.flush()
        scrape = stepped.metrics()
        assert scrape.value("trtmon_memory_used_bytes") == expected
        assert scrape.value("trtmon_last_call_age_seconds") is None


def test_the_series_of_last_resort_shows_only_once_it_is_used(channel, stepped):
    worker = FileWorker(channel)
    assert not [sample for sample in stepped.metrics().samples if sample.labels.get("family") == OTHER]
    worker.calls(1, OTHER, family=OTHER, owner=OTHER)
    scrape = stepped.metrics()
    assert (scrape.value(CALLS, family=OTHER), scrape.value("trtmon_calls_in_flight_peak")) == (1, 1)


def test_prometheus_stores_exact_counts_under_awkward_names(channel, daemon):
    with Process(channel, AWKWARD) as worker, Prometheus(daemon.listen) as prometheus:
        worker.run(f"calls(41, {AWKWARD!r})")
        eventually(lambda: prometheus.value(CALLS) == 41)
        ((labels, _),) = prometheus.query(CALLS)
        assert (labels["workload"], labels["method"]) == (AWKWARD, AWKWARD)
        assert 0 < prometheus.value("histogram_quantile(0.5, trtmon_call_duration_seconds_bucket)") < 1


@given(
    st.lists(st.tuples(st.integers(0, 10_000), st.floats(0, 2.0**64) | st.floats()), min_size=1, max_size=30)
)
def test_whatever_numbers_a_segment_holds_the_answers_stay_well_formed(changes):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, Stepped(folder) as daemon:
        worker, _good = with_everything(Path(folder)), FileWorker(Path(folder), "good").calls(1)
        daemon.render()
        data = bytearray(bytes(worker.segment))
        words = [*range(Header.HEARTBEAT, Header.END), *(at for _, _, span in records(data) for at in span)]
        for n, value in changes:
            memoryview(data).cast("d")[words[n % len(words)]] = value
        worker.flush(data)
        for _ in ("alive", "dead"):
            series = [line.rpartition(" ")[0] for line in daemon.render().split("\n") if line[:1] not in "#"]
            assert len(series) == len(set(series))
            json.dumps(daemon.status(), allow_nan=False)
            worker.die()
        assert not [line for line in daemon.logs("segment_rejected") if "judged" in line["detail"]]
        daemon.restart()
        assert not daemon.logs("totals_rejected")
        assert daemon.value(CALLS, workload="good") == 1
