"""systemd's notification protocol (sd_notify). Outside a `Type=notify` unit, all of this does nothing."""

from __future__ import annotations

import contextlib
import os
import socket


def notify(state: str) -> None:
    """Send a state such as `READY=1`. Never blocks or raises: systemd treats silence as failure by itself."""
    address = os.environ.get("NOTIFY_SOCKET", "")
    if not address:
        return
    if address.startswith("@"):
        address = "\0" + address[1:]
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(state.encode(), socket.MSG_DONTWAIT, address)


def watchdog_interval() -> float | None:
    """The longest wait between two `WATCHDOG=1`, in seconds, or None if no watchdog watches this process."""
    limit, pid = os.environ.get("WATCHDOG_USEC", ""), os.environ.get("WATCHDOG_PID", str(os.getpid()))
    if not limit.isdecimal() or not int(limit) or pid != str(os.getpid()):
        return None
    return int(limit) / 2e6
