use super::*;
use serde_json::json;

fn kind(kind: &str, mut rest: Value) -> Object {
    rest["apiVersion"] = if kind == "Widget" {
        "example.io/v1"
    } else {
        "v1"
    }
    .into();
    rest["kind"] = kind.into();
    rest.into()
}

fn paths(of: &str, wanted: Value, live: Value) -> String {
    let found = drift(&kind(of, wanted), &kind(of, live));
    Vec::from_iter(found.iter().map(|change| change.path.to_string())).join(" ")
}

/// Compares the fields of one container.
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
fn a_further_rule_or_subject_is_drift() {
    let rules = |n| vec![json!({"verbs": ["get"]}); n];
    let with = |n| json!({"rules": rules(n), "subjects": vec![json!({"name": "x"}); n]});
    assert_eq!(paths("Role", with(1), with(2)), "rules subjects");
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
    let mut changes = drift(&wanted, &live);
    changes.retain(|change| !keep.contains(&change.path.to_string().as_str()));
    merge_patch(&live, &apply(&live, &changes))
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

/// Returns the changes of an upgrade as lines, and the live object afterwards.
fn upgrade(of: &str, old: Value, new: Value, live: Value) -> (String, Value) {
    let live = kind(of, live);
    let mut changes = three_way(&kind(of, old), &kind(of, new), &live);
    let mounts = mounts_of_removed_volumes(&live, &changes);
    extend(&mut changes, mounts);
    let paths = changes
        .iter()
        .map(|change| format!("{:?} {}", change.operation, change.path));
    (
        Vec::from_iter(paths).join(", "),
        apply(&live, &changes).without_status(),
    )
}

#[test]
fn spelling_out_a_default_or_ceasing_to_changes_nothing() {
    let bare = json!({"ports": [{"port": 80}], "livenessProbe": {"exec": {}}});
    let spelt = json!({"ports": [{"port": 80, "protocol": "TCP"}], "livenessProbe": {"exec": {}, "periodSeconds": 10}, "hostNetwork": false, "resources": {}});
    let live = json!({"ports": [{"port": 80, "protocol": "TCP"}], "livenessProbe": {"exec": {}, "periodSeconds": 10}, "resources": {}});
    assert_eq!(
        upgrade("Pod", bare.clone(), spelt.clone(), live.clone()).0,
        ""
    );
    assert_eq!(upgrade("Pod", spelt, bare, live).0, "");
}

#[test]
fn a_dropped_field_changes_unless_its_live_value_is_the_default() {
    let probe = |period| json!({"livenessProbe": {"exec": {}, "periodSeconds": period}});
    let bare = || json!({"livenessProbe": {"exec": {}}});
    assert_eq!(upgrade("Pod", probe(5), bare(), probe(10)).0, "");
    assert_eq!(
        upgrade("Pod", probe(10), bare(), probe(5)).0,
        "Remove livenessProbe.periodSeconds"
    );
}

#[test]
fn a_volume_without_a_source_is_an_empty_dir() {
    let from = |dir| {
        let old = json!({"volumes": [{"name": "v", "emptyDir": dir}]});
        upgrade("Pod", old.clone(), json!({"volumes": [{"name": "v"}]}), old).0
    };
    assert_eq!(from(json!({})), "");
    assert_eq!(
        from(json!({"medium": "Memory"})),
        "Remove volumes[0].emptyDir.medium"
    );
}

#[test]
fn a_webhooks_default_depends_on_its_api() {
    for (version, changes) in [("v1", 0), ("v1beta1", 1)] {
        let [old, new, live] = [json!("Ignore"), Value::Null, json!("Fail")].map(|policy| {
            let mut webhook = json!({"name": "a"});
            if policy.is_string() {
                webhook["failurePolicy"] = policy;
            }
            Object::from(json!({
                "apiVersion": format!("admissionregistration.k8s.io/{version}"),
                "kind": "ValidatingWebhookConfiguration",
                "webhooks": [webhook],
            }))
        });
        assert_eq!(three_way(&old, &new, &live).len(), changes, "{version}");
    }
}

#[test]
fn a_new_empty_value_that_says_something_is_a_change() {
    let new = json!({"spec": {"enableServiceLinks": false, "namespaceSelector": {}}});
    assert_eq!(
        upgrade("Pod", json!({}), new, json!({"spec": {}})).0,
        "Set spec.enableServiceLinks, Set spec.namespaceSelector"
    );
}

#[test]
fn what_only_the_old_manifest_has_goes_and_additions_stay() {
    let [a, b, c, x] = ["A", "B", "C", "X"].map(|name| json!({"name": name}));
    let (lines, after) = upgrade(
        "Pod",
        json!({"env": [a, b], "old": 1}),
        json!({"env": [b, c]}),
        json!({"env": [x, a, b], "old": 1, "theirs": 2}),
    );
    assert_eq!(lines, "Remove env[0], Insert env[1], Remove old");
    assert_eq!(after, json!({"env": [x, c, b], "theirs": 2}));
}

#[test]
fn a_key_dropped_from_string_data_leaves_data() {
    let (old, new) = (
        json!({"stringData": {"KEEP": "a", "OLD": "b"}}),
        json!({"stringData": {"KEEP": "a"}}),
    );
    let live = json!({"data": {"KEEP": "YQ==", "OLD": "Yg==", "THEIRS": "Yw=="}});
    assert_eq!(
        upgrade("Secret", old, new, live).1,
        json!({"data": {"KEEP": "YQ==", "THEIRS": "Yw=="}})
    );
}

#[test]
fn a_mount_that_someone_added_goes_with_its_volume() {
    let pod = |volumes: Value, mounts: Value| json!({"volumes": volumes, "containers": [{"name": "a", "volumeMounts": mounts}]});
    let (volumes, mounts) = (
        json!([{"name": "v", "emptyDir": {}}]),
        json!([{"name": "v", "mountPath": "/v"}]),
    );
    let (_, after) = upgrade(
        "Pod",
        pod(volumes.clone(), Value::Null),
        pod(Value::Null, Value::Null),
        pod(volumes, mounts),
    );
    assert_eq!(after, pod(json!([]), json!([])));
}

#[test]
fn of_two_items_with_one_merge_key_the_dropped_one_goes() {
    let port = |name, protocol| json!({"name": name, "port": 53, "protocol": protocol});
    let (tcp, udp, theirs) = (
        port("tcp", "TCP"),
        port("udp", "UDP"),
        json!({"name": "x", "port": 1}),
    );
    let (_, after) = upgrade(
        "Service",
        json!({"ports": [tcp, udp]}),
        json!({"ports": [udp]}),
        json!({"ports": [tcp, udp, theirs]}),
    );
    assert_eq!(after, json!({"ports": [udp, theirs]}));
}

#[test]
fn a_leftover_goes_only_while_it_is_the_old_manifests() {
    let old = kind(
        "ConfigMap",
        json!({"data": {"kept": "1", "gone": "2", "edited": "3"}}),
    );
    let live = kind(
        "ConfigMap",
        json!({"data": {"kept": "1", "gone": "2", "edited": "x"}}),
    );
    let left = leftovers(
        &old,
        &kind("ConfigMap", json!({"data": {"kept": "1"}})),
        &live,
    );
    assert_eq!(
        apply(&live, &left)["data"],
        json!({"kept": "1", "edited": "x"})
    );
}

#[test]
fn a_crd_loses_what_its_chart_has_dropped_and_keeps_the_servers_defaults() {
    let crd = |schema: Value, more: Value| {
        let mut spec = json!({"names": {"kind": "A"}, "versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema}}]});
        crate::values::merge(
            spec.as_object_mut().unwrap(),
            more.as_object().unwrap().clone(),
        );
        Object::from(
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": kinds::CRD, "spec": spec}),
        )
    };
    let wanted = crd(
        json!({"type": "object", "nullable": false}),
        json!({"preserveUnknownFields": false}),
    );
    let defaults = json!({"names": {"listKind": "AList", "singular": "a"}, "conversion": {"strategy": "None"}});
    assert!(of_crd(&wanted, &crd(json!({"type": "object"}), defaults)).is_empty());
    let older = crd(
        json!({"type": "object", "required": ["a"]}),
        json!({"conversion": {"strategy": "Webhook", "webhook": {}}}),
    );
    assert_eq!(
        apply(&older, &of_crd(&wanted, &older)),
        crd(json!({"type": "object"}), json!({}))
    );
}
