"""Every callback and entry point is counted, on NVIDIA's own bindings."""

import pytest

from tests.applications import Application, calls, evidence, failures, run
from tests.rig.tensorrt import VERSIONS
from tests.support import eventually

LATEST = VERSIONS[-1]


def counts(snapshot):
    return {(each.family, each.method): each.finished for each in snapshot.calls if each.finished}


@pytest.mark.parametrize("version", [*VERSIONS, "lean", "dispatch"])
def test_each_interface_of_each_version_is_counted_exactly(channel, version):
    app = run(
        channel,
        """
        class Logger(trt.ILogger):
            def log(self, severity, message): pass
        class Profiler(trt.IProfiler):
            def report_layer_time(self, name, ms): pass
        class Recorder(trt.IErrorRecorder):
            def report_error(self, code, description): return False
        def main():
            runtime = runtime_with(Allocator(), Logger())
            runtime.error_recorder = Recorder()
            context = runtime.deserialize_cuda_engine(standin.plan("resnet")).create_execution_context()
            context.set_output_allocator("output", Outputs())
            context.profiler = Profiler()
            for _ in range(7):
                assert context.execute_async_v3(0)
            assert runtime.deserialize_cuda_engine(b"not a plan") is None
        main()
        """,
        tensorrt=version,
    )
    worker = app.worker()
    assert counts(worker) == {
        ("gpu_allocator", "allocate"): 2,
        ("gpu_allocator", "deallocate"): 2,
        ("output_allocator", "reallocate_output"): 7,
        ("output_allocator", "notify_shape"): 7,
        ("profiler", "report_layer_time"): 7,
        ("logger", "log"): 4,
        ("error_recorder", "report_error"): 1,
        ("tensorrt", "deserialize_cuda_engine"): 2,
        ("tensorrt", "create_execution_context"): 1,
        ("tensorrt", "execute_async_v3"): 7,
    }
    assert failures(app.calls("deserialize_cuda_engine")) == {"null": 1}
    assert app.calls("execute_async_v3").owner == "resnet"
    assert list(worker.log_messages.values()) == [0, 1, 1, 1, 1]
    assert worker.ledgers["gpu_allocator", "Allocator"] == (0, 4096 + 2048, 0, 2)
    assert worker.line == (11 if version.isalpha() else int(version.split(".")[0]))
    assert not evidence(worker, violations=True)


@pytest.mark.parametrize("version", [each for each in VERSIONS if each not in ("8.6", "10.3")])
def test_the_newer_interfaces_are_counted_exactly(channel, version):
    app = run(
        channel,
        """
        import io
        class Async(trt.IGpuAsyncAllocator):
            def allocate_async(self, size, alignment, third, fourth): return addresses.take()
            def deallocate_async(self, memory, stream): return True
        class Listener(trt.IDebugListener):
            def process_debug_tensor(self, address, location, kind, shape, name, stream): pass
        class Writer(trt.IStreamWriter):
            file = io.BytesIO()
            def write(self, data): return self.file.write(data)
        class Reader(trt.IStreamReaderV2):
            def read(self, size, stream): return Writer.file.read(size)
            def seek(self, offset, where): return Writer.file.seek(offset) >= 0
        class Monitor(trt.IProgressMonitor):
            def phase_start(self, name, parent, steps): pass
            def step_complete(self, name, step): return True
            def phase_finish(self, name): pass
        def main():
            builder = trt.Builder(trt.Logger())
            config = builder.create_builder_config()
            config.progress_monitor = Monitor()
            assert builder.build_serialized_network_to_stream(builder.create_network(0), config, Writer())
            Writer.file.seek(0)
            context = runtime_with(Async()).deserialize_cuda_engine(Reader()).create_execution_context()
            context.set_debug_listener(Listener())
            assert context.execute_async_v3(stream_handle=5)
        main()
        """,
        tensorrt=version,
    )
    assert counts(app.worker()) == {
        ("gpu_async_allocator", "allocate_async"): 2,
        ("gpu_async_allocator", "deallocate_async"): 2,
        ("debug_listener", "process_debug_tensor"): 1,
        ("stream_io", "write"): 2,
        ("stream_io", "read"): 2,
        ("stream_io", "seek"): 1,
        ("progress_monitor", "phase_start"): 1,
        ("progress_monitor", "step_complete"): 2,
        ("progress_monitor", "phase_finish"): 1,
        ("tensorrt", "build_serialized_network_to_stream"): 1,
        ("tensorrt", "deserialize_cuda_engine"): 1,
        ("tensorrt", "create_execution_context"): 1,
        ("tensorrt", "execute_async_v3"): 1,
    }
    assert not any(series.failed for series in app.worker().calls)


def test_a_build_on_the_real_rtx_core_shows_its_callbacks(channel):
    app = run(
        channel,
        """
        import collections, json, tiny_network, tensorrt_rtx as trt
        seen = collections.defaultdict(list)
        class Logger(trt.ILogger):
            def log(self, severity, message): seen["log"].append(1)
        class Writer(trt.IStreamWriter):
            def write(self, data): return seen["write"].append(1) or len(data)
        class Monitor(trt.IProgressMonitor):
            def phase_start(self, name, parent, steps): seen["phase_start"].append(1)
            def step_complete(self, name, step): return seen["step_complete"].append(1) or True
            def phase_finish(self, name): seen["phase_finish"].append(1)
        def main():
            builder = trt.Builder(Logger())
            network, config = tiny_network.define(trt, builder)
            config.progress_monitor = Monitor()
            assert builder.build_serialized_network_to_stream(network, config, Writer())
        main()
        print({name: len(each) for name, each in seen.items()})
        """,
        tensorrt="rtx",
    )
    seen = eval(app.stdout.splitlines()[-1])
    assert seen.keys() == {"log", "write", "phase_start", "step_complete", "phase_finish"}
    assert {method: app.calls(method).finished for method in seen} == seen
    assert app.worker().notes["tensorrt"].startswith("rtx 1.7")
    assert "proved" in evidence(app.worker())


def test_counts_from_native_and_python_threads_are_exact(channel):
    app = run(
        channel,
        """
        sys.setswitchinterval(1e-6)
        standin.configure(threads=4, rounds=500)
        engine, scratch = load(), Allocator()
        def work():
            context = engine.create_execution_context()
            context.temporary_allocator = scratch
            for _ in range(3):
                assert context.execute_async_v3(0)
        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        """,
        tensorrt=LATEST,
    )
    worker = app.worker()
    assert app.calls("allocate").finished == app.calls("deallocate").finished == 4 * 500 * 4 * 3
    assert not worker.in_flight
    assert worker.ledgers["gpu_allocator", "Allocator"].live_bytes == 0
    assert "proved" in evidence(worker)
    assert not evidence(worker, violations=True)


def test_calls_in_flight_show_with_their_peak_and_oldest_start(channel):
    code = """
        gate, arrived = threading.Event(), threading.Semaphore(0)
        class Slow(Allocator):
            def allocate(self, size, alignment, flags):
                arrived.release()
                gate.wait()
                return addresses.take()
        standin.configure(threads=5)
        context = load().create_execution_context()
        context.temporary_allocator = Slow()
        thread = threading.Thread(target=context.execute_async_v3, args=(0,))
        thread.start()
        for _ in range(5): arrived.acquire()
        pause()
        gate.set()
        """
    with Application(channel, code, tensorrt=LATEST) as app:
        busy = {each.method: each for each in app.paused().worker().in_flight}
        assert {method: each.calls for method, each in busy.items()} == {"allocate": 5, "execute_async_v3": 1}
        assert busy["execute_async_v3"].oldest_start < busy["allocate"].oldest_start
        series = app.resume().finish().calls("allocate")
    assert (series.in_flight, series.peak, series.finished) == (0, 5, 5)


def test_live_engines_and_contexts_are_counted_and_not_kept_alive(channel):
    code = """
        engine = load(device_memory=1000)
        contexts = [engine.create_execution_context() for _ in range(3)]
        pause()
        del engine, contexts
        pause()
        """

    def live():
        figures = app.worker().figures
        return [figures.get(("tensorrt", "", field)) for field in ("engines", "contexts", "used")]

    with Application(channel, code, tensorrt=LATEST) as app:
        app.paused()
        eventually(lambda: live() == [1, 3, 3000])
        app.resume().paused()
        eventually(lambda: live() == [0, 0, 0])


def test_one_call_through_super_and_mixins_counts_once(channel):
    app = run(
        channel,
        """
        class Logged:
            def allocate(self, size, alignment, flags): return super().allocate(size, alignment, flags)
        class Derived(Logged, Allocator):
            def deallocate(self, memory): return super().deallocate(memory)
        load(Allocator())
        load(Derived())
        """,
        tensorrt=LATEST,
    )
    assert {(each.owner, each.finished) for each in app.worker().calls if "alloc" in each.family} == {
        ("Allocator", 1),
        ("Derived", 1),
    }
    assert not evidence(app.worker(), violations=True)


@pytest.mark.parametrize(
    "definition",
    [
        "def allocate(self, *args): return addresses.take()",
        "def allocate(self, size, alignment, flags=0, stream=None): return addresses.take()",
        "def allocate(start, result, site, slot): return addresses.take()",
        "allocate = staticmethod(lambda size, alignment, flags: addresses.take())",
        "allocate = classmethod(lambda cls, size, alignment, flags: addresses.take())",
        "allocate = type('Callable', (), {'__call__': lambda *args: addresses.take()})()",
        "allocate = functools.partialmethod(lambda self, *args: addresses.take(), 1)",
    ],
)
def test_any_way_of_writing_a_method_is_counted(channel, definition):
    code = f"""
        import functools
        class Odd(Allocator):
            __slots__ = ()
            __eq__ = __hash__ = None
            def __len__(self): return 0
            {definition}
        assert load(Odd(), weights=777) is not None
        """
    app = run(channel, code, tensorrt=LATEST)
    assert app.calls("allocate", "Odd").finished == 1
    assert app.worker().ledgers["gpu_allocator", "Odd"] == (0, 777, 0, 1)
    assert not evidence(app.worker(), violations=True)


def test_watch_names_owners_and_engines_before_or_after_their_use(channel):
    app = run(
        channel,
        """
        import trtmon
        first, second = trtmon.watch(Allocator(), name="weights"), Allocator()
        engine, other = load(first), load(second)
        context = engine.create_execution_context()
        assert trtmon.watch(engine, name="detector") is engine
        trtmon.watch(second, "renamed")
        context.execute_async_v3(0)
        del other
        """,
        tensorrt=LATEST,
    )
    worker = app.worker()
    assert app.calls("execute_async_v3").owner == "detector"
    assert app.calls("allocate", "weights").finished == 2
    assert app.calls("deallocate", "renamed").finished == 1
    assert {owner.name for owner in worker.owners} == {"weights", "renamed"}
    assert worker.ledgers["gpu_allocator", "Allocator"].live_bytes == 0


def test_objects_made_before_attach_are_counted_and_blamed_for_nothing(channel):
    app = run(
        channel,
        """
        context = load(Allocator()).create_execution_context()
        context.set_output_allocator("output", Outputs())
        import trtmon
        trtmon.attach()
        context.execute_async_v3(0)
        del context
        """,
        tensorrt=LATEST,
        launcher=[],
    )
    assert app.calls("deallocate").finished == 2
    assert app.calls("execute_async_v3", "model").finished == 1
    assert "late" in evidence(app.worker())
    assert not evidence(app.worker(), violations=True)


def test_an_owners_series_appear_at_zero_before_any_call(channel):
    with Application(
        channel, "import trtmon; trtmon.attach(); idle = Outputs(); pause()", tensorrt=LATEST
    ) as app:
        app.paused()
        eventually(lambda: len(app.worker().calls) == 2)
        assert calls(app.worker(), "notify_shape").finished == 0


@pytest.mark.parametrize("version", VERSIONS)
def test_a_method_is_instrumented_only_where_tensorrt_calls_it(channel, version):
    code = """
        class Both(Outputs):
            def reallocate_output_async(self, name, memory, size, alignment, stream): return addresses.take()
        class Helper(Allocator):
            def deallocate(self, memory): return self.free(memory)
            def free(self, memory): return True
        context = load(Helper()).create_execution_context()
        context.set_output_allocator("output", Both())
        context.execute_async_v3(0)
        del context
        """
    worker = run(channel, code, tensorrt=version).worker()
    called = {method for _, method in counts(worker)} & {
        "free",
        "reallocate_output",
        "reallocate_output_async",
    }
    assert called == ({"free", "reallocate_output"} if version == "8.6" else {"reallocate_output_async"})
    assert not evidence(worker, violations=True)
