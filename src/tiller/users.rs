//! Those who may reach a Tiller, and the rights that this takes.

use super::installed::{Installed, NAME};
use super::spec::{SubjectKind, User};
use crate::base::error::refusal;
use crate::kube::Backend;
use crate::protocol::{check_name, check_namespace};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::fmt;

/// One subject of a RoleBinding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    kind: SubjectKind,
    name: String,
    /// Only an account has one.
    namespace: Option<String>,
}

impl Subject {
    pub fn check(user: &User, home: &str) -> Result<Self> {
        let (kind, name, namespace) = match user {
            User::Name(name) => (None, name, None),
            User::Subject(it) => (it.kind, &it.name, it.namespace.as_deref()),
        };
        let kind = kind.unwrap_or(SubjectKind::User);
        let namespace = match (kind, namespace) {
            (SubjectKind::ServiceAccount, _) => {
                check_name("users.name", name, 253)?;
                check_namespace("users.namespace", namespace.unwrap_or(home))?;
                Some(namespace.unwrap_or(home).to_owned())
            }
            (_, Some(_)) => {
                return Err(refusal(
                    format!("a {kind:?} in `users` has a `namespace`"),
                    "leave it out, or set `kind` to ServiceAccount",
                ));
            }
            (_, None) if name.trim().is_empty() => {
                return Err(refusal(
                    "a name in `users` is empty",
                    "give the name by which the API server knows that user or group",
                ));
            }
            (_, None) => None,
        };
        Ok(Self {
            kind,
            name: name.clone(),
            namespace,
        })
    }

    /// As the API server stores it.
    pub fn to_json(&self) -> Value {
        let (kind, name) = (self.kind, &self.name);
        match &self.namespace {
            Some(namespace) => json!({"kind": kind, "name": name, "namespace": namespace}),
            None => json!({"kind": kind, "name": name, "apiGroup": "rbac.authorization.k8s.io"}),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{:?} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{:?} {}", self.kind, self.name),
        }
    }
}

/// What Helm needs for its port-forward, and what a plan reads.
pub fn rules(tiller: &Installed) -> Value {
    let mut readable = vec!["pods"];
    match tiller.storage.backend() {
        Some(Backend::ConfigMap) => readable.push("configmaps"),
        // Tiller's token may be among the Secrets, and would be a way round the client certificate.
        Some(Backend::Secret) if !tiller.verifies_clients => readable.push("secrets"),
        _ => {}
    }
    json!([
        {"apiGroups": [""], "resources": readable, "verbs": ["get", "list"]},
        {"apiGroups": [""], "resources": ["pods/portforward"], "verbs": ["create"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "resourceNames": [NAME], "verbs": ["get"]},
    ])
}
