//! The objects around Tiller's Deployment: their names and their manifests.

use super::checked::Tls;
use super::deployment::{self, PORT, TLS_SECRET};
use super::installed::{Installed, NAME};
use super::merge::{fresh, merge};
use super::users::{self, RbacSubject};
use crate::kube::Resource;
use crate::manifest::Object;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fmt;

/// The label of the objects that tillerman created, and so may delete. Its value is Tiller's namespace.
pub const MADE_FOR: &str = "tillerman.io/tiller";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Objects are created in this order, and deleted in the reverse order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ObjectKind {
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

impl ObjectKind {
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
pub struct ObjectRef {
    pub kind: ObjectKind,
    pub namespace: Option<String>,
    pub name: String,
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{:?} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{:?} {}", self.kind, self.name),
        }
    }
}

impl ObjectRef {
    pub fn new(kind: ObjectKind, namespace: Option<&str>, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        }
    }

    /// Empty for a cluster-wide object.
    pub fn namespace_or_empty(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    pub fn deployment(tiller_namespace: &str) -> Self {
        Self::new(ObjectKind::Deployment, Some(tiller_namespace), NAME)
    }

    pub fn service(tiller_namespace: &str) -> Self {
        Self::new(ObjectKind::Service, Some(tiller_namespace), NAME)
    }

    pub fn account(tiller_namespace: &str, name: &str) -> Self {
        Self::new(ObjectKind::ServiceAccount, Some(tiller_namespace), name)
    }

    pub fn tls_secret(tiller_namespace: &str) -> Self {
        Self::new(ObjectKind::Secret, Some(tiller_namespace), TLS_SECRET)
    }

    /// The Role or the RoleBinding of `users`.
    pub fn of_users(kind: ObjectKind, tiller_namespace: &str) -> Self {
        Self::new(kind, Some(tiller_namespace), "tillerman-users")
    }

    /// The role or the binding that gives Tiller its rights. Its name holds Tiller's namespace, so that each Tiller has
    /// its own.
    pub fn grant(kind: ObjectKind, namespace: Option<&str>, tiller_namespace: &str) -> Self {
        Self::new(
            kind,
            namespace,
            &format!("tillerman-tiller-{tiller_namespace}"),
        )
    }
}

#[derive(Clone)]
pub struct WantedObject {
    pub id: ObjectRef,
    pub manifest: Object,
    /// Created if it is missing, and otherwise left as it is.
    pub only_if_missing: bool,
}

impl WantedObject {
    fn new(id: ObjectRef, mut manifest: Value) -> Self {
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

pub fn is_ours(live: &Object, tiller_namespace: &str) -> bool {
    live.label(MADE_FOR) == Some(tiller_namespace)
}

pub fn namespace(name: &str) -> WantedObject {
    WantedObject::new(ObjectRef::new(ObjectKind::Namespace, None, name), json!({}))
        .only_if_missing()
}

pub fn account(tiller_namespace: &str, name: &str) -> WantedObject {
    WantedObject::new(ObjectRef::account(tiller_namespace, name), json!({})).only_if_missing()
}

pub fn cluster_admin(tiller_namespace: &str, account: &str) -> WantedObject {
    let id = ObjectRef::grant(ObjectKind::ClusterRoleBinding, None, tiller_namespace);
    let role = ("ClusterRole", "cluster-admin");
    binding(
        id,
        role,
        tiller_namespace,
        only_account(tiller_namespace, account),
    )
}

/// A Role and a RoleBinding that give Tiller every right in one namespace.
pub fn namespace_admin(
    namespace: &str,
    tiller_namespace: &str,
    account: &str,
) -> [WantedObject; 2] {
    let id = ObjectRef::grant(ObjectKind::Role, Some(namespace), tiller_namespace);
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    bound_role(
        id,
        tiller_namespace,
        rules,
        only_account(tiller_namespace, account),
    )
}

pub fn access(tiller: &Installed, subjects: &BTreeSet<RbacSubject>) -> [WantedObject; 2] {
    let (tiller_namespace, subjects) =
        (&tiller.namespace, subjects.iter().map(RbacSubject::to_json));
    let id = ObjectRef::of_users(ObjectKind::Role, tiller_namespace);
    bound_role(
        id,
        tiller_namespace,
        users::rules(tiller),
        subjects.collect(),
    )
}

fn only_account(tiller_namespace: &str, account: &str) -> Value {
    json!([{"kind": "ServiceAccount", "namespace": tiller_namespace, "name": account}])
}

fn bound_role(
    id: ObjectRef,
    tiller_namespace: &str,
    rules: Value,
    subjects: Value,
) -> [WantedObject; 2] {
    let binding_id = ObjectRef {
        kind: ObjectKind::RoleBinding,
        ..id.clone()
    };
    let binding = binding(binding_id, ("Role", &id.name), tiller_namespace, subjects);
    let role = json!({"metadata": {"labels": {MADE_FOR: tiller_namespace}}, "rules": rules});
    [WantedObject::new(id, role), binding]
}

fn binding(
    id: ObjectRef,
    (kind, role): (&str, &str),
    tiller_namespace: &str,
    subjects: Value,
) -> WantedObject {
    let manifest = json!({
        "metadata": {"labels": {MADE_FOR: tiller_namespace}},
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": role},
        "subjects": subjects,
    });
    WantedObject::new(id, manifest)
}

pub fn tls_secret(tiller_namespace: &str, tls: &Tls) -> WantedObject {
    let encode = |text: &str| BASE64_STANDARD.encode(text);
    let manifest = json!({
        "metadata": {"labels": deployment::labels()},
        "data": {
            "ca.crt": tls.ca_certificate.as_deref().map(encode),
            "tls.crt": encode(&tls.certificate),
            "tls.key": encode(tls.key.expose()),
        },
    });
    WantedObject::new(ObjectRef::tls_secret(tiller_namespace), manifest)
}

pub fn service(tiller_namespace: &str) -> WantedObject {
    let manifest = json!({
        "metadata": {"labels": deployment::labels()},
        "spec": {
            "selector": deployment::labels(),
            "ports": [{"name": "tiller", "port": PORT, "targetPort": "tiller"}],
        },
    });
    WantedObject::new(ObjectRef::service(tiller_namespace), manifest)
}
