"""Runs the benchmarks one after another. Keep the machine otherwise idle.

python -m benchmarks              all but the soak
python -m benchmarks soak calls   just these
"""

import subprocess
import sys

USUAL = ("calls", "startup", "sampler", "scrape", "daemon_load", "commands", "leaks")

for name in sys.argv[1:] or USUAL:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
