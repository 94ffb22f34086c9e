"""The segment format, version 1. `docs/segment-format.md` is its specification.

A segment is a header followed by records, which are only ever appended. A record is a tag, a key of
NUL-terminated strings padded to 8 bytes with 0xFF, and then words. The tag and key never change. Every word
is an aligned little-endian double that means something by itself, so a reader needs no lock.
"""

from __future__ import annotations

import struct

from trtmon.channel.interfaces import CALLBACK_FAMILIES

MAGIC = b"TRTMONSG"
VERSION = 1
SUFFIX = ".seg"
DRAFT_SUFFIX = ".new"  # a segment that is still being made

WORD = 8
PREAMBLE = struct.Struct("<8sQ16s")  # magic, version, worker id
TAG = struct.Struct("<HHI")  # kind, bytes of key with its padding, number of words
HEADER_BYTES = 128

MAX_BYTES = 4 << 20
MAX_NAME_BYTES = 128
MAX_SERIES = 256


class Header:
    """Word indexes in the header."""

    HEARTBEAT = 4  # CLOCK_MONOTONIC, in seconds, like every other time but STARTED_AT
    ENDING = 5  # an index into ENDINGS
    STARTED_AT = 6  # Unix time
    CLOCK_OFFSET = 7  # how far the worker's time namespace is ahead of the host
    OVERFLOW = 8  # how many times something did not fit
    END = 9


# "moved" marks a file that its worker, which lives on, has replaced with another of the same name.
ENDINGS = (None, "clean", "error", "killed", "moved")


class Kind:
    """Record kinds, each with its key and its words. A reader skips a kind that it does not know."""

    WORKER = 1  # (workload); no words
    SERIES = 2  # (family, owner, method, *reasons); see `Series`
    SLOTS = 3  # (family, owner, method); each word is a call's start, or minus the end of the last one
    TEXT = 4  # (text); no words. Other words refer to it by the word index at which it ends
    NOTE = 5  # (key); a text's index, or 0
    FIGURE = 6  # (source, gpu_uuid, field); its value, or NaN while it is unknown
    LEDGER = 7  # (family, owner); live bytes, peak bytes, live blocks, peak blocks
    LOG = 8  # (owner); a count for each of SEVERITIES
    EVIDENCE = 9  # (family, owner, event, method, where, detail); a count
    VOID = 0xFFFF


# The most records of each kind in a segment. Series have room for an "other" in each family.
MAX_RECORDS = {
    Kind.WORKER: 1,
    Kind.SERIES: MAX_SERIES + 16,
    Kind.SLOTS: 2048,
    Kind.TEXT: 1024,
    Kind.NOTE: 256,
    Kind.FIGURE: 1024,
    Kind.LEDGER: 256,
    Kind.LOG: 64,
    Kind.EVIDENCE: 2048,
}
MAX_REASONS = 8
OTHER = "other"
SEVERITIES = ("internal_error", "error", "warning", "info", "verbose")


class Series:
    """Word indexes in a series record. After the buckets comes a failure count for each reason."""

    STUCK_AFTER = 0  # 0 leaves the limit to the daemon
    PEAK = 1
    UNTIMED = 2  # calls in flight for which the segment has no slot
    LAST_ERROR = 3  # a text's index, or 0
    SECONDS = 4
    BUCKETS = 5  # one for each bound and one for the rest; not cumulative


COARSE_BOUNDS = (1e-05, 0.0001, 0.001, 0.01, 0.1, 1.0, 10.0)
FINE_BOUNDS = tuple(float(f"{0.00025 * 2 ** (step / 4):.3g}") for step in range(65))


def bounds_of(family: str) -> tuple[float, ...]:
    """The upper bounds of a family's duration buckets, in seconds."""
    return COARSE_BOUNDS if family in CALLBACK_FAMILIES else FINE_BOUNDS


def first_failure_word(family: str) -> int:
    return Series.BUCKETS + len(bounds_of(family)) + 1


def clock_offset() -> float:
    """How far this process's CLOCK_MONOTONIC is ahead of the host's: 0 outside a time namespace."""
    try:
        with open("/proc/self/timens_offsets", "rb") as offsets:
            _, seconds, nanoseconds = offsets.readline().split()
    except (OSError, ValueError):  # a kernel without time namespaces
        return 0.0
    return int(seconds) + int(nanoseconds) / 1e9
