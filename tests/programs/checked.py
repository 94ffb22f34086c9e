"""Runs `trtmon check` in a process of its own, as a user would."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.rig import tensorrt

HERE = Path(__file__).parent
CHECK = [sys.executable, "-m", "trtmon", "check"]


@dataclass
class Checked:
    code: int
    out: str
    err: str
    report: dict | None

    @property
    def words(self):
        """The output without its line breaks."""
        return " ".join(self.out.split())

    @property
    def rows(self):
        return {row["family"]: row for row in self.report["matrix"]["rows"]}

    @property
    def states(self):
        return {
            each["gate"]: each["state"] for each in self.report["gates"] + self.report["operational_gates"]
        }


def check(tmp_path, *command, version=None, options=(), **variables):
    report = tmp_path / "report.json"
    report.unlink(missing_ok=True)
    done = subprocess.run(
        [*CHECK, "--report", report, *options, "--", *command],
        env=os.environ | (tensorrt.environment(version) if version else {}) | variables,
        capture_output=True,
        text=True,
        timeout=200,
    )
    data = json.loads(report.read_text()) if report.exists() else None
    return Checked(done.returncode, done.stdout, done.stderr, data)


def check_program(tmp_path, version, name, *arguments, **variables):
    return check(tmp_path, sys.executable, HERE / name, *arguments, version=version, **variables)
