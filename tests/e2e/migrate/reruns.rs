//! A rerun finishes what a kill left, and a release is migrated once only.

use super::seed::{self, Revision};
use super::{MARKED, apply, plan, records, request};
use crate::support::*;
use tillerman::helm::records::Status::*;

const THREE: [&str; 3] = ["superseded", "superseded", "deployed"];

fn seed_three(t: &Sandbox, name: &str) {
    let history = seed::history(t, name, &[Superseded, Superseded, Deployed]);
    let records = history.iter().map(Revision::record);
    seed::create(t, records.chain(seed::objects(&history[2].manifest)));
}

#[test]
fn a_kill_at_any_step_is_fixed_by_a_rerun_and_a_third_run_writes_nothing() {
    let t = Sandbox::new();
    let proxy = t.proxy();
    let steps = [
        ("GET", "OWNER%3DTILLER%2CNAME", false),
        ("GET", "secrets/sh.helm.release.v1.@.v3", false),
        ("PATCH", "configmaps/@?", false),
        ("PATCH", "configmaps/@.v3", false),
        ("POST", "configmaps", false),
        ("PATCH", "configmaps/@.v2", false),
        ("DELETE", "configmaps/@.v2", true),
        ("DELETE", "configmaps/@.v3", true),
    ];
    for (number, (method, path, cleanup)) in steps.into_iter().enumerate() {
        let name = format!("r{number}");
        seed_three(&t, &name);
        let backup = format!("{name}/backup.json");
        let fields = json!({"releases": [name], "backup": backup, "cleanup": cleanup});
        let hangs = || proxy.requests().iter().filter(|r| r.status == 0).count();
        proxy.inject(Fault::Hang, 1, method, &path.replace('@', &name));
        let run = t.command("migrate", "apply", request(&t, fields.clone()));
        let running = run.env("KUBECONFIG", &proxy.kubeconfig).spawn();
        eventually(&format!("{method} {path}"), || hangs() > number);
        running.kill();
        assert_eq!(files_under(&t.path(&name)).len(), number.min(1));

        apply(&t, fields.clone()).ok().has("action", "migrate");
        let third = t.assert_no_writes(|| apply(&t, fields));
        third.ok().has("action", "none").has("warnings", "");
        assert_eq!(t.statuses(Helm::V3, &name), THREE, "after {method} {path}");
        let saved: Value = serde_json::from_slice(&std::fs::read(t.path(backup)).unwrap()).unwrap();
        assert_eq!(saved["items"].as_array().unwrap().len(), 3);
    }
    assert_eq!((records(&t, "").len(), records(&t, MARKED).len()), (18, 18));
    let adopted = t.list("configmaps", "app.kubernetes.io/managed-by=Helm");
    assert_eq!(adopted.len(), steps.len());
}

#[test]
fn lost_answers_do_not_fail_a_run() {
    let t = Sandbox::new();
    seed_three(&t, "web");
    let proxy = t.proxy();
    for (method, path) in [
        ("POST", "secrets"),
        ("PATCH", "web.v3"),
        ("POST", "configmaps"),
    ] {
        proxy.inject(Fault::ResetAfter, 1, method, path);
    }
    apply(&t, json!({"kubeconfig": proxy.kubeconfig})).ok();
    assert_eq!(t.statuses(Helm::V3, "web"), THREE);
    assert_eq!(records(&t, MARKED).len(), 3);
}

#[test]
fn a_copy_that_helm_2_overtook_before_it_was_marked_is_brought_up_to_date() {
    let t = Sandbox::new();
    seed::store(&t, &seed::history(&t, "web", &[Deployed]));
    let proxy = t.proxy();
    proxy.inject(Fault::Status(403), 1, "PATCH", "web.v1");
    let stopped = apply(&t, json!({"kubeconfig": proxy.kubeconfig}));
    stopped.fails().says("cannot mark the record web.v1");
    assert_eq!(t.statuses(Helm::V3, "web"), ["deployed"]);

    upgrade_as_tiller(&t, "web");
    apply(&t, json!({})).ok();
    assert_eq!(t.statuses(Helm::V3, "web"), ["superseded", "deployed"]);
}

#[test]
fn a_copy_that_helm_3_went_on_with_before_it_was_marked_is_only_marked() {
    let t = Sandbox::new();
    seed_three(&t, "web");
    let proxy = t.proxy();
    proxy.inject(Fault::Status(403), 1, "PATCH", "web.v3");
    apply(&t, json!({"kubeconfig": proxy.kubeconfig})).fails();
    t.helm(Helm::V4, ["upgrade", "web", t.cm_chart().to_str().unwrap()]);

    let writes = t.writes_during(|| apply(&t, json!({})).ok());
    assert!(writes.iter().all(|write| write.resource == "configmaps"));
    assert_eq!(records(&t, MARKED).len(), 3);
    assert_eq!(t.revision(Helm::V4, "web"), 4);
}

/// Tiller replaces the whole of revision 1, labels included, and adds revision 2.
pub fn upgrade_as_tiller(t: &Sandbox, name: &str) {
    let history = seed::history(t, name, &[Superseded, Deployed]);
    let replace = t.kubectl_call(["replace", "--validate=false", "-f-"]);
    replace
        .stdin(history[0].record().to_string())
        .run()
        .succeeds();
    seed::store(t, &history[1..]);
}

#[test]
fn a_release_is_not_migrated_again_after_it_is_uninstalled() {
    let t = Sandbox::new();
    seed_three(&t, "web");
    apply(&t, json!({})).ok();
    t.helm(Helm::V3, ["uninstall", "web"]);
    assert!(!t.exists("configmap", "web"));

    plan(&t, json!({})).has("action", "none");
    t.assert_no_writes(|| apply(&t, json!({}))).ok();
}

#[test]
fn the_change_token_stays_until_there_is_work_and_outlives_the_records() {
    let t = Sandbox::new();
    seed_three(&t, "web");
    seed_three(&t, "db");
    let converge = |fields: Value| {
        let token = plan(&t, fields.clone()).has("changed", "true")["change"].clone();
        let mut sent = fields.clone();
        sent["change"] = json!(token);
        apply(&t, sent.clone()).ok().has("change", &token);
        t.assert_no_writes(|| apply(&t, sent)).ok();
        plan(&t, fields)
            .has("changed", "false")
            .has("change", &token);
        token
    };
    let only_web = converge(json!({"releases": ["web"]}));
    let all = converge(json!({}));
    assert_ne!(converge(json!({"cleanup": true})), all);

    assert_eq!(records(&t, ""), [""; 0]);
    let later = plan(&t, json!({"releases": ["web"]})).has("change", &only_web);
    assert_eq!(later.json("releases")["web"]["namespace"], t.namespace);
}
