import json
from pathlib import Path

import yaml

from tests.deploy.programs import run
from tests.support import ROOT

DEPLOY = ROOT / "deploy"


def test_compose_is_valid_mounts_files_that_exist_and_publishes_on_loopback_only():
    config = json.loads(run("docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format=json"))
    services = config["services"].values()
    assert all(Path(volume["source"]).exists() for each in services for volume in each.get("volumes", []))
    assert {port["host_ip"] for each in services for port in each["ports"]} == {"127.0.0.1"}
    [job] = yaml.safe_load((DEPLOY / "prometheus/prometheus.yaml").read_text())["scrape_configs"]
    assert job["static_configs"][0]["targets"] == [
        f"trtmon:{config['services']['trtmon']['ports'][0]['target']}"
    ]


def test_the_scrape_config_is_valid():
    assert "rules found" in run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yaml")
