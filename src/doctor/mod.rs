//! What is wrong in a cluster, and the remedy. Doctor changes nothing, and whatever stops it from
//! looking is a finding too.

mod access;
mod managed;
mod releases;
mod report;
mod tillers;
mod tools;

pub(crate) use report::DoctorReport;

use crate::base::{deadline, error};
use crate::kube::Cluster;
use crate::protocol::{Common, Seconds, check_namespace, defaults};
use access::Scope;
use anyhow::Result;
use report::{DoctorFinding, Topic};
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::PathBuf;

/// A look at a cluster. Every field may be left out. `timeout` defaults to 30 here.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct DoctorRequest {
    #[serde(flatten)]
    pub common: Common,
    /// Looks only here. Helm 2's releases are in their Tiller's namespace. Default: everywhere.
    pub namespace: Option<String>,
    /// The age at which a pending revision counts as stuck. Default: 1800.
    pub stale_after: Option<Seconds>,
    /// Files with the `terraform show -json` of every workspace that uses this cluster. What none of them declares is abandoned.
    #[serde(default)]
    pub states: Vec<PathBuf>,
}

pub(crate) fn run(mut request: DoctorRequest) -> Result<DoctorReport> {
    if let Some(namespace) = &request.namespace {
        check_namespace("namespace", namespace)?;
    }
    let owners = managed::Owners::read(&request.states)?;
    request.common.timeout.get_or_insert(Seconds(30));
    let mut report = DoctorReport::default();
    let kubectl_works = tools::kubectl(&request.common, &mut report);
    let helm = tools::helm(&request.common, &mut report);
    if !kubectl_works {
        let remedy = "fix kubectl, and run doctor again";
        report.add(
            Topic::Connection,
            DoctorFinding::warning("not checked", remedy),
        );
        return Ok(report);
    }
    let connected = Cluster::connect(&request.common);
    let cluster = match connected.and_then(|cluster| Ok((cluster.version()?, cluster))) {
        Ok((version, cluster)) => {
            let (server, _) = cluster.connection().authority_and_prefix();
            let found = format!("Kubernetes {version} at {server}");
            report.add(Topic::Connection, DoctorFinding::info(found));
            cluster
        }
        Err(cause) if error::is_bad_request(&cause) || deadline::interrupted() => {
            return Err(cause);
        }
        Err(cause) => {
            report.add(Topic::Connection, DoctorFinding::of_error(&cause));
            return Ok(report);
        }
    };

    let scope = Scope::new(&cluster, request.namespace.as_deref());
    let stale_after = request.stale_after.unwrap_or(defaults::STALE_AFTER);
    let tillers = report.attempt(Topic::Tillers, |report| {
        tillers::examine(&scope, helm.as_ref(), report)
    });
    let helm2_markers = report.attempt(Topic::Releases, |report| {
        releases::examine(&scope, tillers.as_deref(), stale_after, report)
    });
    report.attempt(Topic::Managed, |report| {
        managed::list(
            &scope,
            owners.as_ref(),
            &helm2_markers.unwrap_or_default(),
            report,
        )
    });
    report.attempt(Topic::Connection, |report| {
        scope.check_permissions(tillers.as_deref().unwrap_or_default(), report)
    });
    deadline::check_interrupt()?;
    Ok(report)
}
