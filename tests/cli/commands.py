"""Runs trtmon's commands as a user does: in a pipe, or on a terminal."""

import fcntl
import os
import pty
import struct
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress

from tests.support import eventually

TRTMON = [sys.executable, "-m", "trtmon"]
# Markup for HTML and for rich, a colour, a change of title, an 8-bit escape, a reversal and a new line.
NASTY = "<img src=x onerror=alert(1)>[bold]\x1b[35m\x1b]0;t\x07\x9b\u202e\n&amp;"
NASTY_SHOWN = r"<img src=x onerror=alert(1)>[bold]\x1b[35m\x1b]0;t\x07\x9b\u202e\n&amp;"
_PLAIN = {"COLUMNS": "80", "PYTHONIOENCODING": "utf-8", "TERM": "xterm", "FORCE_COLOR": "", "NO_COLOR": ""}


def environment(**variables):
    return {key: value for key, value in (os.environ | _PLAIN | variables).items() if value}


def trtmon(*arguments, prefix=(), **variables):
    command = [*prefix, *TRTMON, *map(str, arguments)]
    return subprocess.run(command, env=environment(**variables), capture_output=True, text=True, timeout=120)


@contextmanager
def started(*arguments, popen=None, **variables):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [*TRTMON, *map(str, arguments)]
    with subprocess.Popen(command, env=environment(**variables), **streams | (popen or {})) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def on_a_terminal(*arguments, columns=80, lines=24):
    """Yields the process, and `output(text)`, which returns what it has written once that holds `text`."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))
    os.set_blocking(ours, False)
    written = bytearray()

    def holds(text):
        with suppress(BlockingIOError):
            while True:
                written.extend(os.read(ours, 65536))
        return text.encode() in written

    def output(text):
        eventually(lambda: holds(text))
        return written.decode(errors="replace")

    try:
        with started(*arguments, popen={"stdin": theirs, "stdout": theirs}, COLUMNS="", LINES="") as process:
            try:
                yield process, output
            finally:
                process.kill()  # nothing reads the terminal any more, so it could not restore the screen
    finally:
        os.close(ours)
        os.close(theirs)


def misbehave(worker):
    """Have a real worker put `NASTY` in the name of a stuck span, a callback owner and a memory source."""
    worker.run(f"""
from trtmon.demo import bindings, owners
trtmon.add_source({NASTY!r}, lambda: trtmon.Reading(used=5 << 20, gpu_uuid={NASTY!r}))
trtmon.attach({NASTY!r})
bindings.hook()
trtmon.watch(owners.PoolAllocator(), {NASTY!r}).allocate(1, 1, 0)
stuck = trtmon.span({NASTY!r}, stuck_after="10ms")
stuck.__enter__()
""")
