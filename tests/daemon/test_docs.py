"""The pages on the daemon, its metrics and its settings say what the code does."""

import re

from tests.daemon.parts import Stepped
from tests.support import ROOT
from trtmon.channel.interfaces import CALLBACK_FAMILIES
from trtmon.daemon.api import Api
from trtmon.daemon.families import FAMILIES
from trtmon.daemon.intake import REASONS
from trtmon.daemon.settings import Settings, load_settings, spelt
from trtmon.daemon.status import Status
from trtmon.daemon.watched import SOURCE_STATUSES


def page(name):
    return (ROOT / "docs" / name).read_text()


def rows(name, *headings):
    """The table rows under these headings, or on the whole page, by the code in their first cell."""
    sections = re.split(r"^#+ ", page(name), flags=re.MULTILINE)
    text = "".join(section for section in sections if not headings or section.split("\n")[0] in headings)
    found = re.findall(r"^\| `([^`]+)` \|(.*)\|$", text, re.MULTILINE)
    return {first: [cell.strip() for cell in rest.split("|")] for first, rest in found}


def test_every_metric_is_listed_with_its_type_labels_and_help():
    listed = {name: cells for name, cells in rows("metrics.md").items() if len(cells) == 3}
    assert listed == {name: [f.type, ", ".join(f.labels), f.help] for name, f in FAMILIES.items()}
    assert {*REASONS, *SOURCE_STATUSES, *CALLBACK_FAMILIES} <= set(re.findall(r"`(\w+)`", page("metrics.md")))


def test_every_setting_is_listed_with_its_default():
    listed, defaults = rows("settings.md", "The daemon", "Thresholds"), load_settings({})
    assert listed.keys() == Settings.flags().keys()
    assert [
        name for name in listed if f"`{spelt(name, getattr(defaults, name))}`" not in listed[name][0]
    ] == []


def test_the_example_config_file_does_what_the_page_says(tmp_path):
    (example,) = re.findall(r"```toml\n(.*?)```", page("settings.md"), re.DOTALL)
    (tmp_path / "trtmon.toml").write_text(example)
    settings = load_settings({"config": str(tmp_path / "trtmon.toml"), "stuck_after": "5s"})
    detector, batch, other = map(settings.thresholds_of, ("detector", "batch.embed", "other"))
    assert (detector.stuck_after, detector.memory_budget, detector.disabled) == (2, 6 << 30, {"graph_memory"})
    assert (batch.span_stuck_after, batch.disabled) == (3600, {"memory_headroom", "graph_memory"})
    assert (other.stuck_after, other.memory_budget) == (5, None)


def test_every_log_event_is_listed():
    source = "".join(path.read_text() for path in (ROOT / "trtmon/daemon").glob("*.py"))
    calls = re.findall(r'(?:say|\.(?:info|warning|error)\)?)\(\s*"(\w+)"(?: if \w+ else "(\w+)")?', source)
    assert rows("daemon.md", "Logs").keys() == {event for call in calls for event in call if event}


def test_every_path_and_status_key_is_listed(channel):
    with Stepped(channel) as daemon:
        assert rows("daemon.md", "HTTP").keys() == {
            route.path for route in Api(daemon.monitor, daemon).app.routes
        }
    assert rows("daemon.md", "The status document").keys() == Status.__required_keys__
