//! Kinds of object, and their paths on the API server.

use super::fault::Fault;
use crate::manifest::{Object, kinds};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::borrow::Cow;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b':');

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Resource {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";

impl Resource {
    pub const CLAIM: Self = Self::known(
        "v1",
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
        true,
    );
    pub const CLUSTER_ROLE: Self = Self::known(RBAC, "ClusterRole", "clusterroles", false);
    pub const CLUSTER_ROLE_BINDING: Self =
        Self::known(RBAC, "ClusterRoleBinding", "clusterrolebindings", false);
    pub const CONFIG_MAP: Self = Self::known("v1", "ConfigMap", "configmaps", true);
    pub const DEPLOYMENT: Self = Self::known("apps/v1", "Deployment", "deployments", true);
    pub const EVENT: Self = Self::known("v1", "Event", "events", true);
    pub const NAMESPACE: Self = Self::known("v1", "Namespace", "namespaces", false);
    pub const POD: Self = Self::known("v1", "Pod", "pods", true);
    pub const REPLICA_SET: Self = Self::known("apps/v1", "ReplicaSet", "replicasets", true);
    pub const ROLE: Self = Self::known(RBAC, "Role", "roles", true);
    pub const ROLE_BINDING: Self = Self::known(RBAC, "RoleBinding", "rolebindings", true);
    pub const SECRET: Self = Self::known("v1", "Secret", "secrets", true);
    pub const SERVICE: Self = Self::known("v1", "Service", "services", true);
    pub const SERVICE_ACCOUNT: Self = Self::known("v1", "ServiceAccount", "serviceaccounts", true);

    /// Whether a failed read shows that the CRD of this kind has been deleted. Discovery lags behind that.
    pub(super) fn is_gone_by(&self, error: &anyhow::Error) -> bool {
        Fault::of(error) == Some(Fault::NoSuchPath) && !kinds::is_built_in(self.group())
    }

    /// Returns the API group, which is empty for the core API.
    pub fn group(&self) -> &str {
        kinds::group_of(&self.api_version)
    }

    /// Returns the resource for a common kind that every supported Kubernetes serves.
    pub(super) fn always_served(api_version: &str, kind: &str) -> Option<Self> {
        let is_it = |one: &&Self| one.api_version == api_version && one.kind == kind;
        Self::usual().iter().find(is_it).cloned()
    }

    pub(super) fn usual() -> &'static [Self] {
        static KINDS: [Resource; 16] = [
            Resource::CLUSTER_ROLE,
            Resource::CLUSTER_ROLE_BINDING,
            Resource::CONFIG_MAP,
            Resource::DEPLOYMENT,
            Resource::NAMESPACE,
            Resource::POD,
            Resource::ROLE,
            Resource::ROLE_BINDING,
            Resource::SECRET,
            Resource::SERVICE,
            Resource::SERVICE_ACCOUNT,
            Resource::CLAIM,
            Resource::known("apps/v1", "DaemonSet", "daemonsets", true),
            Resource::known("apps/v1", "StatefulSet", "statefulsets", true),
            Resource::known("batch/v1", "Job", "jobs", true),
            Resource::known("storage.k8s.io/v1", "StorageClass", "storageclasses", false),
        ];
        &KINDS
    }

    /// Returns the resource for a common kind that only an old Kubernetes lacks.
    pub(super) fn likely_served(api_version: &str, kind: &str) -> Option<Self> {
        const ADMISSION: &str = "admissionregistration.k8s.io/v1";
        const NETWORKING: &str = "networking.k8s.io/v1";
        #[rustfmt::skip]
        let kinds = [
            (ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", false),
            (ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", false),
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false),
            ("apiregistration.k8s.io/v1", "APIService", "apiservices", false),
            ("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true),
            ("batch/v1", "CronJob", "cronjobs", true),
            (NETWORKING, "Ingress", "ingresses", true),
            (NETWORKING, "IngressClass", "ingressclasses", false),
            (NETWORKING, "NetworkPolicy", "networkpolicies", true),
            ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true),
        ];
        let is_it = |known: &(_, _, _, _)| (known.0, known.1) == (api_version, kind);
        let (api_version, kind, plural, namespaced) = kinds.into_iter().find(is_it)?;
        Some(Self::known(api_version, kind, plural, namespaced))
    }

    /// Makes the resource for a built-in kind without discovery.
    pub const fn known(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
        namespaced: bool,
    ) -> Self {
        Self {
            api_version: Cow::Borrowed(api_version),
            kind: Cow::Borrowed(kind),
            plural: Cow::Borrowed(plural),
            namespaced,
        }
    }

    /// Adds the `apiVersion` and the `kind` that an item of a list response lacks.
    pub fn typed(&self, mut item: Object) -> Object {
        if let Some(fields) = item.as_object_mut() {
            fields.insert("apiVersion".to_owned(), self.api_version.as_ref().into());
            fields.insert("kind".to_owned(), self.kind.as_ref().into());
        }
        item
    }

    /// Without a namespace, the path covers all namespaces. A cluster-scoped kind ignores the
    /// namespace.
    pub(super) fn collection_path(&self, namespace: Option<&str>) -> String {
        let group = group_path(&self.api_version);
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!(
                "{group}/namespaces/{}/{}",
                segment(namespace),
                segment(&self.plural)
            ),
            None => format!("{group}/{}", segment(&self.plural)),
        }
    }

    pub(super) fn object_path(&self, namespace: &str, name: &str) -> anyhow::Result<String> {
        // With such a name the path would lead to the collection or its parent, and not to an
        // object.
        let usable = |text: &str| !matches!(text, "" | "." | "..") && !text.contains('/');
        anyhow::ensure!(
            usable(name) && (usable(namespace) || !self.namespaced),
            "{} {name:?} in namespace {namespace:?} has no valid name",
            self.kind
        );
        Ok(format!(
            "{}/{}",
            self.collection_path(Some(namespace)),
            segment(name)
        ))
    }
}

pub(super) fn group_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
        None => format!("/api/{}", segment(api_version)),
    }
}

pub(super) fn segment(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment() {
        assert_eq!(
            Resource::ROLE.object_path("a", "b c?d").unwrap(),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/a/roles/b%20c%3Fd"
        );
        assert_eq!(
            Resource::NAMESPACE.object_path("", "a").unwrap(),
            "/api/v1/namespaces/a"
        );
        for name in ["", "..", "a/b"] {
            assert!(Resource::SECRET.object_path("a", name).is_err());
        }
    }
}
