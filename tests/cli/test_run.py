import os
import signal
import subprocess
import sys

import pytest

from tests.applications import Application, run
from tests.rig import cuda
from tests.support import ROOT, eventually

RUN = [sys.executable, "-m", "trtmon", "run"]


def test_the_command_takes_over_the_pid_the_signals_and_the_exit_status(channel):
    with Application(channel, "pause(); print(os.getpid()); sys.exit(7)") as app:
        assert int(app.paused().resume().finish(7).stdout) == app.process.pid
    with Application(channel, "pause()") as app:
        app.paused().process.terminate()
        app.finish(-signal.SIGTERM)


def test_no_signal_is_left_ignored_or_blocked():
    show = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]
    assert subprocess.check_output([*RUN, "--", *show]) == subprocess.check_output(show)


def test_a_process_that_does_no_gpu_work_takes_no_space(channel):
    app = run(channel, "time.sleep(0.1); print('trtmon' in sys.modules)")
    assert (app.stdout, list(channel.iterdir())) == ("True\n", [])


def test_using_cuda_alone_makes_a_worker(channel):
    code = "from tests.rig import cuda_app; cuda_app.start(); pause()"
    with Application(channel, code, **cuda.environment()) as app:
        app.paused()
        eventually(lambda: any(("graph", cuda.uuid(), "used") in each.figures for each in app.workers()))


def test_the_users_own_sitecustomize_and_path_are_as_without(channel, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("mark = 'theirs'")
    code = "import sitecustomize; print(sitecustomize.mark, sitecustomize.__file__, sys.path)"
    without = run(channel, code, launcher=[], PYTHONPATH=str(tmp_path)).stdout
    assert run(channel, code, PYTHONPATH=str(tmp_path)).stdout == without
    assert without.startswith("theirs ")


def test_it_reaches_a_python_that_lacks_trtmon_through_a_shell_and_loads_none_of_the_daemon(
    channel, tmp_path
):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (tmp_path / "job.py").write_text("import trtmon\nwith trtmon.span('work'): pass")
    command = [sys.executable, "-S", "-m", "trtmon", "run", "--workload=named", "--dir", channel, "--"]
    subprocess.run(
        [*command, "sh", "-c", f"cd / && {tmp_path}/bin/python {tmp_path}/job.py"], cwd=ROOT, check=True
    )
    with Application(channel, "", launcher=[]) as reader:
        assert (reader.worker().workload, reader.calls("work").finished) == ("named", 1)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "name a command"),
        (["--fast", "true"], 2, "no option '--fast'"),
        (["--workload", "--", "true"], 2, "--workload needs a value"),
        (["--", "no-such-program"], 127, "command not found"),
        (["--", os.devnull], 126, "Permission denied"),
    ],
)
def test_bad_usage_gives_one_line(arguments, status, words):
    result = subprocess.run([*RUN, *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (status, 1)
    assert words in result.stderr
