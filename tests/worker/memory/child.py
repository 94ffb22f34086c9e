"""Runs tests in new interpreters, since a process can load and initialise a driver only once."""

import contextlib
import functools
import os
import subprocess
import sys
import textwrap

import pytest

from tests.rig import cuda
from tests.support import ROOT, eventually
from trtmon.channel.reader import read_directory

_CALL_BODY = """
import importlib, sys, traceback
try:
    importlib.import_module({module!r}).{name}.body(**{arguments!r})
except Exception as error:
    sys.exit("".join(traceback.TracebackException.from_exception(error, capture_locals=True).format()))
"""


def run(code, environment):
    """Run a program that must succeed, and return what it printed."""
    command = [sys.executable, "-Xfaulthandler", "-c", textwrap.dedent(code)]
    child = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, cwd=ROOT)
    if child.returncode:
        pytest.fail(f"exit status {child.returncode}\n{child.stdout}\n{child.stderr}", pytrace=False)
    return child.stdout


def in_child(environment=dict):
    """Decorates a test whose arguments are all literals. `environment()` gives its further variables."""

    def decorate(body):
        @functools.wraps(body)
        def test(**arguments):
            call = _CALL_BODY.format(module=body.__module__, name=body.__name__, arguments=arguments)
            print(run(call, environment()), end="")

        test.body = body
        return test

    return decorate


def on_stand_ins(variables=None, **options):
    """`options` are those of `tests.rig.cuda.environment`."""
    return in_child(lambda: cuda.environment(**options) | (variables or {}))


@contextlib.contextmanager
def monitored(arguments, channel, environment):
    """Python under `trtmon run`. It must succeed once its input is closed, and trtmon must not complain."""
    variables = {**os.environ, "TRTMON_DIR": str(channel), "TRTMON_INTERVAL": "20ms", **environment}
    command = [sys.executable, "-m", "trtmon", "run", "--", sys.executable, "-u", *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=variables, text=True, cwd=ROOT, **pipes) as child:
        try:
            yield child
            _, errors = child.communicate(timeout=120)
        except BaseException:
            child.kill()
            print(child.stderr.read(), file=sys.stderr)
            raise
    assert child.returncode == 0, errors
    assert "trtmon" not in errors


def program(code):
    return ["-c", textwrap.dedent(code)]


def proceed(child):
    """End the child's `input()`."""
    child.stdin.write("\n")
    child.stdin.flush()


def snapshots(channel):
    return [snapshot for snapshot, _ in read_directory(str(channel))[0]]


def published(channel, condition, timeout=60):
    """Wait for a worker whose snapshot meets the condition, and return that snapshot."""
    return eventually(lambda: next(filter(condition, snapshots(channel)), None), timeout)
