//! The request.

use crate::base::error::refusal;
use crate::plan::token::IfStale;
use crate::protocol::{Common, Seconds, check_name, check_namespace, defaults};
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

/// The most that a label holds, and so the longest name that Tiller can have stored.
const LONGEST_NAME: usize = 63;

/// Copies releases from Tiller's records to those of Helm 3 and 4.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct MigrateRequest {
    /// The namespace in which Tiller keeps its records. Default: `kube-system`.
    pub tiller_namespace: Option<String>,
    /// The names of the releases to migrate. Left out: all of them. An empty list: none.
    pub releases: Option<Vec<String>>,
    /// How many of each release's newest revisions are copied; the deployed one always is. 0 copies all. Default: 10.
    pub max_history: Option<u32>,
    /// A file to which the Helm 2 records are added before they are marked or deleted. It holds secrets.
    #[schemars(length(min = 1))]
    pub backup: Option<String>,
    /// Delete the Helm 2 records of each release whose copy has been verified.
    pub cleanup: bool,
    /// A pending revision that is younger than this blocks its release, since Tiller may still be at work. Default: 1800.
    pub stale_after: Option<Seconds>,
    /// What apply does when the plan behind `change` no longer holds. Default: `fail`.
    pub if_stale: Option<IfStale>,
    #[serde(flatten)]
    pub common: Common,
}

impl MigrateRequest {
    pub(super) fn tiller_namespace(&self) -> &str {
        self.tiller_namespace
            .as_deref()
            .unwrap_or(defaults::TILLER_NAMESPACE)
    }

    pub(super) fn max_history(&self) -> usize {
        match self.max_history.unwrap_or(10) {
            0 => usize::MAX,
            most => most as usize,
        }
    }

    pub(super) fn stale_after(&self) -> Seconds {
        self.stale_after.unwrap_or(defaults::STALE_AFTER)
    }

    pub(super) fn check(&self) -> Result<()> {
        check_namespace("tiller_namespace", self.tiller_namespace())?;
        for name in self.releases.iter().flatten() {
            check_name("the release", name, LONGEST_NAME)?;
        }
        if self.backup.as_ref().is_some_and(|path| path.ends_with('/')) {
            return Err(refusal(
                "`backup` names a folder",
                "name a file, such as helm2-backup.json",
            ));
        }
        Ok(())
    }
}
