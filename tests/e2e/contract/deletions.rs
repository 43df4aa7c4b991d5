//! What goes, what is kept, and what refuses to go.

use super::*;

#[test]
fn a_claim_that_moves_between_members_is_never_deleted() {
    for helm in [Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        let (volume, a, b) = (claim("data"), map("a", "1"), map("b", "1"));
        let stack = t.stack(helm, "s").from("a", "1");
        stack
            .members(&[("one", &[&a, &volume]), ("two", &[&b])])
            .converge();
        let uid = t.uid("pvc", "data");
        let moved = stack.members(&[("one", &[&a]), ("two", &[&b, &volume])]);
        moved.run("plan").fails().says("`take_ownership`");
        let taking = json!({"defaults": {"take_ownership": true}});
        let plan = moved.with(taking.clone()).converge();
        assert!(
            plan.changes()
                .contains(&"= PersistentVolumeClaim data".into()),
            "{plan:?}"
        );
        // And on, from a member that is dropped.
        stack
            .members(&[("one", &[&a, &volume])])
            .with(taking)
            .converge()
            .mentions("diff", "- ConfigMap b");
        let live = t.get("pvc", "data");
        assert_eq!(
            (
                &live["metadata"]["uid"],
                &live["metadata"]["deletionTimestamp"]
            ),
            (&json!(uid), &Value::Null)
        );
    }
}

#[test]
fn a_namespace_or_crd_with_other_releases_in_it_does_not_go() {
    inhabited_objects_stay(Helm::V3);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_inhabited_objects_stay() {
    inhabited_objects_stay(Helm::V2);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_a_neighbour_that_is_purged_meanwhile_stops_no_destroy() {
    let t = Sandbox::new();
    let namespace = object("v1/Namespace", &t.name("inner"), json!({}));
    let base = t.release(Helm::V2, "base").holding(&[&namespace]);
    base.converge();
    let neighbour = t.release(Helm::V2, "neighbour");
    neighbour.holding(&[&map("a", "1")]).converge();
    let proxy = t.proxy();
    proxy.inject(Fault::DeletedBefore, 1, "GET", "configmaps/neighbour.v1");

    base.with(json!({"kubeconfig": proxy.kubeconfig}))
        .run("destroy")
        .ok()
        .has("action", "uninstall");
    let left = t.kubectl(["get", "configmaps", "--output=name"]).stdout;
    assert!(
        !left.contains("neighbour.v1"),
        "the record was never asked for"
    );
}

fn inhabited_objects_stay(helm: Helm) {
    let t = Sandbox::new();
    let (inner, group) = (t.name("inner"), format!("{}.test", t.namespace));
    let namespace = object("v1/Namespace", &inner, json!({}));
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]);
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": versions});
    let crd = object(
        "apiextensions.k8s.io/v1/CustomResourceDefinition",
        &format!("widgets.{group}"),
        json!({"spec": spec}),
    );
    let stack = t.stack(helm, "s").from("a", "1");
    let inside = json!({"releases": {"app": {"namespace": inner, "needs": ["base"]}}});
    let all = stack
        .members(&[("base", &[&namespace, &crd]), ("app", &[&map("app", "1")])])
        .with(inside.clone());
    all.converge();
    let user =
        t.release(helm, "user")
            .holding(&[&object(&format!("{group}/v1/Widget"), "w", json!({}))]);
    user.converge();

    let dropped = stack
        .members(&[("app", &[&map("app", "1")])])
        .with(json!({"releases": {"app": {"namespace": inner}}}));
    let without = |objects: &[&Value]| {
        stack
            .members(&[("base", objects), ("app", &[&map("app", "1")])])
            .with(inside.clone())
    };
    t.assert_no_writes(|| dropped.run("apply"))
        .fails()
        .says("would destroy");
    without(&[&crd])
        .run("plan")
        .fails()
        .says(&format!("{inner}/app"));
    without(&[&namespace])
        .run("plan")
        .fails()
        .says(&format!("{}/user", t.namespace));
    user.run("destroy").ok();
    all.run("destroy").ok().has("action", "uninstall");
}

#[test]
fn a_keep_mark_holds_wherever_it_is_and_the_history_is_restored() {
    let t = Sandbox::new();
    let [early, late, live, plain] = ["early", "late", "live", "plain"].map(|name| map(name, "1"));
    let keep = |object| annotated(object, "resource-policy", "keep");
    let web = t
        .release(Helm::V3, "web")
        .with(json!({"keep_history": true}));
    web.holding(&[&keep(&early), &late, &live, &plain])
        .converge();
    // The hook fails before any object is touched.
    let failing = annotated(&map("Not_Valid", "1"), "hook", "pre-upgrade");
    web.holding(&[&early, &keep(&late), &live, &plain, &failing])
        .run("apply")
        .fails();
    t.kubectl(["annotate", "configmap/live", "helm.sh/resource-policy=keep"]);
    t.kubectl(["annotate", "configmap/early", "helm.sh/resource-policy-"]);
    let manifest = || {
        t.helm(Helm::V3, ["get", "manifest", "web", "--revision=2"])
            .stdout
    };
    let before = manifest();

    let plan = web.with(json!({"plan_destroy": true})).plan();
    assert_eq!(
        plan.changes(),
        [
            "- ConfigMap plain",
            "= ConfigMap early",
            "= ConfigMap late",
            "= ConfigMap live"
        ]
    );
    web.run("destroy").ok();
    assert_eq!(
        ["early", "late", "live", "plain"].map(|name| t.exists("configmap", name)),
        [true, true, true, false]
    );
    assert_eq!(manifest(), before);
}

#[test]
fn deletion_protection_is_in_the_cluster_and_goes_off_in_an_apply_of_its_own() {
    let t = Sandbox::new();
    let (volume, a) = (claim("data"), map("a", "1"));
    let plain = t.stack(Helm::V3, "s").from("a", "1");
    let stack = plain.with(json!({"defaults": {"deletion_protection": true}}));
    plain.members(&[("db", &[&volume, &a])]).converge();
    stack
        .members(&[("db", &[&volume])])
        .converge()
        .mentions("diff", "deletion_protection");
    t.assert_no_writes(|| {
        plain
            .members(&[("db", &[&a])])
            .run("apply")
            .fails()
            .says("PersistentVolumeClaim data");
        plain
            .members(&[("renamed", &[&a])])
            .run("apply")
            .fails()
            .says("`deletion_protection`");
        plain
            .members(&[])
            .run("destroy")
            .fails()
            .says("`deletion_protection`");
        t.release(Helm::V3, "db")
            .run("destroy")
            .fails()
            .says("an apply of its own");
    });
    plain
        .members(&[("db", &[&volume])])
        .converge()
        .has("reason", "repair db");
    assert_eq!(t.revision(Helm::V3, "db"), 2);
    plain.members(&[]).converge().has("reason", "uninstall db");
}

#[test]
fn a_delete_that_the_server_refuses_is_no_success_and_the_records_stay() {
    for helm in [Helm::V3_9, Helm::V3] {
        let t = Sandbox::new();
        let (a, b) = (map("a", "1"), map("b", "1"));
        let admin = t.release(helm, "web").holding(&[&a, &b]);
        admin.converge();
        let rules = [
            rule(&["*"], &["secrets"]),
            rule(&["get", "list", "create", "patch"], &["configmaps"]),
        ];
        let user = admin.with(json!({"kubeconfig": t.account("user", &rules).kubeconfig}));
        user.holding(&[&a])
            .run("apply")
            .fails()
            .says("cannot delete ConfigMap b");
        assert_eq!(admin.holding(&[&a]).converge().changes(), ["- ConfigMap b"]);
        for _ in 0..2 {
            user.run("destroy").fails().says("forbidden");
        }
        assert_eq!(admin.run("destroy").ok().changes(), ["- ConfigMap a"]);
        assert!(!t.exists("configmap", "a") && !t.exists("configmap", "b"));
    }
}

#[test]
fn a_member_with_a_cluster_role_changes_its_namespace_with_take_ownership() {
    let t = Sandbox::new();
    let role = object(
        "rbac.authorization.k8s.io/v1/ClusterRole",
        &t.name("role"),
        json!({}),
    );
    let stack = t
        .stack(Helm::V3, "s")
        .from("a", "1")
        .members(&[("web", &[&role, &map("web", "1")])]);
    stack.converge();
    let uid = t.uid("clusterrole", &t.name("role"));
    let moved = stack.with(json!({"releases": {"web": {"namespace": t.name("new")}}}));
    moved
        .run("plan")
        .fails()
        .says("ClusterRole")
        .says("`take_ownership`");
    moved
        .with(json!({"defaults": {"take_ownership": true}}))
        .converge();
    assert_eq!(t.uid("clusterrole", &t.name("role")), uid);
    assert!(!t.exists("configmap", "web"));
}
