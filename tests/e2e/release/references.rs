//! `values_from` and `exports`.

use super::*;

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

#[test]
fn values_are_awaited_merged_hidden_and_read_again_at_apply() {
    values_from(Helm::V3);
}

#[test]
fn an_export_is_awaited_and_is_never_a_secret() {
    exports(Helm::V3);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live() {
    values_from(Helm::V2);
    exports(Helm::V2);
}

fn values_from(helm: Helm) {
    let t = Sandbox::new();
    let web = Web::new(&t, helm, t.cm_chart()).with(json!({
        "show_values": true,
        "values": {"a": "own", "kept": "own"},
        "values_from": [
            {"kind": "ConfigMap", "name": "site"},
            {"kind": "ConfigMap", "name": "site", "key": "count", "path": "count"},
            {"kind": "Secret", "name": "db", "key": "more"},
            {"kind": "Secret", "name": "db", "key": "password", "path": "a"},
            {"kind": "Secret", "name": "absent", "optional": true},
        ],
    }));
    let site = json!({"values.yaml": "\u{feff}kept: site\r\nzone: north\r\n", "count": "3"});
    t.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "site"}, "data": site}));
    let apply = |plan: &Reply| web.with(json!({"change": plan["change"]})).run("apply");
    let store = |password: &str, more: &str| {
        t.apply(secret("db", json!({"password": password, "more": more})))
    };

    let unknown = web.plans("unknown").mentions("reason", "/db");
    web.with(json!({"timeout": 1}))
        .run("apply")
        .fails()
        .says("waited 1s for the Secret");
    let request = web.with(json!({"change": unknown["change"]})).request;
    let mut waiting = t.command("release", "apply", request).spawn();
    waiting.wait_for_output("waiting for the Secret");
    store("90210471", "token: first-canary");
    waiting.wait().hides("90210471").hides("first-canary").ok();
    let merged = json!({"a": "90210471", "kept": "own", "zone": "north", "count": 3, "token": "first-canary"});
    assert_eq!(t.cm_values("web"), merged);
    web.plans("none");

    store("second-canary", "other: third-canary");
    let planned = web.run("plan");
    for canary in ["90210471", "first-canary", "second-canary", "third-canary"] {
        planned.hides(canary);
    }
    store("last-canary", "{}");
    apply(&planned.ok().has("action", "upgrade"))
        .hides("last-canary")
        .ok();
    assert_eq!(data(&t, "web"), "last-canary");

    for broken in ["bad-canary", "a: [bad-canary", "a: *bad-canary"] {
        store("x", broken);
        web.run("plan")
            .fails()
            .says("the key \"more\"")
            .hides("bad-canary");
    }
    t.kubectl(["delete", "secret", "db"]);
    web.destroys("uninstall");
}

fn exports(helm: Helm) {
    let t = Sandbox::new();
    let export =
        |kind: &str, name: &str, path: &str| json!({"kind": kind, "name": name, "path": path});
    let web =
        Web::new(&t, helm, t.cm_chart()).with(json!({"set_sensitive": {"pin": "pin-canary"}}));
    for kind in ["Secret", "secrets", "v1/Secret"] {
        web.with(json!({"exports": {"x": export(kind, "db", "data.a")}}))
            .run("apply")
            .refused();
    }
    let web = web.with(json!({"exports": {
        "a": export("ConfigMap", "web", "{.data.a}"),

        "holder": export("Lease", "late", "spec.holderIdentity"),
    }}));
    web.with(json!({"timeout": 2}))
        .run("apply")
        .fails()
        .says("the release is applied, but waited 2s for Lease");
    let plan = web.plans("unknown");
    let request = web.with(json!({"change": plan["change"]})).request;
    let mut waiting = t.command("release", "apply", request).spawn();
    waiting.wait_for_output("waiting for Lease");
    t.create(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "late"}, "spec": {"holderIdentity": "me"}}));
    let exports = json!({"a": "1",  "holder": "me"});
    assert_eq!(waiting.wait().ok().json("exports"), exports);
    assert_eq!(web.plans("none").json("exports"), exports);
    assert_eq!(web.reads("status").json("exports"), exports);
    let all = json!({"exports": {"all": export("configmap", "web", "data.values")}});
    web.with(all)
        .run("plan")
        .fails()
        .says("may depend on a sensitive value")
        .hides("pin-canary");
    assert_eq!(web.statuses(), ["deployed"]);
}
