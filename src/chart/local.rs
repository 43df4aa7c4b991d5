//! Reads charts from disk. A folder's missing dependencies are added in memory, so the folder is
//! never written to.

use super::address::Address;
use super::budget::{Budget, check_depth};
use super::contents::{Contents, REQUIREMENTS};
use super::metadata::Dependency;
use super::source::{DependencyUpdate, Location, Remote, Source};
use super::version::{self, WantedVersion};
use super::{folder, remedies};
use crate::base::error::{Advice, failure};
use crate::base::parallel;
use crate::helm::Generation;
use crate::helm::fetch::Fetcher;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const DOWNLOADS_AT_ONCE: usize = 4;

pub struct LocalReader<'a> {
    fetcher: Fetcher<'a>,
    source: &'a Source,
    download: &'a (dyn Fn(&Source, &Remote) -> Result<Arc<Contents>> + Sync),
    budget: Budget,
    /// These folders are having their dependencies added. The list detects a chart that depends on
    /// itself.
    dependents: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

enum DependencySource {
    Folder(PathBuf),
    Remote(Remote, WantedVersion),
}

impl<'a> LocalReader<'a> {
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

    pub fn read(&mut self, path: &Path, update: DependencyUpdate) -> Result<Contents> {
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

    fn folder(&mut self, path: &Path, update: DependencyUpdate) -> Result<Contents> {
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

    fn complete(
        &mut self,
        chart: &mut Contents,
        path: &Path,
        update: DependencyUpdate,
    ) -> Result<()> {
        let mut wanted = declared(chart, self.fetcher.helm.generation).to_vec();
        wanted.retain(|one| !one.repository.is_empty());
        let is_missing = |one: &Dependency| chart.subcharts_named(&one.name).next().is_none();
        let update = match update {
            DependencyUpdate::Never => false,
            DependencyUpdate::IfOneIsMissing => wanted.iter().any(is_missing),
            DependencyUpdate::Always => true,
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
        let locked = match update {
            // A damaged lock file is ignored here, because `helm dependency update` would replace
            // it.
            true => chart.locked().unwrap_or_default(),
            false => chart.locked()?,
        };
        let declared = chart.metadata.dependencies.clone();
        let lock_of = |one| lock_of(one, &declared, &locked);
        let dependency_sources = wanted.iter().map(|one| {
            let lock = lock_of(one).filter(|_| !update);
            Ok((
                one,
                dependency_source(one, lock, path).with_context(|| about(one))?,
            ))
        });
        let dependency_sources: Vec<_> = dependency_sources.collect::<Result<_>>()?;
        // This only starts the downloads in parallel. Their results are cached for the run, and the
        // loop below uses them.
        parallel::map(
            &dependency_sources,
            DOWNLOADS_AT_ONCE,
            |(_, dependency_source)| match dependency_source {
                DependencySource::Remote(remote, version) => self.remote(remote, version).is_ok(),
                DependencySource::Folder(_) => false,
            },
        );
        for (one, dependency_source) in &dependency_sources {
            let subchart = self
                .subchart(one, dependency_source)
                .with_context(|| about(one))?;
            if matches!(dependency_source, DependencySource::Remote(_, version) if version.floats())
            {
                self.warnings.extend(floating(&subchart, lock_of(one)));
            }
            // A subchart that two aliases share is added only once.
            let same = |other: &Contents| other.metadata.version == subchart.metadata.version;
            if !chart.subcharts_named(&one.name).any(same) {
                chart.subcharts.push(subchart);
            }
        }
        Ok(())
    }

    fn subchart(
        &mut self,
        wanted: &Dependency,
        dependency_source: &DependencySource,
    ) -> Result<Arc<Contents>> {
        let subchart = match dependency_source {
            DependencySource::Folder(path) => Arc::new(self.folder(path, DependencyUpdate::Never)?),
            DependencySource::Remote(remote, version) => {
                let subchart = self.remote(remote, version)?;
                self.budget.spend(subchart.size())?;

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

    fn remote(&self, remote: &Remote, version: &WantedVersion) -> Result<Arc<Contents>> {
        let source = Source {
            location: Location::Remote(remote.clone()),
            version: version.clone(),
            ..self.source.clone()
        };
        match (self.download)(&source, remote) {
            Err(error) if matches!(version, WantedVersion::Locked { .. }) => {
                Err(error.hint("if the lock file is out of date, run `helm dependency update`"))
            }
            outcome => outcome,
        }
    }
}

/// The chart's dependencies. Helm 2 reads them only from requirements.yaml.
pub fn declared(chart: &Contents, generation: Generation) -> &[Dependency] {
    if generation == Generation::Two && !chart.files.contains_key(REQUIREMENTS) {
        return &[];
    }
    &chart.metadata.dependencies
}

/// Whether the subchart has the wanted version. Only an exact version is checked, so any subchart
/// fits a range.
pub fn fits(wanted: &Dependency, subchart: &Contents) -> bool {
    let wanted = WantedVersion::parse(&wanted.version);
    wanted
        .exact()
        .is_none_or(|exact| version::satisfies(&subchart.metadata.version, exact))
}

/// The warning for a dependency whose version was chosen from a range, unless its lock agrees.
fn floating(subchart: &Contents, lock: Option<&str>) -> Option<String> {
    let (name, version) = (&subchart.metadata.name, &subchart.metadata.version);
    match lock {
        None => Some(format!(
            "the dependency {name} is not locked, so it follows its repository; it is now {version}"
        )),
        Some(locked) if version::satisfies(version, locked) => None,
        Some(locked) => Some(format!(
            "the dependency {name} is locked at {locked}, but it is now {version}, since `dependency_update` and `chart_source_type` filesystem update it; leave those out to keep to the lock"
        )),
    }
}

fn about(dependency: &Dependency) -> String {
    format!(
        "cannot get its dependency {} {}",
        dependency.name, dependency.version
    )
}

/// Returns the locked version of a dependency. A lock file has no aliases, so dependencies of the
/// same name are matched by their order.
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

fn dependency_source(
    wanted: &Dependency,
    lock: Option<&str>,
    dependent: &Path,
) -> Result<DependencySource> {
    let Dependency {
        name, repository, ..
    } = wanted;
    if let Some(path) = repository.strip_prefix("file://") {
        return Ok(DependencySource::Folder(dependent.join(path)));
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
    let version = match (
        WantedVersion::parse(&wanted.version),
        lock.map(WantedVersion::parse),
    ) {
        (WantedVersion::Range(range), Some(WantedVersion::Exact(version))) => {
            WantedVersion::Locked { range, version }
        }
        (WantedVersion::Newest, Some(locked)) => locked,
        (version, _) => version,
    };
    Ok(DependencySource::Remote(remote, version))
}
