import os
import re

import pytest

from tests.cli.commands import NASTY, NASTY_SHOWN, trtmon
from tests.daemon.parts import FileWorker, Process
from tests.daemons import Daemon
from tests.rig import cuda, tensorrt
from tests.support import eventually, free_port, program


def doctor(directory, *options, daemon=None, **more):
    """The exit status, and the findings, each with its fix on the same line."""
    listen = daemon.listen if daemon else f"127.0.0.1:{free_port()}"
    result = trtmon("doctor", "--dir", directory, "--listen", listen, *options, **more)
    assert result.stderr == ""
    assert all(line.isprintable() and len(line) <= 80 for line in result.stdout.split("\n"))
    findings = [" ".join(each.split()) for each in re.split(r"\n(?=\S)", result.stdout)]
    assert all("->" in each for each in findings if each.startswith(("FIX", "note")))
    return result.returncode, "\n".join(findings)


def test_a_sound_machine_needs_no_fix(channel):
    with Daemon(channel) as daemon, Process(channel) as worker:
        worker.run("calls(1)")
        daemon.wait_for("trtmon_workers", 1)
        code, text = doctor(channel, daemon=daemon, **tensorrt.environment("10.16", gpus=2))
    assert code == 0, text
    for line in (
        "directory: .* free",
        "daemon: version",
        "workers: 1 running: svc",
        "driver: CUDA .*, 2 GPUs",
        "NVML: driver .*, 2 GPUs",
        r"cuda-python: \d",
        r"TensorRT: tensorrt 10\.16",
    ):
        assert re.search(f"^ok {line}", text, re.MULTILINE), text


def test_it_changes_nothing_and_sees_workers_with_no_daemon(channel):
    def contents():
        return {path: path.read_bytes() for path in channel.iterdir()}

    _live, dead = FileWorker(channel, NASTY), FileWorker(channel)
    dead.die()
    before = contents()
    code, text = doctor(channel)
    assert contents() == before
    assert code == 1
    assert re.search("FIX daemon: no daemon answers .* -> Start `trtmon serve`", text)
    assert f"1 running: {NASTY_SHOWN}" in text
    assert "does not exist" in doctor(channel / "absent")[1]
    assert not (channel / "absent").exists()


def test_it_names_rejected_files_and_a_daemon_that_looks_elsewhere(channel):
    (channel / "junk.seg").write_bytes(b"junk")
    os.mkfifo(channel / "pipe.seg")
    _worker = FileWorker(channel, "lost")
    with Daemon(channel.parent / "other") as daemon:
        eventually(lambda: daemon.status()["daemon"]["samples"] > 30)
        code, text = doctor(channel, daemon=daemon, TRTMON_DISABLE="1")
    assert code == 1
    for line in (
        r"segments: rejected \(truncated\): junk.seg",
        r"segments: rejected \(not_a_file\): pipe.seg",
        "workers: the daemon does not list lost",
        "settings: TRTMON_DISABLE",
    ):
        assert re.search(f"^FIX {line}", text, re.MULTILINE), text
    assert re.search("note daemon: watches .*other, but", text)


def test_it_says_why_a_real_workers_sources_have_no_figures(channel):
    with Daemon(channel) as daemon, Process(channel, env=cuda.environment(with_nvml=False)) as worker:
        worker.run("from tests.rig import cuda_app; cuda_app.start(); trtmon.attach()")
        worker.run("trtmon.add_source('mine', lambda: 1 / 0)")
        daemon.wait_for("trtmon_source_status", 1, source="mine", status="error")
        daemon.wait_for("trtmon_source_status", 1, source="device", status="missing")
        code, text = doctor(channel, daemon=daemon)
    assert code == 1
    assert re.search("FIX sources: process, device: missing .* in svc -> .*NVIDIA_DRIVER_CAPABILITIES", text)
    assert re.search(r"FIX sources: mine: error \(ZeroDivisionError at app.py:1\)", text)
    assert re.search("note sources: torch, torch_graphs: idle in svc", text)


def test_a_directory_that_is_closed_or_full_or_a_file_is_a_fault(channel):
    assert "is not a directory" in doctor(__file__)[1]
    with open(channel / "large", "wb") as large:
        os.posix_fallocate(large.fileno(), 0, min(256 << 20, os.statvfs(channel).f_bavail * 3000))
    assert re.search("FIX directory: .* takes no new worker", doctor(channel)[1])
    (channel / "large").unlink()
    channel.chmod(0o500)
    # Root without its capabilities is bound by modes like anyone else.
    prefix = [program("setpriv"), "--bounding-set=-all"] if os.geteuid() == 0 else []
    assert re.search(
        r"FIX directory: .* is closed to this user \(mode 0500", doctor(channel, prefix=prefix)[1]
    )


@pytest.mark.parametrize(
    ("module", "finding"),
    [
        ("import ctypes; ctypes.string_at(0)", r"crashed the process that loaded it \(Segmentation fault"),
        ("print('{'); raise SystemExit(3)", r"crashed .*exit status 3"),
        ("import time; time.sleep(600)", "did not answer in time"),
        ("raise ImportError('libnvinfer.so.10: no such file')", "loading it raised ImportError: libnvinfer"),
        ("print('noise'); __version__ = '8.2.1'", "tensorrt 8.2.1 is older"),
    ],
)
def test_a_broken_library_is_a_finding_and_not_a_crash(channel, tmp_path, module, finding):
    (tmp_path / "tensorrt.py").write_text(module)
    timeout = "2s" if "sleep" in module else "60s"
    code, text = doctor(channel, "--timeout", timeout, PYTHONPATH=str(tmp_path))
    assert code == 1
    assert re.search(f"FIX TensorRT: {finding}", text)
    assert os.listdir(tmp_path) == ["tensorrt.py"]
