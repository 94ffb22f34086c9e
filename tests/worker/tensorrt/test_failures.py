"""TensorRT swallows a callback's failure. It is counted by reason, as TensorRT understood it."""

import pytest

from tests.applications import evidence, failures, run
from tests.rig.tensorrt import VERSIONS

LATEST = VERSIONS[-1]


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ("4096", None),
        ("numpy.uint64(4096)", None),
        ("type('Pointer', (), {'__int__': lambda self: 4096})()", None),
        ("0", "null"),
        ("None", "bad_result"),
        ("-4096", "bad_result"),
        ("1 << 64", "bad_result"),
        ("4096.0", "bad_result"),
        ("(0, 4096)", "bad_result"),
        ("'4096'", "bad_result"),
        ("ctypes.c_void_p(4096)", "bad_result"),
    ],
)
def test_the_ledger_holds_a_block_only_if_tensorrt_received_it(channel, result, reason):
    code = f"""
        import ctypes, numpy
        class Odd(Allocator):
            def allocate(self, size, alignment, flags): return {result}
        runtime = runtime_with(Odd())
        print(standin.allocate(runtime, 100))
        """
    app = run(channel, code, tensorrt=LATEST)
    assert int(app.stdout) == (0 if reason else 4096)
    assert failures(app.calls("allocate")) == ({reason: 1} if reason else {})
    assert app.worker().ledgers["gpu_allocator", "Odd"].peak_bytes == (0 if reason else 100)


@pytest.mark.parametrize(
    ("result", "reason", "live"),
    [
        ("True", None, 0),
        ("1", None, 0),
        ("False", "false", 100),
        ("0", "false", 100),
        ("None", "none", 0),
        ("(0,)", "bad_result", 0),
        ("1 / 0", "exception", 100),
    ],
)
def test_a_free_fails_when_tensorrt_is_told_so(channel, result, reason, live):
    code = f"""
        class Odd(Allocator):
            def deallocate(self, memory): return {result}
        runtime = runtime_with(Odd())
        print(standin.deallocate(runtime, standin.allocate(runtime, 100)))
        """
    app = run(channel, code, tensorrt=LATEST)
    assert app.stdout.strip() == str(reason is None)
    assert failures(app.calls("deallocate")) == ({reason: 1} if reason else {})
    assert app.worker().ledgers["gpu_allocator", "Odd"].live_bytes == live


def test_null_for_size_zero_and_a_free_of_null_are_not_failures(channel):
    code = """
        class Strict(trt.IGpuAllocator):
            def allocate(self, size, alignment, flags): return 0
            def deallocate(self, memory): return False
        runtime = runtime_with(Strict())
        standin.allocate(runtime, 0)
        standin.deallocate(runtime, 0)
        """
    worker = run(channel, code, tensorrt=LATEST).worker()
    assert [(series.finished, series.failed) for series in worker.calls] == [(1, 0), (1, 0)]
    assert not evidence(worker, violations=True)


def test_a_method_with_the_wrong_signature_is_counted_as_failing(channel):
    code = """
        class Old(Allocator):
            def allocate(self, size): return addresses.take()  # old
        assert load(Old()) is None
        """
    app = run(channel, code, tensorrt=LATEST)
    assert failures(app.calls("allocate")) == {"exception": 1}
    assert app.calls("allocate").last_error == f"TypeError at {app.line('old')}"


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("holder", ["library", "os"])
def test_a_free_that_raises_in_service_and_during_exit_is_counted_both_times(channel, version, holder):
    # A global of `os` lives until the interpreter has wiped the globals of nearly every module.
    (channel.parent / "library.py").write_text("")
    code = f"""
        import library
        class Raising(Allocator):
            def deallocate(self, memory):
                raise ValueError(f"cannot free {{memory:#x}}")  # raises
        load(Raising())
        {holder}.engine = load(Raising())
        """
    app = run(channel, code, tensorrt=version)
    series = app.calls("deallocate")
    assert (series.finished, failures(series), series.in_flight) == (2, {"exception": 2}, 0)
    assert series.last_error == f"ValueError at {app.line('raises')}"
    assert app.worker().ending == "clean"


def test_an_enqueue_that_returns_false_has_failed(channel):
    code = """
        context = load().create_execution_context()
        standin.configure(enqueue_fails=True)
        assert context.execute_async_v3(0) is False
        """
    assert failures(run(channel, code, tensorrt=LATEST).calls("execute_async_v3")) == {"false": 1}


@pytest.mark.parametrize(
    ("call", "method", "expected"),
    [
        ("Stream().read(4, 0)", "read", {}),
        ("Stream().read(0, 0)", "read", {"long_read": 1}),
        ("Stream(b'').read(4, 0)", "read", {}),
        ("Stream('text').read(4, 0)", "read", {"bad_result": 1}),
        ("Stream(0).seek(0, 0)", "seek", {"false": 1}),
        ("Writer().write(b'abc')", "write", {"short_write": 1}),
        ("Writer().write(data=b'ab')", "write", {}),
    ],
)
def test_a_direct_call_can_fail_but_is_no_evidence(channel, call, method, expected):
    code = f"""
        class Stream(trt.IStreamReaderV2):
            def __init__(self, result=b"abcd"):
                super().__init__()
                self.result = result
            def read(self, size, stream): return self.result
            def seek(self, offset, where): return self.result
        class Writer(trt.IStreamWriter):
            def write(self, data): return 2
        {call}
        """
    app = run(channel, code, tensorrt=LATEST)
    assert failures(app.calls(method)) == expected
    assert "proved" not in evidence(app.worker())
    assert not evidence(app.worker(), violations=True)
