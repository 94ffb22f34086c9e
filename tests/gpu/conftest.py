"""These tests need a real GPU. They skip without one, in CI too."""

import subprocess
import sys

import pytest

_FIND_A_DEVICE = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)"


@pytest.fixture(scope="package", autouse=True)
def gpu():
    # In a child: once pytest's own process has initialised CUDA, what it forks cannot.
    if subprocess.run([sys.executable, "-c", _FIND_A_DEVICE], capture_output=True).returncode:
        pytest.skip("there is no CUDA device")
