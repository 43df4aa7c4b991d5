//! `tillerman stack`: order, failures, dropped members, ownership, and what a plan costs.

use serde_json::{Value, json};

use crate::support::*;

fn stack(t: &Sandbox, helm: Helm, releases: Value) -> Value {
    let defaults = json!({"chart": t.cm_chart(), "wait": false});
    t.request(
        helm,
        json!({"name": "shop", "timeout": 60, "defaults": defaults, "releases": releases}),
    )
}

fn with(mut request: Value, key: &str, value: Value) -> Value {
    request[key] = value;
    request
}

#[track_caller]
fn assert_in_order(output: &str, lines: &[&str]) {
    let places: Vec<_> = lines
        .iter()
        .map(|line| {
            output
                .find(line)
                .unwrap_or_else(|| panic!("no {line:?} in {output}"))
        })
        .collect();
    assert!(places.is_sorted(), "{lines:?} are out of order in {output}");
}

#[test]
fn members_go_in_the_order_of_their_needs_and_settle() {
    let t = Sandbox::new();
    let other = t.name("other");
    let repository = t.repository(None);
    repository.publish(&t.cm_chart(), "2.0.0");
    let request = stack(
        &t,
        Helm::V4,
        json!({
            "app": {"needs": ["db"], "set": {"a": "2"}},
            "db": {"needs": ["ext"], "namespace": other},
            "ext": {"chart": "cm", "repository": repository.url, "chart_version": "2.0.0"},
        }),
    );
    let plan = t.assert_no_writes(|| t.run("stack", "plan", &request)).ok();
    plan.has("action", "install")
        .mentions("diff", "app: + ConfigMap app");

    let request = with(request, "change", json!(plan["change"]));
    let applied = t.run("stack", "apply", &request);
    assert_in_order(
        &applied.stderr,
        &[
            "ext: install done (1/3)",
            "db: install done (2/3)",
            "app: install done (3/3)",
        ],
    );
    let releases = applied.ok().json("releases");
    assert_eq!(releases["ext"]["chart_version"], "2.0.0");
    assert_eq!(releases["db"]["namespace"], other);
    assert_eq!(t.cm_values("app")["a"], 2);

    repository.stop();
    std::fs::remove_dir_all(t.cache()).unwrap();
    t.assert_no_writes(|| {
        t.run("stack", "plan", &request)
            .ok()
            .has("changed", "false")
            .has("change", &plan["change"]);
        t.run("stack", "apply", &request)
            .ok()
            .has("changed", "false");
        t.run("stack", "status", &request)
            .ok()
            .has("reason", "3 of 3 releases deployed");
    });

    t.kubectl(["delete", "configmap", "app"]);
    t.run("stack", "plan", &request)
        .ok()
        .has("action", "repair")
        .has("reason", "repair app");

    let destroyed = t.run(
        "stack",
        "destroy",
        with(request.clone(), "releases", json!({})),
    );
    destroyed.ok().has("action", "uninstall");
    assert_in_order(
        &destroyed.stderr,
        &[
            "app: uninstalled",
            "db: uninstalling",
            "db: uninstalled",
            "ext: uninstalling",
        ],
    );
    assert!(t.find_in(&other, "configmap", "db").is_none());
    assert!(t.list("secrets,configmaps", "owner").is_empty());
    t.run("stack", "destroy", &request)
        .ok()
        .has("changed", "false");
}

#[test]
fn a_bad_stack_is_refused_before_anything_is_touched() {
    let t = Sandbox::new();
    let cases = [
        (
            json!({"a": {"needs": ["b"]}, "b": {"needs": ["a"]}, "c": {}}),
            "cycle: a -> b -> a",
        ),
        (
            json!({"web": {"needs": ["databse"]}, "database": {}}),
            "did you mean \"database\"",
        ),
        (json!({"a": {}, "b": {"values": "x: ["}}), "member \"b\""),
        (json!({"a": {}, "--b": {}}), "not a valid name"),
        (json!({"a": null}), "`releases.a` must be an object"),
    ];
    let requests = t.requests_during(|| {
        for (releases, words) in cases {
            t.run("stack", "apply", stack(&t, Helm::V3, releases))
                .refused()
                .says(words);
        }
    });
    assert_eq!(requests, []);
}

#[test]
fn a_failure_skips_what_needs_it_and_the_rerun_does_only_the_rest() {
    let t = Sandbox::new();
    t.run("stack", "apply", stack(&t, Helm::V3, json!({"old": {}})))
        .ok();
    let broken = json!({"base": {"set": {"bad": true}}, "top": {"needs": ["base"]}, "free": {}, "lost": {"chart": "./nowhere"}});
    let failed = t.run("stack", "apply", stack(&t, Helm::V3, broken)).fails();
    failed
        .says("2 of 4 releases failed")
        .says("Not_Valid")
        .says("nowhere")
        .says("one that failed: top");
    assert!(t.exists("configmap", "free") && !t.exists("configmap", "top"));
    assert!(
        t.exists("configmap", "old"),
        "a dropped member goes only after all else has succeeded"
    );

    let fixed = stack(
        &t,
        Helm::V3,
        json!({"base": {}, "top": {"needs": ["base"]}, "free": {}}),
    );
    t.run("stack", "plan", &fixed)
        .ok()
        .mentions("reason", "uninstall old")
        .mentions("diff", "/old: the release is no longer wanted");
    let rerun = t.run("stack", "apply", &fixed);
    assert_in_order(&rerun.stderr, &["top: install done", "old: uninstalling"]);
    let releases = rerun.ok().json("releases");
    let actions =
        ["base", "top", "free", "old"].map(|name| releases[name]["action"].as_str().unwrap());
    assert_eq!(actions, ["recover", "install", "none", "uninstall"]);
    assert_eq!(t.revision(Helm::V3, "free"), 1);
    t.run("stack", "plan", &fixed).ok().has("changed", "false");
}

#[test]
fn what_another_owner_applied_last_is_left_alone() {
    let t = Sandbox::new();
    let first = with(
        stack(
            &t,
            Helm::V3,
            json!({"moved": {}, "kept": {"keep_on_destroy": true}, "own": {}}),
        ),
        "owner",
        json!("one"),
    );
    t.run("stack", "apply", &first).ok();
    let alone = t.request(
        Helm::V3,
        json!({"name": "moved", "chart": t.cm_chart(), "owner": "module"}),
    );
    t.run("release", "apply", &alone)
        .ok()
        .has("changed", "false");

    let second = with(first, "releases", json!({"own": {}}));
    t.run("stack", "apply", &second)
        .ok()
        .has("changed", "false")
        .mentions("warnings", "another owner");
    assert!(t.exists("configmap", "moved") && t.exists("configmap", "kept"));
    t.run("stack", "plan", &second).ok().has("warnings", "");

    t.run(
        "stack",
        "destroy",
        with(second.clone(), "owner", json!("two")),
    )
    .ok()
    .mentions("warnings", "another owner");
    assert!(t.exists("configmap", "own"));
    t.run("stack", "destroy", &second)
        .ok()
        .has("action", "uninstall");
    assert!(!t.exists("configmap", "own") && t.exists("configmap", "moved"));
}

#[test]
fn the_planned_versions_are_the_ones_applied() {
    let t = Sandbox::new();
    let repository = t.repository(None);
    repository.publish(&t.cm_chart(), "1.0.0");
    let member = json!({"chart": "cm", "repository": repository.url});
    let request = stack(&t, Helm::V3, json!({"a": member, "b": member}));
    let plan = t.run("stack", "plan", &request).ok();
    repository.publish(&t.cm_chart(), "1.1.0");
    let applied = t
        .run(
            "stack",
            "apply",
            with(request.clone(), "change", json!(plan["change"])),
        )
        .ok();
    assert_eq!(applied.json("releases")["b"]["chart_version"], "1.0.0");
    t.run("stack", "plan", &request)
        .ok()
        .mentions("diff", "from version 1.0.0 to 1.1.0");
}

#[test]
fn a_plan_starts_one_kubectl_and_makes_fewer_requests_than_there_are_members() {
    let t = Sandbox::new();
    let members: serde_json::Map<_, _> = (0..12)
        .map(|number| (format!("r{number}"), json!({})))
        .collect();
    let request = stack(&t, Helm::V3, members.into());
    t.run("stack", "apply", &request).ok();
    let mut said = String::new();
    let requests = t.requests_during(|| {
        said = t
            .run("stack", "plan", with(request, "debug", json!(true)))
            .succeeds()
            .stderr
    });
    assert_eq!(said.matches("debug: run ").count(), 1, "{said}");
    assert!(requests.len() < 12, "{requests:?}");
}

#[test]
fn a_member_list_and_a_marker_of_each_format_lead_to_the_right_uninstall() {
    [1, 2]
        .into_iter()
        .for_each(a_format_leads_to_the_right_uninstall);
}

fn a_format_leads_to_the_right_uninstall(format: u8) {
    let t = Sandbox::new();
    t.helm(Helm::V3, ["install", "web", t.cm_chart().to_str().unwrap()]);
    for fixture in ["stack", "marker"].map(|kind| format!("{kind}-{format}.json")) {
        let text =
            std::fs::read_to_string(project_path("tests/data/formats").join(fixture)).unwrap();
        t.create(serde_json::from_str(&text.replace("NAMESPACE", &t.namespace)).unwrap());
    }
    let request = stack(&t, Helm::V3, json!({"web": {}}));
    t.run("stack", "plan", &request)
        .ok()
        .has("changed", "false");
    let emptied = with(request, "releases", json!({}));
    t.run("stack", "apply", &emptied)
        .ok()
        .has("reason", "uninstall web");

    t.patch(
        "configmap",
        "tillerman.stack.shop",
        json!({"data": {"roster": r#"{"format": 3}"#}}),
    );
    t.run("stack", "apply", &emptied)
        .fails()
        .says("a newer tillerman wrote it");
}
