//! The objects around Tiller's Deployment: their names and their manifests.

use super::checked::Tls;
use super::deployment::{self, PORT, TLS_SECRET};
use super::installed::{Installed, NAME};
use super::merge::{fresh, merge};
use super::users::{self, Subject};
use crate::kube::Resource;
use crate::manifest::Object;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fmt;

/// Marks what tillerman created, and so may delete. Its value is Tiller's namespace.
pub const MADE_FOR: &str = "tillerman.io/tiller";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// In the order of creation. Removal goes the other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Namespace,
    ConfigMap,
    ServiceAccount,
    Role,
    RoleBinding,
    ClusterRoleBinding,
    Secret,
    Deployment,
    Service,
}

impl Kind {
    pub fn resource(self) -> Resource {
        match self {
            Self::Namespace => Resource::NAMESPACE,
            Self::ConfigMap => Resource::CONFIG_MAP,
            Self::ServiceAccount => Resource::SERVICE_ACCOUNT,
            Self::Role => Resource::ROLE,
            Self::RoleBinding => Resource::ROLE_BINDING,
            Self::ClusterRoleBinding => Resource::CLUSTER_ROLE_BINDING,
            Self::Secret => Resource::SECRET,
            Self::Deployment => Resource::DEPLOYMENT,
            Self::Service => Resource::SERVICE,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Id {
    pub kind: Kind,
    pub namespace: Option<String>,
    pub name: String,
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{:?} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{:?} {}", self.kind, self.name),
        }
    }
}

impl Id {
    pub fn new(kind: Kind, namespace: Option<&str>, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        }
    }

    /// Empty for a cluster-wide object.
    pub fn home(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    pub fn deployment(tiller: &str) -> Self {
        Self::new(Kind::Deployment, Some(tiller), NAME)
    }

    pub fn service(tiller: &str) -> Self {
        Self::new(Kind::Service, Some(tiller), NAME)
    }

    pub fn account(tiller: &str, name: &str) -> Self {
        Self::new(Kind::ServiceAccount, Some(tiller), name)
    }

    pub fn tls_secret(tiller: &str) -> Self {
        Self::new(Kind::Secret, Some(tiller), TLS_SECRET)
    }

    /// The Role or the RoleBinding of `users`.
    pub fn of_users(kind: Kind, tiller: &str) -> Self {
        Self::new(kind, Some(tiller), "tillerman-users")
    }

    /// A role or a binding. Its name holds Tiller's namespace, so that several Tillers can have one.
    pub fn grant(kind: Kind, namespace: Option<&str>, tiller: &str) -> Self {
        Self::new(kind, namespace, &format!("tillerman-tiller-{tiller}"))
    }
}

#[derive(Clone)]
pub struct WantedObject {
    pub id: Id,
    pub manifest: Object,
    /// Created if it is missing, and otherwise left as it is.
    pub only_if_missing: bool,
}

impl WantedObject {
    fn new(id: Id, mut manifest: Value) -> Self {
        let head = json!({
            "apiVersion": id.kind.resource().api_version,
            "kind": id.kind,
            "metadata": {"name": id.name, "namespace": id.namespace},
        });
        merge(&mut manifest, &head);
        Self {
            id,
            manifest: fresh(&manifest).into(),
            only_if_missing: false,
        }
    }

    pub fn only_if_missing(mut self) -> Self {
        self.only_if_missing = true;
        self
    }
}

pub fn is_ours(live: &Object, tiller: &str) -> bool {
    live.label(MADE_FOR) == Some(tiller)
}

pub fn namespace(name: &str) -> WantedObject {
    WantedObject::new(Id::new(Kind::Namespace, None, name), json!({})).only_if_missing()
}

pub fn account(tiller: &str, name: &str) -> WantedObject {
    WantedObject::new(Id::account(tiller, name), json!({})).only_if_missing()
}

pub fn cluster_admin(tiller: &str, account: &str) -> WantedObject {
    let id = Id::grant(Kind::ClusterRoleBinding, None, tiller);
    let role = ("ClusterRole", "cluster-admin");
    binding(id, role, tiller, only_account(tiller, account))
}

/// Every right within one namespace.
pub fn namespace_admin(namespace: &str, tiller: &str, account: &str) -> [WantedObject; 2] {
    let id = Id::grant(Kind::Role, Some(namespace), tiller);
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    bound_role(id, tiller, rules, only_account(tiller, account))
}

pub fn access(tiller: &Installed, subjects: &BTreeSet<Subject>) -> [WantedObject; 2] {
    let (home, subjects) = (&tiller.namespace, subjects.iter().map(Subject::to_json));
    let id = Id::of_users(Kind::Role, home);
    bound_role(id, home, users::rules(tiller), subjects.collect())
}

fn only_account(tiller: &str, account: &str) -> Value {
    json!([{"kind": "ServiceAccount", "namespace": tiller, "name": account}])
}

fn bound_role(id: Id, tiller: &str, rules: Value, subjects: Value) -> [WantedObject; 2] {
    let binding_id = Id {
        kind: Kind::RoleBinding,
        ..id.clone()
    };
    let binding = binding(binding_id, ("Role", &id.name), tiller, subjects);
    let role = json!({"metadata": {"labels": {MADE_FOR: tiller}}, "rules": rules});
    [WantedObject::new(id, role), binding]
}

fn binding(id: Id, (kind, role): (&str, &str), tiller: &str, subjects: Value) -> WantedObject {
    let manifest = json!({
        "metadata": {"labels": {MADE_FOR: tiller}},
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": role},
        "subjects": subjects,
    });
    WantedObject::new(id, manifest)
}

pub fn tls_secret(tiller: &str, tls: &Tls) -> WantedObject {
    let encode = |text: &str| BASE64_STANDARD.encode(text);
    let manifest = json!({
        "metadata": {"labels": deployment::labels()},
        "data": {
            "ca.crt": tls.ca_certificate.as_deref().map(encode),
            "tls.crt": encode(&tls.certificate),
            "tls.key": encode(tls.key.expose()),
        },
    });
    WantedObject::new(Id::tls_secret(tiller), manifest)
}

pub fn service(tiller: &str) -> WantedObject {
    let manifest = json!({
        "metadata": {"labels": deployment::labels()},
        "spec": {
            "selector": deployment::labels(),
            "ports": [{"name": "tiller", "port": PORT, "targetPort": "tiller"}],
        },
    });
    WantedObject::new(Id::service(tiller), manifest)
}
