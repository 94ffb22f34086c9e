"""Who may ask the daemon once a web config is in force.

Over the network, the health paths are open and all else needs the credentials. trtmon's own commands have
none, so they use a socket in the shared directory, open to those who may publish there.
"""

from __future__ import annotations

import asyncio
import base64
import hashlib
import hmac
import os
import socket
from collections.abc import Callable
from contextlib import closing, suppress

import anyio
import bcrypt
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from trtmon.daemon.address import Address
from trtmon.daemon.logs import Log
from trtmon.daemon.server import CannotListen
from trtmon.daemon.web_config import WebConfig

OPEN_PATHS = ("/-/healthy", "/-/ready")
MAX_HANDSHAKES = 32
MAX_WAITING_PASSWORDS = 16
_LOOK_SECONDS = 1.0
_BCRYPT_BYTES = 72  # it has always ignored the rest, but newer releases raise


class LocalSocket:
    """The caller holds the directory's lock, so a socket that is already there is a dead daemon's."""

    def __init__(self, directory: str, address: Address) -> None:
        """Raises `CannotListen`."""
        self._directory, self._path = directory, address.local_socket(directory)
        try:
            self._listener, self._identity = self._listen()
        except OSError as error:
            cause = error.strerror or error
            raise CannotListen(f"cannot listen on {self._path} ({cause}): choose another --dir") from None

    def close(self) -> None:
        if self._is_there():
            with suppress(OSError):
                os.unlink(self._path)
        self._listener.close()

    async def serve(self, connection: Callable[[], H11Protocol], has_directory: Callable[[], bool]) -> None:
        """Makes the socket again whenever it is deleted, as it is with the directory."""
        while True:
            listener = self._listener
            with closing(await asyncio.get_running_loop().create_server(connection, sock=listener)):
                while self._listener is listener:
                    await anyio.sleep(_LOOK_SECONDS)
                    if has_directory() and not self._is_there():
                        with suppress(OSError):  # a directory that cannot be written is logged elsewhere
                            self._listener, self._identity = self._listen()

    def _is_there(self) -> bool:
        try:
            return os.path.samestat(os.lstat(self._path), self._identity)
        except OSError:
            return False

    def _listen(self) -> tuple[socket.socket, os.stat_result]:
        folder = os.stat(self._directory)
        with suppress(FileNotFoundError):
            os.unlink(self._path)
        with socket.socket(socket.AF_UNIX) as listener:
            # Connecting takes the right to write.
            umask = os.umask(~(0o600 | folder.st_mode & 0o022) & 0o777)
            try:
                listener.bind(self._path)
            finally:
                os.umask(umask)
            with suppress(PermissionError):
                os.lchown(self._path, -1, folder.st_gid)
            listener.listen()
            identity = os.lstat(self._path)
            return listener.dup(), identity


class Guard:
    def __init__(self, config: WebConfig, local: LocalSocket) -> None:
        self.local = local
        self._config = config
        self._verified: dict[str, bytes] = {}  # a digest of each user's password, since bcrypt is slow
        self._hashing = anyio.CapacityLimiter(1)

    async def accept(self, listener: socket.socket, connection: Callable[[], H11Protocol], log: Log) -> None:
        """uvicorn's own loop neither limits unfinished handshakes nor shows the client's certificate."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        handshakes: dict[asyncio.Task[None], None] = {}  # oldest first
        while True:
            try:
                client, _ = await loop.sock_accept(listener)
            except OSError:  # out of descriptors, or the client has already gone
                await anyio.sleep(0.1)
                continue
            task = loop.create_task(self._greet(client, connection(), log))
            handshakes[task] = None
            task.add_done_callback(handshakes.pop)
            for oldest in list(handshakes)[:-MAX_HANDSHAKES]:
                oldest.cancel()
            await anyio.sleep(0)  # a flood of clients must not hold up sampling

    async def _greet(self, client: socket.socket, protocol: H11Protocol, log: Log) -> None:
        app = protocol.app

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            await (await self._refusal(scope, protocol.transport) or app)(scope, receive, send)

        protocol.app = guarded
        context = self._config.tls.context(log) if self._config.tls else None
        with suppress(OSError):  # a failed handshake is the client's to report
            await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, client, ssl=context)

    async def _refusal(self, scope: Scope, transport: asyncio.Transport) -> Response | None:
        if scope["path"] in OPEN_PATHS:
            return None
        if self._config.needs_certificate and not transport.get_extra_info("peercert"):
            return PlainTextResponse("a client certificate is required\n", 403)
        if not self._config.users:
            return None
        user, password = _credentials(Headers(scope=scope).get("authorization", ""))
        digest = hashlib.sha256(password).digest()
        if hmac.compare_digest(self._verified.get(user, b""), digest):
            return None
        if self._hashing.statistics().tasks_waiting >= MAX_WAITING_PASSWORDS:
            return PlainTextResponse("too many passwords to check\n", 429, {"Retry-After": "1"})
        if await anyio.to_thread.run_sync(self._matches, user, password, limiter=self._hashing):
            self._verified[user] = digest
            return None
        challenge = {"WWW-Authenticate": 'Basic realm="trtmon", charset="UTF-8"'}
        return PlainTextResponse("a valid user name and password are required\n", 401, challenge)

    def _matches(self, user: str, password: bytes) -> bool:
        users = self._config.users
        hashed = users.get(user) or next(iter(users.values()))  # an unknown name takes just as long
        return bool(user) and bcrypt.checkpw(password[:_BCRYPT_BYTES], hashed.encode()) and user in users


def _credentials(header: str) -> tuple[str, bytes]:
    """The user and the password; both empty unless the header is valid basic authentication."""
    scheme, _, encoded = header.partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            user, _, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
            return user.decode(), password
    return "", b""
