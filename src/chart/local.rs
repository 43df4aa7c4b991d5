//! Charts on disk. A folder's missing dependencies are added in memory, so it is never written to.

use super::address::Address;
use super::budget::{Budget, check_depth};
use super::contents::{Contents, REQUIREMENTS};
use super::metadata::Dependency;
use super::source::{Place, Remote, Source, Update};
use super::version::{self, Version};
use super::{folder, remedies};
use crate::base::error::{Advice, failure};
use crate::base::parallel;
use crate::helm::Generation;
use crate::helm::fetch::Fetcher;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const DOWNLOADS_AT_ONCE: usize = 4;

pub struct Reader<'a> {
    fetcher: Fetcher<'a>,
    source: &'a Source,
    download: &'a (dyn Fn(&Source, &Remote) -> Result<Arc<Contents>> + Sync),
    budget: Budget,
    /// The folders whose dependencies are being added.
    dependents: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

enum Origin {
    Folder(PathBuf),
    Remote(Remote, Version),
}

impl<'a> Reader<'a> {
    pub fn new(
        fetcher: Fetcher<'a>,
        source: &'a Source,
        download: &'a (dyn Fn(&Source, &Remote) -> Result<Arc<Contents>> + Sync),
    ) -> Self {
        Self {
            fetcher,
            source,
            download,
            budget: Budget::default(),
            dependents: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn read(&mut self, path: &Path, update: Update) -> Result<Contents> {
        if !path.try_exists()? {
            return Err(failure(
                "there is no such folder or file",
                "a relative path starts at the working folder; a chart's name needs `repository`",
            ));
        }
        if path.is_dir() {
            ensure!(
                self.source.verify.is_none(),
                "a folder has no signature to `verify`"
            );
            return self.folder(path, update);
        }
        let archive = folder::read_file(path)?;
        if let Some(verify) = &self.source.verify {
            let name = Path::new(path.file_name().unwrap_or_default());
            let provenance = folder::read_file(&path.with_added_extension("prov"));
            let provenance = provenance.context("it has no provenance file");
            let verified =
                provenance.and_then(|signed| self.fetcher.verify(name, &archive, &signed, verify));
            verified.map_err(remedies::for_download)?;
        }
        Contents::from_archive(&archive)
    }

    fn folder(&mut self, path: &Path, update: Update) -> Result<Contents> {
        let real = path
            .canonicalize()
            .with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!self.dependents.contains(&real), "it depends on itself");
        check_depth(self.dependents.len())?;
        let files = folder::read(path, &mut self.budget)?;
        let mut chart = Contents::from_files(files, &mut self.budget, 0)?;
        self.dependents.push(real);
        self.complete(&mut chart, path, update)?;
        self.dependents.pop();
        Ok(chart)
    }

    fn complete(&mut self, chart: &mut Contents, path: &Path, update: Update) -> Result<()> {
        let mut wanted = declared(chart, self.fetcher.helm.generation).to_vec();
        wanted.retain(|one| !one.repository.is_empty());
        let is_missing = |one: &Dependency| chart.subcharts_named(&one.name).next().is_none();
        let update = match update {
            Update::Never => false,
            Update::IfOneIsMissing => wanted.iter().any(is_missing),
            Update::Always => true,
        };
        if update {
            let is_wanted = |name: &str| wanted.iter().any(|one| one.name == name);
            chart
                .subcharts
                .retain(|subchart| !is_wanted(&subchart.metadata.name));
        }
        wanted.retain(|one| chart.subcharts_named(&one.name).next().is_none());
        if wanted.is_empty() {
            return Ok(());
        }
        let locked = if update { Vec::new() } else { chart.locked()? };
        let origins = wanted.iter().map(|one| {
            let lock = lock_of(one, &chart.metadata.dependencies, &locked);
            Ok((one, origin(one, lock, path).with_context(|| about(one))?))
        });
        let origins: Vec<_> = origins.collect::<Result<_>>()?;
        // The results are shared by the run, so this only lets the downloads overlap.
        parallel::map(&origins, DOWNLOADS_AT_ONCE, |(_, origin)| match origin {
            Origin::Remote(remote, version) => self.remote(remote, version).is_ok(),
            Origin::Folder(_) => false,
        });
        for (one, origin) in &origins {
            let subchart = self.subchart(one, origin).with_context(|| about(one))?;
            // Two aliases of one version need it once.
            let same = |other: &Contents| other.metadata.version == subchart.metadata.version;
            if !chart.subcharts_named(&one.name).any(same) {
                chart.subcharts.push(subchart);
            }
        }
        Ok(())
    }

    fn subchart(&mut self, wanted: &Dependency, origin: &Origin) -> Result<Arc<Contents>> {
        let subchart = match origin {
            Origin::Folder(path) => Arc::new(self.folder(path, Update::Never)?),
            Origin::Remote(remote, version) => {
                let subchart = self.remote(remote, version)?;
                self.budget.spend(subchart.size())?;
                if version.floats() {
                    self.warnings.push(format!(
                        "the dependency {} is not locked, so it follows its repository; it is now {}",
                        wanted.name, subchart.metadata.version
                    ));
                }
                subchart
            }
        };
        let found = &subchart.metadata;
        ensure!(
            found.name == wanted.name && fits(wanted, &subchart),
            "it turned out to be {} {}",
            found.name,
            found.version
        );
        Ok(subchart)
    }

    fn remote(&self, remote: &Remote, version: &Version) -> Result<Arc<Contents>> {
        let source = Source {
            place: Place::Remote(remote.clone()),
            version: version.clone(),
            ..self.source.clone()
        };
        match (self.download)(&source, remote) {
            Err(error) if matches!(version, Version::Locked { .. }) => {
                Err(error.hint("if the lock file is out of date, run `helm dependency update`"))
            }
            outcome => outcome,
        }
    }
}

/// Helm 2 knows only those of requirements.yaml.
pub fn declared(chart: &Contents, generation: Generation) -> &[Dependency] {
    if generation == Generation::Two && !chart.files.contains_key(REQUIREMENTS) {
        return &[];
    }
    &chart.metadata.dependencies
}

/// Any version is taken to fit a range.
pub fn fits(wanted: &Dependency, subchart: &Contents) -> bool {
    let wanted = Version::parse(&wanted.version);
    wanted
        .exact()
        .is_none_or(|exact| version::satisfies(&subchart.metadata.version, exact))
}

fn about(dependency: &Dependency) -> String {
    format!(
        "cannot get its dependency {} {}",
        dependency.name, dependency.version
    )
}

/// A lock has no aliases: it lists the dependencies of one name in their order.
fn lock_of<'a>(
    wanted: &Dependency,
    declared: &[Dependency],
    locked: &'a [Dependency],
) -> Option<&'a str> {
    let named = |one: &&Dependency| one.name == wanted.name;
    let turn = declared
        .iter()
        .filter(named)
        .position(|one| one == wanted)?;
    Some(&locked.iter().filter(named).nth(turn)?.version)
}

fn origin(wanted: &Dependency, lock: Option<&str>, dependent: &Path) -> Result<Origin> {
    let Dependency {
        name, repository, ..
    } = wanted;
    if let Some(path) = repository.strip_prefix("file://") {
        return Ok(Origin::Folder(dependent.join(path)));
    }
    let remote = match Address::parse(repository)? {
        Some(address) => Remote::named_in(address, name),
        None => {
            let alias = repository
                .strip_prefix('@')
                .or(repository.strip_prefix("alias:"));
            Remote::Alias {
                alias: alias
                    .context("its repository is not a URL, file://PATH or @ALIAS")?
                    .into(),
                name: name.clone(),
            }
        }
    };
    let version = match (Version::parse(&wanted.version), lock.map(Version::parse)) {
        (Version::Range(range), Some(Version::Exact(version))) => {
            Version::Locked { range, version }
        }
        (Version::Newest, Some(locked)) => locked,
        (version, _) => version,
    };
    Ok(Origin::Remote(remote, version))
}
