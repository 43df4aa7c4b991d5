//! `patches`, `manifests` and `wait_for` on a release.

use super::*;

const CANARY: &str = "manifest-canary-4711";

fn patches_change_the_charts_objects(helm: Helm) {
    let t = Sandbox::new();
    let release = t
        .release(helm, "web")
        .holding(&[&map("web-a", "1"), &map("web-b", "1")]);
    let patched = |name: &str, text: &str| {
        let patch = json!({"kind": "ConfigMap", "name": name, "patch": {"data": {"a": text}}});
        release.with(json!({"patches": [patch], "show_values": true}))
    };
    patched("web-*", "one\ntwo\n").converge();
    assert_eq!(t.get("configmap", "web-b")["data"]["a"], "one\ntwo\n");

    let marked = patched("web-a", CANARY).with(json!({"sensitive_fields": ["/patches/0"]}));
    let plan = marked
        .converge()
        .mentions("reason", "`patches` has changed");
    assert_eq!(
        plan.changes(),
        ["~ ConfigMap web-a: data.a", "~ ConfigMap web-b: data.a"]
    );
    plan.outcome.hides(CANARY);
    patched("web-a", "2")
        .plan()
        .mentions("diff", "web-a: data.a: (sensitive) -> \"2\"")
        .outcome
        .hides(CANARY);

    t.assert_no_writes(|| {
        patched("wbe-*", "2")
            .run("apply")
            .fails()
            .says("`patches[0]` matches nothing")
            .says("only web-a, web-b")
    });
}

#[test]
fn patches_on_helm_3() {
    patches_change_the_charts_objects(Helm::V3);
}

#[test]
fn patches_on_helm_4() {
    patches_change_the_charts_objects(Helm::V4);
}

fn manifests_need_no_chart(helm: Helm) {
    let t = Sandbox::new();
    let [crd, custom] = widget(&t);
    let login = format!(
        "apiVersion: v1\r\nkind: Secret\r\nmetadata: {{name: login}}\r\nstringData: {{a: {CANARY}}}\r\n"
    );
    let release = t
        .release(helm, "web")
        .with(json!({"chart": null, "show_values": true, "sensitive_fields": ["/manifests/0"]}));
    let with = |manifests: Value| release.with(json!({"manifests": manifests}));

    let all = with(json!([login, custom, crd, map("dropped", "1")]));
    all.converge()
        .mentions("diff", "+ Secret login")
        .mentions("diff", "+ Widget one")
        .outcome
        .hides(CANARY);
    assert_eq!(t.get(name_of(&crd), "one")["spec"], custom["spec"]);

    t.patch(name_of(&crd), "one", json!({"spec": {"text": "edited"}}));
    all.converge().has("action", "repair");
    let fewer = with(json!([login, custom, crd]));
    assert_eq!(
        fewer
            .converge()
            .mentions("reason", "`manifests` has changed")
            .changes(),
        ["- ConfigMap dropped"]
    );

    fewer.run("destroy").ok().outcome.hides(CANARY);
    assert!(!t.exists("secret", "login"));
    eventually("the CRD to go, unless Helm 2 never had it", || {
        t.exists("crd", name_of(&crd)) == (helm == Helm::V2)
    });
}

#[test]
fn manifests_on_helm_3() {
    manifests_need_no_chart(Helm::V3);
}

#[test]
fn manifests_on_helm_4() {
    manifests_need_no_chart(Helm::V4);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_manifests() {
    manifests_need_no_chart(Helm::V2);
}

#[test]
fn a_member_waits_for_its_condition_before_those_that_need_it() {
    let t = Sandbox::new();
    t.create(map("gate", "closed"));
    let open = json!([{"kind": "ConfigMap", "name": "gate", "path": "data.a", "value": "open"}]);
    let members = json!({
        "first": {"manifests": [map("first", "1")], "wait_for": open, "timeout": 1},
        "second": {"manifests": [map("second", "1")], "needs": ["first"]},
    });
    let stack = t.stack(Helm::V3, "all").with(json!({"releases": members}));
    stack
        .run("apply")
        .fails()
        .says("ConfigMap")
        .says("/gate to have data.a=open (it has another value)");
    assert!(t.exists("configmap", "first") && !t.exists("configmap", "second"));
    let first = stack.plan().json("releases")["first"].take();
    assert!(
        first["reason"]
            .as_str()
            .unwrap()
            .starts_with("apply waits for"),
        "{first}"
    );

    t.patch("configmap", "gate", json!({"data": {"a": "open"}}));
    stack.converge();
    t.patch("configmap", "gate", json!({"data": {"a": "closed"}}));
    stack.plan().has("action", "none");
    t.assert_no_writes(|| stack.run("apply").ok());
}
