"""One live worker as the daemon knows it, and the log events that its changes cause."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import compress
from typing import Any

from trtmon.channel import events
from trtmon.channel.reader import SegmentReader
from trtmon.channel.snapshot import Snapshot
from trtmon.daemon.history import History
from trtmon.daemon.logs import Log
from trtmon.daemon.saved import Seat
from trtmon.daemon.totals import Account
from trtmon.gates import GateResult, Miscounts, count_miscounts, review
from trtmon.gates.operational import Judge, Thresholds
from trtmon.gates.result import qualified

SOURCE_STATUSES = ("ok", "idle", "missing", "unsupported", "error")
VERSION_NOTES = ("version", "python", "tensorrt", "driver")
_MAX_LOGGED = 10  # items of a list in one log line
_MAX_FAILURES_LOGGED = 512


def sources_of(snapshot: Snapshot) -> dict[str, tuple[str, str]]:
    """Each memory source's status and detail."""
    sources = {}
    for key, text in snapshot.notes.items():
        if key.startswith("source:"):
            status, _, detail = text.partition(": ")
            sources[key.removeprefix("source:")] = (
                (status, detail) if status in SOURCE_STATUSES else ("error", text)
            )
    return sources


def verdict_fields(result: GateResult) -> dict[str, Any]:
    return {
        "gate": result.gate,
        "state": result.state,
        "blockers": [str(blocker) for blocker in result.blockers[:_MAX_LOGGED]],
        "next_work_item": result.next_work_item,
    }


def last_words(snapshot: Snapshot) -> dict[str, Any]:
    """What a worker was doing when it ended, for its exit's log line."""
    violations = (
        f"{qualified(owner, method)}: {event}"
        for (_, owner, event, method, _, _), at in snapshot.index.evidence.items()
        if event not in events.LIFE and snapshot.words[at]
    )
    memory = {"/".join(filter(None, key)): int(x) for key, x in snapshot.figures.items()}
    memory |= {f"ledger/{owner}/live": ledger.live_bytes for (_, owner), ledger in snapshot.ledgers.items()}
    return {
        "error": snapshot.notes.get("exit_error"),
        "in_flight": [qualified(c.owner, c.method) for c in snapshot.in_flight[:_MAX_LOGGED]],
        "memory": dict(list(memory.items())[: _MAX_LOGGED**2]),
        "violations": list(violations)[:_MAX_LOGGED],
    }


def log_failures(snapshot: Snapshot, logged: set[tuple[str | None, ...]], log: Log) -> None:
    """Log a series' first failure, and the first from each other line of code."""
    for calls in snapshot.failing:
        key = (calls.family, calls.owner, calls.method, calls.last_error)
        if key not in logged and len(logged) < _MAX_FAILURES_LOGGED:
            logged.add(key)
            log.warning(
                "call_failed",
                family=calls.family,
                owner=calls.owner,
                method=calls.method,
                failures={reason: count for reason, count in calls.failures.items() if count},
                error=calls.last_error,
            )


class Watched:
    def __init__(
        self,
        reader: SegmentReader,
        snapshot: Snapshot,
        account: Account,
        seat: Seat,
        thresholds: Thresholds,
        history: History,
        log: Log,
    ) -> None:
        self.reader = reader
        self.snapshot = snapshot
        self.account = account
        self.workload = snapshot.workload
        self.slot = seat.slot
        self.tripped = set(seat.tripped)
        self.history = history
        self.log = log
        self.judge = Judge(thresholds)
        self.gates: Mapping[str, GateResult] = {}
        self.states: dict[str, tuple[str, str]] = {}  # each gate's state and, while it fails, its subject
        self.sources: dict[str, tuple[str, str]] = {}
        self.miscounts: Miscounts = {}
        self.evidence: Hashable = None  # differs when the closure review could
        self.labels_changed = 0  # counts the changes in notes and gates
        self.failures_logged: set[tuple[str | None, ...]] = set()
        self._closure = GateResult("closure", "unknown")
        self._notes: tuple[float, ...] = ()
        self._failures: tuple[float, ...] = ()
        self._counts: object = None

    @property
    def seat(self) -> Seat:
        return Seat(self.slot, tuple(self.tripped))

    @property
    def failing(self) -> list[str]:
        return [name for name, result in self.gates.items() if result.state == "failing"]

    def observe(self, now: float) -> set[str] | None:
        """Judge `snapshot`. If `tripped` has changed, returns the gates that are new in it.

        This runs for each worker at each sample, so it decodes a part only when its raw words have changed.
        """
        snapshot = self.snapshot
        index, data = snapshot.index, snapshot.data
        if (notes := index.pick_notes.unpack_from(data)) != self._notes:
            self._notes = notes
            self._note_sources()
        if (failures := index.pick_failures.unpack_from(data)) != self._failures:
            self._failures = failures
            log_failures(snapshot, self.failures_logged, self.log)
        self.miscounts = count_miscounts(snapshot, self.miscounts)
        if (counts := (index.pick_evidence.unpack_from(data), notes, self.miscounts)) != self._counts:
            self._counts = counts
            self._review()
        self.history.add(snapshot, now)
        before, self.gates = self.gates, self.judge.judge(snapshot, now, self._closure)
        return None if self.gates == before else self._note_gates()

    def _review(self) -> None:
        snapshot = self.snapshot
        seen = hash(frozenset(compress(snapshot.index.evidence_keys, snapshot.evidence_seen)))
        evidence = (seen, snapshot.line, snapshot.notes.get("tensorrt_bases"), *self.miscounts.items())
        if evidence != self.evidence:
            self.evidence = evidence
            self._closure = review([snapshot], self.miscounts).closure

    def _note_sources(self) -> None:
        self.labels_changed += 1
        before, self.sources = self.sources, sources_of(self.snapshot)
        changes = {
            source: (was, status, detail)
            for source, (status, detail) in self.sources.items()
            if status != (was := before.get(source, ("",))[0]) and not {was, status} <= {"", "ok", "idle"}
        }
        if changes:  # one line, since one cause often takes several sources with it
            lost = any(status == "error" or was == "ok" for was, status, _ in changes.values())
            sources = {source: ": ".join(filter(None, change[1:])) for source, change in changes.items()}
            (self.log.warning if lost else self.log.info)("sources_changed", sources=sources)

    def _note_gates(self) -> set[str] | None:
        states: dict[str, tuple[str, str]] = {
            name: (result.state, result.blockers[0].subject if result.state == "failing" else "")
            for name, result in self.gates.items()
        }
        if states == self.states:
            return None
        before, self.states = self.states, states
        self.labels_changed += 1
        counted = self.tripped.copy()
        for name, (state, _) in states.items():
            was = before.get(name, ("unknown",))[0]
            if state == "failing":
                self.tripped.add(name)
            # A new daemon needs time to see again a failure that the last one counted. That is no new trip.
            elif state == "passing" or was == "failing":
                self.tripped.discard(name)
            if state != was and "failing" in (state, was):
                say = self.log.warning if state == "failing" else self.log.info
                say("gate_changed", **verdict_fields(self.gates[name]), was=was)
        return self.tripped - counted if self.tripped != counted else None
