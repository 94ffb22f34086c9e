"""TensorRT's callback interfaces and entry points, described once for hooks, metrics, gates and docs."""

from __future__ import annotations


class Method:
    """A method that TensorRT calls on a callback object.

    `contract` names the rule by which its result is judged, and so its failure reasons (see REASONS).
    `unless` names a method that TensorRT prefers: this one is required only where that is not overridden.
    `hides_errors` means that TensorRT takes an exception for success. `lines` are the API lines that call it.
    """

    def __init__(
        self,
        name: str,
        arity: int,
        contract: str = "plain",
        *,
        required: bool = True,
        unless: str = "",
        hides_errors: bool = False,
        lines: tuple[int, ...] = (8, 10, 11),
    ) -> None:
        self.name = name
        self.arity = arity
        self.contract = contract
        self.required = required
        self.unless = unless
        self.hides_errors = hides_errors
        self.lines = lines


class Interface:
    """A base class in TensorRT's bindings. `ignored` methods look right but are never called on it."""

    def __init__(self, base: str, family: str, *methods: Method, ignored: tuple[str, ...] = ()) -> None:
        self.base = base
        self.family = family
        self.methods = methods
        self.ignored = ignored

    def on_line(self, line: int) -> Interface:
        """With only the methods that this API line calls."""
        methods = (method for method in self.methods if line in method.lines)
        return Interface(self.base, self.family, *methods, ignored=self.ignored)


# A subclass comes before its base, since an object belongs to the first interface that it matches.
INTERFACES = (
    Interface(
        "IGpuAsyncAllocator",
        "gpu_async_allocator",
        Method("allocate_async", 4, "allocate"),
        Method("deallocate_async", 2, "deallocate"),
        Method("reallocate", 3, "reallocate", required=False),
        ignored=("allocate", "deallocate"),
    ),
    Interface(
        "IGpuAllocator",
        "gpu_allocator",
        Method("allocate", 3, "allocate"),
        Method("deallocate", 1, "deallocate"),
        Method("reallocate", 3, "reallocate", required=False),
        Method("free", 1, required=False, lines=(8,)),
        ignored=("allocate_async", "deallocate_async"),
    ),
    Interface(
        "IOutputAllocator",
        "output_allocator",
        Method("reallocate_output_async", 5, "output", required=False, lines=(10, 11)),
        Method("reallocate_output", 4, "output", unless="reallocate_output_async"),
        Method("notify_shape", 2, "shape", hides_errors=True),
    ),
    Interface("IDebugListener", "debug_listener", Method("process_debug_tensor", 6, hides_errors=True)),
    Interface("IStreamReader", "stream_io", Method("read", 1, "read")),
    Interface("IStreamReaderV2", "stream_io", Method("read", 2, "read"), Method("seek", 2, "seek")),
    Interface("IStreamWriter", "stream_io", Method("write", 1, "write")),
    Interface("ILogger", "logger", Method("log", 2, "log")),
    Interface(
        "IErrorRecorder",
        "error_recorder",
        Method("report_error", 2),
        Method("get_num_errors", 0),
        Method("get_error_code", 1),
        Method("get_error_desc", 1),
        Method("has_overflowed", 0),
        Method("clear", 0),
    ),
    Interface("IProfiler", "profiler", Method("report_layer_time", 2)),
    Interface(
        "IProgressMonitor",
        "progress_monitor",
        Method("phase_start", 3),
        Method("step_complete", 2, "step"),
        Method("phase_finish", 1),
    ),
)

CALLBACK_FAMILIES = frozenset(interface.family for interface in INTERFACES)
# The families whose owners' lives are recorded as evidence, in the order of the closure matrix.
CLOSURE_FAMILIES = ("gpu_allocator", "gpu_async_allocator", "output_allocator", "debug_listener", "stream_io")

# The reasons for which a call under each contract can fail, besides "exception".
REASONS: dict[str, tuple[str, ...]] = {
    "plain": (),
    "allocate": ("null", "bad_result"),
    "reallocate": ("null", "bad_result"),
    "deallocate": ("false", "none", "bad_result"),
    "output": ("null", "bad_result"),
    "shape": (),
    "read": ("long_read", "bad_result"),
    "seek": ("false",),
    "write": ("short_write", "bad_result"),
    "log": (),
    "step": ("none",),
}

# The `tensorrt` family: each entry point's class and its kind of work, which sets how long it may take.
ENTRY_POINTS = {
    "deserialize_cuda_engine": ("Runtime", "load"),
    "create_execution_context": ("ICudaEngine", "load"),
    "create_execution_context_without_device_memory": ("ICudaEngine", "load"),
    "execute": ("IExecutionContext", "execute"),
    "execute_v2": ("IExecutionContext", "execute"),
    "execute_async": ("IExecutionContext", "execute"),
    "execute_async_v2": ("IExecutionContext", "execute"),
    "execute_async_v3": ("IExecutionContext", "execute"),
    "build_engine": ("Builder", "build"),
    "build_engine_with_config": ("Builder", "build"),
    "build_serialized_network": ("Builder", "build"),
    "build_serialized_network_to_stream": ("Builder", "build"),
}
