"""A folder of real charts: NAME-VERSION.tgz, in one or two versions, and perhaps values/NAME.yaml."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lab import Json, Lab, serve

# What upgrades a chart that has only one version.
OTHER_VALUES = "podAnnotations: {a: b}\n"


@dataclass
class Chart:
    name: str
    repository: str
    oldest: str
    newest: str
    values: str

    def release(self, upgraded: bool, version_field: str) -> Json:
        other_values = [OTHER_VALUES] if upgraded and self.oldest == self.newest else []
        return {
            "chart": self.name,
            "repository": self.repository,
            version_field: self.newest if upgraded else self.oldest,
            "namespace": self.name,
            # Terraform reads every string in a .tf.json file as a template.
            "values": [self.values.replace("${", "$${").replace("%{", "%%{"), *other_values],
            "wait": False,
        }


# Gives the Terraform configuration for the charts, before or after their upgrade.
Declare = Callable[[Lab, list[Chart], bool], Json]


def publish(lab: Lab, source: Path) -> list[Chart]:
    """Serves the charts from a repository on loopback."""
    folder = lab.folder / "charts"
    folder.mkdir()
    for archive in source.glob("*.tgz"):
        shutil.copy(archive, folder)
    lab.run("helm", "repo", "index", "--json", folder)
    entries = json.loads((folder / "index.yaml").read_text())["entries"]
    if not entries:
        raise SystemExit(f"bench: {source} holds no NAME-VERSION.tgz")
    lab.run("helm", "repo", "index", folder)
    repository = serve(folder)

    def chart(name: str, newest_first: list[Json]) -> Chart:
        file = source / "values" / f"{name}.yaml"
        values = file.read_text() if file.exists() else "{}"
        return Chart(name, repository, newest_first[-1]["version"], newest_first[0]["version"], values)

    return [chart(name, versions) for name, versions in entries.items()]


def provider(lab: Lab, charts: list[Chart], upgraded: bool) -> Json:
    fixed = {"create_namespace": True, "disable_webhooks": True}
    return lab.with_provider({chart.name: {"name": chart.name} | fixed | chart.release(upgraded, "version") for chart in charts})


def stack(_: Lab, charts: list[Chart], upgraded: bool) -> Json:
    releases = {chart.name: chart.release(upgraded, "chart_version") for chart in charts}
    return {"module": {"stack": {"source": "../modules/stack", "name": "bench", "defaults": {"no_hooks": True}, "releases": releases}}}


def for_each(_: Lab, charts: list[Chart], upgraded: bool) -> Json:
    releases = {chart.name: chart.release(upgraded, "chart_version") for chart in charts}
    fields = {field: f"${{each.value.{field}}}" for field in releases[charts[0].name]}
    block = {"source": "../modules/release", "for_each": releases, "name": "${each.key}", "no_hooks": True}
    return {"module": {"release": block | fields}}


def modules(_: Lab, charts: list[Chart], upgraded: bool) -> Json:
    fixed = {"source": "../modules/release", "no_hooks": True}
    return {"module": {chart.name: {"name": chart.name} | fixed | chart.release(upgraded, "chart_version") for chart in charts}}
