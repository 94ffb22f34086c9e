"""`trtmon run`: become a command, with monitoring on in every Python process under it."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Mapping

import trtmon.worker
from trtmon.worker.forks import UWSGI_HOOKS

_USAGE = """\
usage: trtmon run [--workload NAME] [--dir DIR] [--interval DURATION] -- CMD...

Runs CMD with monitoring on in every Python process under it. CMD takes this process's place, so its PID,
signals and exit status are its own. The options set TRTMON_WORKLOAD, TRTMON_DIR and TRTMON_INTERVAL."""
_OPTIONS = ("--workload", "--dir", "--interval")
# Python ignores these two, and an ignored signal stays ignored across exec.
SIGNALS_TO_RESTORE = (signal.SIGPIPE, signal.SIGXFSZ)


def monitored_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """`environment`, changed so that each Python started in it attaches at start-up."""
    boot = os.path.join(os.path.dirname(os.path.abspath(trtmon.worker.__file__)), "boot")
    path = environment.get("PYTHONPATH")
    others = [entry for entry in path.split(os.pathsep) if entry != boot] if path else []
    changed = {UWSGI_HOOKS: "1", **environment, "PYTHONPATH": os.pathsep.join([boot, *others])}
    if changed.get("TRTMON_DIR"):  # its processes may start in other directories
        changed["TRTMON_DIR"] = os.path.abspath(changed["TRTMON_DIR"])
    return changed


def _refuse(problem: str, status: int = 2) -> int:
    print(f"trtmon run: {problem}", file=sys.stderr)
    return status


def main(arguments: list[str]) -> int:
    environment, command = dict(os.environ), list(arguments)
    while command and command[0].startswith("-") and (word := command.pop(0)) != "--":
        option, equals, value = word.partition("=")
        if option in ("-h", "--help"):
            print(_USAGE)
            return 0
        if option not in _OPTIONS:
            return _refuse(f"there is no option {option!r}; see trtmon run --help")
        if not equals and command[:1] not in ([], ["--"]):
            value = command.pop(0)
        if not value:
            return _refuse(f"{option} needs a value")
        environment["TRTMON_" + option[2:].upper()] = value
    if not command or not command[0]:
        return _refuse("name a command, as in: trtmon run -- python worker.py")
    for number in SIGNALS_TO_RESTORE:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, monitored_environment(environment))
    except FileNotFoundError:
        return _refuse(f"{command[0]!r}: command not found", 127)
    except OSError as error:
        return _refuse(f"{command[0]!r}: {error.strerror}", 126)
