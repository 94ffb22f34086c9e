"""A scripted worker and its judge, on a clock that the test moves."""

from tests.segments import ScriptedWorker
from trtmon.gates.operational import Judge, Thresholds
from trtmon.gates.result import GateResult

MIB = 1 << 20
GIB = 1 << 30
GPU = "GPU-0"
START = 1000.0
CLOSURE = GateResult("closure", "unknown")


class Watched(ScriptedWorker):
    def __init__(self, **thresholds):
        super().__init__()
        self.judge = Judge(Thresholds(**thresholds))
        self.now = START
        self.results = {}
        self.changes = {}  # by gate: each state that it went into, and the seconds since the start

    @property
    def age(self):
        return self.now - START

    def run(self, seconds, each=None, *, every=1.0, beating=True):
        """Sample for so long. `each(age)` is the worker's own work before each sample."""
        for _ in range(round(seconds / every)):
            self.now += every
            if each:
                each(self.age)
            self.results = self.judge.judge(self.snapshot(self.now if beating else None), self.now, CLOSURE)
            for gate, result in self.results.items():
                changes = self.changes.setdefault(gate, [])
                if not changes or changes[-1][0] != result.state:
                    changes.append((result.state, self.age))
        return self

    def begin(self, family, owner, method):
        return self.enter(family, owner, method, self.now, ("false", "null", "cancelled"))

    def call(self, family, owner, method, failure=None, error="", times=1):
        for _ in range(times):
            self.begin(family, owner, method)(self.now, failure, error)

    def state(self, gate):
        return self.results[gate].state

    def subjects(self, gate):
        return [blocker.subject for blocker in self.results[gate].blockers]

    def trips(self, gate):
        """When the gate began to fail, each time."""
        return [age for state, age in self.changes[gate] if state == "failing"]

    def tripped(self):
        return {gate for gate in self.changes if self.trips(gate)}
