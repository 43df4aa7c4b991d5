//! The fields that a successor API renamed, moved or began to require.

use serde_json::{Value, json};

use crate::values::Map;

pub fn convert(object: &mut Map, kind: &str, from: &str, to: &str) {
    match kind {
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            for webhook in maps(object, "webhooks") {
                default(webhook, "admissionReviewVersions", json!(["v1beta1"]));
            }
        }
        "RoleBinding" | "ClusterRoleBinding" => {
            for subject in maps(object, "subjects") {
                subject.remove("apiVersion");
            }
        }
        "EndpointSlice" => maps(object, "endpoints").for_each(endpoint),
        _ => {}
    }
    let Some(spec) = map(object, "spec") else {
        return;
    };
    match kind {
        "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet" => workload(spec),
        "Ingress" if to.ends_with("/v1") => ingress(spec),
        "HorizontalPodAutoscaler" if from.ends_with("/v2beta1") => {
            maps(spec, "metrics").for_each(metric);
        }
        "CustomResourceDefinition" => definition(spec),
        // An empty selector selects no pod in the old API and every pod in the new one.
        "PodDisruptionBudget" if spec.get("selector") == Some(&json!({})) => {
            spec.remove("selector");
        }
        "PriorityLevelConfiguration" if !to.ends_with("/v1beta2") => {
            if let Some(limited) = map(spec, "limited") {
                rename(
                    limited,
                    "assuredConcurrencyShares",
                    "nominalConcurrencyShares",
                );
            }
        }
        _ => {}
    }
}

fn workload(spec: &mut Map) {
    spec.remove("rollbackTo");
    spec.remove("templateGeneration");
    let template = spec.get("template");
    if let Some(labels) = template.and_then(|t| t.pointer("/metadata/labels")) {
        let selector = json!({"matchLabels": labels});
        default(spec, "selector", selector);
    }
}

fn ingress(spec: &mut Map) {
    rename(spec, "backend", "defaultBackend");
    map(spec, "defaultBackend").into_iter().for_each(backend);
    let rules = maps(spec, "rules").filter_map(|rule| map(rule, "http"));
    for path in rules.flat_map(|http| maps(http, "paths")) {
        default(path, "pathType", json!("ImplementationSpecific"));
        map(path, "backend").into_iter().for_each(backend);
    }
}

fn backend(backend: &mut Map) {
    let mut service = extract(backend, &[("serviceName", "name")]);
    if let Some(port) = take(backend, "servicePort") {
        let field = if port.is_string() { "name" } else { "number" };
        service.insert("port".into(), json!({field: port}));
    }
    nest(backend, "service", service);
}

fn metric(metric: &mut Map) {
    for source in [
        "resource",
        "containerResource",
        "pods",
        "object",
        "external",
    ] {
        let Some(fields) = map(metric, source) else {
            continue;
        };
        rename(fields, "target", "describedObject");
        let identity = [
            ("metricName", "name"),
            ("selector", "selector"),
            ("metricSelector", "selector"),
        ];
        let identity = extract(fields, &identity);
        nest(fields, "metric", identity);

        let amounts = [
            ("targetAverageUtilization", "averageUtilization"),
            ("targetAverageValue", "averageValue"),
            ("averageValue", "averageValue"),
            ("targetValue", "value"),
        ];
        let mut target = extract(fields, &amounts);
        let kind = if target.contains_key("averageUtilization") {
            "Utilization"
        } else if target.contains_key("averageValue") {
            "AverageValue"
        } else {
            "Value"
        };
        target.insert("type".into(), kind.into());
        nest(fields, "target", target);
    }
}

/// Converts a CRD. The new API has the schema, subresources and columns in each version, where the
/// old one had them once.
fn definition(spec: &mut Map) {
    default(spec, "scope", json!("Namespaced"));
    if let Some(name) = take(spec, "version") {
        let only = json!([{"name": name, "served": true, "storage": true}]);
        default(spec, "versions", only);
    }
    let shared = [
        ("validation", "schema"),
        ("subresources", "subresources"),
        ("additionalPrinterColumns", "additionalPrinterColumns"),
    ];
    let shared = extract(spec, &shared);
    let keeps_unknown = take(spec, "preserveUnknownFields") != Some(json!(false));
    for version in maps(spec, "versions") {
        for (field, value) in &shared {
            default(version, field, value.clone());
        }
        default(version, "schema", json!({"openAPIV3Schema": {}}));
        if let Some(schema) = map(version, "schema").and_then(|s| map(s, "openAPIV3Schema")) {
            default(schema, "type", json!("object"));
            if keeps_unknown {
                default(schema, "x-kubernetes-preserve-unknown-fields", json!(true));
            }
        }
        for column in maps(version, "additionalPrinterColumns") {
            rename(column, "JSONPath", "jsonPath");
        }
    }
    if let Some(conversion) = map(spec, "conversion") {
        let reviews = take(conversion, "conversionReviewVersions").unwrap_or(json!(["v1beta1"]));
        if let Some(client) = take(conversion, "webhookClientConfig") {
            let webhook = json!({"clientConfig": client, "conversionReviewVersions": reviews});
            conversion.insert("webhook".into(), webhook);
        }
    }
}

fn endpoint(endpoint: &mut Map) {
    if let Some(Value::Object(mut topology)) = take(endpoint, "topology") {
        let known = [
            ("kubernetes.io/hostname", "nodeName"),
            ("topology.kubernetes.io/zone", "zone"),
        ];
        endpoint.extend(extract(&mut topology, &known));
        nest(endpoint, "deprecatedTopology", topology);
    }
}

fn map<'a>(parent: &'a mut Map, key: &str) -> Option<&'a mut Map> {
    parent.get_mut(key)?.as_object_mut()
}

fn maps<'a>(parent: &'a mut Map, key: &str) -> impl Iterator<Item = &'a mut Map> + use<'a> {
    let items = parent.get_mut(key).and_then(Value::as_array_mut);
    items.into_iter().flatten().filter_map(Value::as_object_mut)
}

fn take(parent: &mut Map, key: &str) -> Option<Value> {
    parent.remove(key).filter(|value| !value.is_null())
}

/// Removes the named fields from `parent`, and returns them under their new names.
fn extract(parent: &mut Map, names: &[(&str, &str)]) -> Map {
    let taken = |&(old, new): &(&str, &str)| Some((new.into(), take(parent, old)?));
    names.iter().filter_map(taken).collect()
}

fn rename(parent: &mut Map, old: &str, new: &str) {
    if let Some(value) = take(parent, old) {
        parent.insert(new.into(), value);
    }
}

fn nest(parent: &mut Map, key: &str, fields: Map) {
    if !fields.is_empty() {
        parent.insert(key.into(), fields.into());
    }
}

fn default(parent: &mut Map, key: &str, value: Value) {
    if parent.get(key).is_none_or(Value::is_null) {
        parent.insert(key.into(), value);
    }
}
