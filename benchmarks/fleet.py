"""Many busy workers in one process, written with the real channel, for the daemon's benchmarks.

Each is a TensorRT service on one GPU: ten call series, two callback owners and the usual memory sources.
"""

import multiprocessing
import random
import resource
import tempfile
import time
from contextlib import contextmanager

from tests.segments import ScriptedWorker
from trtmon.channel import events
from trtmon.channel.layout import Kind

MIB = 1 << 20
_ALLOCATOR, _OUTPUTS = ("gpu_allocator", "Allocator"), ("output_allocator", "Outputs")
_LOADS = (
    ("tensorrt", "Runtime", "deserialize_cuda_engine"),
    ("tensorrt", "model", "create_execution_context"),
)
_CALLBACKS = {
    (*_ALLOCATOR, "allocate"): ("null", "bad_result"),
    (*_ALLOCATOR, "deallocate"): ("false", "none", "bad_result"),
    (*_OUTPUTS, "reallocate_output"): ("null", "bad_result"),
    (*_OUTPUTS, "notify_shape"): (),
}
_REQUEST = {
    ("span", "", "infer"): ("cancelled",),
    ("tensorrt", "model", "execute_async_v3"): ("false",),
    ("cuda", "torch", "synchronize"): ("cuda_error",),
}
_POOL = ("used", "used_high", "reserved", "reserved_high")


class BusyWorker(ScriptedWorker):
    def __init__(self, directory, seed):
        super().__init__("detector")
        self._random = random.Random(seed)
        self._gpu = f"GPU-{seed % 8:08x}-0000-0000-0000-000000000000"
        self._leave = []
        now = time.monotonic()
        for key in (*_LOADS, ("logger", "Logger", "log")):
            self.enter(*key, now - 1)(now)
        for owner, base in ((_ALLOCATOR, "IGpuAllocator"), (_OUTPUTS, "IOutputAllocator")):
            self.evidence(*owner, events.REGISTERED, where="app.py:10", detail=base)
            self.evidence(*owner, events.ATTACHED, owner[0], "app.py:40", "runtime")
        for key in _CALLBACKS:
            for event in (events.REQUIRES, events.CALLED, events.PROVED):
                self.evidence(*key[:2], event, key[2])
        self._ledgers = [self.segment.record(Kind.LEDGER, owner, 4) for owner in (_ALLOCATOR, _OUTPUTS)]
        self.segment.record(Kind.LOG, ("Logger",), 5)[3] = 12.0
        notes = {"version": "1.0", "python": "3.11.7", "tensorrt": "10.16.0.72", "tensorrt_line": "10"}
        notes["pid"] = str(self._random.randrange(1 << 22))
        sources = (
            "graph",
            "pool",
            "torch",
            "process",
            "device",
            "host",
            "container",
            "system",
            "unattributed",
        )
        for key, text in (notes | {f"source:{source}": "ok" for source in sources}).items():
            self.segment.note(key, text)
        self.work()
        self.segment.publish(str(directory))

    def work(self):
        """Finish some calls, move the figures, and leave a request waiting for the GPU."""
        now, gpu, between = time.monotonic(), self._gpu, self._random.randrange
        for leave in self._leave:
            leave(now)
        for key, reasons in (_CALLBACKS | _REQUEST).items():
            self.enter(*key, now - self._random.lognormvariate(-5, 0.5), reasons)(now)
        self._leave = [self.enter(*key, now, _REQUEST[key]) for key in _REQUEST if key[0] != "tensorrt"]
        for ledger in self._ledgers:
            ledger[0], ledger[1], ledger[2], ledger[3] = between(60 * MIB, 64 * MIB), 64 * MIB, between(9), 9
        for source in ("graph", "pool", "torch"):
            self.figures(
                source, gpu, **dict.fromkeys(_POOL, 512 * MIB) | {"used": between(400 * MIB, 404 * MIB)}
            )
        self.figures("torch", gpu, retries=0, ooms=0)
        self.figures("tensorrt", used=200 * MIB, engines=1, contexts=2)
        for source, uuid in (("process", gpu), ("unattributed", gpu), ("host", ""), ("allocators", "")):
            self.figures(source, uuid, used=between(2000 * MIB, 2004 * MIB))
        for source, uuid in (("device", gpu), ("container", ""), ("system", "")):
            self.figures(source, uuid, used=between(9000 * MIB, 9004 * MIB), limit=81920 * MIB)
        self.segment.beat()

    def die(self):
        self.segment.abandon()  # closing the file drops its lock, as a kill would


def _run(directory, size, churn, commands):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    workers = [BusyWorker(directory, seed) for seed in range(size)]
    restarted = 0

    def restart(count):
        nonlocal restarted
        for _ in range(count):
            restarted += 1
            workers[restarted % size].die()
            workers[restarted % size] = BusyWorker(directory, restarted)

    commands.send(restarted)
    while True:
        if asked := commands.poll(0.5):
            restart(commands.recv())
        else:
            restart(churn)
        for worker in workers:
            worker.work()
        if asked:
            commands.send(restarted)


@contextmanager
def fleet(size, churn=0):
    """Yields the directory, and `step(restarts)`: it returns the restarts so far, once all have worked again.

    Left alone, they work about twice a second, and `churn` of them are replaced each time.
    """
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()

    def step(restarts=0):
        ours.send(restarts)
        return ours.recv()

    with tempfile.TemporaryDirectory(prefix="trtmon-benchmark-", dir="/dev/shm") as directory:
        process = context.Process(target=_run, args=(directory, size, churn, theirs))
        process.start()
        theirs.close()
        try:
            ours.recv()
            yield directory, step
        finally:
            process.kill()
            process.join()
