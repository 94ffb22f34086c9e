"""The page at `/`. However many workers there are, it shows a bounded number of them, the worst first."""

from __future__ import annotations

import time
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlencode

import anyio
from anyio.lowlevel import checkpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from trtmon.daemon import display, rows
from trtmon.daemon.history import POINTS
from trtmon.daemon.monitor import Monitor
from trtmon.daemon.problems import Failure, problems, urgency
from trtmon.daemon.report import status_of
from trtmon.daemon.watched import Watched
from trtmon.gates import COLUMNS
from trtmon.gates.operational import GATES

if TYPE_CHECKING:
    from jinja2 import Template

_FOLDER = Path(__file__).with_name("templates")
_PARTS_PER_TURN = 4096  # of the template's output, between two chances for a sample


class Most(NamedTuple):
    """How many of each thing are shown. The page says when there are more."""

    workers: int = 60
    problems: int = 9
    in_flight: int = 10
    matrices: int = 12
    details: int = 6
    per_worker: int = 24  # memory plots, and series of calls


class _Look(NamedTuple):
    template: Template
    headers: dict[str, str]


class Page:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._one_at_a_time = anyio.Lock()
        self._look: _Look | None = None

    async def answer(self, request: Request) -> Response:
        """`workload` and `worker` narrow the page, and `paused` stops it from reloading."""
        query = request.query_params
        scope = {key: query[key] for key in ("workload", "worker") if key in query}
        async with self._one_at_a_time:
            self._look = self._look or await anyio.to_thread.run_sync(_load)
            facts = await self._facts(scope)
            parts = []
            for part in self._look.template.generate(facts, scope=scope, paused="paused" in query):
                parts.append(part)
                if len(parts) % _PARTS_PER_TURN == 0:
                    await checkpoint()
        return HTMLResponse("".join(parts), headers=self._look.headers)

    async def _facts(self, scope: dict[str, str]) -> dict[str, Any]:
        monitor, most = self._monitor, Most(per_worker=300) if "worker" in scope else Most()
        workers = [
            each
            for each in monitor.workers.values()
            if scope.items() <= {("workload", each.workload), ("worker", str(each.slot))}
        ]
        failures = [
            Failure(gate, each.workload, each.slot, each.gates[gate].blockers[0])
            for each in workers
            for gate in each.failing
        ]
        chosen = _worst(workers)[: most.workers]
        reviews = {each.workload: monitor.workloads[each.workload].review for each in chosen}
        status = await status_of(monitor, 0, chosen)
        if "workload" in scope:
            status["exits"] = [each for each in status["exits"] if each["workload"] == scope["workload"]]
        shown = rows.in_order(status["workers"])
        detailed = {each.snapshot.worker_id for each in chosen[: most.details]}
        return {
            "status": status,
            "most": most,
            "total": len(workers),
            "failing": len({(each.workload, each.worker) for each in failures}),
            "problems": problems(status, failures),
            "workers": [(worker, rows.memory_rows(worker), worker["id"] in detailed) for worker in shown],
            "in_flight": rows.in_flight(shown),
            "reviews": [each for each in reviews.items() if any(row.owners for row in each[1].matrix.rows)],
        }


def _worst(workers: Iterable[Watched]) -> list[Watched]:
    """Failing workers first, and one of each workload before a second of any, so that a crowd hides none."""
    seen: Counter[tuple[str, int]] = Counter()
    ranked = []
    for worker in sorted(workers, key=lambda each: (each.workload, each.slot)):
        kind = worker.workload, urgency(worker.failing)
        seen[kind] += 1
        ranked.append(((not worker.failing, seen[kind], kind[1]), worker))
    return [worker for _, worker in sorted(ranked, key=lambda pair: pair[0])]


def plot_path(history: Sequence[float | None], width: int = POINTS) -> str:
    """An SVG path in a box of 100 by 30. The line breaks where a figure was unknown."""
    heights = display.heights(history, width)
    step = 100 / max(len(heights) - 1, 1)
    points = ["" if h is None else f"{n * step:.1f} {27 - 24 * h:.1f}" for n, h in enumerate(heights)]
    return "".join(f"M{'L'.join(run)}h0" for known, run in groupby(points, bool) if known)


def _load() -> _Look:
    import jinja2  # only now, since most daemons are never asked for the page
    from markupsafe import Markup

    style = (_FOLDER / "page.css").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        finalize=lambda value: display.printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        style=Markup(style),
        display=display,
        rows=rows,
        plot_path=plot_path,
        link=lambda **parameters: "?" + urlencode(parameters),
        clock=lambda seconds: time.strftime("%H:%M:%S UTC", time.gmtime(seconds)),
        GATES=GATES,
        COLUMNS=COLUMNS,
    )
    digest = b64encode(sha256(style.encode()).digest()).decode()
    policy = f"style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
    headers = {
        "Content-Security-Policy": f"default-src 'none'; {policy}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return _Look(environment.get_template("page.html"), headers)
