"""The rig drives every callback family through the real bindings, so that other tests can rely on it."""

import textwrap

import pytest

from tests.rig.tensorrt import VERSIONS, module_name, run

RUNTIMES = [*VERSIONS, "lean", "dispatch"]
FROM_10 = [version for version in VERSIONS if version != "8.6"]
FROM_10_16 = ["10.16", "11.1", "11.4"]

CALLBACKS = """
import io

calls = []


def recording(base, **results):
    '''An instance of `base` whose methods note their calls, and give a result or call a function for it.'''
    def method(name, result):
        def note(self, *arguments):
            calls.append((name, *arguments))
            return result(*arguments) if callable(result) else result
        return note
    return type("Recording", (base,), {name: method(name, result) for name, result in results.items()})()


def monitor(go_on):
    return recording(trt.IProgressMonitor, phase_start=None, step_complete=go_on, phase_finish=None)


def taken(*names):
    found = [call for call in calls if not names or call[0] in names]
    calls.clear()
    return found


def order():
    return [call[0] for call in taken() if call[0] != "log"]


logger = recording(trt.ILogger, log=None)
recorder = recording(trt.IErrorRecorder, report_error=True, get_num_errors=0, clear=None)
"""

STAND_IN = """
import standin

A = 0x7A0000000000
allocator = recording(trt.IGpuAllocator, allocate=A, deallocate=True)
refusing = recording(trt.IGpuAllocator, allocate=0)
outputs = recording(trt.IOutputAllocator, reallocate_output=A + 256, notify_shape=None)
runtime = trt.Runtime(logger)
context = runtime.deserialize_cuda_engine(standin.plan()).create_execution_context()
taken()
"""


def check(version, code):
    parts = [f"import {module_name(version)} as trt", CALLBACKS, "" if version == "rtx" else STAND_IN]
    assert run(version, "\n".join([*parts, textwrap.dedent(code), "print('done')"])).stdout == "done\n"


@pytest.mark.parametrize("version", RUNTIMES)
def test_engines_and_contexts_allocate_and_free_in_their_destructors(version):
    check(
        version,
        """
        runtime.gpu_allocator = allocator
        engine = runtime.deserialize_cuda_engine(standin.plan("resnet", weights=100, device_memory=200))
        assert (engine.name, list(engine)) == ("resnet", ["input", "output"])
        assert engine.get_tensor_mode("output") == trt.TensorIOMode.OUTPUT
        assert engine.get_tensor_shape("output") == (1, 256)
        for size in ("device_memory_size", "device_memory_size_v2"):
            assert getattr(engine, size, 200) == 200
        context = engine.create_execution_context()
        assert context.engine is engine
        assert taken("allocate") == [("allocate", 100, 256, 0), ("allocate", 200, 256, 0)]
        del context, engine
        assert taken() == [("deallocate", A)] * 2
    """,
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_every_form_of_context_creation_works(version):
    check(
        version,
        """
        runtime.gpu_allocator = allocator
        engine = runtime.deserialize_cuda_engine(standin.plan(weights=0))
        if hasattr(engine, "create_execution_context_without_device_memory"):
            assert engine.create_execution_context_without_device_memory()
        if hasattr(trt, "ExecutionContextAllocationStrategy"):
            assert engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        assert order() == []
        if hasattr(engine, "create_runtime_config"):
            assert engine.create_execution_context(engine.create_runtime_config())
            assert order() == ["allocate", "deallocate"]
    """,
    )


@pytest.mark.parametrize("version", RUNTIMES)
def test_a_failed_load_is_logged_and_recorded(version):
    check(
        version,
        """
        runtime.error_recorder = recorder
        assert runtime.error_recorder is recorder
        assert runtime.deserialize_cuda_engine(b"junk") is None
        assert [call[:2] for call in taken()] == [
            ("log", trt.ILogger.ERROR), ("report_error", trt.ErrorCodeTRT.INVALID_ARGUMENT)
        ]
        runtime.gpu_allocator = refusing
        assert runtime.deserialize_cuda_engine(standin.plan()) is None
        assert order() == ["allocate", "report_error"]
    """,
    )


@pytest.mark.parametrize("version", RUNTIMES)
def test_execution_calls_what_is_attached_in_order(version):
    check(
        version,
        """
        context.temporary_allocator = allocator
        context.profiler = profiler = recording(trt.IProfiler, report_layer_time=None)
        assert context.set_output_allocator("output", outputs) and context.set_tensor_address("output", 64)
        assert (context.temporary_allocator, context.profiler) == (allocator, profiler)
        assert context.get_output_allocator("output") is outputs
        runs = [lambda: context.execute_async_v3(7), lambda: context.execute_v2([0, 0])]
        if hasattr(context, "execute_async_v2"):
            runs.append(lambda: context.execute_async_v2([0, 0], 7))
        for execute in runs:
            assert execute()
            assert taken() == [
                ("allocate", 512, 256, 0),
                ("reallocate_output", "output", 64, 1024, 256),
                ("notify_shape", "output", (1, 256)),
                ("report_layer_time", "layer", 0.25),
                ("deallocate", A),
            ]
        assert standin.received()["output"] == A + 256
        context.set_output_allocator("output", recording(trt.IOutputAllocator, reallocate_output=0))
        assert not context.execute_async_v3(7)
        assert order() == ["allocate", "reallocate_output", "deallocate"]
    """,
    )


@pytest.mark.parametrize("version", FROM_10)
def test_async_allocators_and_listeners_get_the_stream(version):
    swapped = version != "11.4"
    check(
        version,
        f"""
        allocator = recording(trt.IGpuAsyncAllocator, allocate_async=A, deallocate_async=True)
        context.temporary_allocator = allocator
        listener = recording(trt.IDebugListener, process_debug_tensor=None)
        assert context.set_debug_listener(listener) and context.get_debug_listener() is listener
        assert context.execute_async_v3(7)
        allocate, debug, deallocate = taken()
        assert allocate == ("allocate_async", 512, 256, *{(7, 0) if swapped else (0, 7)})
        assert debug[4:] == ((1, 256), "output", 7)
        assert deallocate == ("deallocate_async", A, 7)
    """,
    )


@pytest.mark.parametrize("version", [version for version in VERSIONS if version.startswith("10.")])
def test_the_first_stream_reader_supplies_a_plan(version):
    check(
        version,
        """
        plan = standin.plan("streamed", padding=1000)
        reader = recording(trt.IStreamReader, read=io.BytesIO(plan).read)
        assert runtime.deserialize_cuda_engine(reader).name == "streamed"
        assert standin.received()["bytes_read"] == len(plan)
    """,
    )


@pytest.mark.parametrize("version", FROM_10_16)
def test_a_plan_written_to_a_stream_can_be_read_back(version):
    check(
        version,
        """
        builder, file = trt.Builder(logger), io.BytesIO()
        job = builder.create_network(), builder.create_builder_config()
        writer = recording(trt.IStreamWriter, write=file.write)
        assert builder.build_serialized_network_to_stream(*job, writer)
        assert file.getvalue() == standin.plan("Unnamed Network 0")
        assert standin.received()["bytes_written"] == file.tell()
        assert not builder.build_serialized_network_to_stream(*job, recording(trt.IStreamWriter, write=1))
        file.seek(0), taken()
        read, seek = lambda size, stream: file.read(size), lambda to, where: file.seek(to) == to
        reader = recording(trt.IStreamReaderV2, read=read, seek=seek)
        assert runtime.deserialize_cuda_engine(reader).name == "Unnamed Network 0"
        assert order() == ["read", "seek", "read"]
    """,
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_a_builder_uses_its_allocator_and_progress_monitor(version):
    check(
        version,
        """
        builder = trt.Builder(logger)
        builder.gpu_allocator = allocator
        network, config = builder.create_network(0), builder.create_builder_config()
        assert runtime.deserialize_cuda_engine(builder.build_serialized_network(network, config))
        assert order() == ["allocate", "deallocate"]
        if hasattr(builder, "build_engine_with_config"):
            assert builder.build_engine_with_config(network, config)
            assert order() == ["allocate", "deallocate"] * 2
        if hasattr(trt, "IProgressMonitor"):
            config.progress_monitor = monitor(False)
            assert builder.build_serialized_network(network, config) is None
            assert order() == ["allocate", "phase_start", "step_complete", "phase_finish", "deallocate"]
    """,
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_callbacks_come_from_native_threads_and_c_loops(version):
    check(
        version,
        """
        import threading
        threads = set()
        allocate = lambda *_: threads.add(threading.get_native_id()) or A
        allocator = recording(trt.IGpuAllocator, allocate=allocate, deallocate=True, reallocate=A + 256)
        context.temporary_allocator = allocator
        standin.configure(threads=4, rounds=25)
        assert context.execute_async_v3(0)
        assert len(taken("allocate")) == 100 and len(threads - {threading.get_native_id()}) == 4
        context.profiler = recording(trt.IProfiler, report_layer_time=None)
        standin.allocate_pairs(context, 2), standin.profile(context, 3), standin.log(runtime, 4)
        expected = ["allocate", "deallocate"] * 2 + ["report_layer_time"] * 3 + ["log"] * 4
        assert [call[0] for call in taken()] == expected
        assert standin.reallocate(context, standin.allocate(context, 8), 16) == A + 256
        assert standin.deallocate(context, A + 256) is True
        if trt.__version__.startswith("8."):
            runtime.gpu_allocator = recording(trt.IGpuAllocator, free=None)
            standin.free(runtime, A)
            assert taken("free") == [("free", A)]
    """,
    )


def test_contracts_are_broken_on_request():
    check(
        "11.4",
        """
        context.temporary_allocator = allocator
        context.set_output_allocator("output", outputs)
        usual = ["allocate", "reallocate_output", "notify_shape", "deallocate"]
        for setting, expected in {
            "double_free": [*usual, "deallocate"],
            "unknown_free": [*usual, "deallocate"],
            "keep_temporary": usual[:3],
            "notify_shape_first": ["allocate", "notify_shape", "reallocate_output", "deallocate"],
            "enqueue_fails": [],
        }.items():
            standin.configure(**{setting: True})
            assert context.execute_async_v3(0) == bool(expected)
            assert order() == expected, setting
            standin.configure(**{setting: False})
        for setting, result in {"refuse_next_setter": False, "ignore_next_setter": True}.items():
            standin.configure(**{setting: True})
            assert context.set_output_allocator("output", None) is result
            assert context.get_output_allocator("output") is outputs
        runtime.gpu_allocator = allocator
        standin.configure(skip_destructor_free=True)
        runtime.deserialize_cuda_engine(standin.plan())
        assert order() == ["allocate"]
    """,
    )


def test_a_hang_frees_the_gil_and_a_slow_context_holds_it():
    check(
        "11.4",
        """
        import math, threading, time
        standin.configure(enqueue_seconds=math.inf)
        thread = threading.Thread(target=context.execute_async_v3, args=[0])
        thread.start(), thread.join(0.1)
        assert thread.is_alive()
        standin.configure(enqueue_seconds=0, context_gil_seconds=0.3)
        thread.join()
        thread = threading.Thread(target=context.engine.create_execution_context)
        ticks = [time.monotonic()]
        thread.start()
        while thread.is_alive():
            ticks.append(time.monotonic())
        ticks.append(time.monotonic())
        assert max(after - before for before, after in zip(ticks, ticks[1:])) >= 0.3
    """,
    )


def test_the_real_rtx_core_builds_on_the_cpu_and_calls_back():
    check(
        "rtx",
        """
        import tiny_network
        builder, file = trt.Builder(logger), io.BytesIO()
        builder.error_recorder = recorder
        network, config = tiny_network.define(trt, builder)
        config.progress_monitor = monitor(True)
        writer = recording(trt.IStreamWriter, write=file.write)
        assert builder.build_serialized_network_to_stream(network, config, writer)
        assert file.tell() > 0
        names = {call[0] for call in taken()}
        assert names >= {"log", "phase_start", "step_complete", "phase_finish", "write"}
        assert builder.build_serialized_network(builder.create_network(0), config) is None
        assert "report_error" in order()
    """,
    )
