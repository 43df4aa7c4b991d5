//! Which release to import.

use crate::helm::records::Backend;
use crate::protocol::Common;

pub struct Request {
    pub name: String,
    /// The release's own namespace.
    pub namespace: Option<String>,
    /// Means a release of the Tiller there, or what it was migrated to.
    pub tiller_namespace: Option<String>,
    /// Without `tiller_namespace`, means a release of Helm 3 or 4.
    pub driver: Option<Backend>,
    pub common: Common,
}
