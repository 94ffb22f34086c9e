"""What the commands share: the option that finds the daemon, and the way to refuse."""

from __future__ import annotations

import sys
from typing import Annotated, NoReturn

import typer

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
