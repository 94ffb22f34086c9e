"""Builds snapshots with the real writer and reader, at times that the test chooses."""

from trtmon.channel.layout import Kind
from trtmon.channel.series import SeriesTable
from trtmon.channel.snapshot import Snapshot
from trtmon.channel.writer import Segment


class ScriptedWorker:
    def __init__(self, workload="svc"):
        self.segment = Segment()
        self.segment.name(workload)
        self.series = SeriesTable(self.segment)

    def enter(self, family, owner, method, at, reasons=()):
        """Start a call at `at`. The result ends it: `leave(at, failure=None)`."""
        series = self.series.get(family, owner, method, reasons)
        slot = series.idle.pop() if series.idle else series.new_slot()
        slot[0] = start = float(at)

        def leave(at, failure=None, error=""):
            series.finish(slot, start, float(at))
            if failure:
                series.fail(failure, error)

        return leave

    def figures(self, source, gpu_uuid="", **fields):
        for field, value in fields.items():
            self.segment.set(Kind.FIGURE, (source, gpu_uuid, field), float(value))

    def evidence(self, family, owner, event, method="", where="", detail=""):
        self.segment.add(Kind.EVIDENCE, (family, owner, event, method, where, detail))

    def snapshot(self, heartbeat=None):
        if heartbeat is not None:
            self.segment.beat(float(heartbeat))
        return Snapshot.parse(bytes(self.segment))
