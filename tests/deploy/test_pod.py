import json
import os
import signal

import bcrypt
import pytest
import yaml

from tests.daemons import Scrape
from tests.deploy.pod import Pod
from tests.deploy.programs import get, render
from tests.support import eventually, free_port

# Its first three calls finish, and the fourth hangs.
WORKER = """
import os, time, trtmon
assert os.getpid() == 1 and trtmon.__file__.startswith("/run/trtmon-lib/")
for pause in (0, 0, 0, 600):
    with trtmon.span("infer"):
        time.sleep(pause)
"""


@pytest.fixture
def make_pod(channel):
    def make(worker, **sidecar):
        port = free_port()
        values = {
            "workload": "ranker",
            "worker": {"image": "app:1", **worker},
            "sidecar": {"port": port, **sidecar},
        }
        objects = render(values)
        pod = Pod(objects["Deployment"]["spec"]["template"]["spec"], channel)
        for name, text in objects.get("ConfigMap", {}).get("data", {}).items():
            (channel / "trtmon-config" / name).write_text(text)
        # Here there is no Pod network to keep the sidecar off the machine's interfaces.
        pod.containers["trtmon"]["env"].append({"name": "TRTMON_LISTEN", "value": f"127.0.0.1:{port}"})
        setup = pod.run("trtmon-setup")
        assert setup.returncode == 0, setup.stderr
        return pod, port

    return make


def value(port, name, **labels):
    status, text = get(port, "/metrics")
    return Scrape(text).value(name, **labels) if status == 200 else None


def test_containers_with_their_own_users_and_pids_work_with_no_trtmon_in_the_workers_image(make_pod):
    pod, port = make_pod({})
    with pod:
        assert (
            "No module named 'trtmon'" in pod.run("worker", ["python3", "-I", "-c", "import trtmon"]).stderr
        )
        pod.start("trtmon")
        workers = [pod.start("worker", ["python3", "-c", WORKER]) for _ in range(2)]
        eventually(lambda: value(port, "trtmon_calls_in_flight") == 2)
        assert value(port, "trtmon_calls_total") == 6
        assert value(port, "trtmon_rejected_segments") == 0
        os.killpg(workers[0].pid, signal.SIGKILL)
        eventually(
            lambda: (
                value(port, "trtmon_worker_exits_total", workload="ranker", reason="killed", busy="true") == 1
            )
        )
        eventually(lambda: len(list((pod.folder / "trtmon/segments").glob("*.seg"))) == 1)


def test_the_default_values_run_the_simulated_workers(make_pod):
    pod, port = make_pod({"image": ""})
    with pod:
        pod.start("trtmon")
        pod.start("worker")
        eventually(lambda: value(port, "trtmon_calls_total", workload="simulated-healthy"), timeout=60)


def test_without_a_shared_group_the_daemon_reports_permission_and_the_fix(make_pod):
    pod, port = make_pod({})
    with pod:
        (pod.folder / "trtmon/segments").chmod(0o777)
        pod.start("trtmon")
        pod.start("worker", ["python3", "-c", WORKER])
        eventually(lambda: value(port, "trtmon_rejected_segments", reason="permission") == 1)
        eventually(lambda: "group" in pod.log("trtmon"))


def test_the_images_own_pythonpath_is_kept_when_the_command_is_given(make_pod):
    report = "import json, sys; print(json.dumps([sys.path, sys.argv[1:], 'trtmon' in sys.modules]))"
    pod, _ = make_pod({"command": ["python3", "-c", report], "args": ["a b", "$HOME;"]})
    pod.image_env = {"PYTHONPATH": "/app"}
    path, arguments, monitored = json.loads(pod.run("worker").stdout)
    assert "/app" in path
    assert (arguments, monitored) == (["a b", "$HOME;"], True)


@pytest.mark.parametrize("secured", [False, True])
def test_the_workers_probe_fails_on_a_stuck_call_and_passes_with_no_daemon(make_pod, secured):
    worker = {"command": ["python3", "-c", WORKER.replace('"infer"', '"infer", stuck_after=0.2')]}
    sidecar = {"config": {"interval": "100ms"}, "webConfigSecret": "web" if secured else ""}
    pod, port = make_pod({**worker, "restartOn": ["stuck_call"]}, **sidecar)
    probe = pod.containers["worker"]["livenessProbe"]["exec"]["command"]
    with pod:
        if secured:
            users = {"basic_auth_users": {"prometheus": bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()}}
            (pod.folder / "trtmon-web/web-config.yaml").write_text(yaml.safe_dump(users))
        assert pod.run("worker", probe).returncode == 0
        pod.start("trtmon")
        health = pod.containers["trtmon"]["livenessProbe"]["httpGet"]
        eventually(lambda: get(health["port"], health["path"])[0] == 200)
        assert get(port, "/metrics")[0] == (401 if secured else 200)
        assert "passes" not in (answer := pod.run("worker", probe)).stderr
        assert answer.returncode == 0
        pod.start("worker")
        eventually(lambda: pod.run("worker", probe).returncode == 1)
        assert "1 of 1 workers fail stuck_call" in pod.run("worker", probe).stderr
