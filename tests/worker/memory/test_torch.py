"""PyTorch's CPU build is all real down to its CUDA extension, whose two functions are supplied here."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

from tests.rig import cuda, cuda_app
from tests.worker.memory.child import on_stand_ins
from tests.worker.memory.probe import Probe

pytestmark = pytest.mark.torch
GPU = cuda.uuid(0)


def documented_statistics(torch):
    """The allocator's nested answer: each key that `memory_stats` documents, with a value of its own."""

    def tree():
        return defaultdict(tree)

    def fill(node, parts):
        for name in parts[0].strip("{}").split(","):
            if parts[1:]:
                fill(node[name], parts[1:])
            else:
                node[name] = next(values)

    stats, values = tree(), iter(range(1000, 9000))
    for key in re.findall(r'- ``"(.+?)"``', torch.cuda.memory_stats.__doc__):
        fill(stats, key.split("."))
    assert stats.pop("reserved_bytes_by_private_pools")
    stats["reserved_bytes_by_private_pools"] = pools = {(0, 1): tree(), (2, 0): tree()}
    for pool in pools.values():
        fill(pool, ["all,large_pool,small_pool", "current,peak,allocated,freed"])
    return stats


@on_stand_ins()
def test_figures_equal_those_of_pytorchs_own_functions():
    import torch

    cuda_app.start()
    probe = Probe()
    assert probe.sample().status("torch") == "idle"
    assert not torch.cuda.is_initialized()

    stubs = Path(torch.__file__).with_name("_C").joinpath("__init__.pyi").read_text()
    assert "def _cuda_memoryStats(" in stubs
    assert "def _cuda_getAllocatorBackend(" in stubs
    stats, asked = documented_statistics(torch), []
    torch._C._cuda_memoryStats = lambda device: asked.append(device) or stats
    torch._C._cuda_getAllocatorBackend = lambda: "native"
    torch.cuda._initialized = True
    probe.sample()
    assert asked == [0]
    flat = torch.cuda.memory_stats(0)
    assert probe.figures("torch", GPU) == {
        "used": torch.cuda.memory_allocated(0),
        "used_high": torch.cuda.max_memory_allocated(0),
        "reserved": torch.cuda.memory_reserved(0),
        "reserved_high": torch.cuda.max_memory_reserved(0),
        "retries": flat["num_alloc_retries"],
        "ooms": flat["num_ooms"],
    }
    private = sum(flat[f"reserved_bytes_by_private_pools.{pool}.all.current"] for pool in ("0_1", "2_0"))
    assert probe.figures("torch_graphs", GPU) == {"reserved": private}
    assert probe.figures("unattributed", GPU) == {"used": cuda.CONTEXT_BYTES - torch.cuda.memory_reserved(0)}

    del stats["reserved_bytes_by_private_pools"]  # as in earlier releases
    assert probe.sample().status("torch_graphs").startswith("unsupported")
    assert (probe.status("torch"), probe.gpus("torch_graphs")) == ("ok", set())

    asked.clear()
    torch._C._cuda_getAllocatorBackend = lambda: "cudaMallocAsync"
    assert probe.sample().status("torch") == "unsupported: PyTorch's allocator is cudaMallocAsync"
    assert (asked, probe.gpus("torch")) == ([], set())
