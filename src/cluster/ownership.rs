//! The marks by which Helm 3 and 4 know a release's objects. They are not in its manifest.

use super::object;
use serde_json::{Value, json};

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The value of that label.
pub const HELM: &str = "Helm";
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// Helm's field manager, whatever its program is called.
pub const FIELD_MANAGER: &str = "helm";

/// To be merged into an object's `metadata`.
pub fn marks(release: &str, namespace: &str) -> Value {
    json!({
        "labels": {MANAGED_BY: HELM},
        "annotations": {RELEASE_NAME: release, RELEASE_NAMESPACE: namespace},
    })
}

/// The name and namespace of the release that has marked this object.
pub fn owner(object: &Value) -> Option<(&str, &str)> {
    object::annotation(object, RELEASE_NAME).zip(object::annotation(object, RELEASE_NAMESPACE))
}
