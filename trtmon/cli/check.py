"""`trtmon check`: run a command on a private channel, then give the verdict of every gate."""

from __future__ import annotations

import io
import json
import os
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from trtmon.cli.run import monitored_environment


def check(
    command: Annotated[list[str], typer.Argument(metavar="-- CMD...", help="The command and its arguments.")],
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result as JSON too.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the thresholds from the daemon's TOML file.")
    ] = None,
) -> None:
    """Run a command, then print the gates and the closure matrix.

    It needs no daemon. Exit 0: all is well. 1: an operational gate or the command failed. 2: bad usage, or
    nothing was observed.
    """
    from rich.console import Console

    from trtmon.cli import check_child
    from trtmon.cli.check_channel import Observer, private_directory
    from trtmon.cli.check_report import make_report
    from trtmon.cli.check_view import render
    from trtmon.daemon.settings import BadSetting, load_settings
    from trtmon.gates import to_json

    if not command[0]:
        _refuse("name a command, as in: trtmon check -- python worker.py")
    if report is not None:
        _try_writing(report)
    try:
        settings = load_settings({"config": str(config)} if config else {})
    except BadSetting as error:
        _refuse(str(error))
    interval = settings.interval
    with check_child.held_signals() as held, private_directory() as directory:
        environment = monitored_environment(os.environ)
        environment |= {"TRTMON_DIR": directory, "TRTMON_INTERVAL": str(interval), "TRTMON_DISABLE": "0"}
        observer = Observer(directory, settings.thresholds_of)
        try:
            pid = check_child.start(command, environment)
        except OSError as error:
            _refuse(f"cannot run {command[0]!r}: {error.strerror}")
        outcome = check_child.supervise(pid, held, interval, observer.sample)
        observer.sample()
        result = make_report(command, outcome, observer)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            if report is not None:  # first, since the terminal or pipe may be gone
                report.write_text(json.dumps(to_json(result), indent=2) + "\n", encoding="ascii")
        except OSError as error:
            _refuse(f"cannot write the report to {str(report)!r}: {error.strerror}")
        finally:
            Console().print(render(result), soft_wrap=True)
    raise typer.Exit(result.exit_code)


def _try_writing(path: Path) -> None:
    """Refuse now, and not after a long run. Leaves the path as it was."""
    try:
        if not path.exists():
            path.touch()
            path.resolve().unlink()
        elif not path.is_fifo():  # its reader would take our close for the end
            path.open("a").close()
    except OSError as error:
        _refuse(f"cannot write the report to {str(path)!r}: {error.strerror}; give --report another path")


def _refuse(problem: str) -> NoReturn:
    print(f"trtmon check: {problem}", file=sys.stderr)
    raise typer.Exit(2)
