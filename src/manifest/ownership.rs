//! The marks by which Helm 3 and 4 know a release's objects, and the one that spares an object.

use crate::manifest::Object;
use serde_json::{Value, json};

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The value of that label.
pub const HELM: &str = "Helm";
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// Helm's field manager, whatever its program is called.
pub const FIELD_MANAGER: &str = "helm";

/// To be merged into an object's `metadata`.
pub fn marks(release: &str, namespace: &str) -> Value {
    json!({
        "labels": {MANAGED_BY: HELM},
        "annotations": {RELEASE_NAME: release, RELEASE_NAMESPACE: namespace},
    })
}

/// The release that has marked this object, as `NAMESPACE/NAME`.
pub fn owner(object: &Object) -> Option<String> {
    Some(format!(
        "{}/{}",
        object.annotation(RELEASE_NAMESPACE)?,
        object.annotation(RELEASE_NAME)?
    ))
}

/// Whether the object is marked as this release's. `None` if it names no release.
pub fn is_of(object: &Object, release: &str, namespace: &str) -> Option<bool> {
    let is_home = object
        .annotation(RELEASE_NAMESPACE)
        .is_none_or(|its| its == namespace);
    Some(object.annotation(RELEASE_NAME)? == release && is_home)
}

/// Whether every Helm's uninstall leaves an object that the manifest has so: any policy but `delete`.
pub fn is_kept(object: &Object) -> bool {
    object
        .annotation(RESOURCE_POLICY)
        .is_some_and(|policy| policy != "delete")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_policy_but_delete_keeps_an_object() {
        let with = |policy| json!({"metadata": {"annotations": {RESOURCE_POLICY: policy}}});
        for policy in ["keep", "Keep", "retain", ""] {
            assert!(is_kept(&with(policy).into()), "{policy}");
        }
        assert!(!is_kept(&with("delete").into()) && !is_kept(&json!({}).into()));
    }
}
