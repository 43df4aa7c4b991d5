//! Charts from any source: found, fetched once, read into memory, digested and compared.

mod additions;
mod address;
mod archive;
mod budget;
mod cache;
mod compare;
mod contents;
mod defaults;
mod download;
mod fields;
mod folder;
mod heritage;
mod ignore;
mod index;
mod load;
mod local;
mod metadata;
mod remedies;
mod request;
mod snapshot;
mod source;
mod stored;
mod templates;
mod version;

#[cfg(test)]
mod tests;

pub(crate) use additions::{is_added, stored_additions};
pub use fields::ChartFields;
pub(crate) use heritage::needs_tillers_heritage;
pub use load::Charts;
pub use source::Source;

use crate::base::parallel::Memo;
use crate::helm::Helm;
use crate::helm::additions::Additions;
use crate::helm::failure::Failure;
use crate::helm::records::{Format, StoredChart};
use crate::process::scratch;
use anyhow::{Context, Result};
use compare::ExpectedChart;
use contents::Contents;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use tempfile::TempDir;

pub struct Chart {
    pub name: String,
    pub version: String,
    pub app_version: String,
    /// Of the content, subcharts included, however it was packed and wherever it was found.
    pub digest: String,
    pub warnings: Vec<String>,
    contents: Arc<Contents>,
    helm: Helm,
    snapshot: Memo<archive::ChartFiles, Arc<TempDir>>,
    expected: OnceLock<ExpectedChart>,
}

impl Chart {
    fn new(contents: Arc<Contents>, helm: &Helm, warnings: Vec<String>) -> Self {
        Self {
            name: contents.metadata.name.clone(),
            version: contents.metadata.version.clone(),
            app_version: contents.metadata.app_version.clone(),
            digest: contents.digest(),
            warnings,
            contents,
            helm: helm.clone(),
            snapshot: Memo::default(),
            expected: OnceLock::new(),
        }
    }

    /// For rendering an old revision again, and never for installing.
    pub fn from_record(stored: &StoredChart, successor: Option<&Self>, helm: &Helm) -> Self {
        let contents = stored::contents(stored, successor.map(|chart| &*chart.contents));
        Self::new(Arc::new(contents), helm, Vec::new())
    }

    /// A private archive of what was digested and of the `additions`, for Helm to install. It lasts as long as `self`.
    pub fn path(&self, additions: &Additions) -> Result<PathBuf> {
        const NAME: &str = "chart.tgz";
        let added = additions::templates(additions)?;
        let folder = self.snapshot.get(added.clone(), || {
            let folder = scratch::dir()?;
            let file = File::create(folder.path().join(NAME)).map_err(Into::into);
            file.and_then(|file| snapshot::write(&self.contents, &added, BufWriter::new(file)))
                .context("cannot write a copy of the chart")
                .map_err(scratch::blame_if_full)?;
            Ok(Arc::new(folder))
        })?;
        Ok(folder.path().join(NAME))
    }

    /// The Helm that it was loaded for.
    pub fn helm(&self) -> &Helm {
        &self.helm
    }

    pub fn is_deprecated(&self) -> bool {
        self.contents.metadata.deprecated
    }

    pub fn has_subcharts(&self) -> bool {
        !self.contents.subcharts.is_empty()
    }

    /// For a chart that Helm has refused. Helm's own error for a values.yaml that it cannot read
    /// names no cause, and often no line or no subchart.
    pub fn check_values_files(&self) -> Result<()> {
        self.contents.check_values_files("", self.helm.yaml_rules())
    }

    /// Whether a template error may be due to something that the cluster lacks for now.
    pub fn asks_cluster_in(&self, failure: &Failure) -> bool {
        let mut with_subcharts = self.contents.with_subcharts().into_iter();
        with_subcharts.any(|chart| templates::ask_cluster_in(chart, |path| failure.names(path)))
    }

    /// The same, where it is not known which template is at fault.
    pub fn asks_cluster(&self) -> bool {
        let mut with_subcharts = self.contents.with_subcharts().into_iter();
        with_subcharts.any(|chart| templates::ask_cluster_in(chart, |_| true))
    }

    /// The APIs of CRDs that the templates test for, as `.Capabilities.APIVersions` spells them.
    pub fn custom_apis_asked_about(&self) -> Vec<String> {
        let apis = self
            .contents
            .with_subcharts()
            .into_iter()
            .flat_map(templates::custom_apis);
        Vec::from_iter(std::collections::BTreeSet::from_iter(apis))
    }

    /// The manifests under `crds/` of the chart and of all its subcharts, even those that values
    /// switch off. Each path is within its own chart.
    pub fn crds(&self) -> Vec<(&str, &[u8])> {
        let files = self
            .contents
            .with_subcharts()
            .into_iter()
            .flat_map(Contents::plain_files);
        files.filter(|(path, _)| is_crd_file(path)).collect()
    }

    /// Without templates, and with `stub` in the place of each of `crds`. Helm renders that at once.
    pub fn with_only_crds(&self, stub: fn(&[u8]) -> Vec<u8>) -> Self {
        Self::new(only_crds(&self.contents, stub), &self.helm, Vec::new())
    }

    /// The paths of the files that differ from those of a release record. A record of Helm 3 or 4
    /// has nothing of a subchart but its default values.
    pub fn differences(&self, stored: &StoredChart, format: Format) -> Vec<String> {
        self.expected().differences(stored, format)
    }

    /// False if Helm alters the default values as it stores them, so that `differences` may
    /// miss an edit of values.yaml. The digest does not.
    pub fn defaults_are_stored_as_written(&self) -> bool {
        !self.has_subcharts() && !self.expected().defaults_may_be_altered
    }

    fn expected(&self) -> &ExpectedChart {
        let expected = || ExpectedChart::of(&self.contents, &self.helm);
        self.expected.get_or_init(expected)
    }
}

fn only_crds(chart: &Contents, stub: fn(&[u8]) -> Vec<u8>) -> Arc<Contents> {
    let files = chart.files.iter();
    let kept = files.filter(|(path, _)| !path.starts_with("templates/"));
    let files = kept.map(|(path, data)| match is_crd_file(path) {
        true => (path.clone(), stub(contents::without_bom(data))),
        false => (path.clone(), data.clone()),
    });
    let subcharts = chart.subcharts.iter();
    Arc::new(Contents {
        metadata: chart.metadata.clone(),
        files: files.collect(),
        subcharts: subcharts.map(|each| only_crds(each, stub)).collect(),
    })
}

fn is_crd_file(path: &str) -> bool {
    let ending = Path::new(path).extension().unwrap_or_default();
    path.starts_with("crds/")
        && ["yaml", "yml", "json"]
            .iter()
            .any(|known| ending.eq_ignore_ascii_case(known))
}
