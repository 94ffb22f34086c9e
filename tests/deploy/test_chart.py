import json
import shutil

import pytest
import yaml

import trtmon
from tests.deploy.cluster import control_plane
from tests.deploy.programs import CHART, attempt, render, run
from tests.support import ROOT, eventually
from trtmon.daemon.settings import load_settings
from trtmon.gates.operational import GATES, Thresholds

PATCH = ROOT / "deploy/kubernetes/sidecar-patch.yaml"
BOOT = "/run/trtmon-lib/trtmon/worker/boot"
GPU_WORKER = {"image": "app:1", "resources": {"limits": {"nvidia.com/gpu": 1}}}
MODES = {
    "demo": {},
    "injected": {"worker": GPU_WORKER},
    "injected with a command": {"worker": {**GPU_WORKER, "command": ["python3", "app.py"], "args": ["-v"]}},
    "installed": {"inject": False, "worker": GPU_WORKER},
    "everything": {
        "workload": "ranker: v2",
        "podLabels": {"track": "canary"},
        "sidecar": {"config": {"stuck_after": "30s"}, "webConfigSecret": "web", "tls": True},
        "worker": {**GPU_WORKER, "restartOn": ["stuck_call"], "ports": [{"containerPort": 8000}]},
        **{
            part: {"enabled": True} for part in ("podMonitor", "prometheusRule", "dashboard", "networkPolicy")
        },
    },
}
RESTRICTED = yaml.safe_load((CHART / "values.yaml").read_text())["worker"]["securityContext"]
PARENT = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: mine}
spec:
  selector: {matchLabels: {app: mine}}
  template:
    metadata: {labels: {app: mine}}
    spec:
      initContainers: {{- include "trtmon.initContainers" .Subcharts.trtmon | nindent 8 }}
      containers:
        - name: server
          image: app:1
          securityContext: {{ toJson .Values.securityContext }}
          env: {{- include "trtmon.workerEnv" .Subcharts.trtmon | nindent 12 }}
          volumeMounts: {{- include "trtmon.workerMounts" .Subcharts.trtmon | nindent 12 }}
          livenessProbe: {{- include "trtmon.workerProbe" .Subcharts.trtmon | nindent 12 }}
      volumes: {{- include "trtmon.volumes" .Subcharts.trtmon | nindent 8 }}
"""


def operator_kind(kind):
    """A stand-in for one of the Prometheus Operator's CRDs, which takes any content."""
    group, plural = "monitoring.coreos.com", kind.lower() + "s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.create(operator_kind("PodMonitor"), operator_kind("PrometheusRule"))
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield cluster


def assert_monitored_pod(cluster, namespace):
    """Helm succeeds even if Pod Security then refuses the Pod, so only the Pod itself is proof."""

    def pods():
        return [pod["spec"] for pod in cluster.items(namespace, "pods") if "initContainers" in pod["spec"]]

    [pod] = eventually(pods, timeout=60, every=0.2)
    [worker], sidecar = pod["containers"], pod["initContainers"][1]
    assert sidecar["restartPolicy"] == "Always"
    assert [key for key in sidecar if key.endswith("Probe")] == ["livenessProbe"]
    assert "nvidia.com/gpu" not in json.dumps(pod["initContainers"])
    shared = {"name": "trtmon", "mountPath": "/run/trtmon", "subPath": "segments"}
    assert shared in sidecar["volumeMounts"]
    assert shared in worker["volumeMounts"]


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_yields_a_pod_under_restricted(cluster, mode):
    namespace = cluster.restricted_namespace()
    cluster.install(namespace, CHART, MODES[mode])
    assert_monitored_pod(cluster, namespace)


def test_the_cluster_does_refuse_a_pod_that_breaks_restricted(cluster):
    namespace = cluster.restricted_namespace()
    cluster.install(namespace, CHART, {"sidecar": {"securityContext": {"allowPrivilegeEscalation": True}}})
    eventually(lambda: "violates PodSecurity" in json.dumps(cluster.items(namespace, "events")), every=0.2)
    assert not cluster.items(namespace, "pods")


def test_a_parent_chart_gets_the_sidecar_from_the_named_templates(cluster, tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/trtmon")
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: mine, version: 1.0.0}")
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/deployment.yaml").write_text(PARENT)
    ours = {
        "worker": {"enabled": False, "restartOn": ["stuck_call"]},
        "sidecar": {"config": {"interval": "2s"}},
    }
    namespace = cluster.restricted_namespace()
    cluster.install(namespace, tmp_path, {"securityContext": RESTRICTED, "trtmon": ours})
    assert_monitored_pod(cluster, namespace)
    assert [each["metadata"]["name"] for each in cluster.items(namespace, "configmaps")] == ["test-trtmon"]


def test_the_patch_adds_the_sidecar_to_a_deployment(cluster):
    namespace, labels = cluster.restricted_namespace(), {"app": "mine"}
    pod = {"containers": [{"name": "worker", "image": "app:1", "securityContext": RESTRICTED}]}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    metadata = {"name": "mine", "namespace": namespace}
    cluster.create({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
    cluster.kubectl("patch", "deployment", "mine", "--namespace", namespace, "--patch-file", PATCH)
    assert_monitored_pod(cluster, namespace)


def pod_of(values):
    return render(values)["Deployment"]["spec"]["template"]["spec"]


def test_the_patch_adds_just_what_the_chart_does():
    patch, pod = yaml.safe_load(PATCH.read_text())["spec"]["template"]["spec"], pod_of(MODES["injected"])
    assert patch.pop("containers")[0].items() <= pod["containers"][0].items()
    assert patch.items() <= pod.items()


@pytest.mark.parametrize(
    ("values", "path"),
    [
        ({"worker": {"image": "a"}}, [BOOT]),
        ({"worker": {"image": "a", "env": [{"name": "PYTHONPATH", "value": "/app"}]}}, [f"{BOOT}:/app"]),
        ({"worker": {"image": "a"}, "inject": False}, []),
        ({"worker": {"image": "a", "command": ["serve"]}}, []),
        ({}, []),
    ],
)
def test_pythonpath_is_set_only_where_it_is_needed_and_keeps_the_users(values, path):
    [worker] = pod_of(values)["containers"]
    assert [each["value"] for each in worker["env"] if each["name"] == "PYTHONPATH"] == path


def test_the_monitor_and_the_policy_select_the_pod_and_its_ports():
    objects = render(MODES["everything"])
    template, monitor, policy = (
        objects["Deployment"]["spec"]["template"],
        objects["PodMonitor"],
        objects["NetworkPolicy"],
    )
    for selector in (monitor["spec"]["selector"], policy["spec"]["podSelector"]):
        assert selector["matchLabels"].items() <= template["metadata"]["labels"].items()
    sidecar, [endpoint] = template["spec"]["initContainers"][1], monitor["spec"]["podMetricsEndpoints"]
    assert sidecar["ports"] == [{"name": endpoint["port"], "containerPort": 10940}]
    assert (endpoint["scheme"], sidecar["livenessProbe"]["httpGet"]["scheme"]) == ("https", "HTTPS")
    admitted = [("from" in rule, rule["ports"][0]["port"]) for rule in policy["spec"]["ingress"]]
    assert admitted == [(True, 10940), (False, 8000)]


def test_the_daemon_reads_each_kind_of_setting_as_it_was_given(tmp_path):
    own = {"failure_min_calls": 9, "memory_budget": 8_000_000_000}
    config = {
        "stuck_after": "30s",
        "failure_share": 0.7,
        "disabled_gates": ["closure"],
        "workloads": {"a.b": own},
    }
    (tmp_path / "config").write_text(
        render({"sidecar": {"config": config}})["ConfigMap"]["data"]["trtmon.toml"]
    )
    expected = Thresholds(stuck_after=30, failure_share=0.7, disabled=frozenset({"closure"}), **own)
    assert load_settings({"config": str(tmp_path / "config")}).thresholds_of("a.b") == expected


def test_the_dashboard_passes_through_helm_unchanged():
    text = render({"dashboard": {"enabled": True}})["ConfigMap"]["data"]["trtmon.json"]
    assert json.loads(text) == json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("sidecar.prot=1", "prot"),
        ("sidecar.port=80", "port"),
        ("sidecar.volumeSize=64m", "volumeSize"),
        ("replicas=-1", "replicas"),
        ("worker.restartOn={stuck}", "restartOn"),
        ("worker.restartOn={stuck_call},worker.livenessProbe.tcpSocket.port=1", "one liveness probe"),
        ("worker.command={serve}", "need worker.image"),
        ("worker.image=a,worker.env[0].name=PYTHONPATH", "plain value"),
        ("sidecar.tls=true", "webConfigSecret"),
        ("prometheusRule.enabled=true,prometheusRule.disabled={Nope}", "Nope"),
        ("worker.enabled=false,podMonitor.enabled=true", "podMonitor.selector"),
        ("worker.enabled=false,networkPolicy.enabled=true", "own Pods"),
    ],
)
def test_bad_values_are_refused_by_name(setting, named):
    refused = attempt("helm", "template", "test", CHART, "--set", setting)
    assert refused.returncode
    assert named in refused.stderr


def test_the_chart_is_clean_and_in_step_with_the_package():
    run("helm", "lint", "--strict", CHART)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == trtmon.__version__
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert set(schema["properties"]["worker"]["properties"]["restartOn"]["items"]["enum"]) == set(GATES)
