//! What a controller wrote is left to it.

use super::*;

fn write_as(t: &Sandbox, manager: &str, object: &str, patch: Value) {
    t.kubectl([
        "patch",
        object,
        "--field-manager",
        manager,
        "--type=merge",
        "-p",
        &patch.to_string(),
    ]);
}

#[test]
fn a_repair_leaves_a_controllers_fields_and_an_upgrade_keeps_or_names_them() {
    for helm in [Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        let holding = |value| {
            let settings = merged(
                &map("settings", value),
                json!({"data": {"policy": "Ignore", "key": ""}}),
            );
            t.release(helm, "web")
                .holding(&[&settings, &deployment("web", pod_spec("web"))])
        };
        holding("1").run("apply").ok();
        write_as(
            &t,
            "pilot-discovery",
            "configmap/settings",
            json!({"data": {"policy": "Fail", "key": "filled"}}),
        );
        write_as(
            &t,
            "kube-controller-manager",
            "deployment/web",
            json!({"spec": {"replicas": 1}}),
        );
        let plan = holding("1").plan().has("action", "none");
        plan.mentions(
            "warnings",
            "the controller pilot-discovery has changed ConfigMap settings (data.policy)",
        )
        .mentions("warnings", "drift_ignore");

        let plan = holding("2")
            .converge()
            .mentions("diff", "data.policy (set by pilot-discovery)");
        assert_eq!(
            plan.changes(),
            ["~ ConfigMap settings: data.a, data.policy"]
        );
        assert_eq!(t.get("configmap", "settings")["data"]["key"], "filled");
        assert_eq!(t.get("deployment", "web")["spec"]["replicas"], 1);
        let mut failing = holding("2").with(json!({"atomic": true}));
        failing.request["values"]["objects"]
            .as_array_mut()
            .unwrap()
            .push(map("Not_Valid", "1"));
        failing.run("apply").fails().says("rolled back");
        assert_eq!(t.get("deployment", "web")["spec"]["replicas"], 1);
        holding("2").plan().has("action", "none");
        // The record has the chart's own values, which later plans compare with.
        t.helm(helm, ["get", "manifest", "web"])
            .does_not_say("filled");
    }
}

#[test]
fn an_operator_outlives_its_own_objects_in_a_destroy() {
    let t = Sandbox::new();
    let held = merged(
        &map("held", "1"),
        json!({"metadata": {"finalizers": ["example.com/operator"]}}),
    );
    let web = t
        .release(Helm::V3, "web")
        .holding(&[&held, &deployment("operator", pod_spec("web"))])
        .with(json!({"wait": true}));
    web.run("apply").ok();
    let mut running = t.command("release", "destroy", &web.request).spawn();
    running.wait_for_output("finalizer example.com/operator");
    assert!(t.exists("deployment", "operator"));
    t.patch(
        "configmap",
        "held",
        json!({"metadata": {"finalizers": null}}),
    );
    running.wait().ok();
    assert!(!t.exists("deployment", "operator"));
}

#[test]
fn an_upgrade_names_the_controller_whose_field_of_a_crd_it_resets() {
    for helm in [Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        let group = format!("{}.test", t.namespace);
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
        let names = json!({"kind": "Peer", "plural": "peers", "shortNames": ["chart"]});
        let name = format!("peers.{group}");
        let crd = object(
            "apiextensions.k8s.io/v1/CustomResourceDefinition",
            &name,
            json!({"spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions}}),
        );
        let holding = |value| t.release(helm, "web").holding(&[&crd, &map("a", value)]);
        holding("1").run("apply").ok();
        let patch = json!({"spec": {"names": {"shortNames": ["theirs"]}}});
        write_as(&t, "rotator", &format!("crd/{name}"), patch);
        holding("2")
            .converge()
            .mentions("diff", "spec.names.shortNames[0] (set by rotator)");
    }
}

#[test]
fn an_upgrade_resets_a_port_that_a_controller_has_renumbered() {
    for helm in [Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        let on_port = |port| json!({"spec": {"ports": [{"name": "http", "port": port}]}});
        let service = object("v1/Service", "web", on_port(80));
        let holding = |value| {
            t.release(helm, "web")
                .holding(&[&service, &map("a", value)])
        };
        holding("1").run("apply").ok();
        // Helm merges ports by number, and so would send two of one name.
        write_as(&t, "mesh", "service/web", on_port(81));
        holding("2").converge().mentions("diff", "(set by mesh)");
        assert_eq!(t.get("service", "web")["spec"]["ports"][0]["port"], 80);
    }
}

#[test]
fn an_aggregated_role_that_came_back_stops_no_install_and_outlives_no_destroy() {
    // The controller's late write has the rules that were left, and often none were.
    for rules in [json!(null), json!([rule(&["get"], &["pods"])])] {
        let t = Sandbox::new();
        let role = |name: &str, rest| {
            object(
                "rbac.authorization.k8s.io/v1/ClusterRole",
                &t.name(name),
                rest,
            )
        };
        let mut late_write = role("all", json!({"rules": rules}));
        late_write
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        let manager = "--field-manager=clusterrole-aggregation-controller";
        t.kubectl_call(["apply", "--server-side", manager, "-f-"])
            .stdin(late_write.to_string())
            .run()
            .succeeds();

        let labels = json!({"of": t.name("all")});
        let selectors = json!({"clusterRoleSelectors": [{"matchLabels": labels}]});
        let all = role("all", json!({"aggregationRule": selectors}));
        let part = role(
            "part",
            json!({"metadata": {"labels": labels}, "rules": [rule(&["get"], &["pods"])]}),
        );
        let web = t.release(Helm::V3, "web").holding(&[&all, &part]);
        web.converge();
        web.run("destroy").ok();
        assert!(!t.exists("clusterrole", &t.name("all")));
    }
}
