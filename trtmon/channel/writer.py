"""A worker's segment. It fills in private memory from the start, and `publish` puts a file behind it."""

from __future__ import annotations

import os
from _thread import RLock
from struct import pack
from sys import is_finalizing
from time import monotonic, time

from trtmon.channel import layout
from trtmon.channel.file import SegmentFile
from trtmon.channel.layout import MAX_BYTES, MAX_NAME_BYTES, MAX_RECORDS, TAG, WORD, Header, Kind
from trtmon.channel.mapping import Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import TypeAlias

    Words: TypeAlias = "memoryview[float]"
    Key: TypeAlias = tuple[str, ...]

_FIRST_SIZE = 8192
_HEADROOM = 2048  # kept free for the records that describe a failure or an exit
_MAX_CACHED_KEYS = 16384


def private_words(count: int) -> Words:
    """Words that no reader sees, for what did not fit in the segment."""
    return memoryview(bytearray(count * WORD)).cast("d")


def clip(name: str) -> str:
    """A name as it is stored: valid UTF-8, with no NUL, and cut to the limit between two characters."""
    encoded = name[:MAX_NAME_BYTES].replace("\0", "\\x00").encode(errors="backslashreplace")
    return encoded[:MAX_NAME_BYTES].decode(errors="ignore")


def _encode(key: Key) -> bytes:
    text = "".join(clip(name) + "\0" for name in key).encode()
    return text + b"\xff" * (-len(text) % WORD)


class Segment:
    """Any thread may call any method, and a destructor or signal handler may re-enter it at any point."""

    def __init__(self) -> None:
        self.worker_id = os.urandom(16).hex()
        self._mapping = Mapping(MAX_BYTES)
        self._words = self._mapping.bytes.cast("d")
        self._tags = self._mapping.bytes.cast("Q")
        self._end = layout.HEADER_BYTES
        self._file: SegmentFile | None = None
        self._may_grow = True
        self.lock = RLock()
        self._stored: dict[tuple[int, bytes], int] = {}
        self._cached: dict[tuple[int, Key], int] = {}
        self._counts = dict.fromkeys(MAX_RECORDS, 0)
        layout.PREAMBLE.pack_into(
            self._mapping.bytes, 0, layout.MAGIC, layout.VERSION, bytes.fromhex(self.worker_id)
        )
        self._words[Header.STARTED_AT] = time()
        self._words[Header.CLOCK_OFFSET] = layout.clock_offset()
        self.beat()

    def __bytes__(self) -> bytes:
        return bytes(self._mapping.bytes[: self._end])

    def name(self, workload: str) -> None:
        """Say which workload this is. A segment needs that before it is published, and it cannot change."""
        self._find(Kind.WORKER, (workload,), ())

    def publish(self, directory: str) -> None:
        """Make the file, or make it again if it has been deleted. Raises OSError if that cannot be done."""
        with self.lock:
            self._may_grow = True
            old = self._file
            if old is None or not old.is_intact():
                self.beat()
                size = max(self._size_for(self._end), old.size if old else 0)
                self._file = SegmentFile(directory, self.worker_id, size, self._mapping)
                if old is not None:
                    old.close(moved=True)

    def abandon(self) -> None:
        """In a forked child: let go of the parent's file. Views that are still held then write to nowhere."""
        self.lock = RLock()  # its holder may be a thread that the child does not have
        if self._file is not None:
            self._mapping.leave_file()
            self._file.close()
            self._file = None

    def beat(self, now: float | None = None) -> None:
        self._words[Header.HEARTBEAT] = monotonic() if now is None else now

    def end(self, reason: str) -> None:
        self._words[Header.ENDING] = float(layout.ENDINGS.index(reason))

    def overflowed(self) -> None:
        self._words[Header.OVERFLOW] += 1.0

    def count(self, kind: int) -> int:
        return self._counts[kind]

    def record(self, kind: int, key: Key, size: int) -> Words | None:
        """The `size` words of a record, which is made on first use. None if it does not fit."""
        index = self._find(kind, key, (0.0,) * size)
        return self._words[index : index + size] if index else None

    def slots(self, key: Key, size: int) -> Words | None:
        """`size` more slots for a series. None if they do not fit."""
        with self.lock:
            index = self._append(Kind.SLOTS, _encode(key), (0.0,) * size)
        return self._words[index : index + size] if index else None

    def set(self, kind: int, key: Key, value: float) -> None:
        """Set a record of one word."""
        if index := self._find(kind, key, (value,)):
            self._words[index] = value

    def add(self, kind: int, key: Key, amount: float = 1.0) -> None:
        """Add to a record of one word."""
        if index := self._find(kind, key, (0.0,)):
            self._words[index] += amount

    def text(self, text: str) -> float:
        """The value by which a word refers to `text`; 0 if it does not fit."""
        return float(self._find(Kind.TEXT, (text,), ()))

    def note(self, key: str, text: str) -> None:
        self.set(Kind.NOTE, (key,), self.text(text))

    def _find(self, kind: int, key: Key, initial: Sequence[float]) -> int:
        """The index of a record's first word, or 0."""
        index = self._cached.get((kind, key))
        if index is None:
            encoded = _encode(key)  # two long names may be cut to the same one
            with self.lock:
                index = self._stored.get((kind, encoded)) or self._append(kind, encoded, initial)
            if index and len(self._cached) < _MAX_CACHED_KEYS:
                self._cached[kind, key] = index
        return index

    def _append(self, kind: int, key: bytes, initial: Sequence[float]) -> int:
        body = key + pack(f"<{len(initial)}d", *initial)
        tag = int.from_bytes(TAG.pack(kind, len(key), len(initial)), "little")
        size, key_size, identity = WORD + len(body), len(key), (kind, key)
        self._make_room(size)
        # Nothing below calls a function, so no signal handler can run and leave a record half made.
        start, capacity = self._end, self._file.size if self._file else MAX_BYTES
        if start + size > capacity or self._counts[kind] >= MAX_RECORDS[kind]:
            self.overflowed()
            return 0
        self._end += size
        self._mapping.bytes[start + WORD : start + size] = body
        index = (start + WORD + key_size) // WORD
        if kind != Kind.SLOTS and identity in self._stored:  # a destructor has made it meanwhile
            tag, index = tag | Kind.VOID, self._stored[identity]
        else:
            self._stored[identity] = index
            self._counts[kind] += 1
        self._tags[start // WORD] = tag  # last: a reader stops at a zero tag
        return index

    def _make_room(self, size: int) -> None:
        wanted = self._size_for(self._end + size)
        if self._file is not None and self._may_grow and wanted > self._file.size and not is_finalizing():
            try:
                self._file.grow(wanted)
            except OSError as error:
                if error.errno is None:  # not the system's, but a signal handler's TimeoutError
                    raise
                self._may_grow = False  # until the next `publish`, so that calls stay cheap

    @staticmethod
    def _size_for(end: int) -> int:
        return min(max(_FIRST_SIZE, 1 << (end + _HEADROOM).bit_length()), MAX_BYTES)
