import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

for name in [name for name in os.environ if name.startswith("TRTMON_")]:
    del os.environ[name]


@pytest.fixture
def channel():
    """A private directory for segments, in memory like the real one."""
    parent = Path(tempfile.mkdtemp(prefix="trtmon-test-", dir="/dev/shm"))
    (parent / "channel").mkdir()
    yield parent / "channel"
    shutil.rmtree(parent)
