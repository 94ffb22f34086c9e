"""The `trtmon` command."""

from __future__ import annotations

import sys
from importlib import import_module

# These do without typer. `run` and `probe` live in workers' images, which may have only the standard library,
# and `serve` stays up for months, so what it imports it keeps.
_DIRECT = ("run", "probe", "serve")


def main() -> None:
    command, *arguments = sys.argv[1:] or [""]
    try:
        if command in _DIRECT:
            sys.exit(import_module(f"trtmon.cli.{command}").main(arguments))
        import_module("trtmon.cli.app").app(prog_name="trtmon")
    except ModuleNotFoundError as error:
        sys.exit(f"trtmon: only `run` and `probe` work without {error.name}; install trtmon's dependencies")
