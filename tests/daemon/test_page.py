import re
import time
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from benchmarks.fleet import fleet
from tests.cli.commands import NASTY_SHOWN, misbehave
from tests.daemon.parts import FileWorker, Process
from tests.daemons import Daemon
from tests.support import eventually, program
from trtmon.channel import events
from trtmon.gates import COLUMNS

# The lowest contrast between any text and what lies behind it, by the WCAG formula.
_LOWEST_CONTRAST = """() => {
  const parts = colour => colour.match(/[\\d.]+/g).map(Number);
  const linear = v => (v /= 255) <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4;
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const ground = e => parts(getComputedStyle(e).backgroundColor);
  const behind = e => ground(e)[3] === 0 ? behind(e.parentElement) : ground(e);
  return Math.min(...[...document.body.querySelectorAll("*")]
    .filter(e => [...e.childNodes].some(node => node.nodeType === 3 && node.data.trim()))
    .map(e => light(parts(getComputedStyle(e).color)) / light(behind(e)))
    .map(ratio => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """It fails the test if the page logs an error, opens a dialog or asks for anything but itself."""
    surprises = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", lambda message: surprises.append(message.text))
        page.on("dialog", lambda dialog: surprises.append(dialog.message))
        page.on("request", lambda request: request.is_navigation_request() or surprises.append(request.url))
        yield page
    assert surprises == []


@pytest.fixture
def troubled(channel):
    """A daemon with a stuck worker, one that frees twice, one that is well, and a file that is no segment."""
    well, stuck, careless = (FileWorker(channel, name) for name in ("a-well", "b-stuck", "c-careless"))
    well.figures("torch", "GPU-1", used=3 << 30, reserved=4 << 30)
    well.figures("torch_graphs", "GPU-1", reserved=1 << 30)
    stuck.enter("cuda", "torch", "synchronize", time.monotonic() - 100)
    careless.evidence("gpu_allocator", "Pool", events.REGISTERED, where="app.py:1", detail="IGpuAllocator")
    careless.evidence("gpu_allocator", "Pool", events.DOUBLE_FREE, "deallocate", "app.py:9")
    careless.flush(), stuck.flush(), well.calls(4, seconds=0.012)
    (channel / "junk.seg").write_bytes(b"junk")
    with Daemon(channel, stale_after="1h") as daemon:
        eventually(lambda: daemon.status()["rejected"])
        yield daemon


def test_what_is_wrong_comes_first_with_its_remedy(page, troubled):
    page.goto(troubled.url + "/?paused")
    assert page.title().startswith("2 of 3 workers failing")
    assert page.locator("article b").all_inner_texts() == ["stuck_call", "closure", "rejected"]
    assert re.search(
        "b-stuck/0.*torch.synchronize.*Xid", page.locator("article").first.inner_text(), re.DOTALL
    )
    assert page.locator("#workers tbody th").all_inner_texts() == ["b-stuck/0", "c-careless/0", "a-well/0"]
    assert "stuck for" in page.inner_text("#in-flight")


def test_the_matrix_tells_states_by_mark_as_well_as_by_colour(page, troubled):
    page.goto(troubled.url + "/?paused&workload=c-careless")
    assert page.locator("#closure .mark").count() == 5 * len(COLUMNS)
    cells = page.locator("#closure tr.used .mark").evaluate_all(
        "cells => cells.map(c => [c.title, c.textContent, getComputedStyle(c).backgroundColor])"
    )
    (workload,) = (each for each in troubled.status()["workloads"] if each["name"] == "c-careless")
    columns = workload["matrix"]["rows"][0]["columns"]
    marks = {"ready": "✓", "blocked": "✕", "unknown": "?"}
    assert [mark for _, mark, _ in cells] == [marks[state] for state in columns.values()]
    assert len({colour for *_, colour in cells}) == len({(mark, colour) for _, mark, colour in cells}) == 3
    assert any(
        title.startswith("create_destroy_symmetric: blocked") and "app.py:9" in title for title, *_ in cells
    )


def test_a_workers_name_leads_to_its_plots_and_calls(page, troubled):
    page.goto(troubled.url + "/?paused")
    page.click("#workers >> text=a-well/0")
    page.click("text=pause")
    page.wait_for_url(re.compile("paused"))
    assert "1 worker, no gate fails" in page.inner_text("h1")
    assert page.locator("figcaption b").all_inner_texts() == ["3.0 GiB", "?"]
    assert page.locator("figure path").first.evaluate("path => path.getTotalLength()") > 50
    assert re.search(r"infer\tspan.*\t1\d.\d ms", page.inner_text(".worker table"))


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_all_text_is_readable_in_light_and_dark_and_on_a_phone(page, troubled, scheme, is_dark):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 360, "height": 700})
    for query in ("", "&workload=c-careless", "&workload=a-well"):
        page.goto(f"{troubled.url}/?paused{query}")
        assert page.evaluate(_LOWEST_CONTRAST) >= 4.5
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == is_dark


def test_markup_and_escapes_in_names_stay_text(page, daemon, channel):
    with Process(channel) as worker:
        misbehave(worker)
        eventually(lambda: any(w["failing"] and w["memory"] for w in daemon.status()["workers"]))
        page.goto(daemon.url)
        page.click("#workers a")  # so the name survives a link too
        page.click("text=pause")
        page.wait_for_url(re.compile("paused"))
    assert page.locator("img, script").count() == 0
    for place in ("h1", "article", "#workers", "#in-flight", "#closure", ".plots", ".worker table"):
        assert NASTY_SHOWN in page.locator(place).first.text_content(), place
    assert not re.search("[\x1b\x07\x9b\u202e]", page.content())


def test_the_page_follows_the_daemon_by_itself(page, daemon, channel):
    page.goto(daemon.url)
    assert "trtmon doctor" in page.inner_text("main")
    _worker = FileWorker(channel, "newcomer")
    assert page.wait_for_selector("#workers a").inner_text() == "newcomer/0"


def test_the_policy_allows_no_script_and_nothing_from_outside(daemon):
    policy = daemon.get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert not re.search(r"script|unsafe|self|\*|http", re.sub("sha256-[^']*", "", policy))


def test_a_daemon_that_is_never_asked_for_the_page_does_not_load_jinja(daemon):
    def is_loaded():
        return "markupsafe" in Path(f"/proc/{daemon.process.pid}/maps").read_text()

    daemon.metrics(), daemon.status()
    assert not is_loaded()
    assert daemon.get("/").code == 200
    assert is_loaded()


def test_with_1024_workers_the_page_stays_small_and_a_crowd_hides_no_failure():
    with fleet(1023) as (directory, _):
        odd = FileWorker(Path(directory), "odd-one")
        odd.enter("cuda", "torch", "synchronize", time.monotonic() - 100)
        odd.flush()
        # Each of the fleet has a call in flight, so all fail.
        with Daemon(directory, interval="1s", stuck_after="1us", log_level="error") as daemon:
            text = eventually(lambda: "1,024 of 1,024" in (text := daemon.get("/").body.decode()) and text)
            last = daemon.get("/?workload=detector&worker=1022").body.decode()
    assert len(text) < 250_000
    assert "detector/0, 1, 2, 3 and 1,019 more" in text
    assert re.search(r'<h2><a href="[^"]*">odd-one/0', text)
    assert re.search(r'<h2><a href="[^"]*">detector/1022', last)
