"""The stand-in libnvidia-ml. `tests.rig.cuda.environment()` includes it, as a driver package does."""

from pathlib import Path

from tests.rig.build import shared_library


def library() -> Path:
    return shared_library(Path(__file__).with_name("libnvidia-ml.c"), "libnvidia-ml.so.1", "-ldl")
