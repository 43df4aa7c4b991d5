//! The states that someone else's Helm leaves when it is stopped halfway.

use super::*;
use tillerman::helm::records::{Edit, Status};

on_helm_3_and_4!(
    a_pending_revision_is_recovered_only_once_it_is_stale,
    a_half_uninstalled_release_comes_back_with_what_was_left,
    an_uninstalled_release_is_installed_afresh,
    a_removed_api_stops_neither_upgrade_nor_destroy,
    a_failed_rollback_leaves_no_orphans,
);

fn a_pending_revision_is_recovered_only_once_it_is_stale(helm: Helm) {
    let app = App::new(helm);
    let chart = app.chart.to_str().unwrap();
    let hang = ["app", chart, "--wait", "--set=hang=true,parts={orphan}"];
    let (good, mut core) = (json!({}), None);
    for (verb, status) in [
        ("install", "pending-install"),
        ("upgrade", "pending-upgrade"),
        ("rollback", "pending-rollback"),
    ] {
        let arguments: &[&str] = match verb {
            "rollback" => &["app", "3", "--wait"],
            _ => &hang,
        };
        let by_hand = app.t.helm_call(helm, [verb]).args(arguments).spawn();
        eventually("Helm to wait", || app.parts().contains_key("slow"));
        by_hand.kill();
        let core = core.get_or_insert_with(|| app.t.uid("configmap", "core"));

        let verb = if verb == "upgrade" {
            "destroy"
        } else {
            "apply"
        };
        let early = app.call(verb, &good, json!({"timeout": 1}));
        let outcome = app.t.assert_no_writes(|| early.run());
        outcome
            .fails()
            .says("busy")
            .says(status)
            .says("stale_after");

        let late = app.call("apply", &good, json!({"stale_after": 1}));
        late.run()
            .ok()
            .has("action", "recover")
            .has("status", "deployed");
        assert_eq!(app.assert_live(&good)["core"], *core);
    }
    assert!(app.t.exists("configmap", "post-install"));
}

fn a_half_uninstalled_release_comes_back_with_what_was_left(helm: Helm) {
    let app = App::new(helm);
    let values = json!({"parts": ["gone"]});
    app.run("apply", &values).ok();
    let core = app.t.uid("configmap", "core");
    // First over an install, and then over an upgrade.
    for value in [1, 2] {
        let values = json!({"parts": ["gone"], "value": value});
        let revision = app.run("apply", &values).ok()["revision"].parse().unwrap();
        app.set_status(revision, Status::Uninstalling);
        app.t.kubectl(["delete", "configmap", "gone"]);
        app.run("apply", &values).ok().has("action", "recover");
        assert_eq!(app.assert_live(&values)["core"], core);
    }
    app.set_status(app.t.revision(helm, "app"), Status::Uninstalling);
    app.run("destroy", &values).ok().has("status", "absent");
    assert!(app.parts().is_empty());
}

/// The failed upgrade makes the uninstall leave revision 1 marked as deployed.
fn an_uninstalled_release_is_installed_afresh(helm: Helm) {
    let app = App::new(helm);
    let bad = json!({"bad": true});
    app.run("apply", &json!({"keys": ["old"]})).ok();
    app.run("apply", &bad).fails();
    app.t.helm(helm, ["uninstall", "app", "--keep-history"]);
    app.t.kubectl(["delete", "configmap", "post-install"]);

    let atomically = app.call("apply", &bad, json!({"atomic": true}));
    atomically.run().fails().does_not_say("rolled back");
    app.converge(&json!({})).has("action", "install");
    app.assert_live(&json!({}));
    assert!(app.t.exists("configmap", "post-install"));
}

fn a_removed_api_stops_neither_upgrade_nor_destroy(helm: Helm) {
    const BUDGET: &str = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata:\n  name: budget\nspec:\n  minAvailable: 1\n  selector:\n    matchLabels:\n      app: none\n";
    const POLICY: &str =
        "\n---\napiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata:\n  name: policy\n";
    let app = App::new(helm);
    app.t.chart("app", &[("templates/budget.yaml", BUDGET)]);
    let age = |revision| {
        let manifest = Some(
            app.manifest(revision)
                .replace("policy/v1", "policy/v1beta1")
                + POLICY,
        );
        app.edit_record(
            revision,
            &Edit {
                manifest,
                ..Edit::default()
            },
        );
    };
    app.run("apply", &json!({})).ok();
    let budget = app.t.uid("pdb", "budget");
    age(1);
    let reply = app.converge(&json!({"value": 2}));
    reply
        .has("action", "recover")
        .mentions("diff", "PodSecurityPolicy")
        .has("revision", "2");
    assert_eq!(app.t.uid("pdb", "budget"), budget);

    age(2);
    app.run("destroy", &json!({})).ok().has("status", "absent");
    assert!(!app.t.exists("pdb", "budget") && app.parts().is_empty());
}

/// Helm then calls the deployed revision superseded, though its objects are still there.
fn a_failed_rollback_leaves_no_orphans(helm: Helm) {
    let app = App::new(helm);
    app.run("apply", &json!({"bad": true})).fails();
    app.run("apply", &json!({"parts": ["orphan"]})).ok();
    let core = app.t.uid("configmap", "core");
    app.t
        .helm_call(helm, ["rollback", "app", "1"])
        .run()
        .fails();
    app.converge(&json!({})).has("action", "recover");
    assert_eq!(app.assert_live(&json!({}))["core"], core);
}
