"""Real workers that load a large engine through a stream reader."""

import json

import pytest

from tests.gates.operational.services import running
from tests.support import eventually

SIZE = 256 << 20
# The stand-in copies a whole plan into its own buffer, which is what limits the size here.
LOAD = """
import json, mmap, pathlib, struct, time, tracemalloc
import standin, tensorrt as trt

plan = mmap.mmap(-1, {size})  # its pages take no memory until they are written
header = standin.plan("large")
plan.write(header[:-8] + struct.pack("q", len(plan)))

class Reader(trt.IStreamReaderV2):
    position = 0

    def read(self, size, stream):
        time.sleep({read_seconds})
        self.position += size
        return memoryview(plan)[self.position - size : self.position]

    def seek(self, offset, where):
        time.sleep({read_seconds})
        self.position = offset
        return True

runtime, reader = trt.Runtime(trt.Logger()), Reader()
tracemalloc.start()
began = time.monotonic()
engine = runtime.deserialize_cuda_engine(reader)
outcome = dict(name=engine.name, seconds=time.monotonic() - began, peak=tracemalloc.get_traced_memory()[1])
outcome["received"] = standin.received()["bytes_read"]
pathlib.Path({report!r}).write_text(json.dumps(outcome))
time.sleep(600)
"""
LIMIT = 6


@pytest.fixture(scope="module")
def loads(tmp_path_factory):
    """Each of the slow reader's three calls is well within the limits, and the whole load is past them."""
    report = tmp_path_factory.mktemp("loads") / "report"
    report.touch()
    pauses = {"slow": LIMIT / 2, "stalled": 600}
    programs = {
        name: LOAD.format(size=SIZE, read_seconds=pauses[name], report=str(report)) for name in pauses
    }
    with running(programs, stuck_after=f"{LIMIT}s", load_stuck_after=f"{LIMIT}s") as (daemon, _):
        yield daemon, report


def test_a_large_engine_loads_through_a_slow_reader_with_no_gate_tripped_and_no_data_copied(loads):
    daemon, report = loads
    outcome = json.loads(eventually(report.read_text, 90))
    assert outcome["name"] == "large"
    assert outcome["seconds"] > LIMIT
    assert outcome["received"] >= SIZE
    assert outcome["peak"] < SIZE / 100
    daemon.wait_for("trtmon_calls_total", 2, workload="slow", method="read")
    daemon.wait_for("trtmon_gate_failing", 0, workload="slow", gate="stuck_call")
    assert not daemon.value("trtmon_gate_trips_total", workload="slow")


def test_a_stalled_reader_fails_stuck_call(loads):
    daemon, _ = loads
    daemon.wait_for("trtmon_gate_failing", 1, 60, workload="stalled", gate="stuck_call", subject="read")
