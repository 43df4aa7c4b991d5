use super::restore::{self, Paths};
use crate::manifest::compare::compare;

use serde_json::{Value, json};

fn kind(kind: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = if kind == "Widget" {
        "example.io/v1"
    } else {
        "v1"
    }
    .into();
    rest["kind"] = kind.into();
    rest
}

fn paths(of: &str, wanted: Value, live: Value) -> String {
    let found = compare(&kind(of, wanted), &kind(of, live));
    Vec::from_iter(found.iter().map(ToString::to_string)).join(" ")
}

/// The same, for the fields of a container.
fn in_container(wanted: Value, live: Value) -> String {
    let [wanted, live] = [wanted, live].map(|mut container| {
        container["name"] = "main".into();
        json!({"spec": {"containers": [container]}})
    });
    paths("Pod", wanted, live).replace("spec.containers[0].", "")
}

#[test]
fn an_edit_is_drift_and_an_addition_is_not() {
    let wanted = json!({"data": {"a": "1", "b.c": "2", "d": "3"}});
    let live = json!({"data": {"a": "0", "d": "3", "e": "4"}, "metadata": {"labels": {"x": "y"}}});
    assert_eq!(paths("ConfigMap", wanted, live), r"data.a data.b\.c");
}

#[test]
fn bookkeeping_is_not_compared() {
    let with = |word| {
        let labels = json!({"app.kubernetes.io/managed-by": word});
        json!({"metadata": {"namespace": word, "uid": word, "labels": labels}, "status": word})
    };
    assert_eq!(paths("ClusterRole", with("a"), with("b")), "");
}

#[test]
fn quantities_are_compared_by_amount() {
    let cpu = |amount| json!({"resources": {"limits": {"cpu": amount}}});
    let same = json!([
        [0.5, "500m"],
        ["0.5", "500m"],
        [2, "2"],
        ["1000m", "1"],
        ["1024Mi", "1Gi"],
        ["1.5Gi", "1536Mi"],
        ["1e3", "1k"],
        [129e6, "129M"],
        ["0.1Gi", "107374182400m"],
        [0.0001, "1m"],
        ["2.0", "2"]
    ]);
    for pair in same.as_array().unwrap() {
        assert_eq!(in_container(cpu(&pair[0]), cpu(&pair[1])), "", "{pair}");
    }
    let other = json!([
        [0.5, "501m"],
        ["1G", "1Gi"],
        ["1e999999999", "1"],
        ["Mi", "0"],
        [0, "1"]
    ]);
    for pair in other.as_array().unwrap() {
        let found = in_container(cpu(&pair[0]), cpu(&pair[1]));
        assert_eq!(found, "resources.limits.cpu", "{pair}");
    }
}

#[test]
fn text_that_looks_like_an_amount_is_text() {
    let data = |a| json!({"data": {"a": a}});
    assert_eq!(paths("ConfigMap", data("1024Mi"), data("1Gi")), "data.a");
    let env = |a| json!({"env": [{"name": "A", "value": a}], "args": [a]});
    assert_eq!(in_container(env("1m"), env("60s")), "args[0] env[0].value");
    let version = |a| json!({"spec": {"version": a}});
    assert_eq!(
        paths("Widget", version("1.10"), version("1.1")),
        "spec.version"
    );
}

#[test]
fn a_controller_may_respell_a_custom_resource() {
    let wanted = json!({"spec": {"every": "90m", "size": "1024Mi", "n": 1.0, "off": false}});
    let live = json!({"spec": {"every": "1h30m0s", "size": "1Gi", "n": 1}});
    assert_eq!(paths("Widget", wanted, live), "");
}

#[test]
fn string_data_wins_over_data_and_line_ends_in_base64_do_not_count() {
    let wanted = json!({"data": {"a": "eA==", "b": "aGVs\nbG8=\n"}, "stringData": {"a": "hello"}});
    let live = |a| json!({"data": {"a": a, "b": "aGVsbG8="}});
    assert_eq!(paths("Secret", wanted.clone(), live("aGVsbG8=")), "");
    assert_eq!(paths("Secret", wanted, live("eA==")), "data.a");
}

#[test]
fn empty_values_may_be_dropped_or_defaulted() {
    let wanted = json!({
        "args": [], "tty": false, "workingDir": "", "lifecycle": {}, "command": null,
        "imagePullPolicy": "", "env": [{"name": "A", "value": ""}],
        "securityContext": {"capabilities": {"add": []}},
        "livenessProbe": {"initialDelaySeconds": 0, "timeoutSeconds": 0}
    });
    let live = json!({
        "imagePullPolicy": "Always", "env": [{"name": "A"}], "livenessProbe": {"timeoutSeconds": 1}
    });
    assert_eq!(in_container(wanted, live), "");
}

#[test]
fn an_empty_value_that_says_something_can_drift() {
    let wanted = json!({
        "args": [], "tty": false, "env": [{"name": "A", "value": ""}],
        "securityContext": {"allowPrivilegeEscalation": false}
    });
    let live = json!({"args": ["x"], "tty": true, "env": [{"name": "A", "value": "x"}]});
    assert_eq!(
        in_container(wanted, live),
        "args env[0].value securityContext.allowPrivilegeEscalation tty"
    );
    let replicas = |n| json!({"spec": {"replicas": n}});
    assert_eq!(
        paths("Deployment", replicas(0), replicas(2)),
        "spec.replicas"
    );
    let wanted = json!({"data": {"a": "", "b": ""}});
    let live = json!({"data": {"a": "x"}});
    assert_eq!(paths("ConfigMap", wanted, live), "data.a data.b");
}

#[test]
fn placeholders_for_certificates_are_left_to_their_controllers() {
    let hook = |ca| json!({"webhooks": [{"name": "a", "clientConfig": {"caBundle": ca}}]});
    let compare = |wanted| paths("MutatingWebhookConfiguration", wanted, hook("Q0E="));
    assert_eq!(compare(hook("")), "");
    assert_eq!(compare(hook("Cg==")), "");
    assert_eq!(compare(hook("b2xk")), "webhooks[0].clientConfig.caBundle");
    let mut injected = hook("b2xk");
    injected["metadata"] = json!({"annotations": {"cert-manager.io/inject-ca-from": "a/b"}});
    assert!(!compare(injected).contains("caBundle"));

    let data = |crt| json!({"data": {"tls.crt": crt}});
    assert_eq!(paths("Secret", data(""), data("Q0E=")), "");
}

#[test]
fn keyed_lists_may_be_reordered_and_extended() {
    let wanted = json!({
        "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}, {"name": "C"}],
        "ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}],
        "volumeMounts": [{"name": "v", "mountPath": "/a"}, {"name": "v", "mountPath": "/b"}]
    });
    let live = json!({
        "env": [{"name": "X"}, {"name": "B", "value": "0"}, {"name": "A", "value": "1"}],
        "ports": [{"containerPort": 53, "protocol": "UDP"}, {"containerPort": 53, "protocol": "TCP"}],
        "volumeMounts": [{"name": "v", "mountPath": "/b"}, {"name": "v", "mountPath": "/a"}]
    });
    assert_eq!(in_container(wanted, live), "env[1].value env[2]");
}

#[test]
fn a_variable_that_is_set_twice_may_be_kept_twice_or_once() {
    let [first, second] = ["1", "2"].map(|value| json!({"name": "A", "value": value}));
    let wanted = json!({"env": [first, second]});
    for env in [
        json!([first, second, {"name": "X"}]),
        json!([second]),
        json!([second, {"name": "X"}]),
    ] {
        assert_eq!(
            in_container(wanted.clone(), json!({"env": env})),
            "",
            "{env}"
        );
    }
    assert_eq!(
        in_container(wanted, json!({"env": [first]})),
        "env[1].value"
    );
}

#[test]
fn a_further_rule_or_subject_is_drift_unless_the_role_is_aggregated() {
    let rules = |n| vec![json!({"verbs": ["get"]}); n];
    let with = |n| json!({"rules": rules(n), "subjects": vec![json!({"name": "x"}); n]});
    assert_eq!(paths("Role", with(1), with(2)), "rules subjects");
    let aggregated =
        |rules| json!({"aggregationRule": {"clusterRoleSelectors": [{}]}, "rules": rules});
    assert_eq!(
        paths("ClusterRole", aggregated(vec![]), aggregated(rules(2))),
        ""
    );
}

#[test]
fn a_platform_may_narrow_a_webhook() {
    let [own, theirs] =
        ["own", "control-plane"].map(|key| json!({"key": key, "operator": "Exists"}));
    let hook =
        |all| json!({"webhooks": [{"name": "a", "namespaceSelector": {"matchExpressions": all}}]});
    let (wanted, live) = (hook(json!([own])), hook(json!([theirs, own])));
    assert_eq!(paths("ValidatingWebhookConfiguration", wanted, live), "");
}

fn fix(of: &str, wanted: Value, live: Value, keep: &[&str]) -> Value {
    let (wanted, live) = (kind(of, wanted), kind(of, live));
    let keep: Paths = keep.iter().map(|path| path.parse().unwrap()).collect();
    let fix = &Paths::from_iter(compare(&wanted, &live)) - &keep;
    restore::patch(&wanted, &live, &fix, &keep)
}

#[test]
fn a_repair_writes_only_what_drifted() {
    let wanted = json!({"data": {"a": "1", "b": "2", "c": "3"}});
    let live = json!({"data": {"a": "0", "b": "0", "c": "3", "d": "4"}});
    let patch = json!({"data": {"a": "1"}});
    assert_eq!(fix("ConfigMap", wanted.clone(), live, &["data.b"]), patch);
    assert_eq!(
        fix("ConfigMap", wanted, json!({}), &["data.b", "data.c"]),
        patch
    );
}

#[test]
fn a_repair_keeps_additions_and_puts_missing_items_back_in_place() {
    let [a, b, c, x] = ["A", "B", "C", "X"].map(|name| json!({"name": name, "value": "1"}));
    let swapped = json!({"name": "C", "valueFrom": {"fieldRef": {}}});
    let (wanted, live) = (json!({"env": [a, b, c]}), json!({"env": [b, swapped, x]}));
    assert_eq!(fix("Pod", wanted, live, &[]), json!({"env": [a, b, c, x]}));
}

#[test]
fn a_repair_leaves_no_mix_of_alternatives() {
    let wanted = json!({"strategy": {"type": "Recreate"}});
    let live = json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {}}});
    assert_eq!(
        fix("Deployment", wanted, live, &[]),
        json!({"strategy": {"type": "Recreate", "rollingUpdate": null}})
    );

    let rules = [
        json!({"verbs": ["get"]}),
        json!({"verbs": ["list"], "resourceNames": ["a"]}),
    ];
    let (wanted, live) = (
        json!({"rules": rules}),
        json!({"rules": [rules[1], rules[0]]}),
    );
    assert_eq!(fix("Role", wanted.clone(), live, &[]), wanted);

    let wanted = json!({"spec": {"type": "ClusterIP", "ports": [{"port": 80}]}});
    let live = json!({"spec": {"type": "NodePort", "ports": [{"port": 81, "nodePort": 30001}]}});
    assert_eq!(fix("Service", wanted.clone(), live, &[]), wanted);
}

#[test]
fn a_claim_that_was_grown_is_no_drift() {
    let of = |size| json!({"spec": {"resources": {"requests": {"storage": size}}}});
    assert_eq!(paths("PersistentVolumeClaim", of("1Gi"), of("2Gi")), "");
    assert_eq!(
        paths("PersistentVolumeClaim", of("2Gi"), of("1Gi")),
        "spec.resources.requests.storage"
    );
}
