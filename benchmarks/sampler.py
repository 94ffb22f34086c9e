"""How long one pass over the memory sources holds the GIL, on the stand-in driver and NVML.

    python -m benchmarks.sampler

A real sampler sleeps between passes and so wakes to cold caches: both cases are shown. `gil_clock.c` can
tell held from released only in a Python that links libpython dynamically. In any other, "held" is the whole
pass, which is an upper bound, and there are 0 releases.
"""

import ctypes
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.rig import cuda
from tests.rig.build import shared_library

PASSES = 100
PAUSES = (0, 0.05)
ROW = "{:>4} {:>9} {:>9} {:>9} {:>13} {:>9}"


def measure(gpus):
    from tests.rig import cuda_app, cuda_control
    from trtmon.channel.writer import Segment
    from trtmon.worker.memory import Memory

    released = ctypes.c_double.in_dll(ctypes.pythonapi, "released_seconds")
    releases = ctypes.c_long.in_dll(ctypes.pythonapi, "releases")
    for gpu in range(gpus):
        cuda_app.start(gpu)
    memory = Memory(Segment())
    memory.sample()
    for pause in PAUSES:
        passes = []
        for n in range(PASSES):
            for gpu in range(gpus):  # figures that stay the same would not be written again
                cuda_control.set_graph_memory(n, n, n, n, gpu)
            time.sleep(pause)
            released.value = releases.value = 0
            start = time.perf_counter()
            memory.sample()
            took = time.perf_counter() - start
            passes.append((took * 1e6, (took - released.value) * 1e6, releases.value))
        whole, held, count = (round(statistics.median(column)) for column in zip(*passes, strict=True))
        print(ROW.format(gpus, f"{pause * 1000:g} ms", whole, held, held // gpus if gpus else "", count))


def main():
    clock = shared_library(Path(__file__).with_name("gil_clock.c"), "gil_clock.so", "-ldl")
    print(f"Medians of {PASSES} passes, in microseconds. With no GPU, only the host's sources are read.")
    print(ROW.format("GPUs", "asleep", "whole", "held", "held per GPU", "releases"), flush=True)
    for gpus in (0, 1, 2, 8):
        variables = os.environ | cuda.environment(gpus=gpus) | {"LD_PRELOAD": str(clock)}
        code = f"from benchmarks.sampler import measure; measure({gpus})"
        subprocess.run([sys.executable, "-c", code], env=variables, check=True)


if __name__ == "__main__":
    main()
