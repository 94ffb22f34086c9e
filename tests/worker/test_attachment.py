import subprocess
import sys

import pytest

from tests.applications import Application, run
from tests.support import ROOT, eventually
from trtmon.worker.settings import application_name


def test_attach_makes_a_worker_at_once_and_is_safe_to_repeat(channel):
    code = """
        import trtmon
        @trtmon.span("unused")
        def unused(): pass
        for name in ("first", None, "first", "second"):
            trtmon.attach(name)
        assert len(os.listdir("/proc/self/task")) == 3
        """
    app = run(channel, code, launcher=[])
    assert (app.worker().workload, app.calls("unused").finished) == ("first", 0)
    assert app.stderr == "trtmon: this worker stays 'first': call attach('second') before any work\n"


def test_the_worker_side_needs_only_the_standard_library_and_none_of_its_slow_modules(channel):
    code = "import sys, trtmon; trtmon.attach(); print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-S", "-c", code], env={"TRTMON_DIR": str(channel)}, cwd=ROOT, text=True
    ).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"__main__", "trtmon"}
    assert not {"typing", "dataclasses", "re", "enum", "logging", "pathlib", "trtmon.gates"} & set(loaded)


def test_a_channel_that_cannot_be_made_gives_one_warning_and_is_used_once_it_can(channel):
    channel.rmdir()
    channel.write_text("in the way")
    code = "import trtmon\nfor _ in range(5):\n with trtmon.span('work'): time.sleep(0.03)\npause()"
    with Application(channel, code) as app:
        assert app.paused().stderr.count("\n") == 1
        assert f"cannot publish in {channel}" in app.stderr
        channel.unlink()
        eventually(lambda: channel.is_dir() and app.workers())
        assert app.calls("work").finished == 5


def test_watching_the_wrong_thing_warns_once_and_returns_it(channel):
    app = run(channel, "import trtmon\nassert trtmon.watch(5) == 5 and trtmon.watch(None) is None")
    assert app.stderr.count("trtmon:") == 1


def test_a_bad_interval_is_named_and_the_default_used(channel):
    app = run(channel, "import trtmon; trtmon.attach()", TRTMON_INTERVAL="often")
    assert "TRTMON_INTERVAL: 'often' is not a duration" in app.stderr
    assert app.worker().ending == "clean"


def test_the_heartbeat_goes_on_between_rare_samples(channel):
    with Application(channel, "import trtmon; trtmon.attach(); pause()", TRTMON_INTERVAL="1h") as app:
        first = app.paused().worker().heartbeat
        assert app.sampled().heartbeat > first


def test_a_source_that_blocks_stops_no_heartbeat_and_leaves_no_old_figure(channel):
    code = """
        import trtmon
        answers = threading.Semaphore(1)
        trtmon.add_source("slow", lambda: answers.acquire() and trtmon.Reading(used=1))
        trtmon.attach()
        pause()
        answers.release(10**6)
        pause()
        """
    with Application(channel, code) as app:
        app.paused()
        eventually(lambda: app.worker().notes.get("source:slow") == "error: slow does not answer", 60)
        assert app.sampled().figures == {}
        app.resume().paused()
        eventually(lambda: {("slow", "", "used"), ("host", "", "used")} <= app.worker().figures.keys())


def test_a_library_that_a_source_imports_does_not_mistake_the_main_thread(channel):
    code = """if True:
        import sys, time, trtmon
        imported = []
        trtmon.add_source("first", lambda: imported.append(__import__("threading")))
        trtmon.attach()
        while not imported: time.sleep(0.01)
        assert imported[0].current_thread() is imported[0].main_thread()
        """
    command = [sys.executable, "-S", "-c", code]
    subprocess.run(command, env={"TRTMON_DIR": str(channel)}, cwd=ROOT, check=True, timeout=60)


def test_signals_go_to_the_applications_threads(channel):
    code = """
        import trtmon
        trtmon.attach()
        for _ in range(50):
            os.fork() or os._exit(0)  # after which trtmon's threads have only just started
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.002)
            assert signal.sigwait([signal.SIGTERM]) == signal.SIGTERM
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        """
    assert run(channel, code).worker().ending == "clean"


def test_under_gevent_the_heartbeat_outlasts_a_blocking_call(channel):
    code = """
        from gevent import monkey
        monkey.patch_all()
        import trtmon
        trtmon.attach()
        time.sleep(0.1)
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
        pause()
        """
    with Application(channel, code, launcher=[]) as app:
        first = app.paused().worker().heartbeat
        assert app.sampled().heartbeat > first
        app.resume().finish()


@pytest.mark.parametrize(
    ("command", "module", "name"),
    [
        ("/srv/detect.py --fast", "", "detect"),
        ("/srv/shop/serve.py", "shop.serve", "shop.serve"),
        ("/srv/shop/__main__.py", "shop.__main__", "shop"),
        ("/srv/shop.pyz", "__main__", "shop.pyz"),
        ("-c", "", "python"),
        ("/usr/bin/gunicorn -w 4 -b unix:sock -c conf.py shop.web:app", "", "shop.web"),
        ("/usr/bin/gunicorn --bind=0.0.0.0:80 --config=conf.py shop:create_app(debug=1)", "", "shop"),
        ("/lib/uvicorn/__main__.py --host :: main:app", "uvicorn.__main__", "main"),
        ("/usr/bin/fastapi run src/api.py", "", "api"),
        ("/usr/bin/celery -A tasks worker", "", "tasks"),
        ("/usr/bin/gunicorn -c conf.py", "", "checkout"),
    ],
)
def test_the_default_workload_is_the_applications_name(command, module, name, tmp_path, monkeypatch):
    (tmp_path / "checkout").mkdir()
    monkeypatch.chdir(tmp_path / "checkout")
    assert application_name(command.split(), module) == name


def test_a_relative_directory_means_the_one_at_start_up(channel):
    code = f"""
        os.chdir({str(channel.parent)!r})
        import trtmon
        work = trtmon.span("work")(print)
        os.chdir("/")
        work()
        """
    assert run(channel, code, launcher=[], TRTMON_DIR=channel.name).calls("work").finished == 1
