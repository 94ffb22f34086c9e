"""Puts a child process on the stand-in libcuda. Inside the child, `cuda_control` steers it."""

import os
from pathlib import Path

from tests.rig import nvml
from tests.rig.build import shared_library
from tests.support import ROOT

CAPACITY = 16 << 30  # of each GPU
CONTEXT_BYTES = 300 << 20


def library() -> Path:
    # Without -Bsymbolic, a definition that the process loaded earlier could replace one of ours.
    return shared_library(Path(__file__).with_name("libcuda.c"), "libcuda.so.1", "-ldl", "-Wl,-Bsymbolic")


def uuid(gpu: int = 0, *, mig: bool = False) -> str:
    """The UUID of a stand-in GPU, or of its one MIG instance."""
    kind, byte = ("MIG", 0xB0 + gpu) if mig else ("GPU", 0xA0 + gpu)
    return "-".join([kind, *(f"{byte:x}" * length for length in (4, 2, 2, 2, 6))])


def environment(
    base=os.environ, *, gpus: int = 1, machine: Path | None = None, mig: bool = False, with_nvml: bool = True
) -> dict[str, str]:
    """The variables to add to `base`. Its search paths are kept, after ours.

    Processes that are given the same `machine` file share their GPUs, and see each other in NVML.
    """

    def search_path(name, *first):
        return os.pathsep.join(filter(None, [*map(str, first), base.get(name)]))

    libraries = [library(), nvml.library()] if with_nvml else [library()]
    return {
        "LD_LIBRARY_PATH": search_path("LD_LIBRARY_PATH", *(path.parent for path in libraries)),
        "PYTHONPATH": search_path("PYTHONPATH", ROOT),
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(gpus))),
        "STANDIN_GPUS": str(gpus),
        "STANDIN_MIG": str(int(mig)),
        **({"STANDIN_MACHINE": str(machine)} if machine else {}),
    }
