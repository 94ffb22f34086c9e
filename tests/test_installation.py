"""Installed as a user installs it, away from the checkout, the demo runs."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.daemons import get
from tests.support import ROOT, eventually, free_port, need


def from_wheel(folder):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    assert wheel.name.endswith("-py3-none-any.whl")
    return wheel


def from_git(_):
    need((ROOT / ".git").exists() and shutil.which("git"), "this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_the_demo_runs_from_a_fresh_installation(source, tmp_path):
    venv, port = tmp_path / "venv", free_port()
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "-q", source(tmp_path)], check=True)

    def workers():
        assert demo.poll() is None
        try:
            return json.loads(get(port, "/api/v1/status").body)["workers"]
        except OSError:
            return None

    with subprocess.Popen([venv / "bin/trtmon", "demo", f"--listen=127.0.0.1:{port}"], cwd=tmp_path) as demo:
        try:
            eventually(workers, 60)
            assert b"simulated-" in get(port, "/").body
        finally:
            demo.terminate()
    assert demo.returncode == 0
