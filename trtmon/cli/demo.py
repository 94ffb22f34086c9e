"""`trtmon demo`: the real daemon and channel, with simulated workers."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from trtmon.channel.directory import USUAL_SEGMENT_BYTES, check_room, ensure_directory
from trtmon.cli.options import Listen, parse_listen, refuse
from trtmon.daemon.address import DEFAULT_LISTEN, Address
from trtmon.demo.stories import SETTINGS, STORIES
from trtmon.worker import settings

if TYPE_CHECKING:
    from trtmon.demo.cast import Process


def demo(
    listen: Listen = DEFAULT_LISTEN,
    directory: Annotated[
        str | None, typer.Option("--dir", metavar="DIR", help="Publish here, not in a private directory.")
    ] = None,
    workers_only: Annotated[
        bool, typer.Option("--workers-only", help="Start no daemon, and publish to --dir or TRTMON_DIR.")
    ] = False,
) -> None:
    """Run a daemon and a few simulated workers. It needs no GPU."""
    from trtmon.cli.private_directory import private_directory
    from trtmon.cli.signals import held_signals
    from trtmon.demo.cast import Cast

    directory = directory or (settings.directory() if workers_only else None)
    place = nullcontext(_usable(directory)) if directory else private_directory()
    with held_signals() as held, place as path, Cast(path) as cast:
        stops = held - {signal.SIGCHLD}
        address = None if workers_only else _address(listen)
        if address:
            launched, daemon = time.time(), cast.start_daemon(str(address))
            while not _is_up(daemon, address.for_clients(), launched):
                if signal.sigtimedwait(stops, 0.05):
                    return
        print("\n".join(_welcome(address, path)), flush=True)
        failing: dict[str, str] = {}
        while True:
            cast.keep_workers_running()
            if signal.sigtimedwait(stops, 1.0):
                return
            if cast.daemon and cast.daemon.poll() is not None:
                refuse("demo", "the daemon has ended, so the demo ends too", 1)
            if address:
                failing = _narrate(address.for_clients(), failing)


def _usable(directory: str) -> str:
    path = os.path.abspath(directory)
    try:
        ensure_directory(path)
        check_room(path, len(STORIES) * USUAL_SEGMENT_BYTES)
    except OSError as error:
        refuse("demo", f"cannot publish in {path!r}: {error.strerror}; choose another --dir", 1)
    if not os.path.isdir(path) or not os.access(path, os.W_OK | os.X_OK):
        refuse("demo", f"cannot write in {path!r}: give --dir a directory whose group you are in", 1)
    return path


def _address(listen: str) -> Address:
    address = parse_listen("demo", listen)
    if not address.port:
        refuse("demo", "--listen: give a port other than 0, so that the demo can say where to look")
    return address


def _is_up(daemon: Process, address: Address, launched: float) -> bool:
    from trtmon.cli.client import NoAnswer, fetch_status

    if daemon.poll() is not None:
        raise typer.Exit(1)  # it has said why
    with suppress(NoAnswer):
        # An older daemon may hold the port, and ours has yet to find that out.
        return fetch_status(address, timeout=1.0)["daemon"]["started_at"] >= launched
    return False


def _narrate(address: Address, before: dict[str, str]) -> dict[str, str]:
    """Print a line for each gate that has begun or ceased to fail. The daemon's logs would bury the URL."""
    from trtmon.cli.client import NoAnswer, fetch_status
    from trtmon.daemon.display import printable
    from trtmon.daemon.problems import failures_of

    try:
        failures = failures_of(fetch_status(address, timeout=1.0)["workers"])
    except NoAnswer:
        return before
    now = {f"{each.gate} {each.workload}/{each.worker}": str(each.blocker) for each in failures}
    lines = [f"FAIL {who}: {what}" for who, what in now.items() if who not in before]
    for line in (*lines, *(f"over {who}" for who in before if who not in now)):
        print(time.strftime("%H:%M:%S"), printable(line), flush=True)
    return now


def _welcome(address: Address | None, path: str) -> Iterator[str]:
    yield "trtmon demo: these workers are simulated, and use neither a GPU nor TensorRT.\n"
    for workload, story in STORIES.items():
        yield f"  {workload:<19}{story.plot}" + (f" ({story.gate})" if story.gate else "")
    if address is None:
        yield f"\nThey publish in {path!r}, for a daemon there to judge by its own thresholds."
    else:
        reached = address.for_clients()
        option = "" if str(reached) == DEFAULT_LISTEN else f" --listen {reached}"
        yield f"\n  page      http://{reached}/\n  metrics   http://{reached}/metrics"
        yield f"  terminal  trtmon top{option}\n"
        yield "The gates catch each fault within 30 s, since their thresholds are short here:"
        yield ", ".join(f"{name} {value}" for name, value in SETTINGS.items()) + "."
    yield "Ctrl-C stops the demo.\n"
