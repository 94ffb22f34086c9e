"""Structured logs on standard error. A blocked pipe costs log lines, never a sample or a scrape."""

from __future__ import annotations

import logging
import os
import select
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any, Protocol

_MAX_QUEUED_LINES = 4096
_FLUSH_SECONDS = 2.0


class Log(Protocol):
    """The part of a structlog logger that the daemon uses."""

    def bind(self, **fields: Any) -> Log: ...
    def info(self, event: str, **fields: Any) -> Any: ...
    def warning(self, event: str, **fields: Any) -> Any: ...
    def error(self, event: str, **fields: Any) -> Any: ...


class LineQueue:
    """What structlog writes to. A thread of its own does the writing, which may block."""

    def __init__(self, fd: int) -> None:
        self.dropped = 0
        self._fd = fd
        self._lines: deque[str | None] = deque()
        self._waiting = Event()
        self._writer = Thread(target=self._drain, name="logs", daemon=True)
        self._writer.start()

    def put(self, line: str) -> None:
        if len(self._lines) < _MAX_QUEUED_LINES:
            self._lines.append(line)
            self._waiting.set()
        else:
            self.dropped += 1

    info = warning = error = put

    def close(self) -> None:
        self._lines.append(None)
        self._waiting.set()
        self._writer.join(_FLUSH_SECONDS)

    def _drain(self) -> None:
        while self._waiting.wait():
            self._waiting.clear()
            # Many lines a write: each write gives up the GIL, and a busy sampler is slow to hand it back.
            batch = [self._lines.popleft() for _ in range(len(self._lines))]
            text = "".join(line + "\n" for line in batch if line is not None)
            unwritten = memoryview(text.encode(errors="backslashreplace"))
            while unwritten:
                try:
                    unwritten = unwritten[os.write(self._fd, unwritten) :]
                except BlockingIOError:  # another process that shares the pipe has made it non-blocking
                    select.select((), (self._fd,), ())
                except OSError:
                    self.dropped += bytes(unwritten).count(b"\n")
                    break
            if None in batch:
                return


class _Forward(logging.Handler):
    """Libraries log through `logging`, whose default handler would block."""

    def __init__(self, log: Log) -> None:
        super().__init__(logging.ERROR)  # uvicorn warns of every port scan
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        self._log.error("internal_error", where=record.name, detail=self.format(record))


@contextmanager
def open_log(log_format: str, level: str) -> Iterator[tuple[Log, LineQueue]]:
    # structlog imports rich, if it can, for tracebacks that the daemon does not print. That is 3 MiB.
    hidden = sys.modules.setdefault("rich", None) is None  # type: ignore[arg-type]
    import structlog

    if hidden:
        del sys.modules["rich"]

    terminal = os.isatty(2)
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if log_format == "console" or (log_format == "auto" and terminal):
        colors = terminal and not os.environ.get("NO_COLOR")
        # repr() keeps a worker's escape sequences and newlines as text.
        renderer = structlog.dev.ConsoleRenderer(colors=colors, repr_native_str=True, sort_keys=False)
    queue = LineQueue(2)
    log = structlog.wrap_logger(
        queue,
        [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), renderer],
        structlog.make_filtering_bound_logger(getattr(logging, level.upper())),
    ).bind()
    handler = _Forward(log)
    logging.root.addHandler(handler)
    try:
        yield log, queue
    finally:
        logging.root.removeHandler(handler)
        queue.close()
