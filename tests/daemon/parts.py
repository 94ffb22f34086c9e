"""Workers for the daemon's tests, and a daemon's insides that a test steps by hand."""

import ast
import fcntl
import os
import struct
import subprocess
import sys
import time

import anyio
from structlog import BoundLogger
from structlog.testing import LogCapture, ReturnLogger

from tests.daemons import Scrape
from tests.segments import ScriptedWorker
from tests.support import ROOT
from trtmon.daemon.exposition import TEXT
from trtmon.daemon.metrics import Metrics
from trtmon.daemon.monitor import MAX_WORKERS, Monitor
from trtmon.daemon.report import status_of
from trtmon.daemon.settings import load_settings
from trtmon.daemon.store import Store

CALLS = "trtmon_calls_total"
EXITS = "trtmon_worker_exits_total"
TRIPS = "trtmon_gate_trips_total"
REJECTED = "trtmon_rejected_segments"

_OBEY = """
import ast, os, sys, time, trtmon
def calls(count, name="infer"):
    for _ in range(count):
        with trtmon.span(name):
            pass
for line in sys.stdin:
    result = None
    exec(compile(ast.literal_eval(line), "app.py", "exec"))
    print(repr(result), flush=True)
"""


class Process:
    """A real worker, which runs the code that it is sent. `calls(n)` makes n spans."""

    def __init__(self, directory, workload="svc", env=None, prefix=()):
        ours = {"TRTMON_DIR": str(directory), "TRTMON_WORKLOAD": workload, "TRTMON_INTERVAL": "50ms"}
        self.popen = subprocess.Popen(
            [*prefix, sys.executable, "-c", _OBEY],
            env={**os.environ, **ours, **(env or {})},
            cwd=ROOT,
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.popen.__exit__(None, None, None)

    def send(self, code):
        print(repr(code), file=self.popen.stdin, flush=True)

    def run(self, code):
        """Wait for the code to finish, and return what it left in `result`."""
        self.send(code)
        answer = self.popen.stdout.readline()
        assert answer, self.popen.stderr.read()
        return ast.literal_eval(answer)

    def finish(self):
        """Let it exit by itself. Returns its standard error."""
        self.popen.stdin.close()
        self.popen.wait(30)
        return self.popen.stderr.read()

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class FileWorker(ScriptedWorker):
    """A worker in this process. Its lock belongs to the open file, so a reader in this process can see it."""

    def __init__(self, directory, workload="svc"):
        super().__init__(workload)
        self.path = directory / f"{self.segment.worker_id}.seg"
        self._file = None
        self.publish()

    def publish(self):
        """Make a new file with all its counts, in place of any other."""
        self.path.parent.mkdir(exist_ok=True)
        self.die()
        draft = self.path.with_suffix(".new")
        self._file = os.open(draft, os.O_RDWR | os.O_CREAT)
        fcntl.fcntl(self._file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
        self.flush()
        draft.rename(self.path)

    def flush(self, data=None):
        self.segment.beat()
        os.pwrite(self._file, data or bytes(self.segment), 0)
        return self

    def calls(self, count, method="infer", seconds=0.01, failure=None, family="span", owner=""):
        now = time.monotonic()
        for _ in range(count):
            self.enter(family, owner, method, now - seconds)(
                now, failure, failure and "ValueError at app.py:3"
            )
        return self.flush()

    def die(self, ending=None):
        if ending:
            self.segment.end(ending)
            self.flush()
        if self._file is not None:
            os.close(self._file)
        self._file = None

    __del__ = die


class Stepped:
    """A daemon with no loop and no HTTP. `restart` loses what it has not saved, as `kill -9` does."""

    dropped = 0

    def __init__(self, directory, max_workers=MAX_WORKERS, **flags):
        self._settings = load_settings({"dir": str(directory), "interval": "10ms", **flags})
        self._max_workers = max_workers
        self._captured = LogCapture()
        self._start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.monitor.close()
        self.store.close()

    def _start(self):
        self.store = Store(self._settings.dir)
        log = BoundLogger(ReturnLogger(), [self._captured], {})
        self.monitor = Monitor(self._settings, self.store, log, self._max_workers)
        self._metrics = Metrics(self.monitor, self)

    def restart(self, meanwhile=None):
        self.__exit__()
        if meanwhile:
            meanwhile()
        self._start()

    def render(self, content_type=TEXT):
        self.monitor.sample()
        return b"".join(self._metrics.render(content_type)).decode()

    def metrics(self):
        return Scrape(self.render())

    def value(self, name, /, **labels):
        return self.metrics().value(name, **labels)

    def status(self):
        self.monitor.sample()
        return anyio.run(status_of, self.monitor, 0)

    def logs(self, event, /, **fields):
        return [line for line in self._captured.entries if {"event": event, **fields}.items() <= line.items()]
