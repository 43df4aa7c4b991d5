//! The `users` who may reach a Tiller, and the rights that they need for that.

use super::installed::{Installed, NAME};
use super::spec::{SubjectKind, User};
use crate::base::error::refusal;
use crate::kube::Driver;
use crate::protocol::{check_name, check_namespace};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::fmt;

/// One subject of a RoleBinding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RbacSubject {
    kind: SubjectKind,
    name: String,
    /// Only a service account has a namespace.
    namespace: Option<String>,
}

impl RbacSubject {
    pub fn check(user: &User, tiller_namespace: &str) -> Result<Self> {
        let (kind, name, namespace) = match user {
            User::Name(name) => (None, name, None),
            User::Subject(it) => (it.kind, &it.name, it.namespace.as_deref()),
        };
        let kind = kind.unwrap_or(SubjectKind::User);
        let namespace = match (kind, namespace) {
            (SubjectKind::ServiceAccount, _) => {
                check_name("users.name", name, 253)?;
                check_namespace("users.namespace", namespace.unwrap_or(tiller_namespace))?;
                Some(namespace.unwrap_or(tiller_namespace).to_owned())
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

    /// The subject as the API server stores it.
    pub fn to_json(&self) -> Value {
        let (kind, name) = (self.kind, &self.name);
        match &self.namespace {
            Some(namespace) => json!({"kind": kind, "name": name, "namespace": namespace}),
            None => json!({"kind": kind, "name": name, "apiGroup": "rbac.authorization.k8s.io"}),
        }
    }
}

impl fmt::Display for RbacSubject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{:?} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{:?} {}", self.kind, self.name),
        }
    }
}

/// The rules that Helm needs for its port-forward, and a plan for its reads.
pub fn rules(tiller: &Installed) -> Value {
    let mut readable = vec!["pods"];
    match tiller.storage.driver() {
        Some(Driver::ConfigMap) => readable.push("configmaps"),
        // Tiller's own token may be among the Secrets, and would let a user bypass the client certificate.
        Some(Driver::Secret) if !tiller.verifies_clients => readable.push("secrets"),
        _ => {}
    }
    json!([
        {"apiGroups": [""], "resources": readable, "verbs": ["get", "list"]},
        {"apiGroups": [""], "resources": ["pods/portforward"], "verbs": ["create"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "resourceNames": [NAME], "verbs": ["get"]},
    ])
}
