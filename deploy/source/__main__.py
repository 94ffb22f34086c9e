"""Writes the rule files and dashboards that are shipped."""

import json
from pathlib import Path
from typing import Any

import yaml

from deploy.source import alerts, dashboard


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def _yaml(data: Any) -> str:
    notice = "# Written by `python -m deploy.source` from deploy/source/alerts.py.\n"
    return notice + yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=1000)


def files() -> dict[str, str]:
    """Each file's text, by its path in the repository. A chart can read only the files inside it."""
    rules, board = _yaml(alerts.for_prometheus()), json.dumps(dashboard.dashboard(), indent=1) + "\n"
    return {
        "deploy/prometheus/rules.yaml": rules,
        "helm/files/rules.yaml": rules,
        "deploy/grafana/alerts.yaml": _yaml(alerts.for_grafana(datasource="prometheus")),
        "deploy/grafana/dashboard.json": board,
        "helm/files/dashboard.json": board,
    }


if __name__ == "__main__":
    for name, text in files().items():
        (Path(__file__).resolve().parents[2] / name).write_text(text, encoding="utf-8")
