"""What is wrong, worst first. A fault that many workers share is told once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from trtmon.daemon.display import age, counted, some
from trtmon.daemon.status import Status, WorkerStatus
from trtmon.gates import Blocker
from trtmon.gates.operational import GATES

_RECENT_EXIT = 900.0


class Failure(NamedTuple):
    """One gate that fails for one worker."""

    gate: str
    workload: str
    worker: int
    blocker: Blocker  # the worst


class Problem(NamedTuple):
    title: str
    what: str
    remedy: str
    workload: str = ""
    workers: tuple[int, ...] = ()  # `what` describes the first

    @property
    def is_gate(self) -> bool:
        return self.title in GATES

    @property
    def who(self) -> str:
        return f"{self.workload}/{some(self.workers)}" if self.workers else self.workload


def urgency(failing: Iterable[str]) -> int:
    """A sort key for a worker with these failing gates. GATES lists those that page first."""
    return min((GATES.index(gate) for gate in failing if gate in GATES), default=len(GATES))


def failures_of(workers: Iterable[WorkerStatus]) -> Iterator[Failure]:
    for worker in workers:
        for gate in worker["gates"]:
            if gate["state"] == "failing":
                first = gate["blockers"][0]
                blocker = Blocker(*(first[key] for key in ("subject", "problem", "remedy", "owner", "where")))
                yield Failure(gate["gate"], worker["workload"], worker["worker"], blocker)


def problems(status: Status, failures: Iterable[Failure]) -> list[Problem]:
    alike: dict[tuple[int, str, str, str, str], list[Failure]] = {}
    for each in failures:
        key = (urgency([each.gate]), each.gate, each.workload, each.blocker.owner, each.blocker.subject)
        alike.setdefault(key, []).append(each)
    found = []
    for key in sorted(alike):
        group = sorted(alike[key], key=lambda each: each.worker)
        gate, workload, _, blocker = group[0]
        found.append(Problem(gate, str(blocker), blocker.remedy, workload, tuple(f.worker for f in group)))
    return [*found, *_crashes(status), *daemon_problems(status)]


def _crashes(status: Status) -> Iterator[Problem]:
    """A dead worker fails no gate, and its replacement looks well."""
    now = status["daemon"]["sampled_at"]
    bad = [
        each
        for each in reversed(status["exits"])
        if now - each["at"] < _RECENT_EXIT
        and (each["reason"] == "error" or (each["reason"] == "killed" and each["in_flight"]))
    ]
    for workload in dict.fromkeys(each["workload"] for each in bad):
        last, *earlier = (each for each in bad if each["workload"] == workload)
        crashed = last["reason"] == "error"
        what = f"a worker ended with {last['error'] or 'an error'}" if crashed else "a worker was killed"
        what += f" during {some(last['in_flight'])}" if last["in_flight"] else ""
        what += f", {age(max(now - last['at'], 1.0))} ago"
        what += f", after {counted(len(earlier), 'other')}" if earlier else ""
        remedy = "Read the worker's log." if crashed else "Look for the OOM killer, a timeout or a probe."
        yield Problem("exit", what, remedy, workload)


def daemon_problems(status: Status) -> Iterator[Problem]:
    directory, dropped = status["directory"], status["daemon"]["dropped_series"]
    if directory["error"]:
        yield Problem("directory", directory["error"], "Until then, no new worker is seen.")
    if directory["save_error"]:
        what = f"totals cannot be saved, so a restart would lose them: {directory['save_error']}"
        yield Problem("directory", what, "Let the daemon write in the directory, and leave room there.")
    if rejected := {reason: count for reason, count in status["rejected_counts"].items() if count}:
        what = f"{counted(sum(rejected.values()), 'file')} not read ({', '.join(rejected)})"
        yield Problem("rejected", what, "`trtmon doctor` names each, with its fix.")
    if dropped:
        what = f"{dropped:,} counter series are past the daemon's limit, and not exported"
        yield Problem("series", what, "Keep ids and paths out of the names of spans, owners and workloads.")
