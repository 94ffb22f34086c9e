"""The daemon's hold on its directory: the lock, the listing, the totals file, and the only deletions."""

from __future__ import annotations

import fcntl
import os
import stat
from contextlib import suppress

from trtmon.channel.directory import ensure_directory
from trtmon.channel.index import Rejected
from trtmon.daemon import saved

TOTALS = "totals.json"
SET_ASIDE = TOTALS + ".rejected-"
_DRAFT = TOTALS + ".new"


class DirectoryError(Exception):
    """The directory cannot be used. The message names the cause and the fix."""


class Store:
    def __init__(self, path: str) -> None:
        """Raises `DirectoryError`."""
        self.path = path
        self._fd = self._open()
        self._identity = os.fstat(self._fd)
        self._listed_at = (-1, -1)
        self._listing: dict[str, int] = {}
        self._holds_rejected_totals = False
        self._encoder = saved.Encoder()

    def close(self) -> None:
        os.close(self._fd)

    def listing(self) -> dict[str, int]:
        """Each name's inode; the same object while nothing changes. Makes the directory again if it is gone.

        Raises `DirectoryError`.
        """
        try:
            now = os.stat(self.path)
        except OSError:
            now = None
        if now is None or not os.path.samestat(now, self._identity):
            fd = self._open()
            os.close(self._fd)
            self._fd, self._identity, self._listed_at = fd, os.fstat(fd), (-1, -1)
            now = self._identity
        # The timestamp is coarse: a change just after a listing can leave it as it was. So list twice.
        if self._listed_at != (now.st_ctime_ns, now.st_ctime_ns):
            try:
                with os.scandir(self._fd) as entries:
                    listing = {entry.name: entry.inode() for entry in entries}
            except OSError as error:
                raise self._unusable(error) from None
            self._listed_at = (self._listed_at[1], now.st_ctime_ns)
            if listing != self._listing:
                self._listing = listing
        return self._listing

    def load(self) -> saved.Saved:
        """Raises `Rejected`. The next `save` then sets the file aside, so that nothing is overwritten."""
        self._holds_rejected_totals = True
        try:
            about = os.stat(TOTALS, dir_fd=self._fd, follow_symlinks=False)
            if not stat.S_ISREG(about.st_mode):
                raise Rejected("not_a_file", "it is not a regular file")
            if about.st_size > saved.MAX_BYTES:
                raise Rejected(
                    "too_large", f"it has {about.st_size} bytes, and the limit is {saved.MAX_BYTES}"
                )
            with open(
                os.open(TOTALS, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._fd), "rb"
            ) as file:
                found = saved.decode(file.read(about.st_size))
        except FileNotFoundError:
            found = saved.Saved()
        except OSError as error:
            raise Rejected("unreadable", str(error.strerror)) from None
        self._holds_rejected_totals = False
        return found

    def save(self, totals: saved.Saved) -> None:
        """Replace the totals file in one step. Raises OSError."""
        if self._holds_rejected_totals:
            with suppress(FileNotFoundError):
                self._rename(TOTALS, SET_ASIDE + os.urandom(4).hex())
            self._holds_rejected_totals = False
        self.delete(_DRAFT)
        try:
            with open(
                os.open(_DRAFT, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o640, dir_fd=self._fd), "wb"
            ) as file:
                file.write(self._encoder.encode(totals))
                file.flush()
                os.fchmod(file.fileno(), 0o640)  # whatever the umask: the next daemon may be another user
                os.fsync(file.fileno())
            self._rename(_DRAFT, TOTALS)
        except OSError:
            self.delete(_DRAFT)
            raise

    def delete(self, name: str, inode: int | None = None) -> None:
        """Delete a file if that is allowed and, given an inode, if no other file has taken its name."""
        with suppress(OSError):
            if inode in (None, os.stat(name, dir_fd=self._fd, follow_symlinks=False).st_ino):
                os.unlink(name, dir_fd=self._fd)

    def _rename(self, old: str, new: str) -> None:
        os.rename(old, new, src_dir_fd=self._fd, dst_dir_fd=self._fd)

    def _open(self) -> int:
        try:
            ensure_directory(self.path)
            fd = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise self._unusable(error) from None
        try:
            # A lock on the directory itself needs no file, and so no room and no right to write.
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(fd)
            if isinstance(error, BlockingIOError):
                message = f"another daemon is using {self.path}: stop it, or give this one another --dir"
                raise DirectoryError(message) from None
            raise self._unusable(error) from None
        return fd

    def _unusable(self, error: OSError) -> DirectoryError:
        return DirectoryError(
            f"cannot use the directory {self.path} ({error.strerror}): "
            "run the daemon in that directory's group, or choose another with --dir"
        )
