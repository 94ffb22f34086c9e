"""The segment's file, between real processes."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from tests.applications import Application
from tests.segments import ScriptedWorker
from tests.support import eventually, need
from trtmon.channel import directory
from trtmon.channel.index import Rejected
from trtmon.channel.reader import SegmentReader, read_directory

IDLE = "import trtmon\nwith trtmon.span('work'): pass\n"


def lives(channel):
    return [alive for _, alive in read_directory(channel)[0]]


def test_the_lock_lasts_through_a_stop_and_ends_with_the_process_despite_its_child(channel):
    with Application(channel, IDLE + "if os.fork(): pause()\nelse: os.read(0, 1)") as app:
        app.paused().process.send_signal(signal.SIGSTOP)
        assert lives(channel) == [True]
        app.process.kill()
        app.process.wait()
        assert lives(channel) == [False]


@pytest.mark.parametrize(
    "mishap",
    [
        "os.closerange(3, 1000); mine = [open(os.devnull) for _ in range(9)]",
        "folder = os.environ['TRTMON_DIR']; open(os.path.join(folder, os.listdir(folder)[0])).close()",
    ],
)
def test_a_worker_whose_application_drops_its_lock_takes_it_again(channel, mishap):
    code = f"{IDLE}mine = []\n{mishap}\npause()\nfor file in mine: file.read(); file.close()"
    with Application(channel, code) as app:
        app.paused()
        eventually(lambda: lives(channel) == [True])
        assert app.resume().finish().calls("work").finished == 1


def test_no_count_is_lost_while_the_directory_is_deleted_again_and_again(channel):
    code = """
        import trtmon
        sys.setswitchinterval(1e-6)
        stop, done = False, []
        def work():
            calls = 0
            while not stop:
                with trtmon.span("work"): calls += 1
            done.append(calls)
        threads = [threading.Thread(target=work) for _ in range(2)]
        with trtmon.span("whole"):
            for thread in threads: thread.start()
            pause()
            stop = True
            for thread in threads: thread.join()
        print(sum(done))
        """
    with Application(channel, code) as app:
        worker_id = app.paused().worker().worker_id
        for _ in range(10):
            shutil.rmtree(channel, ignore_errors=True)
            eventually(lambda: channel.exists() and app.workers())
        app.resume().finish()
        assert (app.worker().worker_id, app.calls("work").finished) == (worker_id, int(app.stdout))
        assert (app.calls("whole").finished, app.calls("whole").in_flight) == (1, 0)


def test_a_reader_never_rejects_a_segment_that_is_growing(channel):
    code = """
        import trtmon
        trtmon.attach()
        pause()
        for n in range(250):
            with trtmon.span(f"span {n}"): time.sleep(0.0005)
        """
    with Application(channel, code) as app:
        app.paused()
        with SegmentReader(str(next(channel.iterdir()))) as reader:
            app.resume()
            seen = [0]
            while reader.is_alive():
                seen.append(sum(each.finished for each in reader.read().calls))
            assert seen == sorted(seen)
            assert sum(each.finished for each in reader.read().calls) == 250


def test_the_directory_is_not_taken_past_its_limit(channel):
    with (channel / "large").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, directory.MAX_BYTES - 8192)
    ScriptedWorker().segment.publish(str(channel))
    with pytest.raises(OSError, match="over 256 MiB"):
        ScriptedWorker().segment.publish(str(channel))
    assert len(list(channel.iterdir())) == 2


def test_times_from_another_time_namespace_are_translated(channel):
    launcher = ["unshare", "--time", "--monotonic=100000"]
    need(subprocess.run([*launcher, "true"], capture_output=True).returncode == 0, "no time namespaces here")
    with Application(channel, IDLE + "with trtmon.span('work'): pause()", launcher=launcher) as app:
        snapshot = app.paused().worker()
        assert 0 <= time.monotonic() - snapshot.in_flight[0].oldest_start < 60
        assert 0 <= time.monotonic() - snapshot.heartbeat < 60


def test_a_segment_that_changes_under_its_reader_is_rejected(channel):
    worker = ScriptedWorker()
    path = channel / f"{worker.segment.worker_id}.seg"
    for change, reason in [
        (lambda: os.truncate(path, 200), "truncated"),
        (lambda: path.write_bytes(bytes(ScriptedWorker("svd").segment)), "malformed"),
    ]:
        path.write_bytes(bytes(worker.segment))
        with SegmentReader(str(path)) as reader:
            assert reader.read().workload == "svc"
            change()
            with pytest.raises(Rejected) as rejection:
                reader.read()
        assert rejection.value.reason == reason


def test_all_of_a_segments_memory_can_be_read_however_short_its_file(channel):
    code = f"{IDLE}print(len(bytes(trtmon.worker.process.current().segment._mapping.bytes)))"
    with Application(channel, code) as app:
        assert int(app.finish().stdout) == 4 << 20


@pytest.mark.parametrize("interrupted", ["fstat", "statvfs", "posix_fallocate"])
def test_a_timeout_that_a_signal_handler_raises_while_the_file_grows_is_not_swallowed(
    channel, monkeypatch, interrupted
):
    def handler(*_):
        raise TimeoutError

    worker = ScriptedWorker()
    worker.segment.publish(str(channel))
    with monkeypatch.context() as patch:
        patch.setattr(os, interrupted, handler)
        with pytest.raises(TimeoutError):
            worker.segment.slots(("span", "", "infer"), 4096)
    assert worker.segment.slots(("span", "", "infer"), 4096) is not None
