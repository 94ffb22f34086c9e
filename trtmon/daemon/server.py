"""The listening socket and the HTTP server on it."""

from __future__ import annotations

import asyncio
import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from trtmon.daemon.address import Address

MAX_CONNECTIONS = 128
EXCHANGE_SECONDS = 60.0
_GRACE_SECONDS = 2


class CannotListen(Exception):
    """The message names the cause and the fix."""


def listen(address: Address) -> socket.socket:
    everywhere = not address.host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if everywhere or ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(tuple(address), family=family, dualstack_ipv6=everywhere)
    except (OSError, TypeError) as error:  # TypeError: a name that cannot be encoded
        code = getattr(error, "errno", None)
        cause = "the port is taken" if code == errno.EADDRINUSE else str(error).partition(" (while")[0]
        raise CannotListen(
            f"cannot listen on {address} ({cause}): choose another address with --listen"
        ) from None
    # asyncio sets this only on sockets that it made. Without it, a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Connection(H11Protocol):
    """uvicorn waits for ever on a client that sends or reads nothing. That must not lock others out."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(EXCHANGE_SECONDS, transport.abort)
        if len(self.connections) > MAX_CONNECTIONS:
            open_ones = (
                c for c in self.connections if isinstance(c, _Connection) and not c._deadline.cancelled()
            )
            oldest = min(open_ones, key=lambda connection: connection._deadline.when(), default=self)
            oldest._deadline.cancel()
            oldest.transport.abort()

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        if not self.transport.is_closing() or self.transport.get_write_buffer_size():
            self._deadline = self.loop.call_later(EXCHANGE_SECONDS, self.transport.abort)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)


class Server(uvicorn.Server):
    """Serves until `stopping` is set. Signals are the daemon's, which has a last sample to take first."""

    def __init__(self, app: ASGIApp, stopping: anyio.Event) -> None:
        config = uvicorn.Config(
            app,
            http=_Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            backlog=MAX_CONNECTIONS,
            timeout_graceful_shutdown=_GRACE_SECONDS + 1,
        )
        super().__init__(config)
        self._stopping = stopping

    def connection(self) -> H11Protocol:
        """The protocol for a client that was accepted elsewhere."""
        return _Connection(self.config, self.server_state, {})

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        await self._stopping.wait()  # uvicorn's own wakes ten times a second
        for connection in self.server_state.connections:
            connection.loop.call_later(_GRACE_SECONDS, connection.transport.abort)
