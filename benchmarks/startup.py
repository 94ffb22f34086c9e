"""Time and memory that `import trtmon` and `attach()` add to a fresh interpreter, before CUDA is up.

    python -m benchmarks.startup

The interpreter runs with `-S`, so that nothing is imported already. Memory is read after the first sample.
"""

import os
import statistics
import subprocess
import sys
import tempfile

RUNS = 15
PROGRAM = """
import os, time
def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
before, start = resident(), time.perf_counter()
import trtmon
trtmon.attach()
took = time.perf_counter() - start
time.sleep(0.2)
print(took, resident() - before)
"""


def main():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        # Compiled modules, as after `pip install`, whatever the environment says about writing them.
        variables = os.environ | {"TRTMON_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-S", "-X", f"pycache_prefix={folder}/compiled", "-c", PROGRAM]
        runs = [subprocess.check_output(command, env=variables).split() for _ in range(RUNS)]
    seconds, size = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    print(f"import and attach: {seconds * 1e3:.1f} ms, {size / 2**20:.2f} MiB (median of {RUNS})")


if __name__ == "__main__":
    main()
