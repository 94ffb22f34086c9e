import json
import re
import shutil

import pytest
import yaml

from deploy.source import alerts
from deploy.source.__main__ import files
from tests.deploy.programs import RULES, render, run
from tests.support import ROOT
from trtmon.gates.operational import GATES

CASES = RULES.with_name("rules.test.yaml")
NAMES = {alert.name for alert in alerts.ALERTS}


@pytest.mark.parametrize("name", files())
def test_no_copy_is_stale(name):
    assert (ROOT / name).read_text() == files()[name], "run `python -m deploy.source`"


def test_the_rules_pass_their_promtool_tests():
    run("promtool", "check", "rules", "--lint-fatal", RULES)
    run("promtool", "test", "rules", CASES.relative_to(ROOT), cwd=ROOT)


def test_the_rendered_chart_passes_the_same_tests(tmp_path):
    rendered = render({"prometheusRule": {"enabled": True}})["PrometheusRule"]["spec"]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rendered))
    run("promtool", "test", "rules", shutil.copy(CASES, tmp_path))


@pytest.mark.parametrize("firing", [True, False])
def test_each_alert_is_tested_firing_and_quiet(firing):
    checks = [
        check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]
    ]
    assert {check["alertname"] for check in checks if bool(check["exp_alerts"]) == firing} == NAMES


def test_each_gate_has_an_alert():
    assert {alerts.failing(gate) for gate in GATES} <= {alert.expr for alert in alerts.ALERTS}


def test_each_alert_has_a_runbook_entry_with_its_severity():
    entries = re.findall(
        r"^### (\w+)\n\n\*\*(\w+)\.\*\*", (ROOT / "docs/alerts.md").read_text(), re.MULTILINE
    )
    assert entries == [(alert.name, alert.severity.title()) for alert in alerts.ALERTS]


def test_the_chart_can_rename_severities_drop_alerts_and_link_the_runbook():
    options = {"severities": {"page": "critical"}, "disabled": ["TrtmonDown"], "runbookUrl": "/wiki/alerts"}
    [group] = render({"prometheusRule": {"enabled": True, **options}})["PrometheusRule"]["spec"]["groups"]
    rules = {rule["alert"]: rule for rule in group["rules"]}
    assert rules.keys() == NAMES - {"TrtmonDown"}
    assert {rule["labels"]["severity"] for rule in rules.values()} == {"critical", "ticket", "info"}
    assert rules["TrtmonStuckCall"]["annotations"]["runbook_url"] == "/wiki/alerts#trtmonstuckcall"


def test_grafana_gets_the_same_alerts_on_the_provisioned_data_source():
    def load(path):
        return yaml.safe_load((ROOT / "deploy" / path).read_text())

    [source] = load("grafana/datasource.yaml")["datasources"]
    pairs = zip(*(load(path)["groups"][0]["rules"] for path in (RULES, "grafana/alerts.yaml")), strict=True)
    for theirs, ours in pairs:
        query = ours["data"][0]
        assert (ours["title"], query["model"]["expr"], ours["for"]) == (
            theirs["alert"],
            theirs["expr"],
            theirs["for"],
        )
        assert query["datasourceUid"] == source["uid"]
        assert len(ours["uid"]) <= 40
        assert "$value" not in json.dumps(ours["annotations"])
