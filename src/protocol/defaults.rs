//! The defaults of fields that several requests have.

use super::Seconds;

pub const NAMESPACE: &str = "default";
/// Where `helm init` puts Tiller.
pub const TILLER_NAMESPACE: &str = "kube-system";
pub const STALE_AFTER: Seconds = Seconds(1800);
