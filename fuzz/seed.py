"""Fills corpus/ from the recordings in tests/data."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
from pathlib import Path
from typing import Any, Iterator

HERE = Path(__file__).resolve().parent
DATA = HERE.parent / "tests/data"


def add(target: str, content: str | bytes) -> None:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    folder = HERE / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    (folder / hashlib.sha256(data).hexdigest()).write_bytes(data)


def paths(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from paths(inner, path + "." + key.replace(".", "\\."))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from paths(inner, f"{path}[{index}]")
    else:
        yield path[1:]


for line in (DATA / "values/cases.jsonl").read_text().split("\n"):
    if not line:
        continue
    case = json.loads(line)
    for text in case["values"]:
        add("values", text)
    add("set_path", "\n".join(paths(case["helm3"], "")))
    # A request's first byte chooses its kind.
    add("request", "r" + json.dumps({"name": "web", "sensitive_values": case["values"]}))
    chart = {"metadata": {"name": "web", "version": "1.0.0"}, "templates": [{"name": "a", "data": "YQ=="}]}
    info = {"status": "deployed", "last_deployed": "2024-01-02T03:04:05.6Z", "deleted": ""}
    hooks = [{"name": "a", "events": ["pre-install"], "delete_policies": ["hook-failed"], "weight": 1}]
    record = {"name": "web", "version": 1, "info": info, "chart": chart, "hooks": hooks, "manifest": "a: 1"}
    add("helm3_record", json.dumps({**record, "config": case["helm3"]}))

for request in [
    "rname: web\nchart_version: 1.10\nset: {a: 1}\ntimeout: 5m\nsensitive_fields: [/set/a]",
    "sname: shop\ndefaults: {wait: 'false'}\nreleases: {db: {chart: ./db, needs: [web]}}",
    "tnamespace: a\ntls: {ca_certificate: a, certificate: b, key_env: C}\ntolerations: '[{}]'",
    "mreleases: [web]\nmax_history: 3",
    "dkubernetes: {host: a, exec: {command: b, env: {C: d}}}",
]:
    add("request", request)

for path in (DATA / "helm2/storage").glob("*.json"):
    listed = json.loads(path.read_text())
    for item in listed.get("items", []) if isinstance(listed, dict) else []:
        packed = base64.b64decode(item["data"]["release"])
        add("helm2_record", gzip.decompress(base64.b64decode(packed) if item["kind"] == "Secret" else packed))
