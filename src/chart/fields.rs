//! The fields of a release request that say where its chart comes from.

use crate::base::secret::Secret;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct ChartFields {
    /// A folder, an archive, a URL, `oci://…`, `alias/name`, or a name in `repository`. A release with `manifests` needs none.
    pub chart: Option<String>,
    /// Where `chart` is found: a URL, `oci://…`, an alias from `helm repo add`, or a folder of charts.
    pub repository: Option<String>,
    /// A version, or a range such as `^1.2`. Left out: the newest.
    pub chart_version: Option<String>,
    /// The user name for the repository or registry.
    pub repository_username: Option<String>,
    /// The password for the repository or registry.
    pub repository_password: Option<Secret>,
    /// The name of an environment variable that holds the password.
    pub repository_password_env: Option<String>,
    /// A file with the CA certificates that the repository or registry is checked against.
    pub repository_ca_file: Option<PathBuf>,
    /// A file with a client certificate for the repository or registry.
    pub repository_cert_file: Option<PathBuf>,
    /// A file with the key of that certificate.
    pub repository_key_file: Option<PathBuf>,
    /// Send the login also to other hosts that the repository's index names for an archive.
    pub pass_credentials: Option<bool>,
    /// If a folder lacks a dependency, take the newest allowed version of each, whatever its lock file says.
    pub dependency_update: Option<bool>,
    /// Reach an OCI registry without TLS.
    pub plain_http: Option<bool>,
    /// Check the chart's signature.
    pub verify: Option<bool>,
    /// The file of public keys for `verify`. Left out: Helm's default.
    pub keyring: Option<PathBuf>,
    /// Let the newest version be a pre-release.
    pub devel: Option<bool>,
    /// terraform-provider-helmcmd's name for `chart`.
    pub chart_name: Option<String>,
    /// terraform-provider-helmcmd's name for `repository`.
    pub chart_source: Option<String>,
    /// What `chart_source` is. With `filesystem`, the chart's dependencies are always updated.
    pub chart_source_type: Option<SourceType>,
    /// Helm 2's home, for its repository aliases and plugins. It is only read.
    pub helm_home: Option<PathBuf>,
    /// terraform-provider-helmcmd's name for `helm_home`.
    pub home: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum SourceType {
    Repository,
    Filesystem,
}

impl ChartFields {
    pub fn helm_home(&self) -> Option<&Path> {
        given_path(&self.helm_home).or(given_path(&self.home))
    }
}

/// Terraform 0.11 has no null, so an empty text counts as left out.
pub(super) fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

pub(super) fn given_path(field: &Option<PathBuf>) -> Option<&Path> {
    field.as_deref().filter(|path| !path.as_os_str().is_empty())
}
