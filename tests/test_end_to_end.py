"""From a program that has no word of trtmon in it to the answers of a real Prometheus."""

import struct
import subprocess

from tests.applications import Application
from tests.daemons import Daemon, Prometheus
from tests.rig import cuda
from tests.rig.tensorrt import VERSIONS
from tests.support import eventually, program

MIB = 1 << 20
PROGRAM = """
    from tests.rig import cuda_app
    class Leaky(Allocator):
        def allocate(self, size, alignment, flags):
            handed_out.append(addresses.take())
            return handed_out[-1]
        def deallocate(self, memory):
            raise ValueError(f"cannot free {memory} at {memory:#x}")
    class Waiting(Outputs):
        def notify_shape(self, name, shape):
            if last:
                with open(sys.argv[0] + ".addresses", "w") as file:
                    print(*range(0x7A5B_0000_0000, addresses.take(), 0x10_0000), file=file)
                pause()
    handed_out, last = [], False
    stream = cuda_app.start()
    graph, _ = cuda_app.allocating_graph(stream, 64 << 20)
    for _ in range(3):
        cuda_app.replay(graph, stream)
    engine = load(Leaky(), name="resnet", weights=5000, device_memory=300)
    engine.create_execution_context()
    context = engine.create_execution_context()
    context.set_output_allocator("output", Waiting())
    for request in range(42):
        last = request == 41
        context.execute_async_v3(0)
    os._exit(0)
    """


def test_prometheus_answers_exactly_and_no_address_leaves_the_worker(channel):
    expected = {
        'trtmon_calls_total{workload="app", owner="resnet", method="execute_async_v3"}': 41,
        'trtmon_calls_total{method="reallocate_output"}': 42,
        'trtmon_calls_total{family="cuda", method="cuGraphLaunch"}': 3,
        'trtmon_call_duration_seconds_count{method="allocate"}': 3,
        'trtmon_call_failures_total{method="deallocate", reason="exception"}': 1,
        'trtmon_calls_in_flight{method="notify_shape"}': 1,
        "sum(trtmon_calls_in_flight)": 2,
        'trtmon_allocator_live_bytes{owner="Leaky"}': 5600,
        'trtmon_allocator_live_bytes{owner="Waiting"}': 1024,
        "trtmon_live_contexts": 1,
        **{
            f'trtmon_graph_memory_{name}_bytes{{gpu_uuid="{cuda.uuid()}"}}': 64 * MIB
            for name in ("used", "used_high", "reserved", "reserved_high")
        },
    }
    with (
        Application(channel, PROGRAM, tensorrt=VERSIONS[-1]) as app,
        Daemon(channel) as daemon,
        Prometheus(daemon.listen) as prometheus,
    ):
        assert "trtmon" not in app.source
        segment = app.paused().sampled().data
        daemon.wait_for("trtmon_memory_used_bytes", 5600 + 1024, source="allocators")
        daemon.next_sample()
        sampled = daemon.value("trtmon_last_sample_timestamp_seconds")
        eventually(lambda: (prometheus.value("trtmon_last_sample_timestamp_seconds") or 0) >= sampled, 60)
        assert {query: prometheus.value(query) for query in expected} == expected

        metrics = daemon.get("/metrics").body
        lint = subprocess.run([program("promtool"), "check", "metrics"], input=metrics, capture_output=True)
        assert (lint.returncode, lint.stdout, lint.stderr) == (0, b"", b"")

        outputs = [segment, metrics, daemon.get("/api/v1/status").body, daemon.get("/").body]
        app.resume().finish()
        daemon.wait_for("trtmon_worker_exits_total", 1)
        outputs += [daemon.log_file.read_bytes(), *(file.read_bytes() for file in channel.iterdir())]

    addresses = list(map(int, app.file.with_suffix(".py.addresses").read_text().split()))
    assert len(addresses) == 3 + 42
    for address in addresses:
        texts = [
            form.encode() for form in (f"{address}", f"{address:x}", f"{address:X}", repr(float(address)))
        ]
        for form in (*texts, struct.pack("<Q", address), struct.pack("<d", address)):
            assert not any(form in output for output in outputs)
