//! Deleting all that is the release's own, and nothing else.

use super::*;

on_helm_3_and_4!(
    an_object_that_another_release_has_taken_survives_upgrade_and_destroy,
    a_destroy_names_the_finalizer_and_a_retry_is_no_false_success,
    a_destroy_after_a_failed_upgrade_removes_the_objects_of_both_revisions,
);

fn an_object_that_another_release_has_taken_survives_upgrade_and_destroy(helm: Helm) {
    let app = App::new(helm);
    app.run("apply", &json!({"parts": ["first", "second"]}))
        .ok();
    let give_away = |name| {
        let marks = json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "other"}}});
        app.t.patch("configmap", name, marks);
        app.t.get("configmap", name)
    };
    let first = give_away("first");
    app.run("apply", &json!({"parts": ["second"]})).ok();
    let second = give_away("second");
    app.run("destroy", &json!({})).ok().has("status", "absent");
    assert_eq!(Vec::from_iter(app.parts().into_values()), [first, second]);
}

fn a_destroy_names_the_finalizer_and_a_retry_is_no_false_success(helm: Helm) {
    let app = App::new(helm);
    let values = json!({});
    app.call("apply", &values, json!({"owner": "a"})).run().ok();
    let hold = |names| {
        app.t.patch(
            "configmap",
            "core",
            json!({"metadata": {"finalizers": names}}),
        )
    };
    hold(json!(["example.com/hold"]));
    for verb in ["destroy", "destroy", "apply"] {
        let outcome = app
            .call(verb, &values, json!({"owner": "a", "timeout": 2}))
            .run();
        outcome
            .fails()
            .says("ConfigMap core (finalizer example.com/hold)");
    }
    let mut destroy = app.call("destroy", &values, json!({"owner": "a"})).spawn();
    destroy.wait_for_output("waiting for ConfigMap core");
    hold(json!([]));
    destroy.wait().ok().has("status", "absent");
    assert!(app.parts().is_empty() && app.t.list("secrets", "").is_empty());
}

fn a_destroy_after_a_failed_upgrade_removes_the_objects_of_both_revisions(helm: Helm) {
    let app = App::new(helm);
    app.run("apply", &json!({"parts": ["old"]})).ok();
    app.run("apply", &json!({"parts": ["new"], "bad": true}))
        .fails();
    app.run("destroy", &json!({}))
        .ok()
        .has("action", "uninstall");
    assert!(app.parts().is_empty() && app.t.list("secrets", "").is_empty());
}
