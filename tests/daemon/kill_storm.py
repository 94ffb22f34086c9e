"""Kills busy workers and their daemon at random, and prints what was counted. Both are forked, to be quick.

python -m tests.daemon.kill_storm DIRECTORY KILLS
"""

import importlib
import json
import mmap
import os
import pkgutil
import random
import re
import signal
import sys
import time
import traceback
from http.client import HTTPException
from pathlib import Path

import anyio

import trtmon
import trtmon.worker
from tests.daemons import Scrape, get
from tests.support import eventually, free_port
from trtmon.channel.snapshot import Snapshot
from trtmon.cli import serve

WORKERS = 4
COUNTERS = re.compile(r"^trtmon_(?:calls_total|call_duration_seconds_sum|worker_exits_total).*", re.MULTILINE)


def fork(function, *arguments):
    if pid := os.fork():
        return pid
    try:
        function(*arguments)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    assert os.waitpid(pid, 0)[1] == signal.SIGKILL, "it had ended by itself"


def work(tallies, n):
    trtmon.attach("svc")
    while True:
        for _ in range(50):
            with trtmon.span("infer"):
                pass
            tallies[n] += 1
        time.sleep(0.01)


def main(directory, kills):
    os.environ["TRTMON_DIR"] = str(directory)
    # What each child would otherwise load for itself.
    modules = [module.name for module in pkgutil.walk_packages(trtmon.worker.__path__, "trtmon.worker.")]
    for name in ("ctypes", "structlog", "trtmon.daemon.service", *modules):
        importlib.import_module(name)
    anyio.run(anyio.sleep, 0)
    chance, port, shown = random.Random(1), free_port(), {}
    tallies = memoryview(mmap.mmap(-1, 8 * (kills + WORKERS))).cast("Q")
    copies = directory.parent / "links"  # each segment's last state, out of the daemon's reach
    copies.mkdir()
    linked = set()

    def start_daemon():
        return fork(serve.main, [f"--listen=127.0.0.1:{port}", "--interval=20ms", "--log-level=error"])

    def start_worker():
        pid = fork(work, tallies, len(linked))
        eventually(lambda: tallies[len(linked)], every=0.001)
        (name,) = {name for name in os.listdir(directory) if name.endswith(".seg")} - linked
        os.link(directory / name, copies / name)
        linked.add(name)
        return pid

    def scrape():
        try:
            found = Scrape("\n".join(COUNTERS.findall(get(port, "/metrics").body.decode())))
        except (OSError, HTTPException):
            return None
        now = {(s.name, *s.labels.values()): s.value for s in found.samples}
        assert all(now[key] >= value for key, value in shown.items()), (shown, now)
        assert (found.value("trtmon_calls_total") or 0) <= sum(tallies) + len(linked)
        shown.update(now)
        return found

    daemon, workers = start_daemon(), [start_worker() for _ in range(WORKERS)]
    for _ in range(kills):
        time.sleep(chance.random() / 200)
        if chance.random() < 0.1:
            kill(daemon)
            daemon = start_daemon()
        else:
            kill(workers.pop(chance.randrange(WORKERS)))
            workers.append(start_worker())
        if chance.random() < 0.2:
            scrape()
    for pid in workers:
        kill(pid)
    eventually(lambda: os.listdir(directory) == ["totals.json"])
    kill(daemon)
    daemon = start_daemon()
    last = eventually(scrape)
    kill(daemon)
    written = sum(
        calls.finished for path in copies.iterdir() for calls in Snapshot.parse(path.read_bytes()).calls
    )
    exported = {name: last.value(f"trtmon_{name}_total") for name in ("calls", "worker_exits")}
    print(json.dumps({"workers": len(linked), "tallied": sum(tallies), "written": written, **exported}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
