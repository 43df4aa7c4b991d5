//! The defaults of fields that several requests have.

use super::Seconds;

pub const NAMESPACE: &str = "default";
/// `helm init` puts Tiller in this namespace.
pub const TILLER_NAMESPACE: &str = "kube-system";
pub const STALE_AFTER: Seconds = Seconds(1800);
