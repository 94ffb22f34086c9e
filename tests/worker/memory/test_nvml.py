"""The process's and the device's figures, through the real nvidia-ml-py."""

import sys

import pynvml
import pytest
from cuda.bindings import driver

from tests.rig import cuda, cuda_app, cuda_control
from tests.rig.cuda_app import GIB, check
from tests.worker.memory.child import monitored, on_stand_ins, program, published, snapshots
from tests.worker.memory.probe import Probe

GPU = cuda.uuid(0)


def test_two_workers_on_one_gpu_each_publish_their_own_bytes_and_the_same_total(channel, tmp_path):
    def holding(size):
        code = f"""
            import sys
            from tests.rig.cuda_app import *
            start()
            check(driver.cuMemAlloc({size - cuda.CONTEXT_BYTES}))
            sys.stdin.read()
        """
        return monitored(program(code), channel, cuda.environment(machine=tmp_path / "gpus"))

    def sees(own):
        keys = ("process", GPU, "used"), ("device", GPU, "used"), ("device", GPU, "limit")
        return lambda worker: [*map(worker.figures.get, keys)] == [own, 4 * GIB, cuda.CAPACITY]

    with holding(GIB), holding(3 * GIB):
        assert published(channel, sees(GIB)).worker_id != published(channel, sees(3 * GIB)).worker_id
    assert len(snapshots(channel)) == 2


@on_stand_ins()
def test_when_nvml_starts_to_fail_its_figures_vanish_and_the_rest_carries_on():
    stream, probe = cuda_app.start(), Probe().sample()
    cuda_control.fail_nvml(pynvml.NVML_ERROR_UNKNOWN)
    check(driver.cuMemAllocAsync(GIB, stream))
    for _ in range(2):
        probe.sample()
        assert probe.status("process") == probe.status("device") == "error: NVML_ERROR_UNKNOWN"
        assert probe.status("unattributed") == "error: needs process"
        assert not probe.gpus("process") | probe.gpus("device") | probe.gpus("unattributed")
        assert probe.figures("pool", GPU)["used"] == GIB
    cuda_control.fail_nvml(0)
    assert probe.sample().figures("process", GPU) == {"used": cuda.CONTEXT_BYTES + GIB}


@on_stand_ins()
def test_nvml_that_fails_at_first_is_tried_again():
    cuda_app.start()
    cuda_control.fail_nvml(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, "nvmlInit")
    probe = Probe().sample()
    assert probe.status("device") == "error: NVML_ERROR_LIB_RM_VERSION_MISMATCH"
    cuda_control.fail_nvml(0)
    assert probe.sample().status("device") == "ok"


@pytest.mark.parametrize("quirk", ["host_pids", "no_bytes"])
@on_stand_ins()
def test_a_process_that_nvml_cannot_size_is_unknown_and_not_zero(quirk):
    cuda_app.start()
    cuda_control.nvml_reports(**{quirk: True})
    probe = Probe().sample()
    assert probe.status("process").startswith("unsupported: NVML")
    assert probe.status("unattributed") == "unsupported: needs process"
    assert (probe.gpus("process"), probe.gpus("device")) == (set(), {GPU})


@on_stand_ins()
def test_a_gpu_with_no_total_still_gives_the_processs_bytes():
    cuda_app.start()
    cuda_control.fail_nvml(pynvml.NVML_ERROR_NOT_SUPPORTED, "nvmlDeviceGetMemoryInfo")
    probe = Probe().sample()
    assert (probe.status("device"), probe.status("process")) == (
        "unsupported: NVML_ERROR_NOT_SUPPORTED",
        "ok",
    )


@on_stand_ins(mig=True)
def test_a_mig_instance_is_read_through_its_own_handle():
    cuda_app.start()
    probe = Probe().sample()
    assert probe.gpus("graph") == probe.gpus("process") == probe.gpus("device") == {cuda.uuid(0, mig=True)}


@on_stand_ins()
def test_the_applications_own_use_of_nvml_and_ours_survive_each_other():
    cuda_app.start()
    pynvml.nvmlInit()
    probe = Probe().sample()
    assert pynvml.nvmlDeviceGetCount() == 1
    pynvml.nvmlShutdown()
    assert probe.sample().status("process") == "ok"
    pynvml.nvmlShutdown()  # one too many
    assert probe.sample().sample().status("process") == "ok"


@on_stand_ins()
def test_a_missing_package_is_named():
    sys.modules["pynvml"] = None
    cuda_app.start()
    probe = Probe().sample()
    assert (probe.status("device"), probe.status("graph")) == ("missing: nvidia-ml-py", "ok")


@on_stand_ins()
def test_a_missing_library_is_named():
    def absent(name):
        raise OSError(name)

    pynvml.CDLL = absent  # a machine with a GPU has the real one on its default path
    cuda_app.start()
    assert Probe().sample().status("device") == "missing: NVML_ERROR_LIBRARY_NOT_FOUND"
