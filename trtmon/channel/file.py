"""The file behind a segment. Its worker holds a lock on it for as long as the worker lives."""

from __future__ import annotations

import errno
import fcntl
import os
import struct

from trtmon.channel.directory import check_room, ensure_directory
from trtmon.channel.layout import DRAFT_SUFFIX, ENDINGS, SUFFIX, WORD, Header
from trtmon.channel.mapping import Mapping


class SegmentFile:
    def __init__(self, directory: str, name: str, size: int, mapping: Mapping) -> None:
        """Make the file, move `mapping` into it, and only then give it the name that readers look for."""
        self.directory = directory
        self._mapping = mapping
        self.path = os.path.join(directory, name + SUFFIX)
        self.size = size
        ensure_directory(directory)
        check_room(directory, size)
        draft = os.path.join(directory, name + DRAFT_SUFFIX)
        self._fd = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o440)
        try:
            self._identity = os.fstat(self._fd)
            self._lock()
            self._share()
            self._reserve(size)
            mapping.move_to(self._fd, size)
            os.rename(draft, self.path)
        except BaseException:
            os.close(self._fd)
            if os.path.lexists(draft):
                os.unlink(draft)
            raise

    def grow(self, size: int) -> None:
        if not self._is_open():
            raise OSError(errno.EBADF, "the application closed the segment's descriptor")
        check_room(self.directory, size - self.size)
        self._reserve(size)
        self._mapping.extend(self._fd, size)
        self.size = size

    def is_intact(self) -> bool:
        """Whether a daemon can still find this file and see that its worker lives."""
        try:
            if self._is_open() and os.path.samestat(os.stat(self.path), self._identity):
                self._lock()  # closing any other descriptor of this file drops the lock
                return True
        except OSError:
            pass
        return False

    def close(self, *, moved: bool = False) -> None:
        if self._is_open():
            if moved:
                os.pwrite(self._fd, struct.pack("<d", ENDINGS.index("moved")), Header.ENDING * WORD)
            os.close(self._fd)

    def _is_open(self) -> bool:
        """A program that closes all its descriptors may since have reused this number."""
        try:
            return os.path.samestat(os.fstat(self._fd), self._identity)
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
            return False

    def _lock(self) -> None:
        # Unlike flock, a record lock is not kept alive by a forked child.
        fcntl.lockf(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _share(self) -> None:
        # Read-only even for its owner: truncating a mapped file would kill the worker with SIGBUS.
        os.fchmod(self._fd, 0o440)
        group = os.stat(self.directory).st_gid
        if group != self._identity.st_gid and group in os.getgroups():
            os.fchown(self._fd, -1, group)

    def _reserve(self, size: int) -> None:
        # Allocating now makes a full tmpfs an error here, not a SIGBUS at a later write.
        os.posix_fallocate(self._fd, 0, size)
