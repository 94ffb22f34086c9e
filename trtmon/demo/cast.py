"""The demo's processes. None of them can outlive the one that started them."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from time import monotonic

from trtmon.demo.stories import SETTINGS, STORIES

_PR_SET_PDEATHSIG = 1
_GRACE = 10.0

Process = subprocess.Popen[bytes]


class Cast:
    def __init__(self, directory: str) -> None:
        self.daemon: Process | None = None
        self._workers: dict[str, Process] = {}
        # The user's own settings are for real workers, and could turn these off or rename them.
        self._environment = {key: value for key, value in os.environ.items() if not key.startswith("TRTMON_")}
        self._environment |= {"TRTMON_DIR": directory, "TRTMON_INTERVAL": SETTINGS["interval"]}

    def __enter__(self) -> Cast:
        return self

    def __exit__(self, *_: object) -> None:
        _stop(*self._workers.values())
        if self.daemon:  # last, so that it sees the workers go and clears their segments away
            _stop(self.daemon)

    def start_daemon(self, listen: str) -> Process:
        settings = {**SETTINGS, "listen": listen, "log_level": "error"}
        variables = {f"TRTMON_{name.upper()}": value for name, value in settings.items()}
        self.daemon = _start(["trtmon", "serve"], self._environment | variables)
        return self.daemon

    def keep_workers_running(self) -> None:
        for workload in STORIES:
            if workload not in self._workers or self._workers[workload].poll() is not None:
                self._workers[workload] = _start(["trtmon.demo.worker", workload], self._environment)


def _start(arguments: list[str], environment: Mapping[str, str]) -> Process:
    parent, prctl = os.getpid(), ctypes.CDLL(None).prctl

    def tie_to_parent() -> None:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:  # it died before that took hold
            os._exit(1)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    # In a session of its own, Ctrl-C misses it, and it is stopped in its turn.
    return subprocess.Popen(
        [sys.executable, "-m", *arguments],
        env=environment,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=tie_to_parent,
    )


def _stop(*processes: Process) -> None:
    for process in processes:
        process.terminate()
    deadline = monotonic() + _GRACE
    for process in processes:
        try:
            process.wait(deadline - monotonic())
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
