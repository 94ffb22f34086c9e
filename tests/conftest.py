import os
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import need

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

for name in [name for name in os.environ if name.startswith("TRTMON_")]:
    del os.environ[name]


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch"):
        need(find_spec("torch"), "PyTorch is not installed: make .venv/.has-test-torch")


@pytest.fixture
def channel():
    """A private directory for segments, in memory like the real one."""
    parent = Path(tempfile.mkdtemp(prefix="trtmon-test-", dir="/dev/shm"))
    (parent / "channel").mkdir()
    yield parent / "channel"
    shutil.rmtree(parent)
