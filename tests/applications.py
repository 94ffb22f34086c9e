"""Runs a small application in a process of its own, under `trtmon run`, and reads what it published."""

import os
import subprocess
import sys
import textwrap
from contextlib import suppress

from tests.rig import tensorrt as rig
from tests.support import ROOT, eventually
from trtmon.channel.reader import read_directory

# Every application can call `pause()`, which lasts until the test calls `resume`.
_PRELUDE = """\
import gc, os, signal, sys, threading, time
def pause():
    os.write(1, b"paused\\n")
    os.read(0, 1)
"""
_TENSORRT_PRELUDE = """\
import standin, {module} as trt
addresses = standin.Addresses()
class Allocator(trt.IGpuAllocator):
    def allocate(self, size, alignment, flags): return addresses.take()
    def deallocate(self, memory): return True
class Outputs(trt.IOutputAllocator):
    def reallocate_output(self, name, memory, size, alignment): return addresses.take()
    def notify_shape(self, name, shape): pass
def runtime_with(allocator=None, logger=None):
    runtime = trt.Runtime(logger or trt.Logger(trt.Logger.INTERNAL_ERROR))
    if allocator is not None:
        runtime.gpu_allocator = allocator
    return runtime
def load(allocator=None, **plan):
    return runtime_with(allocator).deserialize_cuda_engine(standin.plan(**plan))
"""


class Application:
    """A context manager. `tensorrt` is a version of the rig, and `launcher` stands in for `trtmon run`."""

    def __init__(self, channel, code, *, tensorrt=None, launcher=None, name="app", **variables):
        self.channel = channel
        self.file = channel.parent / f"{name}.py"
        environment = {"TRTMON_DIR": str(channel), "TRTMON_INTERVAL": "20ms", **variables}
        self.source = _PRELUDE
        if tensorrt:
            environment |= rig.environment(tensorrt)
            if tensorrt != "rtx":
                self.source += _TENSORRT_PRELUDE.format(module=rig.module_name(tensorrt))
        self.source += textwrap.dedent(code)
        self.file.write_text(self.source)
        if launcher is None:
            launcher = [sys.executable, "-m", "trtmon", "run", "--"]
        self._errors = self.file.with_suffix(".err")
        with self._errors.open("w") as errors:
            self.process = subprocess.Popen(
                [*launcher, sys.executable, "-W", "error", self.file],
                env=os.environ | environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                cwd=ROOT,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        with suppress(BrokenPipeError):
            self.process.__exit__(None, None, None)
        assert "internal" not in self.stderr, self.stderr

    @property
    def stderr(self):
        return self._errors.read_text()

    def paused(self):
        assert self.process.stdout.readline() == "paused\n", self.stderr
        return self

    def resume(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()
        return self

    def finish(self, status=0):
        self.stdout = self.process.communicate(timeout=120)[0]
        assert self.process.returncode == status, self.stderr
        return self

    def line(self, marker):
        """The `file:line` of the line that ends with the comment `# marker`."""
        (number,) = (n for n, text in enumerate(self.source.splitlines(), 1) if text.endswith(f"# {marker}"))
        return f"{self.file}:{number}"

    def workers(self):
        found, rejected = read_directory(self.channel)
        assert not rejected
        return [snapshot for snapshot, _ in found]

    def worker(self):
        (snapshot,) = self.workers()
        return snapshot

    def sampled(self):
        """A snapshot, once the worker has made a whole beat since this call."""
        for _ in range(2):
            before = self.worker().heartbeat
            eventually(lambda before=before: self.worker().heartbeat > before)
        return self.worker()

    def calls(self, method, owner=None):
        return calls(self.worker(), method, owner)


def run(channel, code, *, status=0, **options):
    with Application(channel, code, **options) as application:
        return application.finish(status)


def calls(snapshot, method, owner=None):
    (series,) = (each for each in snapshot.calls if each.method == method and owner in (None, each.owner))
    return series


def failures(series):
    return {reason: count for reason, count in series.failures.items() if count}


def evidence(snapshot, *, violations=None):
    """The events that were latched; with `violations=True`, only the faults."""
    every = (each for owner in snapshot.owners for each in owner.evidence)
    return {each.event for each in every if violations in (None, each.is_violation)}
