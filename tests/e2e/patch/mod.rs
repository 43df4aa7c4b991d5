//! `tillerman patch`, and a release's `patches`, `manifests` and `wait_for`.

mod example;
mod like_kubectl;
mod live_objects;
mod releases;

use crate::support::*;

fn workload(kind: &str, name: &str, annotations: Value) -> Value {
    let template = json!({
        "metadata": {"labels": {"app": name}, "annotations": annotations},
        "spec": {"containers": [{"name": name, "image": "old", "env": [{"name": "A", "value": "1"}]}]},
    });
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    object(&format!("apps/v1/{kind}"), name, json!({"spec": spec}))
}

/// A CRD of a group of this sandbox's own, and an object of it.
fn widget(t: &Sandbox) -> [Value; 2] {
    let group = t.name("patch.example.com");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    [
        object(
            "apiextensions.k8s.io/v1/CustomResourceDefinition",
            &format!("widgets.{group}"),
            json!({"spec": spec}),
        ),
        object(
            &format!("{group}/v1/Widget"),
            "one",
            json!({"spec": {"text": "{{ .Values }} <no value>"}}),
        ),
    ]
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}
