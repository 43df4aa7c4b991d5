//! Which releases to import.

use super::Syntax;
use crate::helm::records::Driver;
use crate::protocol::Common;
use std::path::PathBuf;

pub struct ImportRequest {
    /// `None` for all.
    pub name: Option<String>,
    /// The release's own namespace.
    pub namespace: Option<String>,
    /// Selects the releases of the Tiller in this namespace, or what they were migrated to.
    pub tiller_namespace: Option<String>,
    /// Without `tiller_namespace`, this selects releases of Helm 3 or 4.
    pub driver: Option<Driver>,
    /// The name of one stack to make of them.
    pub stack: Option<String>,
    /// The `terraform show -json` of the workspace where hashicorp/helm manages them.
    pub state: Option<PathBuf>,
    pub syntax: Syntax,
    pub common: Common,
}
