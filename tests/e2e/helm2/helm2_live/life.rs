//! From install to destroy, when nothing goes wrong.

use super::*;

fn whole_life(version: Kubernetes, secret_storage: bool) {
    let t = Sandbox::on(version);
    let _node = t.node(&[&t.namespace]);
    let storage = if secret_storage {
        "secret"
    } else {
        "configmap"
    };
    let tiller = json!({"namespace": t.namespace, "rbac": "namespaced", "storage": storage});
    t.run("tiller", "apply", tiller).ok();
    let base = json!({
        "helm": Helm::V2.path(), "name": "web", "chart": t.cm_chart(),
        "namespace": t.namespace, "tiller_namespace": t.namespace,
    });
    let web = Web { t: &t, base };
    web.plan()
        .has("action", "install")
        .mentions("diff", "+ ConfigMap web");
    web.converges_by("install").has("revision", "1");
    assert!(t.exists(storage, "web.v1"));
    let uid = t.uid("configmap", "web");

    let changed = web.values(json!({"a": 2}));
    changed
        .plan()
        .has("action", "upgrade")
        .mentions("diff", "value a")
        .mentions("diff", "ConfigMap web");
    changed.converges_by("upgrade").has("revision", "2");
    changed.plan().has("changed", "false");
    assert_eq!(
        (a_of(&t, "web"), t.uid("configmap", "web")),
        (json!("2"), uid)
    );

    web.destroy()
        .ok()
        .has("action", "uninstall")
        .has("status", "absent");
    assert!(!t.exists("configmap", "web") && web.statuses().is_empty());
    assert!(
        t.list("configmaps,secrets", "owner=tillerman,kind!=tiller")
            .is_empty()
    );
    web.destroy().ok().has("changed", "false");
    assert!(!t.home().join(".helm").exists());
}

live! {
    fn a_release_lives_in_config_maps() {
        whole_life(Kubernetes::Current, false);
    }

    fn a_release_lives_in_secrets() {
        whole_life(Kubernetes::Current, true);
    }

    fn a_release_lives_on_kubernetes_1_18() {
        whole_life(Kubernetes::V1_18, false);
        whole_life(Kubernetes::V1_18, true);
    }

    fn a_release_made_by_hand_is_adopted_and_its_upgrades_by_hand_are_undone() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart()).values(json!({"a": 5}));
        web.by_hand("install", &["--set=a=5"]).run().succeeds();
        web.converges_by("none").has("revision", "1");
        web.by_hand("upgrade", &["--set=a=6"]).run().succeeds();
        web.converges_by("upgrade");
        assert_eq!(a_of(&t, "web"), "5");
        Web::of_maps(&t, &[]).apply().fails().says("`adopt`");
    }

    fn values_arrive_as_given_and_the_last_override_can_go() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart());
        web.with(json!({
            "values": "ratio: 1.10\nnothing: null\nlist: [1, null]\nempty: {}\nword: yes\n",
            "set": {"a": "20240101", "huge": "9007199254740993", "text": "a,b{c}\\d"},
            "set_string": {"agent": "007", "no": "no", "power": "1e3"},
        }))
        .converges_by("install");
        let values = t.cm_values("web");
        for (key, value) in [("text", "a,b{c}\\d"), ("agent", "007"), ("no", "no"), ("power", "1e3")] {
            assert_eq!(values[key], value);
        }
        web.with(json!({"set": {"a": "null"}})).converges_by("upgrade");
        assert_eq!(t.cm_values("web")["a"], Value::Null);
        web.converges_by("upgrade");
        assert_eq!(t.cm_values("web"), json!({"a": 1}));
    }

    fn a_whole_number_renders_as_with_helms_own_set() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart());
        web.by_hand("install", &["--set=a=20240101"]).run().succeeds();
        let by_hand = a_of(&t, "web");
        web.with(json!({"set": {"a": "20240101", "b": "1"}})).converges_by("upgrade");
        assert_eq!(a_of(&t, "web"), by_hand);
    }

    fn a_subchart_is_compared_and_can_be_turned_off() {
        let t = Sandbox::new();
        let inner = |a| config_map("inner", a).to_string();
        let web = Web::of_maps(&t, &[
            ("requirements.yaml", "dependencies: [{name: inner, version: 1.0.0, condition: inner.enabled}]"),
            ("charts/inner/Chart.yaml", "apiVersion: v1\nname: inner\nversion: 1.0.0\n"),
            ("charts/inner/templates/map.yaml", &inner("1")),
        ])
        .values(json!({"maps": {"outer": 1}}));
        web.by_hand("install", &["--set=maps.outer=1"]).run().succeeds();
        web.plan().has("action", "none");
        t.chart("maps", &[("charts/inner/templates/map.yaml", &inner("2"))]);
        web.converges_by("upgrade");
        assert_eq!(a_of(&t, "inner"), "2");
        let off = web.values(json!({"maps": {"outer": 1}, "inner": {"enabled": false}}));
        off.converges_by("upgrade");
        assert!(!t.exists("configmap", "inner"));
        t.kubectl(["delete", "configmap", "tillerman.release.web"]);
        off.plan().has("action", "none");
    }

    fn drift_is_repaired_without_a_revision() {
        for version in Kubernetes::ALL {
            let t = Sandbox::on(version);
            let web = Web::of_maps(&t, &[]).values(json!({"maps": {"edited": 1, "deleted": 1}}));
            web.apply().ok();
            t.patch("configmap", "edited", json!({"data": {"a": "9"}}));
            t.kubectl(["delete", "configmap", "deleted"]);
            web.plan().has("action", "repair").mentions("diff", "edited").mentions("diff", "deleted");
            web.converges_by("repair").has("revision", "1");
            assert_eq!([a_of(&t, "edited"), a_of(&t, "deleted")], ["1", "1"]);
        }
    }

    fn a_stack_is_applied_pruned_and_destroyed() {
        let t = Sandbox::new();
        t.tiller();
        let chart = t.cm_chart();
        let mut request = json!({
            "name": "all", "namespace": t.namespace, "helm": Helm::V2.path(), "timeout": 60,
            "defaults": {"chart": chart, "tiller_namespace": t.namespace, "tiller_connection_timeout": 30},
            "releases": {"db": {}, "web": {"needs": ["db"]}},
        });
        t.run("stack", "apply", &request).ok().has("changed", "true");
        t.assert_no_writes(|| t.run("stack", "apply", &request)).ok().has("changed", "false");
        request["releases"] = json!({"db": {}});
        t.run("stack", "apply", &request).ok();
        assert!(t.exists("configmap", "db") && !t.exists("configmap", "web"));
        t.run("stack", "destroy", &request).ok();
        assert!(t.list("configmaps", "OWNER=TILLER").is_empty() && !t.exists("configmap", "db"));
    }
}
