//! The life of a patch. src/patch/tests.rs has the cases of what is put back.

use super::*;

const CANARY: &str = "patch-canary-4711";

fn in_container(fields: Value) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [merged(&json!({"name": "web"}), fields)]}}}})
}

#[test]
fn a_patch_is_planned_held_to_its_plan_repaired_and_taken_back() {
    let t = Sandbox::new();
    let before = t.create(workload("Deployment", "web", json!({"a": "1"})));
    let container =
        || t.get("deployment", "web")["spec"]["template"]["spec"]["containers"][0].take();
    let probe = json!({"httpGet": {"port": 80}});
    let both = t
        .patch_of(
            "deployment",
            "web",
            in_container(json!({"image": "new", "livenessProbe": probe})),
        )
        .from("here", "1");

    both.converge()
        .has("action", "install")
        .mentions("diff", "containers[0].image (web): old -> new");
    t.assert_no_writes(|| both.run("apply").ok().has("changed", "false"));
    t.tillerman(["doctor", "--json", "--namespace", &t.namespace])
        .run()
        .ok()
        .mentions(
            "report",
            &format!("patch of Deployment {}/web", t.namespace),
        );
    let rival = t
        .patch_of("Deployment", "web", in_container(json!({"image": "other"})))
        .from("there", "1");
    rival
        .run("plan")
        .fails()
        .says("in here sets spec.template.spec.containers[0].image otherwise");

    t.kubectl(["set", "image", "deployment/web", "web=theirs"]);
    let plan = both.plan().has("action", "repair");
    t.kubectl([
        "patch",
        "deployment",
        "web",
        "-p",
        &in_container(json!({"livenessProbe": null})).to_string(),
    ]);
    t.assert_no_writes(|| both.apply(&plan).fails().says("the plan is stale"));
    both.converge();

    let image = t
        .patch_of("Deployment", "web", in_container(json!({"image": "new"})))
        .from("here", "1");
    image.converge().has("action", "upgrade");
    assert!(container()["livenessProbe"].is_null());
    let misspelt = both
        .with(json!({"patch": in_container(json!({"image": "x", "imagePullPolicie": "Never"}))}));
    misspelt
        .run("apply")
        .refused()
        .says("would drop")
        .says("spec.template.spec.containers[0].imagePullPolicie");
    image.plan().has("action", "none");

    image
        .with(json!({"plan_destroy": true}))
        .plan()
        .mentions("diff", "new -> theirs");
    image.run("destroy").ok().has("action", "uninstall");
    assert_eq!(
        container(),
        merged(
            &before["spec"]["template"]["spec"]["containers"][0],
            json!({"image": "theirs"})
        )
    );
    assert!(t.list("secrets", "kind=patch").is_empty());
    t.assert_no_writes(|| image.run("destroy").ok().has("changed", "false"));
}

#[test]
fn a_kind_and_an_object_are_awaited_and_may_be_gone_at_the_end() {
    let t = Sandbox::new();
    let [crd, custom] = widget(&t);
    let kind = format!("Widget.{}", crd["spec"]["group"].as_str().unwrap());
    let ready = json!([{"kind": kind, "name": "one", "condition": "Ready"}]);
    let patch = t
        .patch_of(&kind, "one", json!({"spec": {"size": 2}}))
        .with(json!({"wait_for": ready}));
    let plan = patch.plan().has("action", "unknown");
    let impatient = patch.with(json!({"timeout": 0}));
    impatient
        .run("apply")
        .fails()
        .says("to serve the kind Widget");

    let mut apply = t
        .command(
            "patch",
            "apply",
            merged(&patch.request, json!({"change": plan["change"]})),
        )
        .spawn();
    t.create(crd.clone());
    apply.wait_for_output("/one to exist");
    t.create(custom);
    apply.wait_for_output("to have Ready=True (it has no conditions)");
    apply.kill();
    patch
        .plan()
        .has("action", "unknown")
        .mentions("reason", "apply waits for Widget");

    let set_ready = |status| {
        t.patch(
            name_of(&crd),
            "one",
            json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}),
        )
    };
    set_ready("True");
    patch.run("apply").ok();
    set_ready("False");
    patch.plan().has("action", "none");

    t.kubectl(["delete", "crd", name_of(&crd)]);
    patch.run("destroy").ok().has("status", "absent");
    assert!(t.list("secrets", "kind=patch").is_empty());
}

#[test]
fn secrets_stay_hidden_also_when_they_are_put_back() {
    let t = Sandbox::new();
    t.create(object(
        "v1/Secret",
        "login",
        json!({"stringData": {"a": format!("old {CANARY}")}}),
    ));
    t.create(map("settings", &format!("old {CANARY}")));
    let secret = t.patch_of(
        "Secret",
        "login",
        json!({"stringData": {"a": format!("new {CANARY}")}}),
    );
    let marked = t
        .patch_of(
            "ConfigMap",
            "settings",
            format!("data:\n  a: new {CANARY}\n").into(),
        )
        .with(json!({"sensitive_fields": ["/patch"]}));
    for patch in [secret, marked] {
        let mut patch = patch.with(json!({"show_values": true, "debug": true}));
        patch
            .converge()
            .mentions("diff", "data.a: (sensitive) -> (sensitive)")
            .outcome
            .hides(CANARY);
        patch.request["patch"] = Value::Null;
        patch
            .run("destroy")
            .ok()
            .has("action", "uninstall")
            .outcome
            .hides(CANARY);
    }
    assert_eq!(
        t.get("configmap", "settings")["data"]["a"],
        format!("old {CANARY}")
    );
}

#[test]
fn a_releases_repair_leaves_what_a_patch_has_set_or_removed() {
    let t = Sandbox::new();
    let settings = object(
        "v1/ConfigMap",
        "settings",
        json!({"data": {"a": "1", "b": "1", "c": "1"}}),
    );
    let release = t.release(Helm::V3, "web").holding(&[&settings]);
    release.converge();
    let patch = t.patch_of(
        "ConfigMap",
        "settings",
        json!({"data": {"a": "2", "b": null}}),
    );
    patch
        .converge()
        .mentions("warnings", "next upgrade will undo")
        .mentions("warnings", "`patches`");

    t.patch("configmap", "settings", json!({"data": {"c": null}}));
    assert_eq!(
        release.converge().has("warnings", "").changes(),
        ["~ ConfigMap settings: data.c"]
    );
    patch.plan().has("action", "none");
    patch.run("destroy").ok();
    assert_eq!(t.get("configmap", "settings")["data"], settings["data"]);
}
