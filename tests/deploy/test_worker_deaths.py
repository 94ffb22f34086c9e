"""Real servers end in the ways that they do in service, and a real Prometheus applies the shipped rules."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.daemons import Daemon, Prometheus
from tests.deploy.programs import RULES, get, running
from tests.support import eventually, free_port

APP = """
import os, signal, time, trtmon

if os.environ["TRTMON_WORKLOAD"].endswith("memory"):
    with trtmon.span("load"):
        bytearray(1 << 60)

@trtmon.span("infer")
def infer(path):
    if path == "/native":  # like a call into C, which gives Python's signal handlers no turn
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    time.sleep(0 if path == "/" else 600)

def wsgi(environ, start):
    infer(environ["PATH_INFO"])
    start("200 OK", [])
    return [b""]

async def asgi(scope, receive, send):
    infer(scope["path"])
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body"})
"""
GUNICORN = "gunicorn app:wsgi --bind=127.0.0.1:{port} --workers=2"
UVICORN = "uvicorn app:asgi --port={port} --lifespan=off"
# By workload: the server, the request that it gets, and the alert that must follow.
ENDINGS = {
    "gunicorn-rollout": (GUNICORN, "/", None),
    "uvicorn-rollout": (UVICORN, "/", None),
    "uvicorn-workers-rollout": (UVICORN + " --workers=2", "/", None),
    "gunicorn-timeout": (GUNICORN + " --timeout=4", "/slow", "TrtmonWorkerCrashed"),
    "gunicorn-native-timeout": (GUNICORN + " --timeout=4", "/native", "TrtmonWorkerKilledInCall"),
    "gunicorn-memory": (GUNICORN, None, "TrtmonWorkerCrashed"),
    "uvicorn-memory": (UVICORN, None, "TrtmonWorkerCrashed"),
}


def test_timeouts_and_uncaught_errors_alert_and_a_rollout_does_not(channel, tmp_path):
    (tmp_path / "app.py").write_text(APP)

    def serve_and_end(workload):
        (server, path, _), port = ENDINGS[workload], free_port()
        command = [
            sys.executable,
            "-m",
            "trtmon",
            "run",
            "--",
            sys.executable,
            "-m",
            *server.format(port=port).split(),
        ]
        env = {
            **os.environ,
            "TRTMON_DIR": str(channel),
            "TRTMON_WORKLOAD": workload,
            "HOME": str(tmp_path / workload),
        }
        with running(command, tmp_path / f"{workload}.log", cwd=tmp_path, env=env) as process:
            if path:
                eventually(lambda: get(port, "/")[0] == 200, timeout=60, every=0.1)
                get(port, path)
                process.terminate()
            process.wait(60)

    with ExitStack() as stack:
        daemon = stack.enter_context(Daemon(channel))
        prometheus = stack.enter_context(Prometheus(daemon.listen, config={"rule_files": [str(RULES)]}))
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(serve_and_end, ENDINGS))
        daemon.next_sample()
        assert {line["workload"] for line in daemon.logs("worker_exited")} == ENDINGS.keys()
        exits = daemon.value("trtmon_worker_exits_total")
        # Two seconds of the final counts, so that the rules have been evaluated on them.
        eventually(lambda: prometheus.value("sum(trtmon_worker_exits_total offset 2s)") == exits, every=0.2)

        def firing():
            alerts = prometheus.query('ALERTS{alertstate="firing"}')
            return {(labels["workload"], labels["alertname"]) for labels, _ in alerts}

        expected = {(workload, alert) for workload, (_, _, alert) in ENDINGS.items() if alert}
        eventually(lambda: firing() >= expected, every=0.2)
        assert firing() == expected
