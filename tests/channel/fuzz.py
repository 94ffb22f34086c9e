"""Fuzzes the daemon's two untrusted inputs with atheris. Further arguments go to libFuzzer.

    pip install atheris
    python -m tests.channel.fuzz segment -max_total_time=120
    python -m tests.channel.fuzz totals -max_total_time=120

What is accepted then goes through a whole daemon: its gates, a scrape and the status document.
"""

import functools
import sys
import tempfile
from pathlib import Path


@functools.cache
def sample_segment():
    """A segment with a record of each kind."""
    from tests.segments import ScriptedWorker
    from trtmon.channel.layout import Kind

    worker = ScriptedWorker()
    worker.enter("gpu_allocator", "Pool", "allocate", 1, ("null",))(2, "exception", "KeyError at app.py:1")
    held = worker.enter("span", "", "infer", 3)
    worker.figures("graph", "GPU-0", used=1, used_high=2, reserved=3, reserved_high=4, ordinal=0)
    worker.figures("device", "GPU-0", used=5, limit=6)
    worker.figures("tensorrt", contexts=1)
    for event in ("registered", "attached", "raised"):
        worker.evidence("gpu_allocator", "Pool", event, "allocate", "app.py:1")
    for key, text in {"tensorrt_line": "10", "source:graph": "ok", "pid": "7"}.items():
        worker.segment.note(key, text)
    worker.segment.record(Kind.LEDGER, ("gpu_allocator", "Pool"), 4)[0] = 512
    worker.segment.record(Kind.LOG, ("Logger",), 5)[1] = 1
    data = bytes(worker.segment)
    held(4)
    return data[:16] + bytes(16) + data[32:]


def read_everything(snapshot):
    return [getattr(snapshot, name) for name in dir(snapshot) if not name.startswith("_")]


def through_a_daemon(name, data):
    import fcntl
    import struct

    from tests.daemon.parts import Stepped
    from tests.daemons import Scrape

    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, Path(folder, name).open("wb") as file:
        file.write(data)
        file.flush()
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
        with Stepped(folder) as daemon:
            lines = [(each.name, *sorted(each.labels.items())) for each in Scrape(daemon.render()).samples]
            assert len(lines) == len(set(lines)), "a series is repeated"
            daemon.status()
            file.close()  # its worker dies
            daemon.render()
            daemon.restart()
            daemon.render()


def main():
    import atheris

    with atheris.instrument_imports(include=["trtmon"]):
        from tests.daemon import parts  # noqa: F401
        from trtmon.channel.index import Rejected
        from trtmon.channel.snapshot import Snapshot
        from trtmon.daemon import saved

    def segment(data):
        snapshot = Snapshot.parse(data)
        read_everything(snapshot)
        through_a_daemon(f"{snapshot.worker_id}.seg", data)

    def totals(data):
        saved.decode(data)
        through_a_daemon("totals.json", data)

    def attempt(data):
        try:
            target(data)
        except Rejected:
            return

    fixtures = Path(__file__).parent.parent / "fixtures"
    target, seeds = {
        "segment": (segment, [sample_segment()]),
        "totals": (totals, [file.read_bytes() for file in fixtures.glob("*/totals.json")]),
    }[sys.argv.pop(1)]
    with tempfile.TemporaryDirectory() as corpus:
        for n, seed in enumerate(seeds):
            Path(corpus, str(n)).write_bytes(seed)
        atheris.Setup([*sys.argv, "-timeout=10", "-rss_limit_mb=1024", corpus], attempt)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
