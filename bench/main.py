"""The benchmark's parts and its report. scripts/bench starts it."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import seeds
from lab import CHART, Json, Lab
from measure import Cost

PEERS = os.environ.get("TILLERMAN_BENCH_PEERS") != "no"
FOLDER: Json = {"chart": str(CHART)}

# What is timed, what it is set against, and how many times faster it should be.
RATIOS = [
    ("stack plan", "provider with manifest, plan", 30),
    ("stack plan", "provider plan", 3),
    ("stack plan, repository", "provider plan, repository", 80),
    ("stack apply, repository", "provider apply, repository", 12),
    ("stack apply", "provider apply", 0.8),
    ("50 modules, plan", "provider with manifest, plan", 5),
    ("1 module, plan", "provider, 1 release, plan", 1),
    ("500 releases of 10 revisions, plan", "50 releases of 10 revisions, plan", 1 / 12),
]

costs: dict[str, Cost] = {}


def note(work: str, cost: Cost) -> None:
    costs[work] = cost
    own = f"{cost.tillerman_mib:.0f}" if cost.tillerman_mib else ""
    print(f"| {work} | {cost.seconds:.2f} | {cost.processes} | {cost.requests} | {cost.tree_mib:.0f} | {own} |", flush=True)


def note_plans(lab: Lab, folders: dict[str, Path]) -> None:
    for work, cost in zip(folders, lab.plans(*folders.values())):
        note(work, cost)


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
    settings = {"kubernetes": {"config_path": str(lab.kubeconfig)}, "experiments": {"manifest": manifest}}
    return lab.terraform(
        namespace,
        {
            "terraform": {"required_providers": {"helm": {"source": "hashicorp/helm", "version": "3.1.2"}}},
            "provider": {"helm": settings},
            "resource": {"helm_release": {"release": each(lab, namespace, count) | chart}},
        },
    )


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
            print(f"| {work} | {other} | {ratio:.3g} | {goal:.2g} | {'met' if ratio >= goal else 'MISSED'} |")


def main(binary: str, *parts: str) -> None:
    if unknown := set(parts) - set(PARTS):
        raise SystemExit(f"bench: no such part: {', '.join(sorted(unknown))}; there are {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory(prefix="tillerman-bench.") as folder:
        lab = Lab(Path(folder), Path(binary))
        try:
            lab.control_plane("up")
            print("| Work | Seconds | Processes | API requests | Peak MiB, all | Peak MiB, tillerman |\n|---|---|---|---|---|---|")
            for name in parts or PARTS:
                PARTS[name](lab)
        finally:
            lab.control_plane("down")
    print_ratios()


if __name__ == "__main__":
    main(*sys.argv[1:])
