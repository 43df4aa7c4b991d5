//! Where a chart comes from, checked and in one form.

use super::address::Address;
use super::version::{self, WantedVersion};
use crate::helm::fetch::Verify;
use crate::helm::repositories::{self, Access};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub(super) location: Location,
    /// If the location holds only one chart, this is the version that it must have.
    pub(super) version: WantedVersion,
    pub(super) access: Access,
    pub(super) verify: Option<Verify>,
    pub(super) helm_home: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Location {
    /// A folder or an archive.
    Local {
        path: PathBuf,
        update: DependencyUpdate,
    },
    Remote(Remote),
    /// The release has only `manifests`.
    Nowhere,
}

/// When to ignore a folder's lock file and its copies of dependencies, as `helm dependency update`
/// does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum DependencyUpdate {
    Never,
    IfOneIsMissing,
    Always,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Remote {
    Url(Address),
    Repository {
        address: Address,
        name: String,
    },
    Alias {
        alias: String,
        name: String,
    },
    /// The address ends in the chart's name.
    Registry {
        address: Address,
        digest: Option<String>,
    },
}

impl Source {
    /// Returns the chart's name and version, if those determine its content without a download.
    pub fn exact(&self) -> Option<(&str, &str)> {
        Some((self.location.listed_name()?, self.version.exact()?))
    }

    /// Whether this is exactly that chart, with or without a `v` before either version.
    pub fn is_exactly(&self, name: &str, version: &str) -> bool {
        let exact = self
            .exact()
            .map(|(name, version)| (name, version::bare(version)));
        exact == Some((name, version::bare(version)))
    }

    /// Describes where the chart comes from, without its version or credentials. Markers store a
    /// digest of this, so it must not change.
    pub fn identity(&self) -> String {
        match &self.location {
            Location::Local { .. } | Location::Nowhere => "local".into(),
            // The archive's file name is left out, because it contains the version.
            Location::Remote(Remote::Url(address)) => match address.split_last() {
                Some((folder, _)) => format!("{}/", folder.public()),
                None => address.public(),
            },
            Location::Remote(remote @ Remote::Repository { address, .. }) => {
                remote.describe() + &address.selector()
            }
            Location::Remote(remote @ Remote::Alias { alias, .. }) => {
                let url = repositories::url_of(alias, self.helm_home.as_deref());
                let address = url.and_then(|url| Address::parse(&url).ok()?);
                remote.describe() + &address.as_ref().map(Address::selector).unwrap_or_default()
            }
            Location::Remote(remote) => remote.describe(),
        }
    }

    /// Whether the source can resolve to a newer version once one is published.
    pub fn floats(&self) -> bool {
        self.location.listed_name().is_some() && self.version.floats()
    }

    /// Returns the source fixed at `version`. A source that does not float is returned unchanged.
    pub fn pinned(&self, version: &str) -> Self {
        let mut pinned = self.clone();
        if self.floats() {
            pinned.version = WantedVersion::Exact(version.to_owned());
        }
        pinned
    }

    pub(super) fn describe(&self) -> String {
        match &self.location {
            Location::Local { path, .. } => path.display().to_string(),
            Location::Nowhere => "that holds `manifests`".into(),
            Location::Remote(remote) => remote.describe(),
        }
    }
}

impl Location {
    /// Returns the chart's name, if the location has several versions to choose from.
    pub(super) fn listed_name(&self) -> Option<&str> {
        match self {
            Self::Remote(Remote::Repository { name, .. } | Remote::Alias { name, .. }) => {
                Some(name)
            }
            Self::Remote(Remote::Registry {
                address,
                digest: None,
            }) => Some(address.split_last()?.1),
            _ => None,
        }
    }
}

impl Remote {
    pub(super) fn named_in(mut address: Address, name: &str) -> Self {
        if address.is_registry() {
            address.path = format!("{}/{name}", address.path);
            return Self::Registry {
                address,
                digest: None,
            };
        }
        let name = name.to_owned();
        Self::Repository { address, name }
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Url(address) | Self::Registry { address, .. } => address.public(),
            Self::Repository { address, name } => format!("{}/{name}", address.public()),
            Self::Alias { alias, name } => format!("@{alias}/{name}"),
        }
    }
}
