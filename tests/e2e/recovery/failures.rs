//! Failed installs and upgrades, with and without `atomic` and `cleanup_on_fail`.

use super::*;

on_helm_3_and_4!(
    a_failed_first_install_is_finished_with_its_hooks_and_leaves_no_orphans,
    a_failed_upgrade_stays_in_the_plan_and_leaves_no_orphans,
    atomic_undoes_an_install_and_an_upgrade,
    cleanup_on_fail_removes_only_what_the_upgrade_made,
    a_timeout_names_what_is_not_ready_and_so_does_the_wait,
);

fn a_failed_first_install_is_finished_with_its_hooks_and_leaves_no_orphans(helm: Helm) {
    let app = App::new(helm);
    let bad = json!({"bad": true, "parts": ["kept", "orphan"], "keys": ["k1", "k2"]});
    app.run("apply", &bad).fails().says("Not_Valid");
    assert!(!app.t.exists("configmap", "post-install"));
    let kept = app.t.uid("configmap", "kept");

    let good = json!({"parts": ["kept"], "keys": ["k2"], "value": 2});
    app.converge(&good).has("action", "recover");
    assert_eq!(app.assert_live(&good)["kept"], kept);
    assert_eq!(
        app.t.get("configmap", "post-install")["data"]["revision"],
        "1"
    );
    assert_eq!(app.statuses(), ["failed", "deployed"]);
}

fn a_failed_upgrade_stays_in_the_plan_and_leaves_no_orphans(helm: Helm) {
    let app = App::new(helm);
    let good = json!({"parts": ["kept"]});
    app.run("apply", &good).ok();
    let (uids, manifest) = (app.assert_live(&good), app.manifest(1));
    let bad = |part| json!({"bad": true, "parts": ["kept", part], "keys": [part]});
    for part in ["first", "second"] {
        app.run("apply", &bad(part)).fails();
    }
    app.run("plan", &bad("second")).ok().has("changed", "true");

    app.converge(&good).has("action", "recover");
    assert_eq!(app.assert_live(&good), uids);
    assert_eq!(app.manifest(1), manifest, "the history tells the truth");
}

fn atomic_undoes_an_install_and_an_upgrade(helm: Helm) {
    let app = App::new(helm);
    let bad = json!({"bad": true, "parts": ["new"], "keys": ["k"], "value": 2});
    let atomically = app.call("apply", &bad, json!({"atomic": true}));
    atomically.clone().run().fails().says("was uninstalled");
    assert!(app.parts().is_empty() && app.t.list("secrets", "").is_empty());

    let good = json!({"parts": ["old"]});
    app.run("apply", &good).ok().has("action", "install");
    let uids = app.assert_live(&good);
    atomically.run().fails().says("rolled back to revision 1");
    assert_eq!(app.assert_live(&good), uids);
    let plan = app.run("plan", &bad).ok();
    plan.has("status", "deployed").has("action", "upgrade");
    app.run("plan", &good).ok().has("action", "none");
}

#[test]
fn an_atomic_install_spares_the_objects_of_a_release_that_lost_its_records() {
    let app = App::new(Helm::V3);
    app.run("apply", &json!({})).ok();
    let core = app.t.get("configmap", "core");
    app.t.kubectl(["delete", "secrets", "--all"]);
    // Kubernetes tells ages to the second.
    eventually("the next second", || {
        let probe = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "probe-"}});
        app.t.create(probe)["metadata"]["creationTimestamp"]
            != core["metadata"]["creationTimestamp"]
    });
    let call = app.call("apply", &json!({"bad": true}), json!({"atomic": true}));
    call.run().fails().says("not uninstalled");
    assert_eq!(app.t.uid("configmap", "core"), core["metadata"]["uid"]);
}

fn cleanup_on_fail_removes_only_what_the_upgrade_made(helm: Helm) {
    let app = App::new(helm);
    app.run("apply", &json!({"parts": ["old"]})).ok();
    let bad = json!({"bad": true, "parts": ["old", "new"]});
    let call = app.call("apply", &bad, json!({"cleanup_on_fail": true}));
    call.run().fails();
    assert_eq!(Vec::from_iter(app.parts().into_keys()), ["core", "old"]);
}

fn a_timeout_names_what_is_not_ready_and_so_does_the_wait(helm: Helm) {
    let app = App::new(helm);
    let hang = json!({"hang": true});
    let mut waiting = app.call("apply", &hang, json!({})).spawn();
    waiting.wait_for_output("app: Deployment slow");
    eventually("the pull", || {
        app.t
            .list("events", "")
            .iter()
            .any(|event| event["reason"] == "Pulling")
    });
    waiting.kill();

    app.outwait_killed_run();
    let outcome = app
        .call("apply", &hang, json!({"timeout": 3}))
        .run()
        .fails();
    let (_, error) = outcome.stderr.split_once("error: ").unwrap();
    for words in [
        "Deployment slow",
        "0 of 1",
        "ContainerCreating",
        "Pulling image",
        "hint: ",
    ] {
        assert!(error.contains(words), "expected {words:?}\n{outcome}");
    }
}
