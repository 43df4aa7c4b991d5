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
fn an_aggregated_role_that_came_back_empty_stops_no_install() {
    let t = Sandbox::new();
    let name = t.name("all");
    let bare = object(
        "rbac.authorization.k8s.io/v1/ClusterRole",
        &name,
        json!({"rules": [rule(&["get"], &["pods"])]}),
    );
    t.kubectl_call([
        "apply",
        "--server-side",
        "--field-manager=clusterrole-aggregation-controller",
        "-f-",
    ])
    .stdin(bare.to_string())
    .run()
    .succeeds();
    let aggregated = json!({"rules": null, "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"of": name}}]}});
    let web = t
        .release(Helm::V3, "web")
        .holding(&[&merged(&bare, aggregated)]);
    web.converge();
    web.run("destroy").ok();
    assert!(!t.exists("clusterrole", &name));
}
