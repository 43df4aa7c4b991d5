//! Questions about the server's APIs as a whole.

use super::resource::group_path;
use super::transport::Call;
use super::{Cluster, Resource};
use crate::base::parallel;
use crate::manifest::object;
use anyhow::Result;
use serde_json::Value;

/// What a render without a cluster must be told of it.
#[derive(Debug, Default)]
pub struct Capabilities {
    pub kubernetes: String,
    /// `apps/v1` and `apps/v1/Deployment`.
    pub api_versions: Vec<String>,
}

impl Cluster {
    /// What templates see as `.Capabilities`. Like Helm, this passes over an API that is broken.
    pub fn capabilities(&self) -> Result<Capabilities> {
        let mut versions = vec!["v1".to_owned()];
        versions.extend(self.group_versions()?);
        let kinds = parallel::map(&versions, 4, |version| {
            let served: Value = self
                .transport
                .send_once(&Call::get(&group_path(version)))
                .unwrap_or_default();
            let resources = object::items(&served, "/resources").iter();
            resources
                .map(|resource| format!("{version}/{}", object::text(resource, "/kind")))
                .collect::<Vec<_>>()
        });
        versions.extend(kinds.into_iter().flatten());
        versions.sort();
        versions.dedup();
        Ok(Capabilities {
            kubernetes: self.version()?,
            api_versions: versions,
        })
    }

    /// The kind in whichever version of its group is served.
    pub fn discover_in_group(&self, group: &str, kind: &str) -> Result<Option<Resource>> {
        for version in self.group_versions()? {
            if version.split('/').next() == Some(group)
                && let Some(resource) = self.discover(&version, kind)?
            {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    fn group_versions(&self) -> Result<Vec<String>> {
        let apis: Value = self.get_raw("/apis")?;
        let versions = object::items(&apis, "/groups")
            .iter()
            .flat_map(|group| object::items(group, "/versions"));
        Ok(versions
            .map(|version| object::text(version, "/groupVersion").to_owned())
            .collect())
    }

    /// Runs a pure function that asks which APIs are served. A failed read is an error, not a "no".
    pub fn asking_what_is_served<T>(
        &self,
        work: impl FnOnce(crate::manifest::removed_apis::Served) -> Result<T>,
    ) -> Result<T> {
        let failure = std::cell::RefCell::new(None);
        let result = work(&|api_version, kind| {
            let found = self
                .discover(api_version, kind)
                .map_err(|error| failure.replace(Some(error)));
            matches!(found, Ok(Some(_)))
        });
        failure.into_inner().map_or(result, Err)
    }
}
