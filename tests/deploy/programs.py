"""Runs the real programs that trtmon is deployed with. Servers listen on loopback only."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection

import yaml

from tests.support import ROOT, program

CHART = ROOT / "helm"
RULES = ROOT / "deploy/prometheus/rules.yaml"


def attempt(name, *arguments, **options):
    command = [program(name), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def run(name, *arguments, **options):
    done = attempt(name, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def running(command, log, **options):
    with open(log, "w") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def get(port, path, headers=None, tls=None):
    """The status and text of an answer. The status is None if the connection failed."""
    if tls:
        connection = HTTPSConnection("127.0.0.1", port, timeout=30, context=tls)
    else:
        connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", path, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    except (OSError, HTTPException) as error:
        return None, repr(error)
    finally:
        connection.close()


def render(values=None):
    """The chart's objects, by kind."""
    text = run("helm", "template", "test", CHART, "--values=-", input=yaml.safe_dump(values or {}))
    return {each["kind"]: each for each in yaml.safe_load_all(text) if each}


def certificate(folder, name, issuer=None):
    """Writes NAME.crt and NAME.key, valid for 127.0.0.1. With no issuer, it is a CA's."""
    request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    request += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
    if issuer:
        request += ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key", "-addext", "basicConstraints=CA:FALSE"]
        request += ["-addext", "subjectAltName=IP:127.0.0.1"]
    else:
        request += ["-addext", "keyUsage=keyCertSign"]
    run("openssl", *request, cwd=folder)
