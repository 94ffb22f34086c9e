"""`trtmon check`: run a command on a private channel, then give the verdict of every gate."""

from __future__ import annotations

import json
import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from trtmon.cli.options import refuse
from trtmon.cli.run import monitored_environment

_LONGEST_PAUSE = 0.1  # between samples: a call is found stuck only if it is seen in flight


def check(
    command: Annotated[list[str], typer.Argument(metavar="-- CMD...", help="The command and its arguments.")],
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result as JSON too.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the thresholds from the daemon's TOML file.")
    ] = None,
) -> None:
    """Run a command, then print the gates and the closure matrix.

    It needs no daemon. Exit 0: all is well. 1: an operational gate, the command or one of its workers
    failed. 2: bad usage, or nothing was observed.
    """
    from trtmon.cli.check import child
    from trtmon.cli.check.observer import Observer
    from trtmon.cli.check.report import make_report
    from trtmon.cli.check.view import render
    from trtmon.cli.private_directory import private_directory
    from trtmon.cli.signals import held_signals
    from trtmon.cli.terminal import Terminal
    from trtmon.daemon.settings import BadSetting, load_settings
    from trtmon.gates import to_json

    if not command[0]:
        refuse("check", "name a command, as in: trtmon check -- python worker.py")
    if report is not None:
        _try_writing(report)
    try:
        settings = load_settings({"config": str(config)} if config else {})
    except BadSetting as error:
        refuse("check", str(error))
    interval = settings.interval
    with (
        held_signals() as held,
        private_directory() as directory,
        closing(Observer(directory, settings.thresholds_of)) as observer,
    ):
        environment = monitored_environment(os.environ)
        environment |= {"TRTMON_DIR": directory, "TRTMON_INTERVAL": str(interval), "TRTMON_DISABLE": "0"}
        try:
            pid = child.start(command, environment)
        except OSError as error:
            refuse("check", f"cannot run {command[0]!r}: {error.strerror}")
        outcome = child.supervise(pid, held, min(interval, _LONGEST_PAUSE), observer.sample)
        observer.sample()
        result = make_report(command, outcome, observer)
        try:
            if report is not None:  # first, since the terminal or pipe may be gone
                report.write_text(json.dumps(to_json(result), indent=2) + "\n", encoding="ascii")
        except OSError as error:
            refuse("check", f"cannot write the report to {str(report)!r}: {error.strerror}")
        finally:
            Terminal().print(render(result))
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
        refuse(
            "check", f"cannot write the report to {str(path)!r}: {error.strerror}; give --report another path"
        )
