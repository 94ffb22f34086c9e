"""Real workers, on the real bindings over stand-in libraries, all watched at once by one real daemon."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager

from tests.daemons import Daemon
from tests.rig import tensorrt
from tests.support import ROOT


@contextmanager
def running(programs, **settings):
    """Gives the daemon, and a process for each workload in `programs`, which maps names to source code."""
    environment = tensorrt.environment("10.16")
    with ExitStack() as stack:
        channel = stack.enter_context(tempfile.TemporaryDirectory(prefix="trtmon-test-", dir="/dev/shm"))
        daemon = stack.enter_context(Daemon(channel, interval="100ms", **settings))
        workers = {}
        for name, program in programs.items():
            run = [sys.executable, "-m", "trtmon", "run", "--workload", name, "--dir", channel]
            command = [*run, "--interval", "100ms", "--", sys.executable, "-c", program]
            workers[name] = stack.enter_context(subprocess.Popen(command, env=environment, cwd=ROOT))
            stack.callback(workers[name].kill)
        yield daemon, workers


def worker_status(daemon, workload):
    (worker,) = (worker for worker in daemon.status()["workers"] if worker["workload"] == workload)
    return worker


def verdict(daemon, workload, gate):
    return next(result for result in worker_status(daemon, workload)["gates"] if result["gate"] == gate)
