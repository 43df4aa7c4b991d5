//! A plan names what will happen to the live objects, whoever does it, and the gate holds Helm to that.

use super::*;

const GUARDED_CLAIM: &str = r#"{{ if not (lookup "v1" "ConfigMap" .Release.Namespace "switch") }}{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } } }{{ end }}"#;

#[test]
fn the_gate_stops_a_deletion_that_came_after_the_plan() {
    const LOOKED_UP: &str = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {a: "{{ .Values.a }}{{ dig "data" "a" "" (lookup "v1" "Secret" .Release.Namespace "login") | b64dec }}"} }"#;
    const OLD_API: &str = r#"{{ if .Capabilities.APIVersions.Has "policy/v1beta1" }}{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: old} }{{ end }}"#;
    for helm in [Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        t.create(object(
            "v1/Secret",
            "login",
            json!({"stringData": {"a": "looked-up-canary"}}),
        ));
        let web = t.release(helm, "web").with(json!({"show_values": true, "values": {"a": 1, "extra": [GUARDED_CLAIM, LOOKED_UP, OLD_API]}}));
        t.chart(
            "objects",
            &[(
                "templates/extra.yaml",
                "{{ range .Values.extra }}\n---\n{{ tpl . $ }}\n{{ end }}",
            )],
        );
        web.run("apply").ok();
        let next = web.with(json!({"values": {"a": 2}}));
        let plan = next.plan().has("warnings", "");
        plan.outcome.hides("looked-up-canary");
        assert_eq!(plan.changes(), ["~ ConfigMap copy: data.a"]);

        t.create(map("switch", "on"));
        t.assert_no_writes(|| next.apply(&plan))
            .fails()
            .says("did not name the deletion of PersistentVolumeClaim data");
        next.plan().mentions("diff", "1 to delete (1 WITH DATA)");
        let protected = next.with(json!({"deletion_protection": true}));
        t.assert_no_writes(|| protected.run("apply"))
            .fails()
            .says("would delete PersistentVolumeClaim data");
    }
}

#[test]
fn claims_that_a_hook_or_a_controller_would_delete_are_protected() {
    let t = Sandbox::new();
    let protected = |name| {
        t.release(Helm::V3, name)
            .with(json!({"deletion_protection": true}))
    };
    let hook = annotated(&claim("scratch"), "hook", "pre-install,pre-upgrade");
    protected("hooked")
        .holding(&[&hook, &map("a", "1")])
        .run("apply")
        .ok();
    for verb in ["plan", "apply"] {
        protected("hooked")
            .holding(&[&hook, &map("a", "2")])
            .run(verb)
            .fails()
            .says("would delete PersistentVolumeClaim scratch");
    }

    let labels = json!({"app": "db"});
    let spec = json!({
        "replicas": 0, "serviceName": "db", "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod_spec("db")},
        "volumeClaimTemplates": [claim("data")], "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    });
    let db =
        protected("db").holding(&[&object("apps/v1/StatefulSet", "db", json!({"spec": spec}))]);
    db.run("apply").ok();
    t.kubectl(["scale", "statefulset/db", "--replicas=1"]);
    eventually("the claim", || {
        t.exists("persistentvolumeclaim", "data-db-0")
    });
    let unlisting = t.account(
        "unlisting",
        &[rule(
            &["get", "list"],
            &["secrets", "statefulsets", "horizontalpodautoscalers"],
        )],
    );
    for fields in [json!({}), json!({"kubeconfig": unlisting.kubeconfig})] {
        db.with(fields)
            .run("plan")
            .fails()
            .says("would delete PersistentVolumeClaim data-db-0");
    }
}

#[test]
fn a_hook_deletes_neither_anothers_object_nor_a_claim_that_a_render_missed() {
    let t = Sandbox::new();
    t.release(Helm::V4, "db")
        .holding(&[&claim("data")])
        .run("apply")
        .ok();
    let hook = annotated(
        &annotated(&claim("data"), "hook", "pre-install"),
        "hook-delete-policy",
        "hook-succeeded",
    );
    t.release(Helm::V4, "other")
        .holding(&[&hook])
        .run("plan")
        .fails()
        .says("belongs to the release");

    let labelled = json!({"metadata": {"labels": {"app.kubernetes.io/instance": "web-admin"}}});
    let migrate = annotated(
        &object(
            "v1/Pod",
            "migrate",
            json!({"spec": pod_spec("never-ready")}),
        ),
        "hook",
        "pre-install",
    );
    t.create(merged(&migrate, labelled));
    t.release(Helm::V3, "web")
        .holding(&[&migrate])
        .run("plan")
        .fails()
        .says("belongs to the release web-admin");

    let hook = annotated(&claim("scratch"), "hook", "pre-install,pre-upgrade");
    let guarded = format!(
        r#"{{{{ if or .Release.IsInstall (lookup "v1" "Namespace" "" "default") }}}}{hook}{{{{ end }}}}"#
    );
    let old = t
        .release(Helm::V3_9, "old")
        .with(json!({"deletion_protection": true}));
    t.chart("objects", &[("templates/guarded.yaml", &guarded)]);
    old.holding(&[&map("old", "1")]).run("apply").ok();
    old.holding(&[&map("old", "2")])
        .run("apply")
        .fails()
        .says("would delete PersistentVolumeClaim scratch");
}

#[test]
fn a_kept_claim_in_a_list_stays() {
    for helm in [Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        let items = [
            annotated(&claim("data"), "resource-policy", "keep"),
            map("a", "1"),
        ];
        let web = t
            .release(helm, "web")
            .holding(&[&json!({"apiVersion": "v1", "kind": "List", "items": items})]);
        web.run("apply").ok();
        assert_eq!(
            web.run("destroy").ok().changes(),
            ["- ConfigMap a", "= PersistentVolumeClaim data"]
        );
        assert!(t.get("persistentvolumeclaim", "data")["metadata"]["deletionTimestamp"].is_null());
    }
}

#[test]
fn what_is_anothers_is_named_as_such_and_never_deleted() {
    let t = Sandbox::new();
    let away = t.name("away");
    let space = t
        .release(Helm::V3, "space")
        .holding(&[&object("v1/Namespace", &away, json!({}))]);
    space.run("apply").ok();
    let guest = merged(&claim("data"), json!({"metadata": {"namespace": away}}));
    t.release(Helm::V3, "guest")
        .holding(&[&guest])
        .with(json!({"deletion_protection": true}))
        .run("apply")
        .ok();
    t.assert_no_writes(|| space.run("destroy"))
        .fails()
        .says("/guest");

    let taker = t.release(Helm::V3, "taker").holding(&[&guest]);
    taker
        .plan()
        .mentions("diff", "exists and belongs to the release")
        .mentions("diff", "0 to create");
    taker
        .with(json!({"take_ownership": true}))
        .run("plan")
        .fails()
        .says("which has `deletion_protection`");
}

#[test]
fn a_plan_starts_from_the_live_objects() {
    let t = Sandbox::new();
    let service = |port: Value| object("v1/Service", "web", json!({"spec": {"ports": [port]}}));
    let (terse, spelt_out) = (
        service(json!({"port": 80})),
        service(json!({"port": 80, "protocol": "TCP", "targetPort": 80})),
    );
    let web = t
        .release(Helm::V3, "web")
        .with(json!({"drift_ignore": [{"name": "ignored"}]}));
    let good = web.holding(&[&map("a", "1"), &map("ignored", "1"), &terse]);
    good.run("apply").ok();
    web.holding(&[
        &map("a", "2"),
        &map("ignored", "1"),
        &terse,
        &map("Not_Valid", "1"),
    ])
    .run("apply")
    .fails();
    t.patch("configmap", "ignored", json!({"data": {"a": "by hand"}}));
    let revert = web
        .holding(&[&map("a", "1"), &map("ignored", "1"), &spelt_out])
        .converge();
    assert_eq!(
        revert.changes(),
        ["~ ConfigMap a: data.a", "~ ConfigMap ignored: data.a"]
    );
}

#[test]
fn a_saved_repair_leaves_a_later_edit_and_a_damaged_token_is_refused() {
    let t = Sandbox::new();
    let web = t
        .release(Helm::V3, "web")
        .holding(&[&merged(&map("web", "1"), json!({"data": {"b": "1"}}))]);
    web.run("apply").ok();
    t.patch("configmap", "web", json!({"data": {"a": "first"}}));
    let plan = web.plan();
    t.patch("configmap", "web", json!({"data": {"b": "later"}}));
    let token = &plan["change"];
    for damaged in [
        &token[..token.len() - 1],
        &token[1..],
        &token.replacen("#3:", "#4:", 1),
    ] {
        t.assert_no_writes(|| web.with(json!({"change": damaged})).run("apply"))
            .refused();
    }
    web.apply(&plan)
        .ok()
        .mentions("warnings", "left for the next plan");
    assert_eq!(
        t.get("configmap", "web")["data"],
        json!({"a": "1", "b": "later"})
    );
}

#[test]
fn an_export_is_true_even_if_a_secret_is_a_word_in_it() {
    let t = Sandbox::new();
    let db = t
        .release(Helm::V3, "db")
        .holding(&[&map("db", "postgres.shop.svc")])
        .with(json!({"set_sensitive": {"user": "postgres", "password": "p@ss/w:rd canary"}}));
    let url = "{apiVersion: v1, kind: ConfigMap, metadata: {name: url, annotations: {helm.sh/hook: pre-install} }, data: {a: '//{{ .Values.password | urlquery }}@db'} }";
    t.chart("objects", &[("templates/url.yaml", url)]);
    let exporting = |name| {
        db.with(json!({"exports": {"it": {"kind": "ConfigMap", "name": name, "path": "data.a"}}}))
    };
    assert_eq!(
        exporting("db").run("apply").ok().json("exports")["it"],
        "postgres.shop.svc"
    );
    exporting("url")
        .run("plan")
        .fails()
        .says("may depend on a sensitive value")
        .does_not_say("p%40ss");
}
