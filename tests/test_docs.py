"""The manual's examples run, its links lead somewhere, and its tables agree with the code."""

import re
import subprocess

import pytest

from tests.applications import calls, run
from tests.daemons import Daemon
from tests.rig.tensorrt import VERSIONS
from tests.support import ROOT
from trtmon.channel.interfaces import ENTRY_POINTS, INTERFACES, REASONS
from trtmon.channel.layout import MAX_RECORDS, Kind

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.mark.parametrize(
    ("page", "number", "method"),
    [
        ("README.md", 0, "infer"),
        ("docs/instrumenting.md", 0, "infer"),
        ("docs/instrumenting.md", 1, "log"),
    ],
)
def test_an_example_runs_and_is_counted(channel, page, number, method):
    app = run(channel, examples(page, "python")[number], tensorrt=VERSIONS[-1], launcher=[])
    assert calls(app.worker(), method).finished == 1


def test_the_producer_in_c_is_a_worker_like_any_other(channel, tmp_path):
    (source,) = examples("docs/segment-format.md", "c")
    command = ["cc", "-Wall", "-Werror", "-O2", "-xc", "-", "-o", tmp_path / "producer", "-lm"]
    subprocess.run(command, input=source, text=True, check=True)
    subprocess.run([tmp_path / "producer"], env={"TRTMON_DIR": str(channel)}, check=True)
    with Daemon(channel) as daemon:
        scrape = daemon.wait_for("trtmon_worker_exits_total", 1, workload="native", reason="clean")
    assert scrape.value("trtmon_calls_total", family="span", method="infer") == 3
    assert scrape.value("trtmon_call_duration_seconds_bucket", le="0.00476") == 0


def test_the_specification_lists_each_kind_of_record_with_its_limit():
    page = (ROOT / "docs/segment-format.md").read_text()
    rows = re.findall(r"^\| (\d) \| (\w+) \|.*\|.*\| ([\d,]+) \|$", page, re.M)
    assert {int(kind): int(most.replace(",", "")) for kind, _, most in rows} == MAX_RECORDS
    assert all(getattr(Kind, name.upper()) == int(kind) for kind, name, _ in rows)


def test_each_counted_method_is_listed_under_its_family():
    page = (ROOT / "docs/instrumenting.md").read_text()
    listed = {
        row[0]: set(row[1:])
        for row in (re.findall(r"`(\w+)`", line) for line in page.splitlines() if line.startswith("| `"))
        if row
    }
    assert ENTRY_POINTS.keys() <= listed["tensorrt"]
    for interface in INTERFACES:
        for method in interface.methods:
            reasons = REASONS[method.contract] if interface.family != "gpu_async_allocator" else ()
            assert {method.name, *reasons} <= listed[interface.family]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}
