"""Runs a rendered Pod's containers as a kubelet would, on this machine's files in place of images.

Each container is PID 1 of its own PID and mount namespaces, with its own user, and shares only its volumes.
"""

import os
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.deploy.programs import attempt, running
from tests.support import ROOT, need, program

BARE_PYTHON = Path(sys.base_prefix, "bin")  # has no trtmon


def _reveal(paths):
    """Shell lines that let any user reach `paths`, which may lie in root's home."""
    closed = {
        path: next((each for each in reversed(path.parents) if not each.stat().st_mode & 1), None)
        for path in paths
    }
    hidden = {path: f"/run/kept/{n}" for n, path in enumerate(sorted(paths)) if closed[path]}
    return [
        *(["mount", "--mkdir", "--bind", path, kept] for path, kept in hidden.items()),
        *(
            ["mount", "-t", "tmpfs", "-o", "mode=755", "none", folder]
            for folder in set(closed.values()) - {None}
        ),
        *(["mount", "--mkdir", "--bind", kept, path] for path, kept in hidden.items()),
    ]


class Pod(ExitStack):
    def __init__(self, spec, folder):
        """`folder` holds a directory for each volume, by name."""
        super().__init__()
        program("setpriv")
        allowed = (
            os.geteuid() == 0
            and attempt("unshare", "--pid", "--fork", "--mount-proc", "true").returncode == 0
        )
        need(allowed, "imitating containers takes root, and the right to make namespaces")
        self.spec, self.folder = spec, folder
        self.containers = {each["name"]: each for each in spec["initContainers"] + spec["containers"]}
        self.image_env = {}
        for volume in spec["volumes"]:
            (folder / volume["name"]).mkdir(exist_ok=True)
            (folder / volume["name"]).chmod(0o777 if "emptyDir" in volume else 0o755)

    def start(self, name, command=None):
        return self.enter_context(running(self._command(name, command), self.folder / f"{name}.log"))

    def run(self, name, command=None):
        return subprocess.run(self._command(name, command), capture_output=True, text=True, timeout=60)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _command(self, name, command):
        container = self.containers[name]
        ours, user = container["image"].startswith("trtmon:"), container["securityContext"]
        steps = [["mount", "-t", "tmpfs", "-o", "mode=755", "none", "/run"]]
        for mount in container["volumeMounts"]:
            source = self.folder / mount["name"] / mount.get("subPath", "")
            access = "--read-only" if mount.get("readOnly") else "--rw"
            steps.append(["mount", "--mkdir", "--bind", access, source, mount["mountPath"]])
        steps += _reveal({Path(each).resolve() for each in (sys.base_prefix, sys.prefix, ROOT)})
        steps.append(["mount", "-t", "tmpfs", "none", "/dev/shm"])
        env = {"PATH": f"{Path(sys.executable).parent if ours else BARE_PYTHON}:/usr/bin:/bin"}
        env |= ({} if ours else self.image_env) | {
            each["name"]: each["value"] for each in container.get("env", [])
        }
        groups = self.spec.get("securityContext", {}).get("fsGroup", user["runAsGroup"])
        become = [
            "setpriv",
            f"--reuid={user['runAsUser']}",
            f"--regid={user['runAsGroup']}",
            f"--groups={groups}",
        ]
        command = command or container.get("command", ["trtmon"]) + container.get("args", [])
        steps.append(
            ["exec", *become, "env", "-i", "-C", "/", *(f"{k}={v}" for k, v in env.items()), *command]
        )
        script = "umask 022; " + " && ".join(shlex.join(map(str, step)) for step in steps)
        return ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script]
