"""Builds the status document, whose shape is in `status`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from anyio.lowlevel import checkpoint

from trtmon import __version__
from trtmon.channel.index import Key
from trtmon.daemon import status as shape
from trtmon.daemon.intake import path_as_text
from trtmon.daemon.monitor import Monitor
from trtmon.daemon.recent import Recent, combined, recent_calls, with_quantiles
from trtmon.daemon.watched import Watched
from trtmon.gates import GateResult, to_json

_MAX_REJECTED = 100
_WORKERS_PER_TURN = 32


async def status_of(
    monitor: Monitor, dropped_log_lines: int, only: Iterable[Watched] | None = None
) -> shape.Status:
    """Lets samples and scrapes go first now and then, so workers may come from neighbouring samples.

    `only` bounds the work: it leaves out the other workers, and the workloads' gates and matrices.
    """
    workloads = _workloads(monitor)
    reviews = {name: each.review for name, each in monitor.workloads.items()} if only is None else {}
    chosen = monitor.workers.values() if only is None else only
    workers = []
    summed: dict[Key, Recent] = {}
    verdicts: dict[GateResult, shape.Verdict] = {}
    for n, worker in enumerate(sorted(chosen, key=lambda w: (w.workload, w.slot)), 1):
        calls = recent_calls(worker, monitor.now)
        for recent in calls:
            key: Key = (
                worker.workload,
                recent.status["family"],
                recent.status["owner"],
                recent.status["method"],
            )
            summed[key] = combined(summed[key], recent) if key in summed else recent
        gates = [verdicts.get(r) or verdicts.setdefault(r, to_json(r)) for r in worker.gates.values()]
        workers.append(_worker(worker, monitor.now, list(map(with_quantiles, calls)), gates))
        if n % _WORKERS_PER_TURN == 0:
            await checkpoint()
    for key, recent in summed.items():
        workloads[key[0]]["calls"].append(with_quantiles(recent))
    for name, review in reviews.items():
        workloads[name]["gates"], workloads[name]["matrix"] = to_json(review.gates), to_json(review.matrix)
        await checkpoint()
    rejected = monitor.intake.rejected.values()
    return shape.Status(
        daemon=shape.DaemonStatus(
            version=__version__,
            started_at=monitor.started_at,
            sampled_at=monitor.sampled_at,
            interval=monitor.settings.interval,
            samples=monitor.samples,
            samples_missed=monitor.samples_missed,
            max_workers=monitor.max_workers,
            dropped_series=monitor.books.totals.dropped_series,
            dropped_log_lines=dropped_log_lines,
        ),
        directory=_directory(monitor),
        workloads=[workloads[name] for name in sorted(workloads)],
        workers=workers,
        exits=list(monitor.exits),
        rejected=list(islice(rejected, _MAX_REJECTED)),
        rejected_counts=dict(Counter(file["reason"] for file in rejected)),
    )


def _directory(monitor: Monitor) -> shape.DirectoryStatus:
    try:
        space = os.statvfs(monitor.settings.dir)
    except OSError:
        space = None
    return shape.DirectoryStatus(
        path=path_as_text(monitor.settings.dir),
        error=monitor.directory_error and path_as_text(monitor.directory_error),
        save_error=monitor.books.save_error and path_as_text(monitor.books.save_error),
        free_bytes=space.f_bavail * space.f_frsize if space else None,
        total_bytes=space.f_blocks * space.f_frsize if space else None,
    )


def _workloads(monitor: Monitor) -> dict[str, shape.WorkloadStatus]:
    events = list(monitor.books.totals.own_counts())
    workloads = {
        name: shape.WorkloadStatus(
            name=name, live=0, stale=0, calls=[], exits={}, trips={}, gates=[], matrix=None
        )
        for name in {*monitor.workloads, *(key[1] for key, _ in events)}
    }
    for (kind, name, cause, *_), count in events:
        counts = workloads[name]["exits"] if kind == "exits" else workloads[name]["trips"]
        counts[cause] = counts.get(cause, 0) + int(count)
    for name, workload in monitor.workloads.items():
        status = workloads[name]
        status["stale"] = workload.stale
        status["live"] = len(workload.workers) - status["stale"]
    return workloads


def _worker(
    worker: Watched, now: float, calls: list[shape.CallStatus], gates: list[shape.Verdict]
) -> shape.WorkerStatus:
    snapshot, last_call = worker.snapshot, worker.snapshot.last_call
    figures: dict[Key, dict[str, float]] = {}
    for key, value in snapshot.figures.items():
        figures.setdefault(key[:2], {})[key[2]] = value
    return shape.WorkerStatus(
        workload=worker.workload,
        worker=worker.slot,
        id=snapshot.worker_id,
        state="stale" if worker.judge.is_stale else "live",
        started_at=snapshot.started_at,
        heartbeat_age=max(now - snapshot.heartbeat, 0.0),
        last_call_age=None if last_call is None else max(now - last_call, 0.0),
        overflows=snapshot.overflow,
        notes={key: text for key, text in snapshot.notes.items() if not key.startswith("source:")},
        sources=[
            shape.SourceStatus(source=source, status=status, detail=detail)
            for source, (status, detail) in worker.sources.items()
        ],
        memory=[
            shape.MemoryStatus(
                source=source, gpu_uuid=gpu, figures=known, history=worker.history.used(source, gpu)
            )
            for (source, gpu), known in figures.items()
        ],
        history_step=worker.history.step,
        ledgers=[
            shape.LedgerStatus(
                family=family,
                owner=owner,
                live_bytes=ledger.live_bytes,
                peak_bytes=ledger.peak_bytes,
                live_blocks=ledger.live_blocks,
                peak_blocks=ledger.peak_blocks,
            )
            for (family, owner), ledger in snapshot.ledgers.items()
        ],
        calls=calls,
        gates=gates,
        failing=worker.failing,
        leaks=[
            shape.LeakStatus(
                source=leak.source,
                gpu_uuid=leak.gpu_uuid,
                field=leak.field,
                rate=leak.rate,
                exhaustion=leak.exhaustion,
            )
            for leak in worker.judge.leaks
        ],
    )
