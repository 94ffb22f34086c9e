"""What the commands share: the option that finds the daemon, and the way to refuse."""

from __future__ import annotations

import sys
from typing import Annotated, NoReturn

import typer

from trtmon.channel.units import parse_duration
from trtmon.daemon.address import Address

Listen = Annotated[str, typer.Option(metavar="ADDR", envvar="TRTMON_LISTEN", help="The daemon's address.")]


def refuse(command: str, problem: str, status: int = 2) -> NoReturn:
    print(f"trtmon {command}: {problem}", file=sys.stderr)
    raise typer.Exit(status)


def parse_listen(command: str, listen: str) -> Address:
    try:
        return Address.parse(listen)
    except ValueError as error:
        refuse(command, f"--listen: {error}")


def parse_seconds(command: str, option: str, text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        refuse(command, f"{option}: {error}")
    if not 0.1 <= seconds <= 86400:
        refuse(command, f"{option}: {text!r} is out of range: give from 100ms to 1d")
    return seconds
