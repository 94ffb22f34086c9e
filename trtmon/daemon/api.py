"""The HTTP paths. Each answers from the last sample, and none reads a segment."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Awaitable, Callable

import anyio
from prometheus_client.exposition import gzip_accepted
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from trtmon.daemon.exposition import content_type_for
from trtmon.daemon.logs import LineQueue
from trtmon.daemon.metrics import Metrics
from trtmon.daemon.monitor import Monitor
from trtmon.daemon.page import Page
from trtmon.daemon.probe_query import fault_in
from trtmon.daemon.report import status_of
from trtmon.daemon.status import Status

_CHUNK = 256 << 10
_PROBE_PARAMETERS = {"gate", "workload", "min_failing"}


class _Paced(Response):
    """Sends as fast as the client reads, so that slow clients share one body and hold no copies of it."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        for start in range(0, len(self.body), _CHUNK):
            more = start + _CHUNK < len(self.body)
            await send(
                {"type": "http.response.body", "body": self.body[start : start + _CHUNK], "more_body": more}
            )


class Api:
    def __init__(self, monitor: Monitor, lines: LineQueue) -> None:
        self._monitor = monitor
        self._lines = lines
        self._metrics = Metrics(monitor, lines)
        self._bodies: dict[tuple[str, str, bool], bytes] = {}
        self._building: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self.app = Starlette(
            routes=[
                Route("/", Page(monitor).answer),
                Route("/metrics", self._scrape),
                Route("/-/healthy", self._healthy),
                Route("/-/ready", self._ready),
                Route("/probe", self._probe),
                Route("/api/v1/status", self._status),
            ]
        )

    def sampled(self) -> None:
        self._bodies = {}

    async def status(self) -> Status:
        return await status_of(self._monitor, self._lines.dropped)

    async def _shared(
        self, request: Request, content_type: str, build: Callable[[], Awaitable[list[bytes]]]
    ) -> Response:
        """Build a large answer once a sample, however many clients ask for it."""
        path, zipped = request.scope["path"], gzip_accepted(request.headers.get("accept-encoding", ""))
        async with self._building[path]:
            if (body := self._bodies.get((path, content_type, zipped))) is None:
                parts = await build()
                body = _gzip(parts) if zipped else b"".join(parts)
                self._bodies[path, content_type, zipped] = body
        headers = {
            "Content-Type": content_type,
            "Vary": "Accept, Accept-Encoding",
            "X-Content-Type-Options": "nosniff",
        }
        return _Paced(body, headers=headers | ({"Content-Encoding": "gzip"} if zipped else {}))

    async def _scrape(self, request: Request) -> Response:
        content_type = content_type_for(request.headers.get("accept", ""))

        async def build() -> list[bytes]:
            return self._metrics.render(content_type)

        return await self._shared(request, content_type, build)

    async def _status(self, request: Request) -> Response:
        async def build() -> list[bytes]:
            return [to_json(await self.status(), inf_nan_mode="null")]

        return await self._shared(request, "application/json", build)

    async def _healthy(self, _: Request) -> Response:
        # Sampling shares this thread, and the daemon exits if it fails. So any answer shows that it runs.
        return PlainTextResponse("healthy\n")

    async def _ready(self, _: Request) -> Response:
        if self._monitor.directory_error:
            return PlainTextResponse("not ready: the directory cannot be used\n", 503)
        return PlainTextResponse("ready\n")

    async def _probe(self, request: Request) -> Response:
        query = request.query_params
        gates, wanted = query.getlist("gate"), query.get("min_failing", "1")
        if fault := fault_in(gates, wanted):
            return _verdict(400, fault)
        if not query.keys() <= _PROBE_PARAMETERS:
            return _verdict(400, "the parameters are gate, workload and min_failing")
        workloads = query.getlist("workload")
        workers = [w for w in self._monitor.workers.values() if not workloads or w.workload in workloads]
        failing = sum(any(gate in gates for gate in worker.failing) for worker in workers)
        needed = max(len(workers), 1) if wanted == "all" else int(wanted)
        return _verdict(
            503 if failing >= needed else 200,
            f"{failing} of {len(workers)} workers fail {' or '.join(gates)}",
        )


def _gzip(parts: list[bytes]) -> bytes:
    packer = zlib.compressobj(level=1, wbits=16 + zlib.MAX_WBITS)
    return b"".join([*filter(None, map(packer.compress, parts)), packer.flush()])


def _verdict(code: int, message: str) -> Response:
    return JSONResponse({"probe": message}, code)
