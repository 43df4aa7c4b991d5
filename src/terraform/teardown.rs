//! The fields of a request that a destroy needs, split into those that Terraform may print and the others.

use crate::base::digest::Digest;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// A request's fields that a destroy needs. A stack's `defaults` may have them too.
pub const FIELDS: [&str; 27] = [
    "debug",
    "disable_webhooks",
    "driver",
    "force_destroy",
    "helm",
    "helm_home",
    "home",
    "host",
    "if_unreachable",
    "keep_history",
    "keep_on_destroy",
    "kind",
    "kube_context",
    "kubeconfig",
    "kubectl",
    "kubernetes",
    "name",
    "namespace",
    "no_hooks",
    "paused",
    "stale_after",
    "tiller_connection_timeout",
    "tiller_host",
    "tiller_namespace",
    "tiller_tls",
    "timeout",
    "wait",
];

/// The fields of a stack's member that say where it is, and whether and how it is removed.
const MEMBER_FIELDS: [&str; 8] = [
    "disable_webhooks",
    "driver",
    "keep_history",
    "keep_on_destroy",
    "namespace",
    "no_hooks",
    "paused",
    "tiller_namespace",
];

/// The attributes of `kubernetes` that hold no secret.
const PLAIN_ATTRIBUTES: [&str; 7] = [
    "cluster_ca_certificate",
    "config_context",
    "config_path",
    "host",
    "insecure",
    "tls_server_name",
    "token_env",
];

/// Fields by their path in the request, such as `timeout`, `defaults/helm` and `kubernetes/host`.
pub type FieldsByPath = BTreeMap<String, Value>;

/// The part of an owner's `input` that a plan works out. Terraform prints it, and keeps it up to date.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Teardown {
    pub settings: FieldsByPath,
    /// The paths of the credentials, and of the settings that Terraform marks sensitive.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
    /// Terraform's marks on them, as JSON pointers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub marked: Vec<String>,
    /// A digest of where the withheld fields lead. New credentials leave it as it is.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub connection: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub disabled: bool,
}

impl Teardown {
    pub fn new(fields: &FieldsByPath, sensitive_fields: &[String]) -> Self {
        let mut teardown = Self::default();
        for (path, value) in fields {
            let marks = sensitive_fields.iter().filter(|mark| overlaps(mark, path));
            let marks = Vec::from_iter(marks.cloned());
            // The modules that make clusters give "" for the credentials that they do not use.
            if marks.is_empty() && (!is_credential(path) || value == "") {
                teardown.settings.insert(path.clone(), value.clone());
            } else {
                teardown.withheld.push(path.clone());
                teardown.marked.extend(marks);
            }
        }
        teardown.marked.dedup();
        teardown.connection = teardown.connection_of(fields);
        teardown
    }

    /// Equals `connection` if `fields` may supply what is withheld.
    pub fn connection_of(&self, fields: &FieldsByPath) -> String {
        if self.withheld.is_empty() {
            return String::new();
        }
        let field = |path: &str| fields.get(path).unwrap_or(&Value::Null);
        let mut digest = Digest::default();
        for path in ["kubernetes/host", "kubernetes/cluster_ca_certificate"] {
            digest.add(field(path).to_string());
        }
        for path in &self.withheld {
            if path.ends_with("tiller_tls") {
                digest.add(field(path)["ca_certificate"].to_string());
            } else if !is_credential(path) {
                digest.add(field(path).to_string());
            }
        }
        digest.finish_short()
    }

    /// The request of the destroy, with the withheld fields taken from `source`.
    pub fn request(&self, source: &FieldsByPath) -> Map<String, Value> {
        // Credentials are taken as a set, since a token may have given way to a certificate.
        let needs_credentials = self.withheld.iter().any(|path| is_credential(path));
        let taken = source.iter().filter(|(path, _)| {
            self.withheld.contains(path) || needs_credentials && is_credential(path)
        });
        let mut request = Map::new();
        for (path, value) in self.settings.iter().chain(taken) {
            match path.split_once('/') {
                None => _ = request.insert(path.clone(), value.clone()),
                Some((parent, name)) => {
                    let parent = request.entry(parent).or_insert(Map::new().into());
                    if let Some(parent) = parent.as_object_mut() {
                        parent.insert(name.to_owned(), value.clone());
                    }
                }
            }
        }
        request.insert("sensitive_fields".into(), self.marked.clone().into());
        request
    }
}

/// Picks the fields from a request. One that already goes by its path passes as it is.
pub fn fields_of(request: &Value) -> FieldsByPath {
    let mut fields = FieldsByPath::new();
    for (name, value) in filled(request) {
        let inner = match value.as_str() {
            Some(json) => serde_json::from_str(json).unwrap_or_default(),
            None if name == "kubernetes" || name == "defaults" => value.clone(),
            None => Value::Null,
        };
        let by_path = |(key, value): (&String, &Value)| (format!("{name}/{key}"), value.clone());
        if name == "defaults" {
            let needed = filled(&inner).filter(|(key, _)| FIELDS.contains(&key.as_str()));
            fields.extend(needed.map(by_path));
        } else if name == "kubernetes" && filled(&inner).next().is_some() {
            fields.extend(filled(&inner).map(by_path));
        } else if FIELDS.contains(&name.as_str()) || name.contains('/') {
            fields.insert(name.clone(), value.clone());
        }
    }
    fields
}

/// What a stack's destroy must know of its members, beyond the list in the cluster. That list lacks
/// what was set along with `enabled = false`, and a `keep_on_destroy` whose apply failed.
pub fn members_of(request: &Value, is_disabled: bool) -> Map<String, Value> {
    let needed = |member: &Value| {
        let fields = filled(member).filter(|(name, _)| MEMBER_FIELDS.contains(&name.as_str()));
        Value::from_iter(fields.map(|(name, value)| (name.clone(), value.clone())))
    };
    filled(&request["releases"])
        .filter(|(_, member)| is_disabled || !member["keep_on_destroy"].is_null())
        .map(|(name, member)| (name.clone(), needed(member)))
        .collect()
}

/// The entries of an object that are not null.
fn filled(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let entries = object.as_object().into_iter().flatten();
    entries.filter(|(_, value)| !value.is_null())
}

fn is_credential(path: &str) -> bool {
    match path.strip_prefix("kubernetes/") {
        Some(attribute) => !PLAIN_ATTRIBUTES.contains(&attribute),
        None => path == "kubernetes" || path.ends_with("tiller_tls"),
    }
}

/// Whether the JSON pointer `mark` leads to the field at `path`, into it, or to something around it.
fn overlaps(mark: &str, path: &str) -> bool {
    let (mark, field) = (format!("{mark}/"), format!("/{path}/"));
    mark.starts_with(&field) || field.starts_with(&mark)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn credentials_and_marked_settings_are_withheld_and_come_back() {
        let needed = json!({
            "name": "all",
            "kubectl": "marked-canary",
            "kubernetes": {"host": "one", "token": "token-canary", "password": "", "exce": "misspelt-canary"},
            "defaults": {"helm": "helm-4", "tiller_tls": {"key": "key-canary"}},
        });
        let mut request = needed.clone();
        request["values"] = "values-canary".into();
        request["defaults"]["set"] = json!({"a": "set-canary"});
        let fields = fields_of(&request);
        let teardown = Teardown::new(&fields, &["/kubectl".into(), "/values".into()]);

        assert!(!json!(teardown).to_string().contains("canary"));
        assert_eq!(teardown.settings["kubernetes/host"], "one");
        let mut back = teardown.request(&fields);
        assert_eq!(back.remove("sensitive_fields"), Some(json!(["/kubectl"])));
        assert_eq!(Value::from(back), needed);
    }

    #[test]
    fn a_connection_without_secrets_needs_nothing_else() {
        for kubernetes in [
            json!({"host": "one", "token_env": "TOKEN", "token": null}),
            json!(r#"{"config_path": "~/.kube/config"}"#),
        ] {
            let teardown = Teardown::new(&fields_of(&json!({"kubernetes": kubernetes})), &[]);
            assert!(teardown.withheld.is_empty() && !teardown.settings.is_empty());
        }
    }

    #[test]
    fn an_empty_connection_does_not_become_the_default_one() {
        let fields = fields_of(&json!({"kubernetes": {}}));
        let request = Teardown::new(&fields, &[]).request(&fields);
        assert_eq!(request["kubernetes"], json!({}));
    }
}
