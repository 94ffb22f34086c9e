"""A channel directory for one run of a command, which goes when its last worker has."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from time import sleep

from trtmon.channel.directory import check_room
from trtmon.channel.layout import MAX_BYTES
from trtmon.channel.reader import read_directory

_PREFIX = "trtmon-private-"


@contextmanager
def private_directory() -> Iterator[str]:
    """Raises OSError if there is nowhere to make it."""
    try:
        check_room("/dev/shm", MAX_BYTES)
        path = tempfile.mkdtemp(prefix=_PREFIX, dir="/dev/shm")
    except OSError:
        path = tempfile.mkdtemp(prefix=_PREFIX)
    try:
        yield path
    finally:
        if _in_use(path):
            _remove_later(path)
        else:
            shutil.rmtree(path, ignore_errors=True)


def _in_use(path: str) -> bool:
    try:
        return any(alive for _, alive in read_directory(path)[0])
    except FileNotFoundError:
        return False


def _remove_later(path: str) -> None:
    """A live worker would make the directory again, so a process of its own removes it after the last one."""
    if os.fork() == 0:
        try:
            os.setsid()
            os.closerange(0, os.sysconf("SC_OPEN_MAX"))  # or whoever reads our output would wait for it
            while _in_use(path):
                sleep(1)
            shutil.rmtree(path, ignore_errors=True)
        finally:
            os._exit(0)
