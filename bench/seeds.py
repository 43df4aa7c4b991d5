"""Large states, made by copying one real release's records and objects under other names."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Iterator

from lab import CHART, ROOT, Json, Lab

Seed = Iterator[tuple[str, Json]]
REVISIONS = 10


def path_of(kind: str, namespace: str) -> str:
    group = "apis/apps/v1" if kind == "Deployment" else "api/v1"
    return f"/{group}/namespaces/{namespace}/{kind.lower()}s"


def objects_of(lab: Lab, manifest: str) -> list[Json]:
    listed = lab.run("kubectl", "create", "--dry-run=client", "--filename=-", "--output=jsonpath={}{'\\n'}", stdin=manifest)
    objects: list[Json] = [json.loads(line) for line in listed.splitlines()]
    for one in objects:
        one["metadata"].pop("namespace", None)
    return objects


def renamed(objects: list[Json], old: str, new: str, namespace: str) -> Seed:
    for one in json.loads(json.dumps(objects).replace(old, new)):
        yield path_of(one["kind"], namespace), one


def helm3_releases(lab: Lab, namespace: str, names: list[str]) -> Seed:
    model = "the-model"
    lab.run("helm", "install", model, CHART, "--namespace", namespace)
    secret = lab.run("kubectl", "get", "secret", f"sh.helm.release.v1.{model}.v1", "--namespace", namespace, "--output=json")
    record = gzip.decompress(base64.b64decode(base64.b64decode(json.loads(secret)["data"]["release"]))).decode()
    lab.run("helm", "uninstall", model, "--namespace", namespace)
    objects = objects_of(lab, json.loads(record)["manifest"])
    for one in objects:
        one["metadata"]["annotations"] = {"meta.helm.sh/release-name": model, "meta.helm.sh/release-namespace": namespace}
    for name in names:
        yield from renamed(objects, model, name, namespace)
        release = json.loads(record.replace(model, name))
        for revision in range(1, REVISIONS + 1):
            status = "deployed" if revision == REVISIONS else "superseded"
            release["version"], release["info"]["status"] = revision, status
            payload = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(release).encode()))).decode()
            labels = {"owner": "helm", "name": name, "version": str(revision), "status": status}
            metadata = {"name": f"sh.helm.release.v1.{name}.v{revision}", "labels": labels}
            yield path_of("Secret", namespace), {"metadata": metadata, "type": "helm.sh/release.v1", "data": {"release": payload}}


def helm2_releases(lab: Lab, tiller_namespace: str, count: int) -> Seed:
    """The recorded release `site`, of ten revisions. The new names are as long, which keeps its protobuf valid."""
    storage = ROOT / "tests" / "data" / "helm2" / "storage"
    records = json.loads((storage / "revisions.json").read_text())["items"]
    revisions = json.loads((storage / "revisions.expected.json").read_text())["revisions"]
    newest = revisions[-1] if isinstance(revisions, list) else revisions[str(REVISIONS)]
    objects = objects_of(lab, newest["manifest"])
    for name in (f"m{number:03}" for number in range(count)):
        yield from renamed(objects, "site", name, "default")
        for record in records:
            payload = gzip.decompress(base64.b64decode(record["data"]["release"])).replace(b"site", name.encode())
            labels = record["metadata"]["labels"] | {"NAME": name}
            metadata = {"name": f"{name}.v{labels['VERSION']}", "labels": labels}
            data = {"release": base64.b64encode(gzip.compress(payload)).decode()}
            yield path_of("ConfigMap", tiller_namespace), {"metadata": metadata, "data": data}


def unrelated(namespace: str, count: int) -> Seed:
    for number in range(count):
        kind = ("ConfigMap", "Secret")[number % 2]
        yield path_of(kind, namespace), {"metadata": {"name": f"unrelated-{number}"}, "data": {"key": "dmFsdWU="}}
