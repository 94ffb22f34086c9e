from cuda.bindings import driver

from tests.rig import cuda, cuda_app, cuda_control
from tests.rig.cuda_app import GIB, MIB, check
from tests.worker.memory.child import on_stand_ins
from tests.worker.memory.probe import Probe
from trtmon.worker.memory import Reading, add_source

GPU = cuda.uuid(0)


def beyond_the_context(probe, gpu=GPU):
    return probe.sample().figures("unattributed", gpu)["used"] - cuda.CONTEXT_BYTES


@on_stand_ins()
def test_only_what_no_pool_explains_is_unattributed():
    stream, probe = cuda_app.start(), Probe()
    cuda_app.replay(cuda_app.allocating_graph(stream, 8 * MIB)[0], stream)
    check(driver.cuMemFreeAsync(check(driver.cuMemAllocAsync(16 * MIB, stream)), stream))
    assert beyond_the_context(probe) == 0
    check(driver.cuMemAlloc(32 * MIB))
    assert beyond_the_context(probe) == 32 * MIB
    add_source("mine", lambda: Reading(device=0, used=MIB, reserved=30 * MIB))
    assert beyond_the_context(probe) == 2 * MIB


@on_stand_ins()
def test_bytes_that_two_layers_report_are_subtracted_once():
    cuda_app.start()
    check(driver.cuMemAlloc(GIB))
    add_source("torch", lambda: Reading(device=0, reserved=GIB))
    add_source("torch_graphs", lambda: Reading(device=0, reserved=GIB))
    add_source("allocators", lambda: Reading(used=GIB))
    add_source("tensorrt", lambda: Reading(device=0, used=GIB))
    add_source("pinned", lambda: Reading(used=GIB))
    assert beyond_the_context(Probe()) == 0


@on_stand_ins(gpus=2)
def test_the_ledgers_explain_bytes_only_where_their_gpu_is_certain():
    cuda_app.start()
    check(driver.cuMemAlloc(MIB))
    add_source("allocators", lambda: Reading(used=MIB))
    probe = Probe()
    assert beyond_the_context(probe) == 0
    cuda_app.start(1)
    assert (beyond_the_context(probe), beyond_the_context(probe, cuda.uuid(1))) == (MIB, 0)


@on_stand_ins()
def test_a_pool_that_stops_answering_does_not_turn_into_unattributed_bytes():
    add_source("never_worked", lambda: 1 / 0)
    check(driver.cuMemAllocAsync(GIB, cuda_app.start()))
    probe = Probe()
    assert beyond_the_context(probe) == 0
    cuda_control.fail("cuMemPoolGetAttribute", 999)
    assert (probe.sample().status("unattributed"), probe.gpus("unattributed")) == ("error: needs pool", set())


@on_stand_ins()
def test_pools_that_exceed_the_process_give_no_figure():
    cuda_app.start()
    add_source("mine", lambda: Reading(device=0, used=GIB))
    probe = Probe().sample()
    assert probe.status("unattributed").startswith("unsupported")
    assert not probe.gpus("unattributed")
