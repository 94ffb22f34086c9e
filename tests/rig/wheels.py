"""NVIDIA's real TensorRT wheels, each in its own folder under `.cache`.

`python -m tests.rig.wheels` installs all that exist for the running Python. Tests never download:
`folder(name)` skips the test (in CI, fails it) when the wheel is missing.

`VERSIONS` lists the releases of TensorRT proper that exist for this Python, oldest first.
"""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.rig.build import once
from tests.support import CACHE, need


class Wheel(NamedTuple):
    release: str
    projects: tuple[str, ...]
    last_python: tuple[int, int] = (3, 13)


WHEELS = {
    "8.6": Wheel("8.6.1", ("tensorrt-bindings",), (3, 11)),
    "10.3": Wheel("10.3.0", ("tensorrt-cu12-bindings",), (3, 12)),
    "10.16": Wheel("10.16.1.11", ("tensorrt-cu13-bindings",)),
    "11.1": Wheel("11.1.0.106", ("tensorrt-cu13-bindings",)),
    "11.4": Wheel("11.4.0.106", ("tensorrt-cu13-bindings",)),
    "lean": Wheel("11.4.0.106", ("tensorrt-lean-cu13-bindings",)),
    "dispatch": Wheel("11.4.0.106", ("tensorrt-dispatch-cu13-bindings",)),
    "rtx": Wheel("1.7.1.116", ("tensorrt-rtx-cu13-bindings", "tensorrt-rtx-cu13-libs")),
}
AVAILABLE = [name for name, wheel in WHEELS.items() if sys.version_info[:2] <= wheel.last_python]
VERSIONS = [name for name in AVAILABLE if name[0].isdigit()]


def folder(name: str) -> Path:
    """Where the wheel is installed, for PYTHONPATH."""
    need(_target(name).exists(), f"TensorRT {name} is not installed: run `python -m tests.rig.wheels`")
    return _target(name)


def install(name: str) -> Path:
    wheel = WHEELS[name]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
    pins = [f"{project}=={wheel.release}" for project in wheel.projects]
    return once(_target(name), lambda target: subprocess.run([*pip, "--target", target, *pins], check=True))


def _target(name):
    return CACHE / "wheels" / sys.implementation.cache_tag / f"{name}-{WHEELS[name].release}"


if __name__ == "__main__":
    for name in AVAILABLE:
        install(name)
