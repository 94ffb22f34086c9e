"""The daemon's life: start, sample on a fixed beat, and stop cleanly on SIGTERM or SIGINT."""

from __future__ import annotations

import gc
import resource
import signal
import socket
import time
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import anyio

from trtmon import __version__
from trtmon.daemon.api import Api
from trtmon.daemon.logs import LineQueue, Log, open_log
from trtmon.daemon.monitor import MAX_WORKERS, Monitor
from trtmon.daemon.notify import notify, watchdog_interval
from trtmon.daemon.server import MAX_CONNECTIONS, CannotListen, Server, listen
from trtmon.daemon.settings import BadSetting, Settings
from trtmon.daemon.store import DirectoryError, Store

if TYPE_CHECKING:
    from trtmon.daemon.access import Guard

_SPARE_DESCRIPTORS = 2 * MAX_CONNECTIONS + 32  # asyncio accepts a whole backlog before any is turned away


class CannotStart(Exception):
    """The message is one line, which names the cause and the fix."""


def serve(settings: Settings) -> None:
    """Raises `CannotStart`."""
    with ExitStack() as stack:
        try:
            store = stack.enter_context(closing(Store(settings.dir)))
            listener = stack.enter_context(listen(settings.listen))
            guard = _guard(settings, listener, stack)
        except (DirectoryError, CannotListen, BadSetting) as error:
            raise CannotStart(error) from None
        log, lines = stack.enter_context(open_log(settings.log_format, settings.log_level))
        monitor = stack.enter_context(closing(Monitor(settings, store, log, _room_for_workers(log))))
        anyio.run(_run, monitor, listener, guard, log, lines)


def _guard(settings: Settings, listener: socket.socket, stack: ExitStack) -> Guard | None:
    if not settings.web_config_file:
        return None
    from trtmon.daemon.access import Guard, LocalSocket  # few daemons need bcrypt and YAML in memory
    from trtmon.daemon.web_config import WebConfig

    config = WebConfig(settings.web_config_file)
    address = settings.listen._replace(port=listener.getsockname()[1])
    return Guard(config, stack.enter_context(closing(LocalSocket(settings.dir, address))))


def _room_for_workers(log: Log) -> int:
    """Each worker takes a descriptor, and the usual soft limit of 1,024 is too few."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = MAX_WORKERS + _SPARE_DESCRIPTORS
    limit = max(soft, min(needed, hard))
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    if limit >= needed:
        return MAX_WORKERS
    room = max(limit - _SPARE_DESCRIPTORS, limit // 4)
    log.warning("few_descriptors", max_workers=room, fix=f"raise the hard limit on open files to {needed}")
    return room


async def _run(
    monitor: Monitor, listener: socket.socket, guard: Guard | None, log: Log, lines: LineQueue
) -> None:
    stopping = anyio.Event()
    api = Api(monitor, lines)
    server = Server(api.app, stopping)
    gc.collect()
    gc.freeze()  # the libraries' objects need never be looked at again
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        address = monitor.settings.listen._replace(port=listener.getsockname()[1])
        log.info("daemon_started", version=__version__, listen=str(address), dir=monitor.settings.dir)
        monitor.sample()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.serve, [] if guard else [listener])
            async with anyio.create_task_group() as sampling:
                sampling.start_soon(_sample_for_ever, monitor, api)
                if guard:
                    sampling.start_soon(guard.accept, listener, server.connection, log)
                    sampling.start_soon(
                        guard.local.serve, server.connection, lambda: not monitor.directory_error
                    )
                notify("READY=1")
                received = await anext(signals)
                notify("STOPPING=1")
                sampling.cancel_scope.cancel()
            stopping.set()
        monitor.sample(last=True)  # after the last scrape, so that what it showed is saved
        log.info("daemon_stopped", signal=signal.Signals(received).name)


async def _sample_for_ever(monitor: Monitor, api: Api) -> None:
    interval = monitor.settings.interval
    ping_every = watchdog_interval()
    due = time.monotonic() + interval
    while True:
        if ping_every:
            notify("WATCHDOG=1")
        # Even when it is behind, it pauses for long enough that requests are answered.
        await anyio.sleep(min(max(due - time.monotonic(), interval / 20), ping_every or interval))
        if (late := time.monotonic() - due) >= 0:
            missed = int(late / interval)
            monitor.samples_missed += missed
            due += (missed + 1) * interval
            monitor.sample()
            api.sampled()
