"""The demo, a real Prometheus with the shipped rules, a real Alertmanager, and a webhook."""

import json
import os
import re
import signal
import sys
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import combinations
from string import Template
from threading import Thread
from types import SimpleNamespace

import pytest

from deploy.source.alerts import ALERTS
from deploy.source.dashboard import dashboard
from tests.daemons import Prometheus
from tests.deploy.programs import RULES, get, running
from tests.support import eventually, free_port, program
from trtmon.daemon.families import FAMILIES
from trtmon.demo.stories import STORIES

BOARD = dashboard()
PANELS = [panel for panel in BOARD["panels"] if panel["type"] != "row"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


def webhook(stack, received):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"])
            self.send_response_only(200)
            self.end_headers()

    server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    Thread(target=server.serve_forever).start()
    stack.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


def alertmanager(stack, folder, url):
    route = {"receiver": "hook", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s"}
    config = {"route": route, "receivers": [{"name": "hook", "webhook_configs": [{"url": url}]}]}
    (folder / "alertmanager.yaml").write_text(json.dumps(config))
    port = free_port()
    command = [
        program("prometheus-alertmanager"),
        f"--config.file={folder / 'alertmanager.yaml'}",
        f"--storage.path={folder}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",  # or it gossips on every interface
    ]
    stack.enter_context(running(command, folder / "alertmanager.log"))
    eventually(lambda: get(port, "/-/ready")[0] == 200)
    return f"127.0.0.1:{port}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, received, port = tmp_path_factory.mktemp("site"), [], free_port()
    listen = f"127.0.0.1:{port}"
    with ExitStack() as stack:
        manager = alertmanager(stack, folder, webhook(stack, received))
        config = {
            "rule_files": [str(RULES)],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager]}]}]},
        }
        command = [sys.executable, "-m", "trtmon", "demo", "--listen", listen]
        demo = stack.enter_context(running(command, folder / "demo.log"))
        stack.callback(demo.wait, 30)
        stack.callback(demo.terminate)
        # Until the demo is up its target is down, which is no alert for five minutes.
        prometheus = stack.enter_context(Prometheus(listen, interval="1s", config=config))
        yield SimpleNamespace(prometheus=prometheus, received=received, port=port, listen=listen)


def notices(site, name, status="firing"):
    return [each for each in site.received if (each["labels"]["alertname"], each["status"]) == (name, status)]


@pytest.mark.parametrize(
    ("name", "workload", "severity", "says"),
    [
        ("TrtmonStuckCall", "simulated-hang", "page", "is stuck in .*synchronize"),
        ("TrtmonCallFailures", "simulated-raise", "page", "fails most calls of .*reallocate_output"),
        ("TrtmonClosureBlocked", "simulated-raise", "info", r"has an unsafe callback: \S+"),
        ("TrtmonMemoryLeak", "simulated-leak", "ticket", r"leaks: \S+"),
        ("TrtmonMemoryExhaustion", "simulated-leak", "page", r"leaks \S+ memory"),
    ],
)
def test_each_fault_reaches_the_webhook_and_names_only_its_own_workload(site, name, workload, severity, says):
    alerts = eventually(lambda: notices(site, name), timeout=90)
    assert {(each["labels"]["workload"], each["labels"]["severity"]) for each in alerts} == {
        (workload, severity)
    }
    assert re.match(f"Worker 0 of {workload} on {site.listen} {says}", alerts[0]["annotations"]["summary"])


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_each_panel_has_data_with_the_labels_that_it_shows(site, panel):
    def series(expression):
        for workload in STORIES:
            variables = {"workload": workload, "instance": site.listen, "worker": "0", "compare": "instance"}
            query = Template(expression).substitute(variables, __rate_interval="10s", __range="1h")
            yield from (labels for labels, value in site.prometheus.query(query) if value == value)

    for target in panel["targets"]:
        found = eventually(lambda: list(series(target["expr"])), timeout=60, every=0.5)  # noqa: B023
        links = json.dumps(panel["fieldConfig"]["defaults"].get("links"))
        shown = re.findall(r"{{(\w+)}}", target["legendFormat"]) + re.findall(r"fields\.(\w+)", links)
        assert set(shown) <= set().union(*found)


def test_each_variable_has_choices(site):
    variables = {"workload": "simulated-healthy", "instance": site.listen}
    queries = [each["query"] for each in BOARD["templating"]["list"] if each["type"] == "query"]
    for query in queries:
        series, label = re.fullmatch(
            r"label_values\((.*), (\w+)\)", Template(query).substitute(variables)
        ).groups()
        assert label in eventually(lambda: site.prometheus.query(series))[0][0]  # noqa: B023


def test_the_stuck_call_alert_resolves_once_the_worker_is_restarted_and_the_kill_is_reported(site):
    eventually(lambda: notices(site, "TrtmonStuckCall"), timeout=90)

    def restart_until_resolved():
        """The demo replaces the worker, and the new one soon hangs too."""
        for worker in json.loads(get(site.port, "/api/v1/status")[1])["workers"]:
            if worker["workload"] == "simulated-hang" and worker["failing"]:
                with suppress(ProcessLookupError):
                    os.kill(int(worker["notes"]["pid"]), signal.SIGKILL)
        return notices(site, "TrtmonStuckCall", "resolved")

    eventually(restart_until_resolved, timeout=60, every=0.5)
    assert (
        eventually(lambda: notices(site, "TrtmonWorkerKilledInCall"))[0]["labels"]["workload"]
        == "simulated-hang"
    )


def test_healthy_workers_and_the_daemon_raise_no_alert_and_each_rule_evaluates(site):
    eventually(lambda: site.prometheus.value('sum(trtmon_worker_exits_total{reason="clean"})'), timeout=90)
    alerting = {labels.get("workload") for labels, _ in site.prometheus.query("ALERTS")}
    assert alerting <= {name for name, story in STORIES.items() if story.gate}
    [group] = site.prometheus.api("rules")["groups"]
    assert [rule["health"] for rule in group["rules"]] == ["ok"] * len(ALERTS)


@pytest.mark.parametrize("expression", [alert.expr for alert in ALERTS] + QUERIES, ids=lambda text: text[:40])
def test_each_metric_and_label_that_a_rule_or_panel_selects_exists(expression):
    for name, matchers in re.findall(r"\b((?:trtmon|process)_\w+)({[^}]*})?", expression):
        labels = FAMILIES[name.removesuffix("_bucket")].labels
        assert set(re.findall(r"(\w+)[=!]", matchers)) <= {*labels, "instance"}


def test_panels_fit_the_grid_without_overlap_and_use_grafanas_units():
    def cells(x, y, w, h):
        assert x + w <= 24
        return {(column, line) for column in range(x, x + w) for line in range(y, y + h)}

    areas = [cells(**panel["gridPos"]) for panel in BOARD["panels"]]
    assert not any(one & other for one, other in combinations(areas, 2))
    units = {panel["fieldConfig"]["defaults"]["unit"] for panel in PANELS}
    assert units <= {"none", "bytes", "binBps", "s", "ops", "percentunit"}
