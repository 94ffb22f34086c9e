"""`trtmon doctor`: why a worker or a figure is missing, and the fix."""

from __future__ import annotations

import os
from typing import Annotated

import typer

from trtmon.cli.options import Listen, parse_listen, parse_seconds
from trtmon.daemon.address import DEFAULT_LISTEN
from trtmon.worker import settings

_STYLES = {"ok": "green", "note": "yellow", "FIX": "bold red"}
_INDENT = 6


def doctor(
    listen: Listen = DEFAULT_LISTEN,
    directory: Annotated[
        str | None, typer.Option("--dir", metavar="DIR", help="The shared directory, if not TRTMON_DIR.")
    ] = None,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long the daemon and the libraries may take.")
    ] = "20s",
) -> None:
    """Say why a worker or a figure is missing, and the fix.

    It changes nothing. Run it as the worker's user, with its Python. Exit 1: something needs a fix.
    """
    from trtmon.cli.doctor.findings import examine
    from trtmon.cli.terminal import Terminal
    from trtmon.daemon.display import counted

    address = parse_listen("doctor", listen).for_clients()
    seconds = parse_seconds("doctor", "--timeout", timeout)
    if directory:
        os.environ["TRTMON_DIR"] = directory  # the client looks there too, for a guarded daemon's socket
    terminal, faults = Terminal(), 0
    for topic, level, what, fix in examine(settings.directory(), address, seconds):
        first, *rest = terminal.say(f"{topic}: {what}", indent=_INDENT)
        first.plain = level.ljust(_INDENT) + first.plain[_INDENT:]
        first.stylize(_STYLES[level], 0, _INDENT)
        first.stylize("bold", _INDENT, _INDENT + len(topic))
        if fix:
            rest += terminal.say(f"-> {fix}", indent=_INDENT)
        terminal.print([first, *rest])
        faults += level == "FIX"
    verdict = f"{counted(faults, 'thing')} to fix." if faults else "Nothing needs a fix."
    terminal.print([terminal.line(""), terminal.line(verdict, "bold")])
    raise typer.Exit(1 if faults else 0)
