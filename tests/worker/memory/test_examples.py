"""Runs what is meant for a GPU as far as the stand-ins go, so that it does not rot."""

import os
import subprocess
import sys

import pytest

from tests.rig import cuda, tensorrt
from tests.support import ROOT
from tests.worker.memory.child import monitored, snapshots


def run_gpu_suite(variables, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/gpu", *arguments]
    done = subprocess.run(command, env=os.environ | variables, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout.splitlines()[-1]


def test_the_gpu_suite_passes_on_the_stand_ins_but_for_what_needs_real_kernels():
    summary = run_gpu_suite(cuda.environment(), "-k", "not (kernel or pytorch or tensorrt)")
    assert "passed" in summary
    assert "skipped" not in summary


def test_the_gpu_suite_skips_where_there_is_no_device_even_in_ci():
    summary = run_gpu_suite(cuda.environment(gpus=0) | {"CI": "true"})
    assert "skipped" in summary
    assert "passed" not in summary


@pytest.mark.parametrize("version", [version for version in tensorrt.VERSIONS if version != "8.6"])
def test_the_tensorrt_example_serves_a_plan_on_the_real_bindings(version, channel, tmp_path):
    plan = tmp_path / "model.plan"
    tensorrt.run(version, f"import standin; open({str(plan)!r}, 'wb').write(standin.plan())")
    arguments = ["examples/tensorrt_worker.py", plan, "--requests=3", "--pause=0", "--leak"]
    with monitored(arguments, channel, tensorrt.environment(version)):
        pass
    (worker,) = snapshots(channel)
    counts = {calls.method: calls.finished for calls in worker.calls}
    assert (
        counts["execute_async_v3"] == counts["cuStreamSynchronize"] == counts["create_execution_context"] == 3
    )
    assert counts["allocate"] == counts["deallocate"] > 3
    assert not worker.failing


def test_the_tensorrt_examples_network_builds_on_the_real_rtx_core():
    code = f"""
        import runpy, sys, tensorrt_rtx
        sys.modules["tensorrt"] = tensorrt_rtx
        example = runpy.run_path({str(ROOT / "examples/tensorrt_worker.py")!r})
        print(example["build"](example["Logger"]()).nbytes)
    """
    assert int(tensorrt.run("rtx", code).stdout) > 256 * 256 * 2
