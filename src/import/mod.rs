//! `tillerman import`: a module block for a release that exists. It only reads, and needs no Helm.

mod block;
mod find;
mod hcl;
mod request;

pub use request::Request;

use crate::base::limits;
use crate::kube::Cluster;
use crate::protocol::{check_name, check_namespace};
use anyhow::Result;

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
