//! Every recorded state of Tiller's storage is migrated, and the real Helm 3 and 4 then use it.

use super::{apply, plan, seed};
use crate::support::*;
use std::path::PathBuf;
use tillerman::values::{YamlRules, normalize_map, parse_values};

/// In each group, no two states have a release of the same name.
const GROUPS: [&[&str]; 2] = [
    &[
        "deleted",
        "deployed",
        "descriptions",
        "failed-install",
        "failed-upgrade",
        "hooks",
        "pending-install",
        "pending-upgrade",
        "removed-apis",
    ],
    &[
        "failed-then-forced",
        "hook-failed",
        "pending-then-rolled-back",
        "revisions",
        "secret-deleted",
        "secret-deployed",
        "secret-failed",
        "secret-pending-install",
    ],
];
const WHOLE_TILLERS: [&str; 3] = ["all-configmaps", "all-secrets", "empty"];

/// The API server rejected its only revision, so no Helm can roll back to that.
const NEVER_VALID: &str = "safe-failed";

/// The `legacy` chart, brought up to date.
const LEGACY: &str = "
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: legacy-legacy}
spec: {minAvailable: 1, selector: {matchLabels: {release: legacy}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: legacy-legacy}
spec:
  rules:
    - host: old.example
      http:
        paths:
          - path: /
            pathType: ImplementationSpecific
            backend: {service: {name: legacy-legacy, port: {number: 80}}}
";

#[test]
fn no_recorded_state_is_left_out() {
    let files = files_under(&project_path("tests/data/helm2/storage"));
    let names = files.keys().map(|path| path.to_str().unwrap());
    let mut recorded = Vec::from_iter(names.filter_map(|name| name.strip_suffix(".expected.json")));
    let mut tested = [GROUPS[0], GROUPS[1], &WHOLE_TILLERS].concat();
    recorded.sort_unstable();
    tested.sort_unstable();
    assert_eq!(tested, recorded);
}

#[test]
fn helm_3_takes_over_the_first_group() {
    takes_over(Helm::V3, GROUPS[0]);
}

#[test]
fn helm_3_takes_over_the_second_group() {
    takes_over(Helm::V3, GROUPS[1]);
}

#[test]
fn helm_4_takes_over_the_first_group() {
    takes_over(Helm::V4, GROUPS[0]);
}

#[test]
fn helm_4_takes_over_the_second_group() {
    takes_over(Helm::V4, GROUPS[1]);
}

#[test]
fn a_whole_tiller_is_migrated_in_one_run() {
    let t = Sandbox::new();
    let states = WHOLE_TILLERS.iter();
    seed::create(&t, states.flat_map(|state| seed::recorded(&t, state)));
    let done = apply(&t, json!({"max_history": 0, "stale_after": 0})).ok();
    done.outcome.says("(18/18)");

    let expected = WHOLE_TILLERS.map(expected);
    let histories = expected.iter().filter_map(|e| e["histories"].as_object());
    let helms = [Helm::V3, Helm::V4, Helm::V3_9].into_iter().cycle();
    let compared = histories.flatten().zip(helms).map(|((name, old), helm)| {
        assert_history(&t, helm, name, old);
        assert_eq!(done.json("releases")[name]["state"], "migrated");
    });
    assert_eq!(compared.count(), 18);
}

fn expected(state: &str) -> Value {
    seed::data(&format!("helm2/storage/{state}.expected.json"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn takes_over(helm: Helm, states: &[&str]) {
    let t = Sandbox::new();
    define_buoys(&t);
    let expectations = Vec::from_iter(states.iter().map(|state| expected(state)));
    let records = states.iter().flat_map(|state| seed::recorded(&t, state));
    seed::create(
        &t,
        records.chain(expectations.iter().flat_map(live_objects)),
    );
    let uids = || {
        let kinds = "deployments,services,ingresses,poddisruptionbudgets,buoys";
        let live = t.list(kinds, "").into_iter();
        Vec::from_iter(live.map(|object| object["metadata"]["uid"].clone()))
    };
    let before = uids();

    let fields = json!({"stale_after": 0});
    let planned = plan(&t, fields.clone()).has("blocked", "");
    apply(&t, fields).ok().has("action", "migrate");

    for old in &expectations {
        let name = text(&old["release"]);
        assert_history(&t, helm, name, &old["history"]);
        for revision in old["revisions"].as_array().unwrap() {
            assert_revision(&t, helm, name, revision);
        }
        assert_warned(old, text(&planned.json("releases")[name]["warnings"]));

        let chart = chart(&t, text(&old["revisions"][0]["chart_name"]));
        let chart = chart.to_str().unwrap();
        let flags = ["--install", "--reset-values", "--history-max=0"];
        t.helm(helm, ["upgrade", name, chart].into_iter().chain(flags));
        let target = if name == NEVER_VALID { "2" } else { "1" };
        t.helm(helm, ["rollback", name, target, "--history-max=0"]);
    }
    let after = uids();
    assert!(before.iter().all(|uid| after.contains(uid)));

    let names = expectations.iter().map(|old| text(&old["release"]));
    t.helm(helm, ["uninstall"].into_iter().chain(names));
    assert_eq!(uids(), [] as [Value; 0]);
}

fn define_buoys(t: &Sandbox) {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "buoys.harbour.example"},
        "spec": {
            "group": "harbour.example",
            "scope": "Namespaced",
            "names": {"kind": "Buoy", "plural": "buoys"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    let apply = t.kubectl_call(["apply", "--server-side", "--validate=false", "-f-"]);
    apply.stdin(definition.to_string()).run().succeeds();
    eventually("buoys to be served", || {
        let served = t.kubectl_call(["get", "buoys"]).run();
        served.code == Some(0)
    });
}

/// What Tiller left in the cluster.
fn live_objects(old: &Value) -> Vec<Value> {
    let history = old["history"].as_array().unwrap();
    if history.last().unwrap()["status"] == "DELETED" {
        return Vec::new();
    }
    let deployed = history.iter().position(|each| each["status"] == "DEPLOYED");
    match text(&old["release"]) {
        "legacy" => seed::objects(LEGACY),
        NEVER_VALID => Vec::new(),
        _ => seed::objects(text(&old["revisions"][deployed.unwrap_or(0)]["manifest"])),
    }
}

fn chart(t: &Sandbox, name: &str) -> PathBuf {
    match name {
        "legacy" => t.chart(name, &[("templates/all.yaml", LEGACY)]),
        _ => project_path("tests/data/helm2/charts").join(name),
    }
}

fn assert_history(t: &Sandbox, helm: Helm, name: &str, old: &Value) {
    let new = t.helm(helm, ["history", name, "-ojson"]).json();
    let (old, new) = (old.as_array().unwrap(), new.as_array().unwrap());
    assert_eq!(new.len(), old.len(), "{name}");
    for (old, new) in old.iter().zip(new) {
        let status = match text(&old["status"]) {
            "DELETED" => "uninstalled".to_owned(),
            pending if pending.starts_with("PENDING") => "failed".to_owned(),
            other => other.to_lowercase(),
        };
        assert_eq!(new["status"], status, "{name}");
        assert_eq!(new["revision"], old["revision"], "{name}");
        assert_eq!(new["chart"], old["chart"], "{name}");
        assert_eq!(new["app_version"], old["appVersion"], "{name}");
        assert!(text(&new["description"]).starts_with(text(&old["description"])));
    }
}

fn assert_revision(t: &Sandbox, helm: Helm, name: &str, old: &Value) {
    let number = old["revision"].to_string();
    let status = ["status", name, "--revision", &number, "-ojson"];
    let new = t.helm(helm, status).json();

    let values = parse_values(text(&old["values"]), YamlRules::HELM3).unwrap();
    let config = new["config"].as_object().cloned().unwrap_or_default();
    assert_eq!(normalize_map(config), values, "{name}");

    if name == "legacy" {
        let host = text(&old["all_values"]["host"]);
        let mapped = seed::objects(&LEGACY.replace("old.example", host));
        assert_eq!(seed::objects(text(&new["manifest"])), mapped);
    } else {
        assert_eq!(format!("{}\n", text(&new["manifest"])), old["manifest"]);
    }

    let hooks = new["hooks"].as_array().into_iter().flatten();
    let printed = |hook: &Value| {
        format!(
            "---\n# {}\n{}\n",
            text(&hook["name"]),
            text(&hook["manifest"])
        )
    };
    assert_eq!(hooks.map(printed).collect::<String>(), old["hooks"]);

    let info = &old["status"]["info"];
    assert_eq!(text(&new["info"]["notes"]), text(&info["status"]["notes"]));
    for key in ["first_deployed", "last_deployed", "deleted"] {
        let time = text(&new["info"][key]).parse::<jiff::Timestamp>().ok();
        let parts = time.map(|t| json!({"seconds": t.as_second(), "nanos": t.subsec_nanosecond()}));
        assert_eq!(parts.unwrap_or_default(), info[key], "{key} of {name}");
    }
}

fn assert_warned(old: &Value, warnings: &str) {
    let last = old["history"].as_array().unwrap().last().unwrap();
    let mut expected = match text(&old["release"]) {
        "legacy" => vec!["uses extensions/v1beta1", "the copy has policy/v1,"],
        "hooked" => vec!["buoys.harbour.example is a crd-install hook"],
        _ => Vec::new(),
    };
    match text(&last["status"]) {
        "FAILED" => expected.push("is failed"),
        pending if pending.starts_with("PENDING") => expected.push("is copied as failed"),
        _ => {}
    }
    assert_eq!(warnings.is_empty(), expected.is_empty(), "{warnings}");
    for words in expected {
        assert!(warnings.contains(words), "{words:?} in {warnings}");
    }
}
