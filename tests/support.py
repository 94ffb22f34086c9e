"""Helpers that tests of every package share."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache"  # downloaded wheels, compiled stand-ins and installed programs


def need(available, why):
    """Skip the test when something that it needs is missing. In CI, that is a failure."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def program(name):
    """The path of a program that the test needs, from `.cache/programs/bin` or PATH."""
    path = shutil.which(name, path=os.pathsep.join([str(CACHE / "programs/bin"), *os.get_exec_path()]))
    need(path, f"{name} is not installed")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, timeout=30.0, every=0.02):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(every)
    return value
