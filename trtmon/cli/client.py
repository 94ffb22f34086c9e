"""Asks a running daemon. Standard library only, and never through a proxy."""

from __future__ import annotations

import json
import os
import socket
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import cast

from trtmon.channel.directory import chosen_directory
from trtmon.daemon.address import DEFAULT_LISTEN, Address
from trtmon.daemon.status import Status


class NoAnswer(Exception):
    """The daemon was not reached, or what answered is not the daemon. The message names the fix."""


def daemon_address(listen: str | None = None) -> Address:
    """Where the daemon is: `listen`, else TRTMON_LISTEN, else the default. Raises ValueError."""
    return Address.parse(listen or os.environ.get("TRTMON_LISTEN") or DEFAULT_LISTEN).for_clients()


def _connect(address: Address, timeout: float) -> HTTPConnection:
    """A daemon that demands credentials on the network has a socket in the shared directory."""
    connection = HTTPConnection(address.host, address.port, timeout=timeout)
    local = socket.socket(socket.AF_UNIX)
    local.settimeout(timeout)
    try:
        local.connect(address.local_socket(chosen_directory()))
    except OSError:
        local.close()
    else:
        connection.sock = local
    return connection


def get_json(address: Address, path: str, timeout: float) -> tuple[int, dict[str, object]]:
    """The status code and the JSON object of an answer. Raises `NoAnswer`."""
    try:
        with closing(_connect(address, timeout)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            body = response.read()
    except (OSError, HTTPException, UnicodeError) as error:
        if isinstance(error, ConnectionResetError):  # what TLS makes of plain HTTP
            raise _guarded(address, "closed the connection") from None
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise NoAnswer(
            f"no daemon answers at {address} ({cause}): start `trtmon serve`, or give its --listen address"
        ) from None
    if response.status in (401, 403):
        raise _guarded(address, f"answered HTTP {response.status}")
    try:
        document = json.loads(body)
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise _stranger(address, response.status)
    return response.status, document


def fetch_status(address: Address, timeout: float = 30.0) -> Status:
    """Raises `NoAnswer`."""
    code, document = get_json(address, "/api/v1/status", timeout)
    if code != 200 or not document.keys() >= Status.__required_keys__:
        raise _stranger(address, code)
    return cast(Status, document)


def _guarded(address: Address, did: str) -> NoAnswer:
    return NoAnswer(
        f"{address} {did}: if the daemon has a --web-config-file, run this on its machine, "
        "in its group, and with its TRTMON_DIR and --listen"
    )


def _stranger(address: Address, code: int) -> NoAnswer:
    return NoAnswer(f"{address} answered HTTP {code}, but not as trtmon does: check --listen and TRTMON_DIR")
