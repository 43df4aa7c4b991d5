"""Tiller as a process on loopback, started as its pod says."""

from __future__ import annotations

import base64
import json
import socket
import subprocess
import time
from pathlib import Path
from typing import Any, Callable

Json = dict[str, Any]

PORT = 44134


def is_tiller(pod: Json) -> bool:
    labels = pod["metadata"].get("labels", {})
    return labels.get("app") == "helm" and labels.get("name") == "tiller"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def write_kubeconfig(path: Path, control_plane: Path, token: str | None) -> None:
    cluster = {
        "server": (control_plane / "server").read_text().strip(),
        "certificate-authority": str(control_plane / "ca.crt"),
    }
    config = {
        "current-context": "pod",
        "clusters": [{"name": "pod", "cluster": cluster}],
        "users": [{"name": "pod", "user": {"token": token or "not-mounted"}}],
        "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod"}}],
    }
    path.write_text(json.dumps(config))


def mount_secrets(pod: Json, folder: Path, read_secret: Callable[[str], Json]) -> dict[str, str]:
    """Writes the Secrets that Tiller's container mounts. Gives the folder that stands for each mount path."""
    volumes = {each["name"]: each for each in pod["spec"].get("volumes", [])}
    moved = {}
    for mount in pod["spec"]["containers"][0].get("volumeMounts", []):
        if secret := volumes[mount["name"]].get("secret"):
            target = folder / mount["name"]
            target.mkdir(exist_ok=True)
            for key, content in read_secret(secret["secretName"]).get("data", {}).items():
                (target / key).write_bytes(base64.b64decode(content))
            moved[mount["mountPath"]] = str(target)
    return moved


class Process:
    """One run of a pod's container. `folder` holds its kubeconfig, and gets its log."""

    def __init__(self, program: Path, container: Json, folder: Path, mounts: dict[str, str]) -> None:
        def moved(text: str) -> str:
            for path, target in mounts.items():
                text = text.replace(path, target)
            return text

        self.port = free_port()
        words = container.get("command", [])[1:] + container.get("args", [])
        # The last of a flag wins, so that it listens on nothing but this port.
        words += [f"-listen=127.0.0.1:{self.port}", "-probe=false", "-trace=false"]
        environment = {each["name"]: moved(each.get("value", "")) for each in container.get("env", [])}
        environment |= {"HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}
        with open(folder / "log", "ab") as log:
            self.child = subprocess.Popen(
                [program, *map(moved, words)], env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def listens(self) -> bool:
        """Waits until it does, or has ended."""
        while self.child.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return True
            time.sleep(0.02)
        return False

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()
