//! Registers a request's secrets before anything can print them.

use crate::base::secret;
use crate::values::{self, YamlRules};
use serde_json::Value;
use std::collections::BTreeSet;

const LAYERS: [&str; 3] = ["values", "overrides", "sensitive_values"];
const SETTINGS: [&str; 3] = ["set", "set_list", "set_sensitive"];

pub fn register(request: &Value) {
    let pointers = pointers(request);
    for pointer in &pointers {
        if let Some(part) = request.pointer(pointer) {
            register_sensitive(part, &mut Vec::from_iter(pointer.split('/').skip(1)));
        }
    }
    let own = [request].into_iter().chain(request.get("defaults"));
    own.chain(entries(request, "releases")).for_each(protect);
}

/// Adds the fields `sensitive_in_*` to each release in the request. They list the entries of `set`,
/// `set_list` and `set_string` that `sensitive_fields` covers, so that an entry is sensitive by its
/// position and never by resembling a secret.
pub fn mark_settings(request: &mut Value) {
    let pointers = pointers(request);
    let members = request.get("releases").and_then(Value::as_object);
    let members = members.into_iter().flat_map(|all| all.keys());
    let members = members.map(|name| format!("/releases/{}", escape(name)));
    for parent in Vec::from_iter(members.chain([String::new(), "/defaults".to_owned()])) {
        let Some(Value::Object(fields)) = request.pointer_mut(&parent) else {
            continue;
        };
        if ["values", "overrides"].iter().any(|field| {
            overlaps(&pointers, &format!("{parent}/{field}")) && fields.contains_key(*field)
        }) {
            fields.insert("sensitive_in_values".to_owned(), true.into());
        }
        for field in ["set", "set_list", "set_string"] {
            let mut keys: Vec<String> = match fields.get(field) {
                Some(Value::Object(map)) => map.keys().cloned().collect(),
                Some(Value::Array(list)) => (0..list.len()).map(|at| at.to_string()).collect(),
                _ => continue,
            };
            keys.retain(|key| overlaps(&pointers, &format!("{parent}/{field}/{}", escape(key))));
            fields.insert(format!("sensitive_in_{field}"), keys.into());
        }
    }
}

fn pointers(request: &Value) -> BTreeSet<String> {
    let pointers = request.get("sensitive_fields").and_then(Value::as_array);
    let pointers = pointers.into_iter().flatten().filter_map(Value::as_str);
    pointers.map(str::to_owned).collect()
}

fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// Whether one of `pointers` leads to `place`, to one of its parents or to something inside it.
fn overlaps(pointers: &BTreeSet<String>, place: &str) -> bool {
    let inside = format!("{place}/");
    let mut around = inside
        .match_indices('/')
        .filter_map(|(at, _)| inside.get(..at));
    let next = pointers.range(inside.clone()..).next();
    around.any(|one| pointers.contains(one)) || next.is_some_and(|one| one.starts_with(&inside))
}

/// Registers the secrets in `part`. `path` is its path in the request, in which the value of an
/// index does not matter.
fn register_sensitive<'a>(part: &'a Value, path: &mut Vec<&'a str>) {
    let in_release = match path.as_slice() {
        ["releases", _, rest @ ..] | ["defaults", rest @ ..] => rest,
        all => all,
    };
    let is_layer = matches!(in_release, [field] | [field, _] if LAYERS.contains(field));
    let is_entry = matches!(in_release, [field, at] if SETTINGS.contains(field) && at.parse::<usize>().is_ok());
    let (is_document, public) = in_document(in_release);
    if let Some(text) = part.as_str().filter(|_| is_document)
        && let Ok(documents) = values::parse_documents(text)
        && documents
            .iter()
            .all(|each| each.is_object() || each.is_array())
    {
        return documents
            .iter()
            .for_each(|each| register_sensitive(each, &mut path.clone()));
    }
    let mut descend = |step, inner| {
        path.push(step);
        register_sensitive(inner, path);
        path.pop();
    };
    match part {
        Value::Array(items) => items.iter().for_each(|item| descend("0", item)),
        Value::Object(fields) => {
            let secrets = fields.iter().filter(|(key, _)| {
                !public.contains(&key.as_str()) && (!is_entry || *key == "value")
            });
            secrets.for_each(|(key, value)| descend(key, value));
        }
        // The text may be a YAML document, and any of its values may be the secret.
        Value::String(text) if register_document(text) && is_layer => secret::register_whole(text),
        other => secret::register_leaves(other),
    }
}

/// Says whether this path of a request holds a manifest or a patch, and which keys there only
/// identify an object. Terraform marks a whole text as sensitive if one value in it is, and a plan
/// must still name the object.
fn in_document(path: &[&str]) -> (bool, &'static [&'static str]) {
    match path {
        ["manifests", _] | ["patch"] | ["patches", _, "patch"] => (true, &["apiVersion", "kind"]),
        ["manifests", _, "metadata"] => (false, &["name", "namespace"]),
        ["patches", _] => (false, &["kind", "name", "type"]),
        ["patch", at] | ["patches", _, "patch", at] if at.parse::<usize>().is_ok() => {
            (false, &["from", "op", "path"])
        }
        _ => (false, &[]),
    }
}

/// Registers the fields that are always secret. It runs before any child process starts, and also
/// for commands that ignore these fields, since the errors of a destroy can quote values too.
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
    match fields.get("set_sensitive") {
        Some(Value::Array(list)) => list
            .iter()
            .filter_map(|entry| entry.get("value"))
            .for_each(secret::register_leaves),
        map => map.into_iter().for_each(secret::register_leaves),
    }
}

fn register_layers(layers: &Value) {
    match layers {
        Value::Array(items) => items.iter().for_each(register_layers),
        Value::String(text) => drop(register_document(text)),
        other => secret::register_leaves(other),
    }
}

/// Registers the values in a YAML text, and returns false if it has none. It parses by the rules of
/// both Helm 3 and 4, which differ for several documents, since the Helm is not known yet.
fn register_document(text: &str) -> bool {
    let rules = [YamlRules::HELM3, YamlRules::HELM4].into_iter();
    let layers = rules.flat_map(|rules| values::parse_layers(text, rules).unwrap_or_default());
    let found = Vec::from_iter(layers.flat_map(|layer| layer.into_values()));
    found.iter().for_each(secret::register_leaves);
    !found.is_empty()
}

fn entries<'a>(fields: &'a Value, map: &str) -> impl Iterator<Item = &'a Value> {
    let map = fields.get(map).and_then(Value::as_object);
    map.into_iter().flat_map(|map| map.values())
}
