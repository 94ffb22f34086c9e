"""What `trtmon doctor` looks at. It only reads."""

from __future__ import annotations

import grp
import json
import os
import signal
import stat
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from trtmon import __version__
from trtmon.channel.directory import USUAL_SEGMENT_BYTES, check_room
from trtmon.channel.reader import read_directory
from trtmon.cli.client import NoAnswer, fetch_status
from trtmon.cli.doctor import probe, remedies
from trtmon.daemon.address import Address
from trtmon.daemon.display import counted, size, some
from trtmon.daemon.problems import daemon_problems
from trtmon.daemon.status import Status
from trtmon.daemon.watched import sources_of
from trtmon.worker import settings


class Finding(NamedTuple):
    topic: str
    level: str  # ok; note, which may be as intended; or FIX
    what: str
    fix: str = ""


class _Worker(NamedTuple):
    workload: str
    version: str
    overflows: int
    started_at: float
    sources: Mapping[str, tuple[str, str]]


def examine(directory: str, address: Address, timeout: float) -> Iterator[Finding]:
    probes, deadline = {name: _start_probe(name) for name in probe.PROBES}, monotonic() + timeout
    if settings.disabled():
        yield Finding(
            "settings", "FIX", "TRTMON_DISABLE turns off every worker started from here", "Unset it."
        )
    yield from _directory(directory)
    status: Status | None = None
    try:
        status = fetch_status(address, timeout)
    except NoAnswer as error:
        what, _, fix = str(error).rpartition(": ")
        yield Finding("daemon", "FIX", what, f"{fix[0].upper()}{fix[1:]}.")
    if status:
        yield from _daemon(status, address, directory)
    yield from _channel(directory, status)
    for name, process in probes.items():
        yield _finish_probe(name, process, deadline)


def _directory(path: str) -> Iterator[Finding]:
    def finding(level: str, what: str, fix: str = "") -> Finding:
        return Finding("directory", level, f"{path} {what}", fix)

    nearest = path
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest):
        yield finding(
            "FIX", f"cannot be used: {nearest} is not a directory", "Set TRTMON_DIR to a directory."
        )
        return
    about, space = os.stat(nearest), os.statvfs(nearest)
    facts = f"mode {stat.S_IMODE(about.st_mode):04o}, group {_group(about.st_gid)}"
    if space.f_flag & os.ST_RDONLY:
        yield finding(
            "FIX", "is on a read-only filesystem", "Mount it writable, or set TRTMON_DIR to another."
        )
    elif not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        what = "is closed to this user" if nearest == path else f"cannot be reached or made in {nearest}"
        yield finding("FIX", f"{what} ({facts})", "Give it mode 2770, and join its group.")
    elif nearest != path:
        yield finding(
            "note", "does not exist", "The daemon or a worker makes it. If they run, use their TRTMON_DIR."
        )
    else:
        yield finding("ok", f"({facts}), {size(space.f_bavail * space.f_frsize)} free")
        if about.st_mode & stat.S_IWOTH:
            yield finding("note", "is open to every user", "Outside a pod's own volume, give it mode 2770.")
        elif about.st_mode & stat.S_IRWXG != stat.S_IRWXG:
            fix = "If the daemon and the workers are different users, give it mode 2770 and a common group."
            yield finding("note", "is for its owner alone", fix)
    try:
        if nearest == path:
            check_room(path, USUAL_SEGMENT_BYTES)
    except PermissionError:  # told above
        return
    except OSError as error:
        fix = "Run the daemon, which clears ended workers away, free some space, or use a larger tmpfs."
        yield finding("FIX", f"takes no new worker: {error.strerror}", fix)


def _group(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)


def _daemon(status: Status, address: Address, directory: str) -> Iterator[Finding]:
    daemon, watched = status["daemon"], status["directory"]["path"]
    yield Finding("daemon", "ok", f"version {daemon['version']} at {address}")
    if os.path.realpath(watched) != os.path.realpath(directory):
        what = f"watches {watched}, but workers started from here publish in {directory}"
        yield Finding(
            "daemon", "note", what, "Unless both are mounts of one volume, use the same TRTMON_DIR."
        )
    for problem in daemon_problems(status):
        if problem.title != "rejected":  # those are listed one by one
            yield Finding("daemon", "FIX", problem.what, problem.remedy)
    if daemon["samples_missed"] > daemon["samples"] / 100:
        what = f"has missed {counted(daemon['samples_missed'], 'sample')} and taken {daemon['samples']:,}"
        yield Finding("daemon", "note", what, "Give it more CPU, or a longer --interval.")
    if daemon["dropped_log_lines"]:
        what = f"has dropped {counted(daemon['dropped_log_lines'], 'log line')}"
        yield Finding("daemon", "note", what, "Check whatever reads its standard error.")


def _channel(directory: str, status: Status | None) -> Iterator[Finding]:
    """The workers and rejected files that we can see, and those that the daemon can."""
    workers: dict[str, _Worker] = {}
    rejected: dict[str, tuple[str, str]] = {}
    overdue = []
    with suppress(OSError):  # `_directory` has told why
        segments, refusals = read_directory(directory)
        rejected = {name: (each.reason, str(each)) for name, each in refusals.items()}
        for one in (snapshot for snapshot, is_alive in segments if is_alive):
            version = one.notes.get("version", "")
            workers[one.worker_id] = _Worker(
                one.workload, version, one.overflow, one.started_at, sources_of(one)
            )
    if status:
        unseen = workers.keys() - {each["id"] for each in status["workers"]}
        due = status["daemon"]["sampled_at"] - status["daemon"]["interval"] - 1
        overdue = [workers[each] for each in unseen if workers[each].started_at < due]
        for each in status["workers"]:
            sources = {one["source"]: (one["status"], one["detail"]) for one in each["sources"]}
            version = each["notes"].get("version", "")
            workers[each["id"]] = _Worker(
                each["workload"], version, each["overflows"], each["started_at"], sources
            )
        rejected |= {each["file"]: (each["reason"], each["detail"]) for each in status["rejected"]}
    for reason in dict.fromkeys(reason for reason, _ in rejected.values()):
        names = [name for name, (why, _) in rejected.items() if why == reason]
        what = f"rejected ({reason}): {some(names)}: {rejected[names[0]][1]}"
        yield Finding("segments", "FIX", what, remedies.for_rejection(reason))
    if overdue:
        what = f"the daemon does not list {_names(overdue)}"
        fix = "Give the daemon this directory, and put it in the directory's group."
        yield Finding("workers", "FIX", what, fix)
    yield from _workers(list(workers.values()))


def _workers(workers: list[_Worker]) -> Iterator[Finding]:
    if not workers:
        yield Finding("workers", "note", "none is running", remedies.NO_WORKERS)
        return
    yield Finding("workers", "ok", f"{len(workers):,} running: {_names(workers)}")
    if others := [each for each in workers if each.version != __version__]:
        what = f"another trtmon than this one ({__version__}) is in {_names(others)}"
        yield Finding("workers", "note", what, "Upgrade the daemon first, then the workers.")
    if full := [each for each in workers if each.overflows]:
        fix = "Keep ids and paths out of the names of spans and owners, and leave room in the directory."
        yield Finding("workers", "FIX", f"some records did not fit in the segment of {_names(full)}", fix)
    # Sources with the same cause and the same workers are told together.
    causes: dict[tuple[str, str, str], dict[str, list[_Worker]]] = {}
    for worker in workers:
        for source, (state, detail) in worker.sources.items():
            if state != "ok":
                cause = state, detail, remedies.for_source(source, state, detail)
                causes.setdefault(cause, {}).setdefault(source, []).append(worker)
    for (state, detail, fix), by_source in causes.items():
        for names in dict.fromkeys(map(_names, by_source.values())):
            sources = [source for source, affected in by_source.items() if _names(affected) == names]
            what = f"{', '.join(sources)}: {state}{f' ({detail})' if detail else ''} in {names}"
            yield Finding("sources", "FIX" if state in ("error", "missing") else "note", what, fix)


def _names(workers: list[_Worker]) -> str:
    counts = sorted(Counter(each.workload for each in workers).items())
    return some([f"{name} ({count:,})" if count > 1 else name for name, count in counts])


def _start_probe(name: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-B", probe.__file__, name],
        env={**os.environ, "TRTMON_DISABLE": "1"},  # or under `trtmon run` it would become a worker
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def _finish_probe(name: str, process: subprocess.Popen[bytes], deadline: float) -> Finding:
    try:
        output, _ = process.communicate(timeout=max(deadline - monotonic(), 0.5))
        return Finding(name, *json.loads(output))
    except subprocess.TimeoutExpired:
        process.kill()  # and no wait: a process that hangs in the driver may never end
        return Finding(
            name, "FIX", "did not answer in time", "Look for Xid errors in `dmesg`, or raise --timeout."
        )
    except ValueError:
        code = process.returncode
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        fix = "Reinstall it, and check that it matches the driver."
        return Finding(name, "FIX", f"crashed the process that loaded it ({how})", fix)
