"""What `trtmon check` found, as the data that it prints and that `--report` writes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trtmon import __version__
from trtmon.cli.check.child import Outcome
from trtmon.cli.check.observer import Observer, Worker
from trtmon.gates import ClosureMatrix, GateResult, GraphMemorySummary, graph_memory_summaries
from trtmon.gates.result import qualified


@dataclass(frozen=True)
class WorkerReport:
    workload: str
    ending: str  # clean, error, killed or running
    error: str
    in_flight: tuple[str, ...]  # at its end
    failures: tuple[str, ...]
    overflows: int  # how often something did not fit in its segment
    graph_memory: Mapping[str, GraphMemorySummary]


@dataclass(frozen=True)
class Report:
    program: str  # without its arguments, which may hold secrets
    outcome: Outcome
    versions: Mapping[str, str | None]
    gpus: Mapping[str, str]
    workers: tuple[WorkerReport, ...]
    rejected: tuple[str, ...]
    gates: tuple[GateResult, ...]  # design and safety
    operational_gates: tuple[GateResult, ...]
    matrix: ClosureMatrix

    @property
    def failing(self) -> tuple[str, ...]:
        return tuple(result.gate for result in self.operational_gates if result.state == "failing")

    @property
    def crashed_workers(self) -> int:
        """An idle worker that is killed has not crashed: pools and servers end theirs so."""
        return sum(w.ending == "error" or (w.ending == "killed" and bool(w.in_flight)) for w in self.workers)

    @property
    def exit_code(self) -> int:
        if self.failing or self.outcome.status or self.crashed_workers:
            return 1
        return 0 if self.workers else 2


def make_report(command: Sequence[str], outcome: Outcome, observer: Observer) -> Report:
    workers = sorted(observer.workers.values(), key=lambda worker: worker.snapshot.started_at)
    notes = [item for worker in workers for item in worker.snapshot.notes.items()]
    versions = {
        name: ", ".join(sorted({text for key, text in notes if key == name})) or None
        for name in ("tensorrt", "driver", "python")
    }
    reviewed, operational = observer.verdicts()
    return Report(
        command[0],
        outcome,
        {"trtmon": __version__, **versions},
        {key.removeprefix("gpu:"): name for key, name in notes if key.startswith("gpu:")},
        tuple(map(_worker_report, workers)),
        tuple(f"{name}: {rejection}" for name, rejection in observer.rejected.items()),
        reviewed.gates,
        operational,
        reviewed.matrix,
    )


def _worker_report(worker: Worker) -> WorkerReport:
    snapshot = worker.snapshot
    return WorkerReport(
        snapshot.workload,
        worker.ending,
        snapshot.notes.get("exit_error", ""),
        tuple(qualified(busy.owner, busy.method) for busy in snapshot.in_flight),
        tuple(
            f"{qualified(calls.owner, calls.method)}: {calls.failed} of {calls.finished} calls failed"
            f" ({', '.join(reason for reason, count in calls.failures.items() if count)})"
            for calls in snapshot.failing
        ),
        snapshot.overflow,
        graph_memory_summaries(snapshot),
    )
