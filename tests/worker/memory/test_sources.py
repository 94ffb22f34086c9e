"""The public interface, and what a pass does with whatever a source gives it."""

import re
import sys
from types import SimpleNamespace

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rig import cuda
from tests.support import ROOT
from tests.worker.memory.child import monitored, program, published
from tests.worker.memory.probe import Probe
from trtmon.worker.memory import Reading, Unavailable, add_source, devices, source


@pytest.fixture(autouse=True)
def no_added_sources():
    before = dict(source.added)
    source.added.clear()
    yield
    source.added.clear()
    source.added.update(before)


def test_a_source_may_return_one_reading_several_or_none():
    add_source("one", lambda: Reading(used=numpy.uint64(1), reserved=2.0, limit=None, blocks=3))
    add_source("two", lambda: (Reading(gpu_uuid=gpu, used=4) for gpu in "ab"))
    add_source("none", lambda: None)
    probe = Probe().sample()
    assert probe.figures("one") == {"used": 1, "reserved": 2, "blocks": 3}
    assert probe.gpus("two") == {"a", "b"}
    assert [probe.status(name) for name in ("one", "two", "none")] == ["ok", "ok", "idle"]


def test_a_source_replaces_the_built_in_of_its_name_even_after_sampling_has_begun():
    probe = Probe().sample()
    add_source("system", lambda: Reading(used=7))
    assert probe.sample().figures("system") == {"used": 7}


def test_unattributed_is_worked_out_from_replaced_sources_too():
    add_source("process", lambda: Reading(gpu_uuid="a", used=10))
    add_source("graph", lambda: Reading(gpu_uuid="a", used=1, reserved=3))
    assert Probe().sample().figures("unattributed", "a") == {"used": 7}


def leak_an_address():
    raise RuntimeError("bad block 0x7f00deadbeef")


def unavailable(*arguments):
    raise Unavailable(*arguments)


@pytest.mark.parametrize(
    ("read", "status"),
    [
        (leak_an_address, r"error: RuntimeError at \S*test_sources.py:\d+"),
        (sys.exit, "error: SystemExit"),
        (None, "error: TypeError"),
        (lambda: 1024, "error: TypeError"),
        (lambda: [{"used": 1}], "error: AttributeError"),
        (lambda: Reading(used=-1), r"error: ValueError at \S*test_sources.py:\d+"),
        (lambda: Reading(used=float("inf")), r"error: OverflowError at \S+"),
        (lambda: Reading(used=10**400), r"error: ValueError at \S+"),
        (lambda: Reading(gpu_uuid=0, used=1), r"error: TypeError at \S+"),
        (lambda: Reading(gpu_uuid=b"GPU-1", used=1), r"error: TypeError at \S+"),
        (lambda: Reading(device=99, used=1), "error: no such CUDA device"),
        (lambda: unavailable("missing", "rmm"), "missing: rmm"),
        (lambda: unavailable("broken"), r"error: ValueError at \S+"),
    ],
)
def test_a_bad_source_fails_alone_and_never_publishes_its_message(read, status):
    add_source("bad", lambda: Reading(used=1))
    add_source("later", lambda: Reading(used=2))
    probe = Probe().sample()
    add_source("bad", read)
    assert re.fullmatch(status, probe.sample().status("bad"))
    assert (probe.gpus("bad"), probe.status("later")) == (set(), "ok")
    assert b"deadbeef" not in bytes(probe.segment)


def test_one_gpus_failure_gives_the_status_and_hides_no_other():
    gpus = devices.Devices()
    gpus.in_use = [SimpleNamespace(uuid=uuid) for uuid in "abc"]

    def read(gpu):
        return unavailable("error", "lost") if gpu.uuid == "a" else Reading(gpu_uuid=gpu.uuid, used=1)

    add_source("mine", lambda: gpus.each(read))
    probe = Probe().sample()
    assert (probe.status("mine"), probe.gpus("mine")) == ("error: lost", {"b", "c"})


FIGURES = st.dictionaries(st.sampled_from(["used", "reserved", "limit"]), st.sampled_from([0, 1, 2**53]))


@given(st.lists(st.none() | st.dictionaries(st.sampled_from(["", "a", "b"]), FIGURES), max_size=6))
def test_the_segment_always_holds_exactly_the_last_readings(history):
    probe = Probe()
    for step in history:  # None fails
        add_source("mine", lambda step=step: [Reading(gpu_uuid=gpu, **one) for gpu, one in step.items()])
        held = {key[1:]: value for key, value in probe.sample().snapshot.figures.items() if key[0] == "mine"}
        assert held == {(gpu, field): n for gpu, one in (step or {}).items() for field, n in one.items()}


def test_the_manuals_example_publishes_a_pool(channel):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/memory.md").read_text(), re.DOTALL)
    code = """
        import sys, types
        from tests.rig import cuda_app

        pool = types.SimpleNamespace(used_bytes=lambda: 1024, total_bytes=lambda: 4096)
        sys.modules["cupy"] = types.SimpleNamespace(get_default_memory_pool=lambda: pool)
        cuda_app.start()
        exec(sys.argv[1])
        sys.stdin.read()
    """
    gpu = cuda.uuid(0)
    with monitored([*program(code), example], channel, cuda.environment()):
        rest = cuda.CONTEXT_BYTES - 4096
        worker = published(channel, lambda worker: worker.figures.get(("unattributed", gpu, "used")) == rest)
    assert [worker.figures["cupy", gpu, field] for field in ("used", "reserved")] == [1024, 4096]
