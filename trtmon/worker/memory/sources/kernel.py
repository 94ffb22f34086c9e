"""Reads the kernel's small text files, with fewer system calls than `open` makes."""

from __future__ import annotations

import os

from trtmon.worker.memory.source import Unavailable


def read(path: str) -> bytes:
    """The file's first 8 KiB."""
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, 8192)
    finally:
        os.close(file)


def number(text: bytes, key: bytes) -> int:
    """The number that follows `key` at the start of a line."""
    _, found, rest = (b"\n" + text).partition(b"\n" + key)
    if not found:
        raise Unavailable("unsupported", f"the kernel does not report {key.decode().strip(': ')}")
    return int(rest.split(None, 1)[0])
