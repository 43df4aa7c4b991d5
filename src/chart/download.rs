//! Downloads archives from URLs, repositories and registries, through the cache.

use super::address::Address;
use super::cache::{Cache, CacheKey};
use super::contents::Contents;
use super::index::{Index, Listing};
use super::remedies;
use super::source::{Remote, Source};
use super::version::WantedVersion;
use crate::base::digest::sha256;
use crate::base::error::{Advice, failure};
use crate::base::parallel::Memo;
use crate::base::{progress, text};
use crate::helm::fetch::{Fetcher, Pull, Verify, raw_message};
use crate::helm::repositories::{self, Access};
use anyhow::{Context, Result, ensure};
use std::sync::Arc;

/// This names the only chart in an index that is made up for a single Helm call.
const STAND_IN: &str = "chart";

#[derive(Default)]
pub struct Downloads {
    cache: Cache,
    indexes: Memo<(Address, Access), Arc<Index>>,
}

/// The download of one chart from `source`.
pub struct Download<'a> {
    pub shared: &'a Downloads,
    pub fetcher: Fetcher<'a>,
    pub source: &'a Source,
}

impl Download<'_> {
    pub fn contents(&self, remote: &Remote) -> Result<Contents> {
        let archive = match remote {
            Remote::Url(address) => self.at_url(address),
            Remote::Registry { address, digest } => self.in_registry(address, digest.as_deref()),
            Remote::Repository { address, name } => {
                self.in_repository(address, self.access_to(address), name)
            }
            Remote::Alias { alias, name } => {
                let (address, access) = self.added_as(alias, name)?;
                self.in_repository(&address, self.source.access.clone().or(access), name)
            }
        };
        Contents::from_archive(&archive.map_err(remedies::for_download)?)
    }

    /// An archive at a plain URL is never cached, since its content may change.
    fn at_url(&self, address: &Address) -> Result<Vec<u8>> {
        self.announce();
        let access = self.access_to(address);
        let url = repositories::url_for(&address.with_query(), &access);
        self.file(
            &address.public(),
            &access,
            &url,
            self.source.verify.as_ref(),
        )
    }

    /// Makes Helm download any file with the settings of `repository`, by listing it as a chart in
    /// a made-up index. Helm does not check what the file contains.
    fn file(
        &self,
        repository: &str,
        access: &Access,
        url: &str,
        verify: Option<&Verify>,
    ) -> Result<Vec<u8>> {
        let index = Index::of_archive(STAND_IN, "0.0.0", url);
        let listing = index.listing(STAND_IN, None)?;
        let pull = Pull {
            constraint: None,
            verify,
        };
        self.fetcher
            .pull(repository, access, &listing.text, STAND_IN, &pull)
    }

    /// Downloads the index as a plain file, because `helm repo update` takes twenty times an
    /// index's size in memory. That command is used only if tillerman cannot parse the index, or
    /// the server refuses such a download.
    fn index(&self, address: &Address, access: &Access) -> Result<Index> {
        let mut file = address.clone();
        file.path.push_str("/index.yaml");
        let (url, file) = (
            &address.with_query(),
            repositories::url_for(&file.with_query(), access),
        );
        let read = match self.file(url, access, &file, None) {
            Err(error) if raw_message(&error).contains(" : 406") => None,
            fetched => Index::parse(&fetched?),
        };
        read.map_or_else(|| self.fetcher.index(url, access).map(Index::Whole), Ok)
    }

    fn in_registry(&self, address: &Address, digest: Option<&str>) -> Result<Vec<u8>> {
        let access = self.source.access.clone().or(login_in(address));
        let reference = match digest {
            Some(digest) => format!("{}@{digest}", address.public()),
            None => address.public(),
        };
        // This is checked before the cache is, so that an unsupported request fails whether or not
        // the chart is cached.
        self.fetcher.check_registry_support(&reference, &access)?;
        let fetch = || {
            self.announce();
            let mut pull = self.pull();
            // The locked version is checked against its range offline. Given a range, Helm would
            // list the tags, which needs a permission that a pull does not.
            if let WantedVersion::Locked { range, version } = &self.source.version {
                let index = Index::of_archive(STAND_IN, version, STAND_IN);
                let within = self
                    .fetcher
                    .has_version(&index.listing(STAND_IN, None)?.text, range)?;
                ensure!(within, "the locked version {version} is not within {range}");
                pull.constraint = Some(version.clone());
            }
            self.fetcher
                .pull_from_registry(&address.host, &reference, &access, &pull)
        };
        let key = |version: &str| CacheKey::new(&[&reference, version]);
        if digest.is_some() || !self.source.version.floats() {
            return self.cached(&key(&self.constraint()), fetch);
        }
        // A range is always pulled, since Helm has no other way to say which tag it means.
        self.keep_under_its_version(fetch()?, key)
    }

    fn in_repository(&self, address: &Address, access: Access, name: &str) -> Result<Vec<u8>> {
        let url = address.with_query();
        let index = || {
            self.shared
                .indexes
                .get((address.clone(), access.clone()), || {
                    progress::say(format!("reading the index of {}", address.public()));
                    let index = self.index(address, &access).map(Arc::new);
                    index.with_context(|| format!("cannot get the index of {}", address.public()))
                })
        };
        let fetch = |listing: &Listing| {
            self.announce();
            let archive = self
                .fetcher
                .pull(&url, &access, &listing.text, name, &self.pull());
            archive.map_err(|error| remedies::for_version(error, &listing.versions))
        };
        let key = |version: &str| CacheKey::new(&[&url, name, version]);
        if !self.source.version.floats() {
            return self.cached(&key(&self.constraint()), || {
                fetch(&index()?.listing(name, self.source.version.settled())?)
            });
        }
        // The cache key includes the chart's index entries, since a range means the same version
        // for as long as those stay the same.
        let index = index()?;
        let listing = index.listing(name, None)?;
        let as_listed = CacheKey::new(&[&url, name, &self.constraint(), &sha256(&listing.text)]);
        self.keep_under_its_version(self.cached(&as_listed, || fetch(&listing))?, key)
    }

    /// With `verify` the cache is bypassed, so that Helm always checks the chart's signature.
    fn cached(&self, key: &CacheKey, fetch: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        if self.source.verify.is_some() {
            return fetch();
        }
        self.shared
            .cache
            .get_or_fetch(key, self.fetcher.deadline, || {
                let archive = fetch()?;
                // The archive is parsed first, so that a login page that the server sent instead is
                // not cached.
                Contents::from_archive(&archive)?;
                Ok(archive)
            })
    }

    /// Also caches the archive under its exact version, which is what the apply of this plan will
    /// ask for.
    fn keep_under_its_version(
        &self,
        archive: Vec<u8>,
        key: impl Fn(&str) -> CacheKey,
    ) -> Result<Vec<u8>> {
        let key = key(&Contents::from_archive(&archive)?.metadata.version);
        if self.shared.cache.get(&key).as_ref() != Some(&archive) {
            self.shared.cache.put(&key, &archive);
        }
        Ok(archive)
    }

    fn constraint(&self) -> String {
        self.source.version.constraint().unwrap_or_default()
    }

    fn pull(&self) -> Pull<'_> {
        Pull {
            constraint: self.source.version.constraint(),
            verify: self.source.verify.as_ref(),
        }
    }

    fn announce(&self) {
        let version = match &self.source.version {
            WantedVersion::Locked { version, .. } => version.clone(),
            _ => self.constraint(),
        };
        progress::say(format!("fetching {} {version}", self.source.describe()).trim_end());
    }

    /// Returns the request's access settings. What they leave out comes from the user's repository
    /// that best matches the address.
    fn access_to(&self, address: &Address) -> Access {
        let added = repositories::added(self.fetcher.helm.generation, self.fetcher.home);
        let wanted = format!("{}/", address.public());
        let holders = added.into_iter().flatten().filter_map(|one| {
            let above = Address::parse(&one.url).ok()??;
            let holds = wanted.starts_with(&format!("{}/", above.public()));
            holds.then(|| (above.path.len(), one.access.or(login_in(&above))))
        });
        let nearest = holders
            .max_by_key(|(length, _)| *length)
            .unwrap_or_default()
            .1;
        self.source.access.clone().or(login_in(address)).or(nearest)
    }

    fn added_as(&self, alias: &str, name: &str) -> Result<(Address, Access)> {
        let added = repositories::added(self.fetcher.helm.generation, self.fetcher.home)?;
        let Some(found) = added.iter().find(|one| one.alias == alias) else {
            let error = failure(
                format!("Helm has no repository named {alias}"),
                remedies::for_alias(alias),
            );
            let known = text::some_of(added.iter().map(|one| &one.alias), 10);
            let error = if added.is_empty() {
                error
            } else {
                error.hint(format!("Helm knows {known}"))
            };
            return Err(error.hint(format!(
                "if you meant a folder, write ./{alias}/{name} and check that it exists"
            )));
        };
        let address = Address::parse(&found.url)?;
        let address = address
            .with_context(|| format!("the address of the repository {alias} is not a URL"))?;
        let access = found.access.clone().or(login_in(&address));
        Ok((address, access))
    }
}

fn login_in(address: &Address) -> Access {
    Access {
        login: address.login.clone(),
        ..Access::default()
    }
}
