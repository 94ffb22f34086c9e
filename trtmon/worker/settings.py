"""The worker's settings, from the environment alone. A bad one is reported and left at its default."""

from __future__ import annotations

import os
import sys
from functools import cache

from trtmon.channel.directory import chosen_directory
from trtmon.channel.units import parse_duration
from trtmon.worker.guard import warn_once

_MIN_INTERVAL = 0.01
# Programs that run someone else's application, whose name is among their arguments.
_LAUNCHERS = frozenset(
    "celery daphne dramatiq fastapi flask granian gunicorn hypercorn uvicorn uwsgi waitress-serve".split()  # noqa: SIM905
)


def disabled() -> bool:
    return os.environ.get("TRTMON_DISABLE", "").strip().lower() not in ("", "0", "false", "no", "off")


@cache
def directory() -> str:
    return os.path.abspath(chosen_directory())


def interval() -> float:
    if text := os.environ.get("TRTMON_INTERVAL"):
        try:
            if (seconds := parse_duration(text)) >= _MIN_INTERVAL:
                return seconds
            raise ValueError(f"{text!r} is under 10ms")
        except ValueError as error:
            warn_once("interval", f"TRTMON_INTERVAL: {error}; using 1s")
    return 1.0


def workload() -> str:
    main = getattr(sys.modules.get("__main__"), "__spec__", None)
    return os.environ.get("TRTMON_WORKLOAD", "").strip() or application_name(
        sys.argv, main.name if main else ""
    )


def application_name(argv: list[str], main_module: str = "") -> str:
    """The script, the module after `-m`, or a server's app argument."""
    script = _stem(argv[0]) if argv and not argv[0].startswith("-") else ""
    name = main_module.removesuffix("__main__").rstrip(".") or script or "python"
    if name not in _LAUNCHERS:
        return name
    for before, argument in zip(argv, argv[1:], strict=False):  # noqa: RUF007
        option, _, value = argument.partition("=") if argument.startswith("--") else (before, "", argument)
        module, colon, attribute = value.partition(":")
        if option in ("-A", "--app", "--module") and module:
            return _stem(module)
        if option in ("-c", "--config", "-b", "--bind", "-k", "--worker-class", "--loop", "--http", "--ws"):
            continue
        is_reference = colon and attribute.partition("(")[0].replace(".", "").isidentifier()
        if is_reference or value.endswith(".py"):
            return _stem(module)
    # The app is named in a configuration file, and is usually in the working directory.
    return os.path.basename(os.getcwd()) or "app"


def _stem(path: str) -> str:
    return os.path.basename(path.rstrip("/")).removesuffix(".py")
