"""The working set and limit of the process's cgroup, which are what `OOMKilled` is about."""

from __future__ import annotations

import os

from trtmon.worker.memory.source import Reading, Unavailable
from trtmon.worker.memory.sources import kernel

# By filesystem type: the usage file, the limit file, and the key in memory.stat that the kubelet subtracts.
_FILES = {
    "cgroup": ("memory.usage_in_bytes", "memory.limit_in_bytes", b"total_inactive_file "),
    "cgroup2": ("memory.current", "memory.max", b"inactive_file "),
}
_UNLIMITED = 1 << 62  # version 1 writes "no limit" as nearly 2**63


class Container:
    def __init__(self, proc: str = "/proc/self") -> None:
        self._proc = proc
        self._found: tuple[str, list[str]] | None = None

    def __call__(self) -> Reading:
        try:
            return self._read()
        except FileNotFoundError:  # the process was moved, and its old cgroup removed
            self._found = None
            return self._read()

    def _read(self) -> Reading:
        kind, folders = self._found = self._found or self._find()
        if not folders:
            raise Unavailable("idle", "no memory cgroup")
        usage_file, limit_file, cache_key = _FILES[kind]
        # A pod or a systemd slice may have the tighter limit, and then its usage is the one that counts.
        limits = [_limit(kernel.read(f"{folder}/{limit_file}")) for folder in folders]
        folder = folders[limits.index(limit := min(limits))]
        usage = int(kernel.read(f"{folder}/{usage_file}"))
        cache = kernel.number(kernel.read(f"{folder}/memory.stat"), cache_key)
        return Reading(used=max(usage - cache, 0), limit=limit if limit < _UNLIMITED else None)

    def _find(self) -> tuple[str, list[str]]:
        """The filesystem type, and the folders of the cgroup and its visible ancestors, innermost first."""
        paths = {}
        for line in self._lines("cgroup"):
            _, controllers, path = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                paths["cgroup" if controllers else "cgroup2"] = path
        kind = "cgroup" if "cgroup" in paths else "cgroup2"
        for line in self._lines("mountinfo") if paths else ():
            fields = line.split(" ")
            if fields[-3] == kind and (kind == "cgroup2" or "memory" in fields[-1].split(",")):
                root, mount = (field.replace("\\040", " ").replace("\\134", "\\") for field in fields[3:5])
                steps = [step for step in os.path.relpath(paths[kind], root).split("/") if step != "."]
                folders = [os.path.join(mount, *steps[:depth]) for depth in range(len(steps), -1, -1)]
                if ".." not in steps + paths[kind].split("/"):  # else the cgroup lies outside this mount
                    return kind, [one for one in folders if os.path.exists(f"{one}/{_FILES[kind][1]}")]
        return kind, []

    def _lines(self, name: str) -> list[str]:
        try:
            with open(f"{self._proc}/{name}", "rb") as file:
                return [os.fsdecode(line.rstrip(b"\n")) for line in file]
        except FileNotFoundError:  # a kernel without cgroups
            return []


def _limit(text: bytes) -> int:
    return _UNLIMITED if text.startswith(b"max") else min(int(text), _UNLIMITED)
