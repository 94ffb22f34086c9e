"""Copies a segment with `pread`, which truncation cannot crash, and asks whether its worker lives.

A process must never read its own segment: closing the reader would drop its lock.
"""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import struct

from trtmon.channel.index import Index, Rejected, check_preamble, records
from trtmon.channel.layout import MAGIC, MAX_BYTES, SUFFIX, WORD
from trtmon.channel.snapshot import Snapshot

_FLOCK = struct.Struct("hhqqi4x")
_WHO_WRITES = _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, 0, 0, 0)


def _rejection(error: OSError) -> Rejected:
    if error.errno in (errno.ELOOP, errno.ENXIO):
        return Rejected("not_a_file", "it is not a regular file")
    if isinstance(error, PermissionError):
        return Rejected(
            "permission", "permission denied: put the worker and the daemon in the directory's group"
        )
    return Rejected("unreadable", str(error.strerror))


class SegmentReader:
    """Holds the file open, so that its last counts can be read even after it is deleted."""

    def __init__(self, path: str) -> None:
        """Raises FileNotFoundError, or `Rejected`."""
        self.path = path
        self._index: Index | None = None
        try:
            # Opening a device or a FIFO can have effects of its own, so look first.
            if not stat.S_ISREG(os.lstat(path).st_mode):
                raise Rejected("not_a_file", "it is not a regular file")
            self._fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
        except FileNotFoundError:
            raise
        except OSError as error:
            raise _rejection(error) from None
        self.inode = os.fstat(self._fd).st_ino

    def __enter__(self) -> SegmentReader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self._fd)

    def is_alive(self) -> bool:
        """Ask before `read`: the copy that follows a False is the worker's last word."""
        answer = fcntl.fcntl(self._fd, fcntl.F_GETLK, _WHO_WRITES)
        return bool(_FLOCK.unpack(answer)[0] != fcntl.F_UNLCK)

    def is_abandoned_draft(self) -> bool:
        """Whether nobody holds this file, and it is empty, blank or starts as a segment does."""
        return not self.is_alive() and os.pread(self._fd, WORD, 0) in (b"", bytes(WORD), MAGIC)

    def read(self) -> Snapshot:
        """Raises `Rejected`."""
        try:
            if (index := self._index) is not None:
                data = os.pread(self._fd, index.size + WORD, 0)
                index.check(data)
                if not index.is_outgrown(data):
                    return Snapshot(index, data)
            snapshot = Snapshot.parse(self._whole_records())
        except OSError as error:
            raise _rejection(error) from None
        if snapshot.worker_id + SUFFIX != os.path.basename(self.path):
            raise Rejected("malformed", "its name is not its worker's id, so it may be a copy")
        self._index = snapshot.index
        return snapshot

    def _whole_records(self) -> bytes:
        for _ in range(10):
            size = os.fstat(self._fd).st_size
            if size > MAX_BYTES:
                raise Rejected("too_large", f"it has {size} bytes, and the limit is {MAX_BYTES}")
            first = os.pread(self._fd, size, 0)
            if os.fstat(self._fd).st_size == size:  # else it grew, and a record may cross the old end
                break
        check_preamble(first)
        end = max((words.stop * WORD for _, _, words in records(first)), default=len(first))
        # A copy may see a tag before the record behind it. A second copy cannot.
        return os.pread(self._fd, end, 0)


def read_directory(directory: str) -> tuple[list[tuple[Snapshot, bool]], dict[str, Rejected]]:
    """Every segment, with whether its worker lives, and every rejected file by name. Changes nothing."""
    workers, rejected = [], {}
    for name in sorted(os.listdir(directory)):
        if name.endswith(SUFFIX):
            try:
                with SegmentReader(os.path.join(directory, name)) as reader:
                    alive = reader.is_alive()
                    workers.append((reader.read(), alive))
            except FileNotFoundError:
                continue
            except Rejected as rejection:
                rejected[name] = rejection
    return workers, rejected
