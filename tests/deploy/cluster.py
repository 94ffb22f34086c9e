"""A real Kubernetes control plane. It admits Pods, but has no kubelet to run them."""

import json
import secrets
from contextlib import ExitStack, contextmanager

import yaml

from tests.deploy.programs import attempt, run, running
from tests.support import eventually, free_port, program


class Cluster:
    def __init__(self, config):
        self.config = f"--kubeconfig={config}"
        self.cache = f"--cache-dir={config.parent / 'cache'}"

    def kubectl(self, *arguments, **options):
        return run("kubectl", self.config, self.cache, *arguments, **options)

    def create(self, *objects):
        self.kubectl("create", "--filename=-", input=yaml.safe_dump_all(objects))

    def items(self, namespace, kind):
        return json.loads(self.kubectl("get", kind, "--namespace", namespace, "--output=json"))["items"]

    def restricted_namespace(self):
        name, labels = f"test-{secrets.token_hex(4)}", {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        return name

    def install(self, namespace, chart, values):
        arguments = ["install", "test", chart, "--namespace", namespace, "--values=-"]
        run("helm", self.config, *arguments, input=yaml.safe_dump(values))


@contextmanager
def control_plane(folder):
    etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token, key, config = free_port(), secrets.token_hex(), folder / "accounts.key", folder / "config"
    run("openssl", "genrsa", "-out", key, "2048")
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    settings = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    config.write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "Config", **settings}))
    config.chmod(0o600)
    cluster = Cluster(config)
    with ExitStack() as stack:

        def start(name, *arguments):
            stack.enter_context(running([program(name), *arguments], folder / f"{name}.log"))

        start(
            "etcd",
            f"--data-dir={folder / 'etcd'}",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peers}",
            "--unsafe-no-fsync",
        )
        start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder / 'tokens'}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=test",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--endpoint-reconciler-type=none",
        )
        ready = ["kubectl", cluster.config, cluster.cache, "get", "--raw=/readyz"]
        eventually(lambda: attempt(*ready).returncode == 0, timeout=120, every=0.5)
        controllers = "--controllers=deployment,replicaset,serviceaccount"
        start(
            "kube-controller-manager", cluster.config, controllers, "--leader-elect=false", "--secure-port=0"
        )
        yield cluster
