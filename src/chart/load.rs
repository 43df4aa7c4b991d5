//! Each source is read or fetched once in a run, and checked against the Helm that will install it.

use super::Chart;
use super::contents::Contents;
use super::download::{Download, Downloads};
use super::local::{self, LocalReader};
use super::source::{Location, Remote, Source};
use super::version;
use crate::base::deadline::Deadline;
use crate::base::error::{failure, refusal};
use crate::base::parallel::Memo;

use crate::helm::fetch::Fetcher;
use crate::helm::{Generation, Helm};
use crate::process::scratch;

use anyhow::{Context, Result};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

#[derive(Default)]
pub struct Charts {
    charts: Memo<(Helm, Source), Arc<Chart>>,
    /// This also holds dependencies, since several chart folders may have the same one.
    fetched: Memo<(Helm, Source), Arc<Contents>>,
    downloads: Downloads,
}

impl Charts {
    pub fn load(&self, helm: &Helm, source: &Source, timeout: Duration) -> Result<Arc<Chart>> {
        self.charts.get((helm.clone(), source.clone()), || {
            let fetcher = Fetcher {
                helm,
                home: source.helm_home.as_deref(),
                deadline: Deadline::after(timeout),
            };
            let chart = self.assemble(fetcher, source).map(Arc::new);
            let chart = chart.map_err(scratch::blame_if_full);
            chart.with_context(|| format!("cannot use the chart {}", source.describe()))
        })
    }

    fn assemble(&self, fetcher: Fetcher, source: &Source) -> Result<Chart> {
        let download = |source: &Source, remote: &Remote| {
            self.fetched
                .get((fetcher.helm.clone(), source.clone()), || {
                    let shared = &self.downloads;
                    Download {
                        shared,
                        fetcher,
                        source,
                    }
                    .contents(remote)
                    .map(Arc::new)
                })
        };
        let (contents, mut warnings) = match &source.location {
            Location::Remote(remote) => (
                download(source, remote)?,
                Vec::from_iter(passed_over(remote)),
            ),
            Location::Nowhere => (Arc::new(Contents::empty()?), Vec::new()),
            Location::Local { path, update } => {
                let mut reader = LocalReader::new(fetcher, source, &download);
                (Arc::new(reader.read(path, *update)?), reader.warnings)
            }
        };
        check_version(source, &contents)?;
        check_generation(&contents, fetcher.helm.generation)?;
        warnings.extend(check_dependencies(&contents, fetcher.helm.generation)?);

        Ok(Chart::new(contents, fetcher.helm, warnings))
    }
}

/// Warns if a folder has the same path as `alias/name`, since Helm itself would have used the
/// folder.
fn passed_over(remote: &Remote) -> Option<String> {
    let Remote::Alias { alias, name } = remote else {
        return None;
    };
    let path = format!("{alias}/{name}");
    let warning =
        format!("{path} came from the repository {alias}; for the folder, write ./{path}");
    Path::new(&path).exists().then_some(warning)
}

fn check_version(source: &Source, chart: &Contents) -> Result<()> {
    let found = &chart.metadata.version;
    // Helm has already matched the version of a chart from a repository, except that it ignores
    // what follows a `+`.
    let is_unchecked =
        |wanted: &&str| source.location.listed_name().is_none() || wanted.contains('+');
    let wanted = source.version.exact().filter(is_unchecked);
    match wanted.filter(|wanted| !version::satisfies(found, wanted)) {
        Some(wanted) => Err(refusal(
            format!("its version is {found}, but `chart_version` is {wanted}"),
            "correct `chart_version`, or remove it",
        )),
        None => Ok(()),
    }
}

fn check_generation(chart: &Contents, generation: Generation) -> Result<()> {
    let mut with_subcharts = chart
        .with_subcharts()
        .into_iter()
        .map(|member| &member.metadata);
    match with_subcharts.find(|member| member.api_version != "v1") {
        Some(newer) if generation == Generation::Two => Err(refusal(
            format!(
                "{} has apiVersion {}, and Helm 2 takes only v1",
                newer.name, newer.api_version
            ),
            "use an older version of the chart, or set `helm` to Helm 3 or 4",
        )),
        _ => Ok(()),
    }
}

/// Fails if a dependency is missing, as Helm would. It also warns of one with the wrong version,
/// which Helm uses silently.
fn check_dependencies(chart: &Contents, generation: Generation) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for wanted in local::declared(chart, generation) {
        let Some(present) = chart.subcharts_named(&wanted.name).next() else {
            return Err(failure(
                format!(
                    "its dependency {} is not in its charts/ folder",
                    wanted.name
                ),
                "give the dependency a repository, and run `helm dependency build` before packing",
            ));
        };
        if !chart
            .subcharts_named(&wanted.name)
            .any(|subchart| local::fits(wanted, subchart))
        {
            warnings.push(format!(
                "{} asks for {} {}, but its charts/ folder holds {}, which is used",
                chart.metadata.name, wanted.name, wanted.version, present.metadata.version
            ));
        }
    }
    Ok(warnings)
}
