"""For child programs: samples the process's own memory into a private segment, and reads it back."""

from concurrent.futures import ThreadPoolExecutor

from trtmon.channel.snapshot import Snapshot
from trtmon.channel.writer import Segment
from trtmon.worker.memory import Memory


class Probe:
    def __init__(self):
        self.segment = Segment()
        self.segment.name("probe")
        self.memory = Memory(self.segment)

    def sample(self):
        """One pass from a new thread, which has no context and the default capture mode."""
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self.memory.sample).result()
        self.snapshot = Snapshot.parse(bytes(self.segment))
        return self

    def figures(self, source, gpu=""):
        return {key[2]: value for key, value in self.snapshot.figures.items() if key[:2] == (source, gpu)}

    def gpus(self, source):
        return {key[1] for key in self.snapshot.figures if key[0] == source}

    def status(self, source):
        return self.snapshot.notes[f"source:{source}"]

    def __repr__(self):
        snapshot = Snapshot.parse(bytes(self.segment))
        return f"{snapshot.figures} {snapshot.notes}"
