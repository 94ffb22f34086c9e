"""Time added to each call by trtmon, prometheus-client's multiprocess mode and the OpenTelemetry SDK.

    python -m benchmarks.calls

Each keeps an in-flight count, the start of the call in flight and a duration histogram with the same buckets,
and for an allocator a ledger with its live bytes and blocks. The "lighter" peer is prometheus-client without
the start, which shows a stuck call while the worker is frozen, and without the blocks. The peers use bound
children and no context managers, keep no peaks, and skip trtmon's checks of each result. Callbacks are called
from C++ through NVIDIA's bindings. Rounds alternate between the variants, and each one's best round counts.
"""

import os
import subprocess
import sys
import tempfile
from time import monotonic, thread_time_ns

ROUNDS = 200
CALLS = 500


def prometheus_instruments(name, bounds):
    from prometheus_client import Gauge, Histogram

    labels = {"family": "f", "owner": "o", "method": name}
    busy = Gauge(f"{name}_in_flight", "", labels, multiprocess_mode="livesum").labels(**labels)
    took = Histogram(f"{name}_seconds", "", labels, buckets=bounds).labels(**labels)
    live = Gauge(f"{name}_live_bytes", "", labels, multiprocess_mode="livesum").labels(**labels)
    since = Gauge(f"{name}_start", "", labels, multiprocess_mode="livemin").labels(**labels)
    count = Gauge(f"{name}_live_blocks", "", labels, multiprocess_mode="livesum").labels(**labels)
    return {
        "busy": busy.inc,
        "observe": took.observe,
        "live": live.inc,
        "since": since.set,
        "count": count.inc,
    }


def lighter_prometheus_instruments(name, bounds):
    return prometheus_instruments(f"lighter_{name}", bounds) | {"since": None, "count": None}


def opentelemetry_instruments(name, bounds):
    from functools import partial

    from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader

    meter = MeterProvider([InMemoryMetricReader()], exemplar_filter=AlwaysOffExemplarFilter()).get_meter(name)
    instruments = {
        "busy": meter.create_up_down_counter("in_flight").add,
        "observe": meter.create_histogram("seconds", explicit_bucket_boundaries_advisory=bounds).record,
        "live": meter.create_up_down_counter("live_bytes").add,
        "count": meter.create_up_down_counter("live_blocks").add,
        "since": meter.create_gauge("start").set,
    }
    attributes = {"family": "f", "owner": "o", "method": name}
    return {key: partial(each, attributes=attributes) for key, each in instruments.items()}


PEERS = {
    "prometheus-client": prometheus_instruments,
    "the same, lighter": lighter_prometheus_instruments,
    "OpenTelemetry": opentelemetry_instruments,
}


def by_hand(scope, function, parameters, then="", *, times=1):
    """What a careful user would write around `function`, with a fixed signature, or around nothing."""
    scope |= {"function": function, "now": monotonic}
    body = f"""
    busy(1)
    start = now()
    {"since(start)" if scope["since"] else ""}
    try:
        result = {f"function({parameters})" if function else None}
    finally:
        observe(now() - start)
        busy(-1)
    {then}"""
    loop = f"\n    for _ in range({times}):" + body.replace("\n", "\n    ")
    exec(f"def wrapper({parameters}):{loop if times > 1 else body}\n    return result", scope)
    return scope["wrapper"]


def jobs(variant):
    """For one variant, each case's name and a function that makes `CALLS` such calls."""
    import standin
    import tensorrt as trt

    import trtmon
    from trtmon.channel.layout import COARSE_BOUNDS, FINE_BOUNDS

    def allocate(self, size, alignment, flags):
        return 0x7A5B_0000_0000

    def deallocate(self, memory):
        return True

    def report_layer_time(self, name, ms):
        pass

    def log(self, severity, message):
        pass

    def work():
        pass

    def block():
        for _ in range(CALLS):
            pass

    methods = {each.__name__: each for each in (allocate, deallocate, report_layer_time, log)}

    def instance(base, *names):
        return type(base.__name__[1:], (base,), {name: methods[name] for name in names})()

    allocator = instance(trt.IGpuAllocator, "allocate", "deallocate")
    profiler = instance(trt.IProfiler, "report_layer_time")
    logger = instance(trt.ILogger, "log")
    runtime = trt.Runtime(logger)
    runtime.gpu_allocator = allocator
    engine = runtime.deserialize_cuda_engine(standin.plan(weights=4096, device_memory=0))
    standin.deallocate(runtime, 0x7A5B_0000_0000)  # so that the one address is free for the pairs
    plain, profiled = engine.create_execution_context(), engine.create_execution_context()
    profiled.profiler = profiler
    execute = trt.IExecutionContext.execute_async_v3

    if variant == "trtmon":
        work = trtmon.span("work")(work)

        def block():
            for _ in range(CALLS):
                with trtmon.span("block"):
                    pass
    else:
        execute = execute.__wrapped__

    if variant in PEERS:
        tools = PEERS[variant]
        entering = tools("allocate", COARSE_BOUNDS) | {"blocks": {}}
        leaving = tools("deallocate", COARSE_BOUNDS) | {
            key: entering[key] for key in ("live", "count", "blocks")
        }
        more, fewer = ("count(1)", "count(-1)") if entering["count"] else ("", "")
        methods = {
            "allocate": by_hand(
                entering, allocate, "self, size, a, b", f"blocks[result] = size; live(size); {more}"
            ),
            "deallocate": by_hand(
                leaving, deallocate, "self, memory", f"live(-blocks.pop(memory, 0)); {fewer}"
            ),
            "report_layer_time": by_hand(tools("layer", COARSE_BOUNDS), report_layer_time, "self, a, b"),
            "log": by_hand(tools("log", COARSE_BOUNDS), log, "self, a, b", "a.__index__(); live(1)"),
        }
        execute = by_hand(tools("execute", FINE_BOUNDS), execute, "self, stream")
        work = by_hand(tools("work", FINE_BOUNDS), work, "")
        block = by_hand(tools("block", FINE_BOUNDS), None, "", times=CALLS)

    if variant != "trtmon":  # take trtmon's wrappers off again
        for owner in (allocator, profiler, logger):
            for name in methods.keys() & vars(type(owner)).keys():
                setattr(type(owner), name, methods[name])

    def enqueues():
        for _ in range(CALLS):
            execute(plain, 0)

    def decorated():
        for _ in range(CALLS):
            work()

    return {
        "allocate and deallocate": lambda: standin.allocate_pairs(runtime, CALLS),
        "plain callback": lambda: standin.profile(profiled, CALLS),
        "logger, by severity": lambda: standin.log(runtime, CALLS),
        "execute_async_v3": enqueues,
        "span, decorator": decorated,
        "span, with": block,
    }


def measure():
    import trtmon

    trtmon.attach("benchmark")
    variants = {variant: jobs(variant) for variant in ("bare", "trtmon", *PEERS)}
    print(
        f"{'ns added per call':26}{'bare call':>10}{'trtmon':>9}" + "".join(f"{peer:>21}" for peer in PEERS)
    )
    for case in variants["bare"]:
        best = dict.fromkeys(variants, float("inf"))
        for _ in range(ROUNDS):
            for variant, cases in variants.items():
                start = thread_time_ns()
                cases[case]()
                best[variant] = min(best[variant], (thread_time_ns() - start) / CALLS)
        added = {variant: took - best["bare"] for variant, took in best.items()}
        peers = "".join(f"{added[peer]:12,.0f} ({added[peer] / added['trtmon']:5.1f}x)" for peer in PEERS)
        print(f"{case:26}{best['bare']:10,.0f}{added['trtmon']:9,.0f}{peers}", flush=True)
    os._exit(0)  # the engines' weights have been freed by hand


def main():
    from tests.rig import tensorrt

    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        variables = {"TRTMON_DIR": folder, "PROMETHEUS_MULTIPROC_DIR": folder}
        command = [sys.executable, "-c", "from benchmarks.calls import measure; measure()"]
        subprocess.run(command, env=os.environ | tensorrt.environment("11.4") | variables, check=True)


if __name__ == "__main__":
    main()
