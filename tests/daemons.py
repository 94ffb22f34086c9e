"""Starts a real daemon, and a real Prometheus, as processes on free loopback ports."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from prometheus_client.parser import text_string_to_metric_families

from tests.support import eventually, free_port, program


class Answer(NamedTuple):
    code: int
    headers: object
    body: bytes


def get(port, path, headers=None):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path, headers=headers or {})
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


class Scrape:
    """Parsed metrics. Labels given to a method select the series that have at least those."""

    def __init__(self, text):
        self.text = text
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def series(self, name, /, **labels):
        wanted = {key: str(value) for key, value in labels.items()}.items()
        return [sample for sample in self.samples if sample.name == name and wanted <= sample.labels.items()]

    def value(self, name, /, **labels):
        """The sum of the selected series, or None if there is none."""
        selected = self.series(name, **labels)
        return sum(sample.value for sample in selected) if selected else None


class _Server:
    """A context manager: the process is ready on entry and gone on exit."""

    process = None

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="trtmon-test-")
        self.folder = Path(self._folder.name)
        self.log_file = self.folder / "log"
        try:
            return self.start()
        except BaseException as failure:
            self.__exit__(failure)
            raise

    def __exit__(self, failure, *_):
        if self.process:
            self.stop(signal.SIGKILL)
            if failure:
                print(self.log_file.read_text()[-4000:])
        self._folder.cleanup()

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status. `start()` starts it again, on the same port and log."""
        self.process.send_signal(how)
        return self.process.wait(30)

    def get(self, path, headers=None):
        return get(self.port, path, headers)

    def _launch(self, command, wait=True, **options):
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(command, **{"stdout": log, "stderr": log, **options})
        if wait:
            eventually(self._is_ready, timeout=60)
        return self

    def _is_ready(self):
        assert self.process.poll() is None, self.log_file.read_text()
        try:
            return self.get("/-/ready").code == 200
        except OSError:
            return False


class Daemon(_Server):
    """`with Daemon(channel, stuck_after="1s") as daemon`. Keywords are flags; it samples every 50 ms."""

    def __init__(self, directory, *, env=None, prefix=(), popen=None, **flags):
        """`env` is laid over ours, `prefix` is a command that runs the daemon, `popen` goes to Popen."""
        self.port = free_port()
        self.listen = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.listen}"
        flags = {"dir": directory, "listen": self.listen, "interval": "50ms", **flags}
        arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        self.command = [*prefix, sys.executable, "-m", "trtmon", "serve", *arguments]
        self._options = {"env": {**os.environ, **(env or {})}, **(popen or {})}

    def start(self, wait=True):
        return self._launch(self.command, wait, **self._options)

    def metrics(self):
        answer = self.get("/metrics")
        assert answer.code == 200, answer.body
        return Scrape(answer.body.decode())

    def value(self, name, /, **labels):
        return self.metrics().value(name, **labels)

    def wait_for(self, name, value, /, timeout=30, **labels):
        """Wait until the selected series sum to `value` (None: until there is none). Returns that scrape."""

        class Look:
            def __init__(look):
                look.scrape = self.metrics()

            def __bool__(look):
                return look.scrape.value(name, **labels) == value

            def __repr__(look):
                return f"{name}{labels} = {look.scrape.value(name, **labels)}, not {value},"

        return eventually(Look, timeout, every=0.05).scrape

    def status(self):
        return json.loads(self.get("/api/v1/status").body)

    def next_sample(self):
        """Wait until a whole sample has been taken since this call."""
        seen = self.status()["daemon"]["samples"]
        eventually(lambda: self.status()["daemon"]["samples"] > seen + 1)

    def logs(self, event=None, /, **fields):
        """The log lines so far, as dicts; only those of `event` and with these fields, if given."""
        lines = map(json.loads, self.log_file.read_text().split("\n")[:-1])
        return [line for line in lines if event in (None, line["event"]) and fields.items() <= line.items()]

    def wait_for_log(self, event, /, timeout=30, **fields):
        return eventually(lambda: self.logs(event, **fields), timeout)[0]


class Prometheus(_Server):
    """`with Prometheus(daemon.listen) as prometheus`. It scrapes and evaluates every `interval`."""

    def __init__(self, *targets, interval="500ms", job=None, config=None, flags=()):
        """`job` adds keys to the scrape job, and `config` to the whole file (rule_files, alerting)."""
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._flags = flags
        self._config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "scrape_configs": [
                {"job_name": "trtmon", "static_configs": [{"targets": targets}], **(job or {})}
            ],
            **(config or {}),
        }

    def start(self):
        (self.folder / "prometheus.yml").write_text(json.dumps(self._config))
        return self._launch(
            [
                program("prometheus"),
                f"--config.file={self.folder / 'prometheus.yml'}",
                f"--storage.tsdb.path={self.folder / 'data'}",
                f"--web.listen-address=127.0.0.1:{self.port}",
                *self._flags,
            ]
        )

    def api(self, path, **parameters):
        """The `data` of an answer from /api/v1/PATH."""
        answer = json.loads(self.get(f"/api/v1/{path}?{urlencode(parameters)}").body)
        assert answer["status"] == "success", answer
        return answer["data"]

    def query(self, expression):
        """An instant vector, as (labels, value) pairs."""
        return [
            (row["metric"], float(row["value"][1])) for row in self.api("query", query=expression)["result"]
        ]

    def value(self, expression):
        """The one value of an expression, or None while it has none."""
        rows = self.query(expression)
        assert len(rows) <= 1, rows
        return rows[0][1] if rows else None
