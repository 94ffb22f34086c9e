"""A real daemon and real workers, while things go wrong around them."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.daemon.parts import CALLS, EXITS, REJECTED, FileWorker, Process, Stepped
from tests.daemons import Daemon
from tests.support import ROOT, eventually, need
from trtmon.daemon import intake

UNSHARE = ("unshare", "--map-root-user")


def need_namespaces():
    works = (
        shutil.which("unshare")
        and not subprocess.run([*UNSHARE, "--mount", "--pid", "--fork", "true"]).returncode
    )
    need(works, "this user cannot make namespaces")


@contextmanager
def small_filesystem(path):
    """A 1 MiB tmpfs over `path`. Yields the command that enters its namespace, and its path from outside."""
    need_namespaces()
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && echo && exec cat'
    command = [*UNSHARE, "--mount", "sh", "-c", script, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        enter = ("nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials")
        yield enter, Path(f"/proc/{holder.pid}/root{path}")


def fill(folder):
    with suppress(OSError):
        (folder / "application-data").write_bytes(bytes(2 << 20))
    assert not shutil.disk_usage(folder).free


def test_1000_random_kills_of_workers_and_daemon_leave_an_exact_total(channel):
    command = [sys.executable, "-m", "tests.daemon.kill_storm", channel, "1000"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, start_new_session=True) as storm:
        try:
            counted = json.loads(storm.stdout.readline())
        finally:
            os.killpg(storm.pid, signal.SIGKILL)
    assert counted["calls"] == counted["written"]
    assert counted["worker_exits"] == counted["workers"] > 850
    # A worker can be killed between a call's end and its own tally of it.
    assert 0 <= counted["calls"] - counted["tallied"] <= counted["workers"]


def test_two_workers_that_are_both_pid_1_are_two_workers(channel, daemon):
    need_namespaces()
    contained = (*UNSHARE, "--pid", "--fork", "--kill-child")
    with Process(channel, prefix=contained) as one, Process(channel, prefix=contained) as two:
        assert [worker.run("calls(2); result = os.getpid()") for worker in (one, two)] == [1, 1]
        assert daemon.wait_for(CALLS, 4).value("trtmon_workers") == 2
        one.kill()
        assert daemon.wait_for("trtmon_workers", 1).value(CALLS) == 4


def test_bad_files_beside_a_good_segment_are_counted_logged_once_and_left_alone(channel, daemon):
    good = FileWorker(channel).calls(3)
    data, staged = good.path.read_bytes(), channel.parent / "staged"
    staged.mkdir()
    outside = FileWorker(channel.parent / "outside").calls(100)
    outside.die()
    (staged / "empty.seg").touch()
    (staged / "cut.seg").write_bytes(data[:400])
    (staged / "garbage.seg").write_bytes(bytes(range(256)) * 16)
    (staged / os.fsdecode(b"\xff\n\x1b.seg")).write_bytes(data)
    (staged / "later.seg").write_bytes(data[:8] + b"\2" + data[9:])
    (staged / "huge.seg").touch()
    os.truncate(staged / "huge.seg", 1 << 40)
    (staged / "folder.seg").mkdir()
    os.mkfifo(staged / "fifo.seg")
    (staged / outside.path.name).symlink_to(outside.path)
    (staged / "notes.txt").write_text("not trtmon's")
    names = os.listdir(staged)
    for name in names:
        (staged / name).rename(channel / name)
    scrape = daemon.wait_for(REJECTED, 9)
    reasons = {s.labels["reason"]: s.value for s in scrape.series(REJECTED) if s.value}
    assert reasons == {"truncated": 2, "malformed": 2, "version": 1, "too_large": 1, "not_a_file": 3}
    assert scrape.value(CALLS) == 3
    for _ in range(3):
        daemon.next_sample()
    assert len(daemon.logs("segment_rejected")) == 9
    assert "\\xff\n\x1b.seg" in {file["file"] for file in daemon.status()["rejected"]}
    assert set(names) <= set(os.listdir(channel))
    assert outside.path.exists()
    (channel / "empty.seg").unlink()
    daemon.wait_for(REJECTED, 8)


def test_only_trtmons_own_abandoned_drafts_are_deleted(channel, monkeypatch):
    monkeypatch.setattr(intake, "DRAFT_SECONDS", 0)
    held, dropped = FileWorker(channel), FileWorker(channel)
    dropped.die()
    for worker in (held, dropped):
        worker.path.rename(worker.path.with_suffix(".new"))
    (channel / "report.new").touch()
    (channel / f"{'a' * 32}.new").write_text("someone else's")
    with Stepped(channel) as daemon:
        daemon.monitor.sample()
    assert set(os.listdir(channel)) == {
        "report.new",
        f"{'a' * 32}.new",
        f"{held.path.stem}.new",
        "totals.json",
    }


def test_a_worker_that_starts_on_a_full_filesystem_warns_once_and_runs_on(channel):
    with small_filesystem(channel) as (enter, folder), Daemon(channel, prefix=enter) as daemon:
        fill(folder)
        with Process(channel, prefix=enter) as worker:
            worker.run("calls(5); time.sleep(0.2); calls(5)")
            assert daemon.status()["directory"]["free_bytes"] == 0
            warnings = worker.finish()
        assert worker.popen.returncode == 0
        assert len(warnings.splitlines()) == 1, warnings


def test_a_filesystem_that_fills_later_costs_no_count_and_raises_no_sigbus(channel):
    with small_filesystem(channel) as (enter, folder), Daemon(channel, prefix=enter) as daemon:
        with Process(channel, prefix=enter) as worker:
            worker.run("calls(5)")
            daemon.wait_for(CALLS, 5)
            eventually(lambda: fill(folder) or daemon.value("trtmon_totals_saved") == 0)
            worker.run("for n in range(100): calls(1, f'new-{n}')")
            worker.finish()
        assert worker.popen.returncode == 0
        assert daemon.wait_for(EXITS, 1).value(CALLS) == 105
        assert "No space left" in daemon.status()["directory"]["save_error"]
        daemon.stop(signal.SIGKILL)
        (folder / "application-data").unlink()
        assert daemon.start().value(CALLS) == 105
        assert os.listdir(folder) == ["totals.json"]


def test_a_read_only_directory_is_served_and_its_dead_are_counted_once(channel):
    need_namespaces()
    read_only = (*UNSHARE, "--mount", "sh", "-c", 'mount -o bind,ro "$0" "$0" && exec "$@"', channel)
    with Daemon(channel, prefix=read_only) as daemon:
        with Process(channel) as worker:
            worker.run("calls(5)")
        for started in (1, 2):
            daemon.wait_for(EXITS, 1)
            daemon.next_sample()
            scrape = daemon.metrics()
            assert [scrape.value(name) for name in (CALLS, EXITS, "trtmon_totals_saved")] == [5, 1, 0]
            assert len(daemon.logs("saving_changed")) == started
            assert daemon.stop() == 0
            daemon.start()


def test_a_worker_whose_directory_is_deleted_is_back_with_its_counts(channel, daemon):
    with Process(channel) as gone:
        gone.run("calls(100)")
    with Process(channel) as worker:
        worker.run("calls(5)")
        daemon.wait_for(CALLS, 105)
        (segment,) = eventually(lambda: len(found := list(channel.glob("*.seg"))) == 1 and found)
        shutil.rmtree(channel.rename(channel.with_name("deleted")))
        eventually(lambda: segment.exists() and (channel / "totals.json").exists())
        worker.run("calls(1)")
        assert daemon.wait_for(CALLS, 106).value(EXITS) == 1
        daemon.stop(signal.SIGKILL)
        scrape = daemon.start().metrics()
        assert [scrape.value(name) for name in (CALLS, EXITS, "trtmon_workers")] == [106, 1, 1]


def test_a_worker_that_closes_every_descriptor_is_not_counted_twice(channel, daemon):
    with Process(channel) as worker:
        worker.run("calls(5)")
        daemon.wait_for(CALLS, 5)
        worker.send("import signal; os.closerange(3, 1000); os.kill(os.getpid(), signal.SIGSTOP); calls(1)")
        daemon.next_sample()
        daemon.next_sample()
        eventually(lambda: worker.popen.send_signal(signal.SIGCONT) or daemon.value(CALLS) != 5)
        assert daemon.wait_for("trtmon_workers", 1).value(CALLS) == 6


def test_the_daemon_is_not_ready_while_its_directory_cannot_be_made(channel, daemon):
    def block():
        shutil.rmtree(channel, ignore_errors=True)
        with suppress(OSError):
            channel.open("x").close()
        return channel.is_file()

    eventually(block)
    eventually(lambda: daemon.get("/-/ready").code == 503)
    assert (daemon.get("/-/healthy").code, daemon.get("/metrics").code) == (200, 200)
    assert "--dir" in daemon.status()["directory"]["error"]
    channel.unlink()
    eventually(lambda: daemon.get("/-/ready").code == 200)


def test_a_step_of_the_wall_clock_trips_nothing_and_stalls_nothing(channel, tmp_path):
    step = tmp_path / "step"
    step.touch()
    (tmp_path / "sitecustomize.py").write_text(
        f"import os, time\nreal = time.time\ntime.time = lambda: real() + os.stat({str(step)!r}).st_mtime\n"
    )
    os.utime(step, (0, 0))
    stepping = {"PYTHONPATH": str(tmp_path)}
    with Daemon(channel, env=stepping) as daemon, Process(channel, env=stepping) as worker:
        worker.run("held = trtmon.span('held'); held.__enter__()")
        for seconds in (86400, -86400):
            os.utime(step, (seconds, seconds))
            daemon.next_sample()
            scrape = daemon.metrics()
            assert scrape.value("trtmon_last_sample_timestamp_seconds") == pytest.approx(
                time.time() + seconds, abs=60
            )
            assert 0 < scrape.value("trtmon_oldest_call_age_seconds") < 60
            assert scrape.value("trtmon_gate_trips_total") == 0
            assert scrape.value("trtmon_samples_missed_total") < 1000
