//! `tillerman import`: a module block for a release that exists. It only reads, and needs no Helm.

mod block;
mod find;
mod hcl;

use crate::base::limits;
use crate::helm::records::Backend;
use crate::kube::Cluster;
use crate::protocol::{Common, check_name, check_namespace};
use anyhow::Result;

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

/// The block, as `terraform fmt` would write it.
pub fn run(request: &Request) -> Result<String> {
    check_name("the release", &request.name, limits::RELEASE_NAME)?;
    for (flag, namespace) in [
        ("--namespace", &request.namespace),
        ("--tiller-namespace", &request.tiller_namespace),
    ] {
        if let Some(namespace) = namespace {
            check_namespace(flag, namespace)?;
        }
    }
    let cluster = Cluster::connect(&request.common)?;
    let found = find::find(&cluster, request)?;
    Ok(block::render(&found, &request.common))
}
