"""The benchmark's parts and its report. scripts/bench starts it."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import charts
import seeds
from lab import CHART, Configuration, Json, Lab, new_lab, plan_in_turns
from measure import Cost

PEERS = os.environ.get("TILLERMAN_BENCH_PEERS") != "no"
CHARTS = os.environ.get("TILLERMAN_BENCH_CHARTS")
FOLDER: Json = {"chart": str(CHART)}

# What is timed, what it is set against, and how many times faster it should be.
RATIOS = [
    ("real charts, stack, plan", "real charts, provider, plan beside stack", 1.6),
    ("real charts, modules, plan", "real charts, provider, plan beside modules", 1.15),
    ("real charts, for_each, plan", "real charts, provider, plan beside for_each", 1.3),
    ("real charts, stack, install", "real charts, provider, install", 1.2),
    ("real charts, modules, install", "real charts, provider, install", 1.1),
    ("real charts, stack, upgrade", "real charts, provider, upgrade", 1.4),
    ("real charts, modules, upgrade", "real charts, provider, upgrade", 1.4),
    ("stack plan", "provider with manifest, plan", 30),
    ("stack plan", "provider plan", 3),
    ("stack plan, repository", "provider plan, repository", 80),
    ("stack apply, repository", "provider apply, repository", 12),
    ("50 modules, plan", "provider with manifest, plan", 5),
    ("1 module, plan", "provider, 1 release, plan", 1),
    ("500 releases of 10 revisions, plan", "50 releases of 10 revisions, plan", 1 / 12),
]

costs: dict[str, Cost] = {}


def note(work: str, cost: Cost) -> None:
    costs[work] = cost
    own = f"{cost.tillerman_mib:.0f}" if cost.tillerman_mib else ""
    print(f"| {work} | {cost.seconds:.2f} | {cost.processes} | {cost.requests} | {cost.tree_mib:.0f} | {own} |", flush=True)


def note_turns(configurations: dict[str, Configuration]) -> None:
    for work, cost in zip(configurations, plan_in_turns(list(configurations.values()))):
        note(work, cost)


def note_plans(lab: Lab, folders: dict[str, Path]) -> None:
    note_turns({work: (lab, folder) for work, folder in folders.items()})


def names(count: int) -> list[str]:
    return [f"r{number:03}" for number in range(count)]


def stack(lab: Lab, namespace: str, chart: Json, count: int = 50) -> Path:
    releases: Json = {name: {} for name in names(count)}
    block = {"source": "../modules/stack", "name": "bench", "namespace": lab.namespace(namespace)}
    return lab.terraform(namespace, {"module": {"stack": block | {"defaults": chart | {"wait": False}, "releases": releases}}})


def each(lab: Lab, namespace: str, count: int) -> Json:
    for_each = {name: name for name in names(count)}
    return {"for_each": for_each, "name": "${each.key}", "namespace": lab.namespace(namespace), "wait": False}


def modules(lab: Lab, namespace: str, count: int) -> Path:
    return lab.terraform(namespace, {"module": {"release": {"source": "../modules/release"} | each(lab, namespace, count) | FOLDER}})


def provider(lab: Lab, namespace: str, chart: Json, count: int = 50, manifest: bool = False) -> Path:
    return lab.terraform(namespace, lab.with_provider({"release": each(lab, namespace, count) | chart}, manifest))


class Side:
    """One way to declare the real charts, on a cluster of its own, since CRDs and cluster roles would collide."""

    def __init__(self, lab: Lab, source: Path, declare: charts.Declare) -> None:
        self.lab, self.declare = lab, declare
        self.published = charts.publish(lab, source)
        self.name = f"real charts, {declare.__name__}"

    def apply(self, upgraded: bool) -> Configuration:
        folder = self.lab.terraform("real", self.declare(self.lab, self.published, upgraded))
        note(f"{self.name}, {'upgrade' if upgraded else 'install'}", self.lab.apply(folder))
        return self.lab, folder


def real_charts(binary: Path, source: Path) -> None:
    """The provider's cluster stays up, so that its plans can take turns with those of each other side."""
    with new_lab(binary) as providers_lab, providers_lab.far_away(50):
        peer = Side(providers_lab, source, charts.provider)
        installed = peer.apply(upgraded=False) if PEERS else None
        for declare in [charts.stack, charts.modules, charts.for_each]:
            with new_lab(binary) as lab, lab.far_away(50):
                side = Side(lab, source, declare)
                beside = {f"{peer.name}, plan beside {declare.__name__}": installed} if installed else {}
                note_turns({f"{side.name}, plan": side.apply(upgraded=False)} | beside)
                # Terraform's own cost is all that tells for_each from separate blocks, and only a plan shows it.
                if declare is not charts.for_each:
                    side.apply(upgraded=True)
        if installed:
            peer.apply(upgraded=True)


def repair(lab: Lab) -> None:
    chart = lab.folder / "many"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: many, version: 1.0.0}")
    maps = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"tier": "web"}}} for name in names(150)]
    (chart / "templates" / "maps.yaml").write_text("\n---\n".join(map(json.dumps, maps)))
    (lab.folder / "many.json").write_text(json.dumps({"name": "many", "namespace": "many", "chart": str(chart)}))
    apply = ["tillerman", "release", "apply", "--file", "many.json"]
    lab.run(*apply)
    lab.run("kubectl", "label", "configmaps", "--namespace=many", "--selector=tier=web", "--overwrite", "tier=edited")
    with lab.far_away(80):
        note("repair of 150 objects, 80 ms away", lab.measure(*apply))
    repaired = lab.run("kubectl", "get", "configmaps", "--namespace=many", "--selector=tier=web", "--output=name").split()
    if len(repaired) != len(maps):
        raise SystemExit(f"bench: {len(repaired)} objects were repaired, not {len(maps)}")


def from_folder(lab: Lab) -> None:
    plans = {"stack plan": stack(lab, "stack", FOLDER)}
    note("stack apply", lab.apply(plans["stack plan"]))
    if PEERS:
        plans["provider plan"] = provider(lab, "provider", FOLDER)
        note("provider apply", lab.apply(plans["provider plan"]))
        plans["provider with manifest, plan"] = provider(lab, "manifest", FOLDER, manifest=True)
        note("provider with manifest, apply", lab.apply(plans["provider with manifest, plan"]))
    note_plans(lab, plans)


def without_terraform(lab: Lab) -> None:
    (lab.folder / "names").write_text("\n".join(names(50)))
    install = ["helm", "upgrade", "--install", "{}", str(CHART), "--namespace", lab.namespace("helm")]
    note("bare helm, four at a time", lab.measure("xargs", "--arg-file=names", "--max-procs=4", "-I{}", *install))
    namespace = lab.namespace("helmfile")
    releases = [{"name": name, "namespace": namespace} | FOLDER for name in names(50)]
    (lab.folder / "helmfile.yaml").write_text(f"releases: {json.dumps(releases)}\n")
    note("helmfile sync", lab.measure("helmfile", "sync"))
    note("helmfile sync, nothing to do", lab.measure("helmfile", "sync"))


def separate_modules(lab: Lab) -> None:
    plans = {"50 modules, plan": modules(lab, "fifty", 50), "1 module, plan": modules(lab, "one", 1)}
    if PEERS:
        plans["provider, 1 release, plan"] = provider(lab, "provider-one", FOLDER, count=1)
    for work, folder in plans.items():
        note(work.replace("plan", "apply"), lab.apply(folder))
    note_plans(lab, plans)


def from_repository(lab: Lab) -> None:
    chart = {"chart": "service", "repository": lab.repository()}
    plans = {"stack plan, repository": stack(lab, "stack-repository", chart | {"chart_version": "1.0.0"})}
    if PEERS:
        plans["provider plan, repository"] = provider(lab, "provider-repository", chart | {"version": "1.0.0"})
    for work, folder in plans.items():
        note(work.replace("plan", "apply"), lab.apply(folder))
    note_plans(lab, plans)


def at_scale(lab: Lab) -> None:
    plans = {}
    for work, namespace, count in [
        ("50 releases of 10 revisions, plan", "scale-50", 50),
        ("500 releases of 10 revisions, plan", "scale-500", 500),
        ("3 releases, plan", "quiet", 3),
        ("3 releases among 10,000 objects, plan", "crowded", 3),
    ]:
        plans[work] = stack(lab, namespace, FOLDER, count)
        lab.create(seeds.helm3_releases(lab, namespace, names(count)))
        lab.apply(plans[work])
    lab.create(seeds.unrelated("crowded", 10_000))
    note_plans(lab, plans)


def migration(lab: Lab) -> None:
    request = {"tiller_namespace": lab.namespace("tiller"), "backup": str(lab.folder / "backup.json")}
    lab.create(seeds.helm2_releases(lab, "tiller", 200))
    (lab.folder / "migrate.json").write_text(json.dumps(request))
    note("migrate 200 releases of 10 revisions", lab.measure("tillerman", "migrate", "apply", "--file", "migrate.json"))
    deployed = lab.run("helm", "list", "--short", "--deployed", "--max", "1000", "--namespace", "default").split()
    if len(deployed) != 200:
        raise SystemExit(f"bench: Helm lists {len(deployed)} migrated releases, not 200")


PARTS: dict[str, Callable[[Lab], None]] = {
    "repair": repair,
    "folder": from_folder,
    "modules": separate_modules,
    "repository": from_repository,
    "migrate": migration,
    "scale": at_scale,
    "bare": without_terraform,
}


def print_ratios() -> None:
    print("\n| Work | Against | Times faster | Goal | |\n|---|---|---|---|---|")
    for work, other, goal in RATIOS:
        if work in costs and other in costs:
            ratio = costs[other].seconds / costs[work].seconds
            print(f"| {work} | {other} | {ratio:.3g} | {goal:.3g} | {'met' if ratio >= goal else 'MISSED'} |")


def main(binary: str, *parts: str) -> None:
    if unknown := set(parts) - {"real", *PARTS}:
        raise SystemExit(f"bench: no such part: {', '.join(sorted(unknown))}; there are real, {', '.join(PARTS)}")
    if "real" in parts and not CHARTS:
        raise SystemExit("bench: the part real needs a folder of charts in TILLERMAN_BENCH_CHARTS")
    print("| Work | Seconds | Processes | API requests | Peak MiB, all | Peak MiB, tillerman |\n|---|---|---|---|---|---|")
    if CHARTS and (not parts or "real" in parts):
        real_charts(Path(binary), Path(CHARTS))
    if others := [name for name in parts or PARTS if name != "real"]:
        with new_lab(Path(binary)) as lab:
            for name in others:
                PARTS[name](lab)
    print_ratios()


if __name__ == "__main__":
    main(*sys.argv[1:])
