//! Makes a request's secrets known to the register, before anything can print them.

use crate::base::secret;
use crate::values::{self, YamlRules};
use serde_json::Value;

pub fn register(request: &Value) {
    let pointers = request.get("sensitive_fields").and_then(Value::as_array);
    for pointer in pointers.into_iter().flatten().filter_map(Value::as_str) {
        if let Some(part) = request.pointer(pointer) {
            register_sensitive(part);
        }
    }
    let own = [request].into_iter().chain(request.get("defaults"));
    own.chain(entries(request, "releases")).for_each(protect);
}

/// A text may be a YAML document, any one of whose values is the secret.
fn register_sensitive(part: &Value) {
    match part {
        Value::Array(items) => items.iter().for_each(register_sensitive),
        Value::Object(fields) => fields.values().for_each(register_sensitive),
        Value::String(text) => {
            secret::register(text);
            register_document(text);
        }
        other => secret::register_leaves(other),
    }
}

/// Done before any child starts, and also for commands that never read these fields: the errors
/// of a destroy can quote values too.
fn protect(fields: &Value) {
    let pointers = [
        "/kubernetes/token_env",
        "/tls/key_env",
        "/repository_password_env",
    ];
    let single = pointers
        .iter()
        .filter_map(|pointer| fields.pointer(pointer));
    for name in single
        .chain(entries(fields, "set_from_env"))
        .filter_map(Value::as_str)
    {
        secret::register_variable(name);
    }
    if let Some(layers) = fields.get("sensitive_values") {
        register_layers(layers);
    }
}

fn register_layers(layers: &Value) {
    match layers {
        Value::Array(items) => items.iter().for_each(register_layers),
        Value::String(text) => register_document(text),
        other => secret::register_leaves(other),
    }
}

/// Which Helm will read it is not known yet, and they take different values from several documents.
fn register_document(text: &str) {
    for rules in [YamlRules::HELM3, YamlRules::HELM4] {
        if let Ok(document) = values::parse_values(text, rules) {
            document.values().for_each(secret::register_leaves);
        }
    }
}

fn entries<'a>(fields: &'a Value, map: &str) -> impl Iterator<Item = &'a Value> {
    let map = fields.get(map).and_then(Value::as_object);
    map.into_iter().flat_map(|map| map.values())
}
