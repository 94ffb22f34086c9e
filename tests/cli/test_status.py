import json
import math
import random
import re
import signal
import struct
import time

import pytest
from rich.cells import cell_len

from tests.cli.commands import NASTY, NASTY_SHOWN, misbehave, on_a_terminal, started, trtmon
from tests.daemon.parts import FileWorker, Process, Stepped
from tests.daemons import Daemon
from tests.support import eventually, free_port
from trtmon.cli.status_view import render
from trtmon.cli.terminal import Terminal


def stick(worker, name="infer", seconds=100):
    worker.enter("cuda", "torch", name, time.monotonic() - seconds)
    return worker.flush()


@pytest.fixture
def lines_of(monkeypatch):
    def lines(status, width=80, height=None):
        monkeypatch.setenv("COLUMNS", str(width))
        return [line.plain for line in render(status, Terminal(), height)]

    return lines


def test_status_shows_the_failing_gate_and_its_remedy_first_then_memory_and_calls(channel):
    well, stuck = FileWorker(channel, "a-well").calls(3, seconds=0.012), FileWorker(channel, "z-stuck")
    well.figures("torch", "GPU-1", used=3 << 30, reserved=4 << 30)
    well.flush(), stick(stuck, "synchronize")
    with Daemon(channel) as daemon:
        result = trtmon("status", TRTMON_LISTEN=daemon.listen)
    assert (result.returncode, result.stderr) == (0, "")
    parts = [
        "1 of 2 workers FAILING",
        r"FAIL stuck_call z-stuck/0: torch.synchronize: in flight for 1\d\d",
        "Fix: The GPU has not finished",
        r"z-stuck/0 +FAIL stuck_call",
        r"a-well/0 +\d pass, \d \?",
        r"z-stuck/0 +torch.synchronize +1 +1[\d.]+ (s|min) +STUCK",
        r"a-well/0 +torch +3.0 GiB +4.0 GiB +▄+",
        r"a-well +infer .* 1\d.\d ms",
    ]
    assert re.search(".*".join(parts), result.stdout, re.DOTALL), result.stdout


def test_json_is_the_status_document_and_workload_narrows_it(channel):
    _workers = FileWorker(channel, "one"), FileWorker(channel, "two")
    with Daemon(channel) as daemon:
        whole, one, none = (
            trtmon("status", "--json", "--listen", daemon.listen, *more)
            for more in ((), ("--workload", "one"), ("--workload", "three"))
        )
        assert json.loads(whole.stdout).keys() == daemon.status().keys()
    assert [[w["workload"] for w in json.loads(r.stdout)["workers"]] for r in (whole, one)] == [
        ["one", "two"],
        ["one"],
    ]
    assert (none.returncode, none.stdout, none.stderr.count("\n")) == (1, "", 1)


def test_what_is_unknown_is_not_shown_as_zero(channel, lines_of):
    worker = FileWorker(channel)
    worker.series.get("span", "", "never", ())
    worker.figures("torch_graphs", "GPU-1", reserved=1 << 20)
    worker.segment.note("source:pool", "error: CUDA_ERROR_ILLEGAL_ADDRESS")
    worker.flush()
    with Stepped(channel) as daemon:
        text = "\n".join(lines_of(daemon.status()))
    for row in (r"torch_graphs +\? +1.0 MiB", r"pool +\? +error", r"never +\? +\? +\? +\?", r"\d s +\?"):
        assert re.search(row + "$", text, re.MULTILINE), text


def test_a_crash_shows_though_no_gate_fails_but_a_rollout_does_not(channel, lines_of):
    crashed, replaced = FileWorker(channel, "crashed"), FileWorker(channel, "replaced")
    crashed.segment.note("exit_error", "ValueError at app.py:3")
    crashed.die("error"), replaced.die()
    (channel / "junk.seg").write_bytes(b"junk")
    with Stepped(channel) as daemon:
        text = " ".join(lines_of(daemon.status()))
    assert "WARN exit crashed: a worker ended with ValueError at app.py:3" in text
    assert "WARN rejected: 1 file not read" in text
    assert "replaced" not in text


@pytest.mark.parametrize(("width", "height"), [(80, None), (80, 24), (200, 60), (40, 10), (10, 2), (1, 1)])
def test_200_workers_fit_any_screen(channel, lines_of, width, height):
    workers = [FileWorker(channel, "模型" * 10 + f"-{n % 40}").calls(1) for n in range(200)]
    for n, worker in enumerate(workers):
        for gpu in ("GPU-aaaaaaaa", "GPU-bbbbbbbb"):
            worker.figures("unattributed", gpu, used=1000 << 20, reserved=1000 << 20, limit=1000 << 30)
        stick(worker, seconds=100 if n % 2 else 0)
    with Stepped(channel) as daemon:
        lines = lines_of(daemon.status(), width, height)
    assert max(map(cell_len, lines)) <= max(width, 2)
    if height is None:
        assert len([line for line in lines if re.search(r"-\d+/\d +(FAIL|\d pass)", line)]) == 200
        assert len([line for line in lines if line.startswith("FAIL stuck_call")]) == 20
        assert len([line for line in lines if re.search("1000.0 GiB +▄$", line)]) == 400, lines[600]
    else:
        assert len(lines) <= height
    if width >= 80 and height:
        assert all(
            any(line.startswith(t) for line in lines) for t in ("WORKERS", "IN FLIGHT", "MEMORY", "CALLS")
        )
        assert any("Fix: " in line for line in lines)


def test_no_word_in_a_segment_breaks_the_view(channel, lines_of):
    worker = stick(FileWorker(channel).calls(2, failure="exception"))
    worker.figures("torch", "GPU-1", used=5, reserved=6, limit=7, ooms=1)
    good, shown = bytes(worker.flush().segment), 0
    chosen = [at for at in range(0, len(good), 8) if any(good[at : at + 8])]
    for at in random.Random(1).sample(chosen, min(len(chosen), 80)):
        for value in (math.nan, math.inf, -1.0, 1e308, 1e18, 1e-300):
            worker.flush(good[:at] + struct.pack("d", value) + good[at + 8 :])
            with Stepped(channel) as daemon:
                status = daemon.status()
            shown += len(status["workers"])
            assert "nan" not in " ".join(lines_of(status))
    assert shown > 20


def test_names_stay_text_in_a_pipe_and_on_a_terminal(channel):
    with Daemon(channel) as daemon, Process(channel) as worker:
        misbehave(worker)
        eventually(lambda: any(w["failing"] and w["memory"] for w in daemon.status()["workers"]))
        piped = trtmon("status", "--listen", daemon.listen, COLUMNS="400").stdout
        as_json = trtmon("status", "--json", "--listen", daemon.listen).stdout
        with on_a_terminal("top", "--listen", daemon.listen, columns=400, lines=60) as (_, output):
            live = output("PER S")
    assert all(line.isprintable() for line in (piped + as_json).split("\n"))
    assert json.loads(as_json)["workers"][0]["workload"] == NASTY
    assert not re.search("\x1b\\[35m|\x1b]|[\x07\x9b\u202e]", live)
    for text in (piped, live):
        assert f"FAIL stuck_call {NASTY_SHOWN}/0" in text
        assert f"{NASTY_SHOWN}.allocate" in text
        assert re.search(re.escape(NASTY_SHOWN) + " +5.0 MiB", text)


def test_an_ascii_terminal_gets_ascii(channel):
    worker = FileWorker(channel, "模型")
    worker.figures("host", used=1)
    worker.flush()
    with Daemon(channel) as daemon:
        result = trtmon("status", "--listen", daemon.listen, PYTHONIOENCODING="ascii")
    assert re.search(r"\\u6a21\\u578b/0 +host +1 B +=+\n", result.stdout)


def test_status_gives_one_line_when_no_daemon_answers():
    result = trtmon("status", "--listen", f"127.0.0.1:{free_port()}")
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch("trtmon status: no daemon answers at .*trtmon serve.*\n", result.stderr)


@pytest.mark.parametrize("options", [("--listen", "x"), ("--every", "soon"), ("--every", "0")])
def test_top_refuses_a_bad_option_in_one_line(options):
    result = trtmon("top", *options)
    assert result.returncode == 2
    assert re.fullmatch(f"trtmon top: {options[0]}: .*\n", result.stderr)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_top_waits_for_the_daemon_follows_it_and_restores_the_screen(channel, how):
    daemon = Daemon(channel)
    with on_a_terminal("top", "--every", "100ms", "--listen", daemon.listen) as (top, output):
        output("no daemon answers")
        with daemon:
            output("no workers")
            _worker = stick(FileWorker(channel))
            output("1 of 1 worker FAILING")
        top.send_signal(how)
        output("\x1b[?1049l")
        assert (top.wait(30), top.stderr.read()) == (0, "")


def test_top_in_a_pipe_prints_plain_frames_until_the_reader_leaves(channel):
    with Daemon(channel) as daemon, started("top", "--every", "100ms", "--listen", daemon.listen) as top:
        text = "".join(top.stdout.readline() for _ in range(12))
        top.stdout.close()
        top.wait(30)
        assert top.stderr.read() == ""
    assert text.count("no workers") >= 2
    assert "\x1b" not in text
