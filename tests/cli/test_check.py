"""How `trtmon check` copes with commands, signals, paths and names."""

import json
import os
import pty
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from tests.programs.checked import CHECK, HERE, check, check_program
from tests.rig import cuda
from tests.support import eventually
from trtmon.cli.private_directory import private_directory

WORK = "import os, sys, time, trtmon\nwith trtmon.span('work'): pass\n"


def python(code):
    return sys.executable, "-c", WORK + textwrap.dedent(code)


def waiting(code=""):
    """A command that says when it is inside a span, and stays there."""
    return python(f"{code}\nwith trtmon.span('wait'): print('in', flush=True); time.sleep(100)")


def test_a_program_with_spans_alone_passes_and_says_that_there_is_no_matrix(tmp_path):
    result = check(tmp_path, *python("print('its own output')"))
    assert result.code == 0
    assert result.out.startswith("its own output\n")
    assert "there is no closure matrix" in result.words
    assert result.report["versions"]["tensorrt"] is None
    assert result.states["closure"] == "unknown"


@pytest.mark.parametrize("command", [["true"], [sys.executable, "-c", "pass"]])
def test_a_command_that_shows_nothing_is_not_a_pass(tmp_path, command):
    result = check(tmp_path, *command)
    assert (result.code, result.report["exit_code"], result.report["workers"]) == (2, 2, [])
    assert "Nothing was observed" in result.out


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("sys.exit(3)", "exited with status 3"),
        ("raise KeyError('secret')", "ended with KeyError at <string>:3"),
        ("with trtmon.span('infer'): os.kill(os.getpid(), 9)", "was killed during infer"),
        ("import ctypes; ctypes.string_at(0)", "signal 11 (Segmentation fault)"),
    ],
)
def test_a_command_that_fails_or_crashes_fails_the_check(tmp_path, code, said):
    result = check(tmp_path, *python(code))
    assert result.code == 1
    assert said in result.words
    assert "secret" not in json.dumps(result.report)


@pytest.mark.parametrize(
    ("code", "crashed"),
    [
        ("raise KeyError", 1),
        ("with trtmon.span('infer'): os.kill(os.getpid(), 9)", 1),
        ("os.kill(os.getpid(), 15)", 0),
    ],
)
def test_a_forked_worker_that_crashes_fails_the_check_but_one_killed_while_idle_does_not(
    tmp_path, code, crashed
):
    result = check(
        tmp_path, *python(f"if os.fork() == 0:\n with trtmon.span('child'): pass\n {code}\nos.wait()")
    )
    assert (result.code, result.report["crashed_workers"], result.report["outcome"]["status"]) == (
        crashed,
        crashed,
        0,
    )
    assert ("1 worker crashed" in result.words) == bool(crashed)


def test_calls_that_all_failed_are_not_passed_for_a_good_start(tmp_path):
    code = """
        import contextlib
        time.sleep(0.5)
        for _ in range(60):
            with contextlib.suppress(KeyError), trtmon.span("infer"): raise KeyError
    """
    result = check(tmp_path, *python(code))
    assert (result.code, result.states["call_failures"]) == (0, "unknown")
    assert "60 of 60 calls failed" in result.words


def test_a_call_that_is_stuck_for_less_than_an_interval_is_found(tmp_path):
    code = "time.sleep(0.3)\nwith trtmon.span('slow', stuck_after=0.2): time.sleep(1.5)"
    assert check(tmp_path, *python(code), TRTMON_INTERVAL="1m").report["failing"] == ["stuck_call"]


def test_more_workers_than_descriptors_are_all_judged():
    code = """
        for _ in range(50):
            if os.fork() == 0:
                with trtmon.span("child"): time.sleep(1.5)
                os._exit(0)
        for _ in range(50): os.wait()
    """
    done = subprocess.run(["prlimit", "--nofile=40", *CHECK, *python(code)], capture_output=True, text=True)
    assert (done.returncode, "51 workers" in done.stdout, "not read" in done.stdout) == (0, True, False)


def test_a_command_that_fails_before_any_work_is_a_failure_and_not_bad_usage(tmp_path):
    assert check(tmp_path, "false").code == 1


@pytest.mark.parametrize(
    ("command", "said"),
    [([], "CMD"), ([""], "name a command"), (["no-such-command"], "No such file"), (["/dev/null"], "denied")],
)
def test_a_command_that_cannot_start_is_bad_usage_and_leaves_no_report(tmp_path, command, said):
    result = check(tmp_path, *command)
    assert (result.code, result.report, result.out) == (2, None, "")
    assert said in result.err
    assert "Traceback" not in result.err


@pytest.mark.parametrize("path", ["missing/report.json", ".", "file/report.json", ""])
def test_an_unwritable_report_is_refused_before_the_command_runs(tmp_path, path):
    (tmp_path / "file").touch()
    done = subprocess.run([*CHECK, "--report", path, "--", "touch", "ran"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 2
    assert b"cannot write the report" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_a_report_that_fails_at_the_end_still_leaves_the_verdict(tmp_path):
    result = check(tmp_path, *python(""), options=["--report", "/dev/full"])
    assert result.code == 2
    assert "PASSED" in result.out
    assert "No space left" in result.err


def test_a_bad_setting_is_refused_before_the_command_runs(tmp_path):
    result = check(tmp_path, "touch", tmp_path / "ran", TRTMON_STUCK_AFTER="soon")
    assert result.code == 2
    assert "soon" in result.err
    assert not (tmp_path / "ran").exists()


def test_the_commands_options_are_its_own_even_without_the_dashes():
    done = subprocess.run([*CHECK, *python("print(sys.argv[1:])"), "--report", "-h"], capture_output=True)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, b"['--report', '-h']")


def test_the_channel_is_private_and_is_removed(tmp_path, channel):
    code = "path = os.environ['TRTMON_DIR']; print(path, oct(os.stat(path).st_mode), len(os.listdir(path)))"
    result = check(tmp_path, *python(code), TRTMON_DIR=str(channel), TRTMON_DISABLE="1")
    path, mode, files = result.out.split()[:3]
    assert (result.code, mode, files) == (0, "0o40700", "1")
    assert not os.path.exists(path)
    assert list(channel.iterdir()) == []


def test_without_room_in_shared_memory_the_channel_is_in_the_temporary_directory(tmp_path, monkeypatch):
    full = os.statvfs_result((4096, 4096, 16384, 0, 0, 0, 0, 0, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda path: full)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with private_directory() as directory:
        assert list(tmp_path.iterdir()) == [Path(directory)]
    assert list(tmp_path.iterdir()) == []


def test_a_segment_that_cannot_be_read_is_named(tmp_path):
    result = check(tmp_path, "sh", "-c", 'echo garbage > "$TRTMON_DIR/bad.seg"')
    assert result.code == 2
    assert "A segment was not read. bad.seg: " in result.words


def test_a_worker_is_judged_after_the_channel_was_deleted_under_it(tmp_path):
    code = """
        import shutil
        shutil.rmtree(path := os.environ["TRTMON_DIR"])
        with trtmon.span("work"):
            while not (os.path.isdir(path) and os.listdir(path)): time.sleep(0.01)
    """
    result = check(tmp_path, *python(code), TRTMON_INTERVAL="200ms")
    assert (result.code, [worker["ending"] for worker in result.report["workers"]]) == (0, ["clean"])


def test_a_gate_that_failed_and_recovered_still_fails_the_check(tmp_path):
    code = "with trtmon.span('slow', stuck_after=0.1): time.sleep(2)\ntime.sleep(1)"
    result = check(tmp_path, *python(code), TRTMON_INTERVAL="50ms")
    assert (result.code, result.report["failing"]) == (1, ["stuck_call"])
    assert "FAIL stuck_call slow:" in result.words


def test_thresholds_come_from_the_daemons_settings(tmp_path):
    (tmp_path / "trtmon.toml").write_text(
        'stuck_after = "100ms"\nspan_stuck_after = "100ms"\ninterval = "50ms"'
    )
    command = python("with trtmon.span('slow'): time.sleep(2)")
    result = check(tmp_path, *command, options=["--config", tmp_path / "trtmon.toml"])
    assert result.report["failing"] == ["stuck_call"]


@pytest.mark.parametrize(("workload", "code"), [("defective", 0), ("another", 1)])
def test_a_gate_that_is_off_for_a_workload_does_not_fail_it(tmp_path, workload, code):
    config = tmp_path / "trtmon.toml"
    config.write_text(f'[workloads.{workload}]\ndisabled_gates = "closure"')
    result = check_program(tmp_path, "11.4", "defective.py", "double_free", TRTMON_CONFIG=str(config))
    assert (result.code, "closure" in result.states) == (code, bool(code))
    assert "BLOCKED" in result.out


def test_every_forked_child_is_seen_however_short_its_life(tmp_path):
    code = """
        for _ in range(50):
            if os.fork() == 0:
                with trtmon.span("child"): pass
                os._exit(0)
            os.wait()
    """
    result = check(tmp_path, *python(code), TRTMON_INTERVAL="20ms")
    assert (result.code, [worker["ending"] for worker in result.report["workers"]]) == (0, ["clean"] * 51)


def test_a_worker_that_starts_after_its_launcher_has_gone_is_judged(tmp_path):
    command = ["sh", "-c", '"$@" &', "sh", sys.executable, HERE / "defective.py", "deallocate_returns_none"]
    assert check(tmp_path, *command, version="11.4").report["failing"] == ["closure"]


def test_a_child_that_lives_on_is_left_running_and_the_channel_goes_when_it_does(tmp_path):
    code = f"""
        print(os.environ["TRTMON_DIR"], flush=True)
        if os.fork() == 0:
            os.close(1), os.close(2)
            with trtmon.span("serve"):
                while os.path.exists({str(tmp_path / "stay")!r}): time.sleep(0.05)
    """
    (tmp_path / "stay").touch()
    try:
        result = check(tmp_path, *python(code))
        directory = Path(result.out.split()[0])
        assert [worker["ending"] for worker in result.report["workers"]] == ["clean", "running"]
        assert (result.code, directory.exists()) == (0, True)
        assert "are left running" in result.words
    finally:
        (tmp_path / "stay").unlink()
    eventually(lambda: not directory.exists())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_the_command_and_the_verdict_is_still_given(number):
    def heed():
        signal.signal(number, signal.SIG_DFL)  # a test run in the background inherits it ignored

    with subprocess.Popen(
        [*CHECK, *waiting()], stdout=subprocess.PIPE, text=True, preexec_fn=heed
    ) as checking:
        assert checking.stdout.readline() == "in\n"
        checking.send_signal(number)
        assert f"was interrupted and was ended by signal {number:d}" in " ".join(
            checking.stdout.read().split()
        )
        assert checking.wait() == 1


def test_a_server_that_stops_cleanly_when_asked_passes():
    command = waiting("import signal; signal.signal(signal.SIGTERM, lambda *_: sys.exit())")
    with subprocess.Popen([*CHECK, *command], stdout=subprocess.PIPE, text=True) as checking:
        checking.stdout.readline()
        checking.terminate()
        assert "PASSED" in checking.stdout.read()
        assert checking.wait() == 0


def test_asking_again_kills_a_command_that_does_not_listen():
    command = waiting("import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)")
    with subprocess.Popen([*CHECK, *command], stdout=subprocess.PIPE, text=True) as checking:
        checking.stdout.readline()
        eventually(lambda: checking.terminate() or checking.poll() is not None, every=0.3)
        assert "was killed during wait" in checking.stdout.read()


def test_on_a_terminal_ctrl_c_reaches_the_command_once_and_the_verdict_has_colour():
    command = python("""
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        print("in", flush=True)
        signal.sigwait([signal.SIGINT])
        sys.exit(signal.sigtimedwait([signal.SIGINT], 1) is not None)
    """)
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    start = [
        "setsid",
        "--ctty",
        "env",
        "--default-signal=INT",
        "-u",
        "NO_COLOR",
        "TERM=xterm",
        *CHECK,
        *command,
    ]
    with subprocess.Popen(start, **streams) as checking, open(ours, "r+b", 0) as terminal:
        os.close(theirs)
        assert terminal.readline() == b"in\r\n"
        terminal.write(b"\x03")
        while b"No operational gate failed" not in (line := terminal.readline()):
            pass
        assert line.startswith(b"\x1b[1;32mPASSED")
        assert checking.wait() == 0


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_names_stay_text(tmp_path, encoding):
    name = "[red]:x:\x1b]0;title\x07\n\x9b\u202e{0}é"
    code = f"""
        sys.path.append({str(HERE)!r})
        import owners
        class Mine(owners.Allocator):
            def deallocate(self, memory): pass
        owners.load(trtmon.watch(Mine(), {name!r}))
    """
    result = check(tmp_path, *python(code), version="11.4", PYTHONIOENCODING=encoding)
    assert r"[red]:x:\x1b]0;title\x07\n\x9b\u202e{0}" in result.out
    assert all(line.isprintable() for line in result.out.split("\n"))
    assert name in result.rows["gpu_allocator"]["owners"]


def test_the_output_fits_80_columns_and_shows_a_fault_once(tmp_path):
    result = check_program(tmp_path, "11.4", "defective.py", "listener_raises")
    lines = result.out.splitlines()
    assert max(map(len, lines)) <= 80
    assert ["no_throw_vtable", "-", "-", "-", "BLOCKED", "-"] in [line.split() for line in lines]
    assert result.out.count("Fix: ") == 1
    assert lines[-1].startswith("FAILED. Failing: closure.")


def test_the_report_records_the_driver_and_the_gpu(tmp_path):
    code = f"sys.path.append({str(HERE.parent.parent)!r}); from tests.rig import cuda_app; cuda_app.start()"
    report = check(tmp_path, *python(code), version="11.4").report
    assert report["versions"]["driver"]
    assert list(report["gpus"]) == list(report["workers"][0]["graph_memory"]) == [cuda.uuid(0)]
