import shutil
from pathlib import Path

import pytest

from tests.worker.memory.child import in_child
from tests.worker.memory.probe import Probe
from trtmon.worker.memory import Unavailable
from trtmon.worker.memory.sources.container import Container

MIB = 1 << 20
V1_UNLIMITED = 9223372036854771712


@in_child()
def test_host_follows_the_memory_that_the_process_touches():
    probe = Probe()
    before = probe.sample().sample().figures("host")["used"]
    held = b"x" * (64 * MIB)
    assert probe.sample().figures("host")["used"] - before == pytest.approx(len(held), abs=8 * MIB)


def test_system_is_the_machines_memory_and_this_machines_cgroup_can_be_read():
    probe = Probe().sample()
    total = int(Path("/proc/meminfo").read_text().split()[1]) * 1024
    assert 0 < probe.figures("system")["used"] < probe.figures("system")["limit"] == total
    assert probe.status("container") in ("ok", "idle: no memory cgroup")


class Machine:
    """The files that the kernel shows, in a temporary folder."""

    def __init__(self, folder, version, path, root="/"):
        self.proc, self.mount, self.version = folder, folder / "sys fs", version
        self.move_to(path)
        mount = str(self.mount).replace(" ", r"\040")
        memory = "cgroup2 cgroup2 rw,nsdelegate" if version == 2 else "cgroup cgroup rw,cpuset,memory"
        (folder / "mountinfo").write_text(
            "25 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
            "30 25 0:26 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
            f"31 25 0:27 {root} {mount} rw,nosuid shared:9 - {memory}\n"
        )

    def move_to(self, path):
        lines = f"0::{path}\n" if self.version == 2 else f"5:cpu:/\n4:cpuset,memory:{path}\n0::/\n"
        (self.proc / "cgroup").write_text(lines)

    def cgroup(self, path, usage, cache=0, limit=None):
        (folder := self.mount / path).mkdir(parents=True, exist_ok=True)
        if self.version == 2:
            files = {"current": usage, "max": limit or "max", "stat": f"active_file 1\ninactive_file {cache}"}
        else:
            stat = f"inactive_file 1\ntotal_inactive_file {cache}"
            files = {"usage_in_bytes": usage, "limit_in_bytes": limit or V1_UNLIMITED, "stat": stat}
        for name, text in files.items():
            (folder / f"memory.{name}").write_text(f"{text}\n")

    def source(self):
        return Container(str(self.proc))


both_versions = pytest.mark.parametrize("version", [1, 2])


@both_versions
@pytest.mark.parametrize("path", ["/", "/docker/abc"], ids=["cgroup namespace", "bind mount"])
def test_a_containers_working_set_leaves_out_reclaimable_cache(tmp_path, version, path):
    machine = Machine(tmp_path, version, path, root=path)
    machine.cgroup(".", usage=900, cache=200, limit=1000)
    read = machine.source()
    assert read().figures == {"used": 700, "limit": 1000}
    machine.cgroup(".", usage=100, cache=200, limit=2000)  # resized in place; the counters lag each other
    assert read().figures == {"used": 0, "limit": 2000}


@both_versions
@pytest.mark.parametrize(
    ("outer", "inner", "figures"),
    [
        (None, None, {"used": 100}),
        (1000, None, {"used": 800, "limit": 1000}),
        (1000, 2000, {"used": 800, "limit": 1000}),
        (1000, 500, {"used": 100, "limit": 500}),
    ],
)
def test_the_tightest_limit_is_reported_with_the_usage_that_it_bounds(
    tmp_path, version, outer, inner, figures
):
    machine = Machine(tmp_path, version, "/gpu.slice/a:b.service")
    machine.cgroup("gpu.slice", usage=800, limit=outer)
    machine.cgroup("gpu.slice/a:b.service", usage=100, limit=inner)
    assert machine.source()().figures == figures


@both_versions
def test_a_process_is_followed_when_its_cgroup_is_replaced(tmp_path, version):
    machine = Machine(tmp_path, version, "/old")
    machine.cgroup("old", usage=1), machine.cgroup("new", usage=2)
    read = machine.source()
    assert read().figures == {"used": 1}
    machine.move_to("/new")
    shutil.rmtree(machine.mount / "old")
    assert read().figures == {"used": 2}


@pytest.mark.parametrize(("path", "root"), [("/", "/"), ("/other", "/mine"), ("/../other", "/")])
def test_a_cgroup_that_is_not_visible_is_not_mistaken_for_another(tmp_path, path, root):
    machine = Machine(tmp_path, 2, path, root)
    machine.cgroup("other", usage=1)
    with pytest.raises(Unavailable, match="idle"):
        machine.source()()


def test_a_kernel_without_cgroups_is_no_error(tmp_path):
    with pytest.raises(Unavailable, match="idle"):
        Container(str(tmp_path))()
