"""The directory that workers and the daemon share, and the space that trtmon may take in it."""

from __future__ import annotations

import errno
import os

MAX_BYTES = 256 << 20
USUAL_SEGMENT_BYTES = 128 << 10
_AMPLE_BYTES = 4 << 30  # a filesystem with this much free has room, however large it is


def default_directory() -> str:
    return "/run/trtmon" if os.path.isdir("/run/trtmon") else "/dev/shm/trtmon"


def chosen_directory() -> str:
    """For workers and commands, which read no config file."""
    return os.environ.get("TRTMON_DIR") or default_directory()


def ensure_directory(path: str) -> None:
    """Make the directory if it is missing, open to its group whatever the umask."""
    try:
        os.makedirs(path, 0o770)
    except FileExistsError:
        return
    os.chmod(path, 0o2770)


def used_bytes(path: str) -> int:
    total = 0
    with os.scandir(path) as entries:
        for entry in entries:
            try:
                total += entry.stat(follow_symlinks=False).st_blocks * 512
            except FileNotFoundError:
                continue
    return total


def check_room(path: str, extra: int) -> None:
    """Raise OSError unless `extra` more bytes fit. The application needs this filesystem too."""
    stats = os.statvfs(path)
    total, free = stats.f_blocks * stats.f_frsize, stats.f_bavail * stats.f_frsize
    if total and free - extra < min(total / 2, _AMPLE_BYTES):
        raise OSError(errno.ENOSPC, "its filesystem would be left under half free")
    # The filesystem's own figure usually spares a look at every file.
    if (not total or total - free + extra > MAX_BYTES) and used_bytes(path) + extra > MAX_BYTES:
        raise OSError(errno.ENOSPC, f"it would hold over {MAX_BYTES >> 20} MiB; is the daemon running?")
