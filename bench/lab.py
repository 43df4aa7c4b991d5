"""The control plane, the chart repository and the Terraform folders of one run."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import http.client
import http.server
import json
import os
import shutil
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from measure import Cost, measure

ROOT = Path(__file__).resolve().parent.parent
CHART = ROOT / "bench" / "chart"
INDEX_BYTES = 5_000_000
PLAN_RUNS = 15
# A slower plan is run once: its noise is small beside its length.
REPEATED_BELOW_SECONDS = 10

Json = dict[str, Any]


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def serve(folder: Path) -> str:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(QuietFiles, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


@contextlib.contextmanager
def new_lab(binary: Path) -> Iterator[Lab]:
    """With a new control plane and empty caches."""
    with tempfile.TemporaryDirectory(prefix="tillerman-bench.") as folder:
        lab = Lab(Path(folder), binary)
        try:
            lab.control_plane("up")
            yield lab
        finally:
            lab.control_plane("down")


class Lab:
    def __init__(self, folder: Path, binary: Path) -> None:
        self.folder = folder
        self.cluster = folder / "cluster"
        self.kubeconfig = self.cluster / "admin.kubeconfig"
        for name in ("home", "bin"):
            (folder / name).mkdir()
        (folder / "bin" / "tillerman").symlink_to(binary.resolve())
        shutil.copytree(ROOT / "modules", folder / "modules")
        self.env = {
            "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
            "HOME": str(folder / "home"),
            "KUBECONFIG": str(self.kubeconfig),
            "CHECKPOINT_DISABLE": "1",
            "HELMFILE_UPGRADE_NOTICE_DISABLED": "1",
            "TF_IN_AUTOMATION": "1",
            "TF_INPUT": "0",
        }
        if (mirror := ROOT / ".tools" / "terraformrc").exists():
            self.env["TF_CLI_CONFIG_FILE"] = str(mirror)

    def run(self, *argv: str | Path, folder: Path | None = None, stdin: str = "") -> str:
        done = subprocess.run(argv, cwd=folder or self.folder, env=self.env, input=stdin, text=True, capture_output=True)
        if done.returncode != 0:
            raise SystemExit(f"bench: {argv} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def control_plane(self, verb: str) -> None:
        self.run(ROOT / "scripts" / "control-plane", verb, self.cluster)

    @contextlib.contextmanager
    def far_away(self, round_trip_ms: int) -> Iterator[None]:
        """Meanwhile, the kubeconfig leads through a relay."""
        server, near = (self.cluster / "server").read_text().strip(), self.kubeconfig.read_text()
        argv = [sys.executable, str(ROOT / "bench" / "relay.py"), server.rpartition(":")[2], str(round_trip_ms)]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as relay:
            assert relay.stdout and server in near
            self.kubeconfig.write_text(near.replace(server, f"https://127.0.0.1:{int(relay.stdout.readline())}"))
            try:
                yield
            finally:
                self.kubeconfig.write_text(near)

    def measure(self, *argv: str, folder: Path | None = None) -> Cost:
        return measure(list(argv), folder or self.folder, self.env, self.cluster / "audit.log")

    def namespace(self, name: str) -> str:
        self.run("kubectl", "create", "namespace", name)
        return name

    def terraform(self, name: str, configuration: Json) -> Path:
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        (folder / "main.tf.json").write_text(json.dumps(configuration))
        self.run("terraform", "init", folder=folder)
        return folder

    def with_provider(self, releases: Json, manifest: bool = False) -> Json:
        return {
            "terraform": {"required_providers": {"helm": {"source": "hashicorp/helm", "version": "3.1.2"}}},
            "provider": {"helm": {"kubernetes": {"config_path": str(self.kubeconfig)}, "experiments": {"manifest": manifest}}},
            "resource": {"helm_release": releases},
        }

    def apply(self, folder: Path) -> Cost:
        return self.measure("terraform", "apply", "-auto-approve", folder=folder)

    def create(self, objects: Iterable[tuple[str, Json]]) -> None:
        """Posts each object to its collection's path; kubectl would take minutes over thousands."""
        context = ssl.create_default_context(cafile=self.cluster / "ca.crt")
        context.load_cert_chain(self.cluster / "admin.crt", self.cluster / "admin.key")
        address = (self.cluster / "server").read_text().strip().removeprefix("https://")

        def post(share: list[tuple[str, Json]]) -> None:
            connection = http.client.HTTPSConnection(address, context=context, timeout=60)
            for path, body in share:
                connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
                response = connection.getresponse()
                if (said := response.read()) and response.status != 201:
                    raise SystemExit(f"bench: cannot create in {path}: {said!r}")

        listed = list(objects)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(post, [listed[start::4] for start in range(4)]))

    def repository(self) -> str:
        """Serves the chart on loopback, in an index that other charts' entries fill to 5 MB."""
        folder = self.folder / "repository"
        self.run("helm", "package", CHART, "--destination", folder)
        digest = hashlib.sha256((folder / "service-1.0.0.tgz").read_bytes()).hexdigest()
        index = ["apiVersion: v1\nentries:\n  service:\n", index_entry("service", "1.0.0", digest)]
        size = 0
        while size < INDEX_BYTES:
            name = f"other-{len(index)}"
            index.append(f"  {name}:\n" + "".join(index_entry(name, f"1.{minor}.0", digest) for minor in range(50)))
            size += len(index[-1])
        (folder / "index.yaml").write_text("".join(index))
        return serve(folder)


Configuration = tuple[Lab, Path]


def plan_in_turns(configurations: list[Configuration]) -> list[Cost]:
    """Plans that must be empty. They take turns, so that a noisy minute hits all alike."""
    plan = ("terraform", "plan", "-detailed-exitcode")
    costs = {(lab, folder): lab.measure(*plan, folder=folder) for lab, folder in configurations}
    # Sampling would take a tenth of the machine from a short plan, so it is timed without.
    times: dict[Configuration, list[float]] = {each: [] for each, cost in costs.items() if cost.seconds < REPEATED_BELOW_SECONDS}
    for _ in range(PLAN_RUNS):
        for (lab, folder), runs in times.items():
            started = time.monotonic()
            lab.run(*plan, folder=folder)
            runs.append(time.monotonic() - started)
    return [replace(cost, seconds=statistics.median(times.get(each, [cost.seconds]))) for each, cost in costs.items()]


def index_entry(name: str, version: str, digest: str) -> str:
    return f"""\
  - apiVersion: v2
    appVersion: "1.0"
    created: "2024-01-01T00:00:00Z"
    description: A typical small service of five objects, for benchmarks
    digest: {digest}
    home: https://example.test/{name}
    keywords:
    - service
    - benchmark
    name: {name}
    sources:
    - https://example.test/{name}/source
    urls:
    - {name}-{version}.tgz
    version: {version}
"""
