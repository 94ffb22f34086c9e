"""Flags, variables and the config file."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtmon.cli import serve
from trtmon.daemon.address import Address
from trtmon.daemon.settings import BadSetting, Limits, Settings, load_settings, spelt
from trtmon.gates.operational import Thresholds


@pytest.fixture
def config(tmp_path, monkeypatch):
    path = tmp_path / "trtmon.toml"
    path.touch()
    monkeypatch.setenv("TRTMON_CONFIG", str(path))
    return path


def test_a_flag_beats_a_variable_which_beats_the_file(config, monkeypatch):
    config.write_text('stuck_after = 1\nstale_after = 1\nleak_window = "1h30m"\nfailure_share = "75%"')
    monkeypatch.setenv("TRTMON_STUCK_AFTER", "2")
    monkeypatch.setenv("TRTMON_STALE_AFTER", "2s")
    monkeypatch.setenv("TRTMON_LEAK_WINDOW", "")
    monkeypatch.setenv("TRTMON_DISABLED_GATES", "closure, graph_memory")
    assert load_settings({"stuck_after": "3000ms"}).thresholds_of("any") == Thresholds(
        stuck_after=3,
        stale_after=2,
        leak_window=5400,
        failure_share=0.75,
        disabled={"closure", "graph_memory"},
    )


def test_every_threshold_is_a_setting():
    names = {field.name for field in dataclasses.fields(Thresholds)}
    assert names ^ Limits.model_fields.keys() == {"disabled", "disabled_gates"}


def test_a_file_saved_on_windows_reads_the_same(config):
    config.write_bytes(b'\xef\xbb\xbfstuck_after = "7s"\r\n[workloads.a]\r\nmemory_budget = "2GB"\r\n')
    assert load_settings({}).thresholds_of("a") == Thresholds(stuck_after=7, memory_budget=2 * 10**9)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"stuck-after = 1", "stuck-after in {}: there is no such setting; did you mean stuck_after?"),
        (b"stuck_after = 15s", "{} is not TOML: "),
        (b"stuck_after = true", "stuck_after in {}: True is not a duration"),
        (b"stuck_after = 0", "stuck_after is 0.0: give a value above 0"),
        (b"interval = 0", "interval in {}: 0 is out of range"),
        (b"listen = 10940", "listen in {}: 10940 is not an address"),
        (b"headroom_share = 95", "give a share of at most 1"),
        (b"log_format = 'xml'", "log_format in {}: 'xml' is not valid"),
        (b"disabled_gates = ['leak']", "cannot disable leak: the gates are stuck_call"),
        (b"workload = 'a'", "TRTMON_WORKLOAD"),
        (b"[workloads.a]\nleak_window = 1", "workloads.a.leak_window in {}: leak_window is 1s, too short"),
        (b"failure_share = 1", "failure_share in {}: failure_share is 1, which no share can exceed"),
        (b"[workloads.a]\nfailure_share = '100%'", "workloads.a.failure_share in {}: failure_share is 1"),
        (b"interval = 2\nleak_window = 8", "leak_window in {}: leak_window is 8s, too short for 8 samples"),
        (b"interval = 2\n[workloads.a]\nleak_window = 15", "workloads.a in {}: leak_window is 15s"),
        (
            b"interval = 2\nleak_window = 8\ndisabled_gates = 'memory_leak'\nworkloads.a.disabled_gates = []",
            "workloads.a in {}: leak_window is 8s",
        ),
        (b"stale_after = 1", "stale_after in {}: stale_after is 1s, but heartbeats are 1s apart"),
        (b"[workloads.a]\nstale_after = 0.5", "workloads.a in {}: stale_after is 0.5s"),
        (b"[workloads.a]\ninterval = 1", "workloads.a.interval in {}: a workload cannot have its own"),
        (
            b"[workloads.a.b]\nstuck_after = 1",
            'workloads.a.b in {}: quote a name that has a dot: [workloads."a.b"]',
        ),
        ("stuck_after = 1".encode("utf-16"), "{} is not UTF-8"),
        (b"a = " + b"[" * 100_000, "{} is not TOML"),
        (b"#" * (10 << 20), "{} is over 1 MiB"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_bad_file_is_one_line_that_names_the_cause(config, capsys, content, says):
    config.write_bytes(content)
    with pytest.raises(SystemExit, match="2"):
        serve.main(["--check-config"])
    (line,) = capsys.readouterr().err.splitlines()
    assert says.format(config) in line


def test_a_bad_variable_or_a_missing_file_is_named(monkeypatch):
    with pytest.raises(BadSetting, match=r"cannot read the config file /nowhere\.toml: No such file"):
        load_settings({"config": "/nowhere.toml"})
    monkeypatch.setenv("TRTMON_MEMORY_BUDGET", "lots")
    with pytest.raises(BadSetting, match=r"^TRTMON_MEMORY_BUDGET: 'lots' is not a size"):
        load_settings({})


@pytest.mark.parametrize("name", sorted(Limits.model_fields))
def test_a_threshold_of_0_is_refused_by_the_name_that_it_was_given_under(monkeypatch, name):
    with pytest.raises(BadSetting, match=f"^--{name.replace('_', '-')}: "):
        load_settings({name: "0"})
    monkeypatch.setenv(f"TRTMON_{name.upper()}", "0")
    with pytest.raises(BadSetting, match=f"^TRTMON_{name.upper()}: "):
        load_settings({})


@pytest.mark.parametrize(
    ("flags", "leak_window"),
    [
        ({"leak_window": "8s"}, 8),
        ({"interval": "1h"}, 8 * 3600),
        ({"interval": "1m", "leak_window": "8s", "disabled_gates": "memory_leak"}, 8),
        ({"interval": "50ms", "stale_after": "500ms"}, 1800),
        ({"interval": "1m", "stale_after": "2s"}, 1800),
    ],
)
def test_thresholds_that_can_work_at_the_interval_are_taken(config, flags, leak_window):
    settings = load_settings(flags)
    assert settings.thresholds_of("any").leak_window == leak_window
    config.write_text(settings.as_toml())
    assert load_settings({}).thresholds_of("any") == settings.thresholds_of("any")


def test_a_variable_that_is_no_setting_is_ignored(config, monkeypatch):
    config.write_text("[workloads.a]\nstuck_after = 3")
    monkeypatch.setenv("TRTMON_WORKLOADS", "a,b")
    assert load_settings({}).thresholds_of("a").stuck_after == 3


def test_every_default_can_be_given_as_the_help_spells_it(config):
    config.write_text("not TOML, and not read")
    defaults = {
        name: field.get_default(call_default_factory=True) for name, field in Settings.flags().items()
    }
    settings = load_settings({name: spelt(name, value) for name, value in defaults.items()})
    assert {name: getattr(settings, name) for name in defaults} == defaults


def test_check_config_prints_a_file_that_gives_the_same_settings(config, capsys):
    config.write_text('interval = 0.25\n[workloads."é \\"x\\""]\ngraph_budget = 1234567\ndisabled_gates = []')
    expected = load_settings({"listen": "[::1]:1", "disabled_gates": "closure"})
    assert serve.main(["--check-config", "--listen", "[::1]:1", "--disabled-gates", "closure"]) == 0
    config.write_text(capsys.readouterr().out)
    again = load_settings({})
    assert [name for name in Settings.flags() if getattr(again, name) != getattr(expected, name)] == []
    assert again.thresholds_of('é "x"') == Thresholds(graph_budget=1234567)


@given(st.sampled_from(sorted(Settings.flags().keys() - {"config"})), st.text() | st.floats().map(str))
def test_any_flag_value_is_taken_or_refused_in_one_line(name, value):
    try:
        outcome = load_settings({name: value}).thresholds_of("any")
    except BadSetting as error:
        outcome = str(error)
    assert isinstance(outcome, Thresholds) or (outcome.isprintable() and name[:3] in outcome)


@pytest.mark.parametrize(
    ("listen", "reached"),
    [(":1", "127.0.0.1:1"), ("0.0.0.0:1", "127.0.0.1:1"), ("[::]:1", "[::1]:1"), ("a.b:1", "a.b:1")],
)
def test_clients_reach_a_daemon_that_listens_everywhere_on_loopback(listen, reached):
    assert str(Address.parse(listen).for_clients()) == reached
