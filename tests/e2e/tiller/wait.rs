//! Waiting for Tiller to be ready.

use super::*;

#[test]
fn the_wait_ends_early_on_what_will_not_fix_itself() {
    for (version, image, cause) in [
        (Kubernetes::V1_18, "tiller:pull-error", "ImagePullBackOff"),
        (Kubernetes::Current, "Tiller::bad", "InvalidImageName"),
        (Kubernetes::Current, "tiller:crash", "CrashLoopBackOff"),
    ] {
        let t = Sandbox::on(version);
        let failed = tiller(&t, "apply", &json!({"image": image})).fails();
        failed
            .says("will not become ready")
            .says(cause)
            .says("hint:");

        // The pod that failed is of an earlier template now, and says nothing about this one.
        tiller(&t, "apply", &json!({})).ok().has("ready", "true");
    }
}

#[test]
fn a_failed_upgrade_is_not_hidden_by_the_old_pod_and_can_be_taken_back() {
    let t = Sandbox::new();
    tiller(&t, "apply", &json!({})).ok();
    let mistyped = json!({"image": "pull-error/tiller:v2.71.0"});
    tiller(&t, "apply", &mistyped)
        .fails()
        .says("ImagePullBackOff");
    let plan = tiller(&t, "plan", &mistyped).ok();
    plan.has("changed", "true").has("ready", "false");

    converge(&t, &json!({}), "upgrade");
}

#[test]
fn a_quota_is_named() {
    let t = Sandbox::new();
    t.kubectl(["create", "quota", "tight", "--hard=pods=0"]);
    eventually("the quota to count", || {
        t.get("quota", "tight")["status"]["used"].is_object()
    });
    let failed = tiller(&t, "apply", &json!({})).fails();
    failed
        .says("will not become ready")
        .says("exceeded quota: tight");
}

#[test]
fn an_account_that_goes_during_the_wait_is_named() {
    let t = Sandbox::new();
    t.pause_node(&t.namespace);
    let mut apply = t
        .command("tiller", "apply", json!({"namespace": t.namespace}))
        .spawn();
    apply.wait_for_output("waiting for Tiller");
    t.kubectl(["delete", "serviceaccount", "tiller"]);
    apply
        .wait()
        .fails()
        .says("will not become ready")
        .says("is missing");
}

#[test]
fn a_tiller_in_step_but_not_ready_is_awaited_and_not_rewritten() {
    let t = Sandbox::new();
    t.pause_node(&t.namespace);
    let hasty = json!({"wait": false});
    tiller(&t, "apply", &hasty).ok().has("ready", "false");
    let plan = tiller(&t, "plan", &hasty).ok();
    plan.has("action", "none").mentions("warnings", "not ready");
    let plan = tiller(&t, "plan", &json!({})).ok();
    plan.has("action", "repair").mentions("reason", "not ready");

    t.assert_no_writes(|| {
        let timed_out = tiller(&t, "apply", &json!({"timeout": 3})).fails();
        timed_out.says("not ready after 3s").says("0 of 1");
        let mut apply = t
            .command("tiller", "apply", json!({"namespace": t.namespace}))
            .spawn();
        apply.wait_for_output("waiting for Tiller");
        t.resume_node(&t.namespace);
        apply
            .wait()
            .ok()
            .has("ready", "true")
            .has("changed", "false");
    });
}
