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
    /// The digest covers the content, subcharts included. It does not depend on how the chart was
    /// packed or where it was found.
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

    /// Rebuilds a chart from a record, to render an old revision again. It may be inexact, so it
    /// must never be installed.
    pub fn from_record(stored: &StoredChart, successor: Option<&Self>, helm: &Helm) -> Self {
        let contents = stored::contents(stored, successor.map(|chart| &*chart.contents));
        Self::new(Arc::new(contents), helm, Vec::new())
    }

    /// Returns the path of a private archive for Helm, with exactly the content that was digested
    /// and the `additions`. The archive lasts as long as `self`.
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

    /// Returns the Helm that the chart was loaded for.
    pub fn helm(&self) -> &Helm {
        &self.helm
    }

    pub fn is_deprecated(&self) -> bool {
        self.contents.metadata.deprecated
    }

    pub fn has_subcharts(&self) -> bool {
        !self.contents.subcharts.is_empty()
    }

    /// Looks for a copy-and-paste fault after Helm has refused the chart. Helm's own error for an
    /// unreadable values.yaml names no cause, and often no line or subchart.
    pub fn check_values_files(&self) -> Result<()> {
        self.contents.check_values_files("", self.helm.yaml_rules())
    }

    /// Whether the template that failed queries the cluster, so that it may only lack something
    /// that the cluster does not have yet.
    pub fn asks_cluster_in(&self, failure: &Failure) -> bool {
        let mut with_subcharts = self.contents.with_subcharts().into_iter();
        with_subcharts.any(|chart| templates::ask_cluster_in(chart, |path| failure.names(path)))
    }

    /// Whether any of the templates queries the cluster.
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

    /// Returns the files under `crds/` of the chart and of all its subcharts, even disabled ones.
    /// Each path is relative to its own chart.
    pub fn crds(&self) -> Vec<(&str, &[u8])> {
        let files = self
            .contents
            .with_subcharts()
            .into_iter()
            .flat_map(Contents::plain_files);
        files.filter(|(path, _)| is_crd_file(path)).collect()
    }

    /// Returns the chart without templates and with each CRD file replaced by its `stub`, which
    /// Helm renders quickly.
    pub fn with_only_crds(&self, stub: fn(&[u8]) -> Vec<u8>) -> Self {
        Self::new(only_crds(&self.contents, stub), &self.helm, Vec::new())
    }

    /// Lists the files that differ from those in a release record. Of a subchart, a Helm 3 or 4
    /// record has only the default values.
    pub fn differences(&self, stored: &StoredChart, format: Format) -> Vec<String> {
        self.expected().differences(stored, format)
    }

    /// This is false if Helm alters the default values as it stores them. `differences` may then
    /// miss an edit of values.yaml, which only the digest shows.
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
