"""`trtmon status` and `trtmon top`: one snapshot of a running daemon, and a live view of it."""

from __future__ import annotations

import gc
import json
import signal
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from trtmon.cli.options import Listen, parse_listen, parse_seconds, refuse
from trtmon.daemon.address import DEFAULT_LISTEN, Address

if TYPE_CHECKING:
    from rich.text import Text

    from trtmon.cli.terminal import Terminal
    from trtmon.daemon.status import Status

Workload = Annotated[str | None, typer.Option(metavar="NAME", help="Show only this workload.")]
_PATIENCE = 15.0  # then `top` drops its figures, so that old ones never pass for new


def status(
    listen: Listen = DEFAULT_LISTEN,
    workload: Workload = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print everything, as /api/v1/status has it.")
    ] = False,
) -> None:
    """Print what the daemon sees, failing gates first."""
    from trtmon.cli.client import NoAnswer, fetch_status

    gc.disable()  # a large answer is many objects, all kept, which the collector would walk again and again
    try:
        answer = _only(workload, fetch_status(parse_listen("status", listen).for_clients()))
    except NoAnswer as error:
        refuse("status", str(error), 1)
    if workload is not None and not answer["workloads"]:
        refuse("status", f"the daemon knows no workload {workload!r}: leave out --workload to list them", 1)
    if as_json:
        print(json.dumps(answer), flush=True)
        return
    from trtmon.cli.status_view import render
    from trtmon.cli.terminal import Terminal

    terminal = Terminal()
    terminal.print(render(answer, terminal))


def top(
    listen: Listen = DEFAULT_LISTEN,
    workload: Workload = None,
    every: Annotated[str, typer.Option(metavar="DURATION", help="The pause between refreshes.")] = "1s",
) -> None:
    """Show what the daemon sees, live. Ctrl-C ends it."""
    from rich.live import Live
    from rich.text import Text

    from trtmon.cli.terminal import Terminal

    address = parse_listen("top", listen).for_clients()
    pause = parse_seconds("top", "--every", every)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the screen is restored
    terminal = Terminal()
    is_live = terminal.console.is_interactive
    frames = _frames(address, workload, pause, terminal, is_live)
    try:
        if is_live:
            with Live(console=terminal.console, screen=True, auto_refresh=False) as live:
                for frame in frames:
                    live.update(Text("\n", no_wrap=True).join(frame), refresh=True)
        else:
            for frame in frames:
                terminal.print([*frame, Text()])
    except KeyboardInterrupt:
        return


def _frames(
    address: Address, workload: str | None, pause: float, terminal: Terminal, is_live: bool
) -> Iterator[list[Text]]:
    from trtmon.cli.client import NoAnswer, fetch_status
    from trtmon.cli.status_view import render

    complaint = None
    while True:
        started = time.monotonic()
        try:
            answer, complaint = _only(workload, fetch_status(address, _PATIENCE)), None
        except NoAnswer as error:
            if is_live or str(error) != complaint:
                complaint = str(error)
                yield terminal.say(f"trtmon top: {complaint}. Still trying.", "bold yellow")
        else:
            yield render(answer, terminal, terminal.console.height if is_live else None)
        # A large status is work for the daemon too, so leave it most of its time.
        time.sleep(max(pause, 3 * min(time.monotonic() - started, 1.0)))


def _only(workload: str | None, answer: Status) -> Status:
    if workload is not None:
        answer["workloads"] = [each for each in answer["workloads"] if each["name"] == workload]
        answer["workers"] = [each for each in answer["workers"] if each["workload"] == workload]
        answer["exits"] = [each for each in answer["exits"] if each["workload"] == workload]
    return answer
