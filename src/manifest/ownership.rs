//! The label and annotations by which Helm 3 and 4 recognise a release's objects, and the
//! annotation that makes Helm keep an object.

use crate::manifest::Object;
use serde_json::{Value, json};

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Helm gives the label `MANAGED_BY` this value.
pub const HELM: &str = "Helm";
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// Helm uses this field manager, whatever its binary is called.
pub const FIELD_MANAGER: &str = "helm";

/// Returns the label and annotations to merge into an object's `metadata`.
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

/// Whether the object is marked as this release's. Returns `None` if it is not marked as any
/// release's.
pub fn is_of(object: &Object, release: &str, namespace: &str) -> Option<bool> {
    let is_home = object
        .annotation(RELEASE_NAMESPACE)
        .is_none_or(|its| its == namespace);
    Some(object.annotation(RELEASE_NAME)? == release && is_home)
}

/// Whether the object's resource policy makes every Helm keep it on uninstall, as any policy but
/// `delete` does.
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
