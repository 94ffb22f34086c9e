"""The `trtmon` command."""

from __future__ import annotations

import sys
from importlib import import_module

# These run in workers' images, which may have nothing but the standard library, and must start quickly.
_STDLIB_COMMANDS = ("run", "probe")


def main() -> None:
    command, *arguments = sys.argv[1:] or [""]
    if command in _STDLIB_COMMANDS:
        sys.exit(import_module(f"trtmon.cli.{command}").main(arguments))
    try:
        from trtmon.cli.app import app
    except ModuleNotFoundError as error:
        sys.exit(
            f"trtmon: only `run` and `probe` work without {error.name}; install trtmon with its dependencies"
        )
    app(prog_name="trtmon")
