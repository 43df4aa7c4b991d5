//! A chart in memory: its own files, and its subcharts in whatever form they came.

use super::archive::{self, ChartFiles};
use super::budget::{Budget, check_depth};
use super::metadata::{Dependency, Metadata, parse_yaml};
use crate::base::digest::Digest;
use crate::base::error::failure;
use crate::base::text;
use crate::values;
use crate::values::YamlRules;
use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub const CHART: &str = "Chart.yaml";
pub const REQUIREMENTS: &str = "requirements.yaml";
pub const VALUES: &str = "values.yaml";
/// tillerman adds a template at this path to keep Tiller's labels. The path is this deep because
/// Helm renders the deepest template first.
pub const HERITAGE: &str =
    "templates/tillerman/a/b/c/d/e/f/g/h/i/j/k/l/m/n/o/p/q/r/s/t/u/v/w/x/y/z/heritage.yaml";
/// These templates hold a request's `manifests`, and its other additions. Records store them at
/// these paths, so the paths must not change.
pub const ADDED_MANIFESTS: &str = "templates/tillerman/manifests.yaml";
pub const ADDED_REST: &str = "templates/tillerman/_additions.json";
pub const LOCKS: [&str; 2] = ["Chart.lock", "requirements.lock"];

#[derive(Clone)]
pub struct Contents {
    /// The metadata includes the dependencies in requirements.yaml, if the chart has that file.
    pub metadata: Metadata,
    /// These are all files except those under `charts/`.
    pub files: ChartFiles,
    pub subcharts: Vec<Arc<Contents>>,
}

impl Contents {
    /// Fails if the values.yaml of the chart or of a subchart has a copy-and-paste fault. `folder`
    /// is this chart's path, for the error.
    pub fn check_values_files(&self, folder: &str, rules: YamlRules) -> Result<()> {
        let file = self
            .files
            .get(VALUES)
            .and_then(|bytes| text::decode(bytes).ok());
        if let Some(file) = file.filter(|file| values::pasting_fault(file, 0).is_some()) {
            values::parse_values(&file, rules)
                .with_context(|| format!("cannot read the chart's {folder}{VALUES}"))?;
        }
        self.subcharts.iter().try_for_each(|subchart| {
            subchart.check_values_files(
                &format!("{folder}charts/{}/", subchart.metadata.name),
                rules,
            )
        })
    }

    /// The chart of a release that has only `manifests`.
    pub fn empty() -> Result<Self> {
        let metadata = "apiVersion: v1\nname: manifests\nversion: 0.0.0\n";
        Self::from_files(
            ChartFiles::from([(CHART.to_owned(), metadata.into())]),
            &mut Budget::default(),
            0,
        )
    }

    pub fn from_archive(bytes: &[u8]) -> Result<Self> {
        let mut budget = Budget::default();
        Self::from_files(archive::read(bytes, &mut budget)?, &mut budget, 0)
    }

    pub fn from_files(mut files: ChartFiles, budget: &mut Budget, depth: usize) -> Result<Self> {
        check_depth(depth)?;
        let mut subcharts = Vec::new();
        let mut folders = BTreeMap::<String, ChartFiles>::new();
        for (path, data) in files.extract_if(.., |path, _| path.starts_with("charts/")) {
            let below = path.strip_prefix("charts/").unwrap_or_default();
            if below.starts_with(['_', '.']) || below.ends_with(".prov") {
                continue;
            }
            if let Some((folder, path)) = below.split_once('/') {
                let folder = folders.entry(folder.to_owned()).or_default();
                folder.insert(path.to_owned(), data);
                continue;
            }
            let subchart = archive::read(&data, budget)
                .and_then(|files| Self::from_files(files, budget, depth + 1));
            subcharts.push(Arc::new(subchart.context(path)?));
        }
        for (folder, files) in folders {
            let subchart = Self::from_files(files, budget, depth + 1);
            subcharts.push(Arc::new(subchart.context(format!("charts/{folder}"))?));
        }
        Ok(Self {
            metadata: metadata_in(&files)?,
            files,
            subcharts,
        })
    }

    /// The chart and then all its subcharts, at any depth.
    pub fn with_subcharts(&self) -> Vec<&Self> {
        let below = self
            .subcharts
            .iter()
            .flat_map(|subchart| subchart.with_subcharts());
        std::iter::once(self).chain(below).collect()
    }

    /// Returns the size in bytes, including the subcharts.
    pub fn size(&self) -> u64 {
        let files = self
            .with_subcharts()
            .into_iter()
            .flat_map(|member| member.files.values());
        files.map(|data| data.len() as u64).sum()
    }

    pub fn subcharts_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        let subcharts = self.subcharts.iter().map(Arc::as_ref);
        subcharts.filter(move |subchart| subchart.metadata.name == name)
    }

    /// A subchart's own name, and every alias that it may have here.
    pub fn names_of<'a>(&'a self, subchart: &'a Self) -> BTreeSet<&'a str> {
        let name = subchart.metadata.name.as_str();
        let declared = self
            .metadata
            .dependencies
            .iter()
            .filter(|one| one.name == name);
        declared.map(Dependency::known_as).chain([name]).collect()
    }

    /// Lists the files that are compared byte for byte. A lock file is not among them, since the
    /// subcharts that it chose are compared instead.
    pub fn plain_files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let files = self.files.iter().filter(|(path, _)| is_plain(path));
        files.map(|(path, data)| (path.as_str(), without_bom(data)))
    }

    /// Returns the dependencies in the chart's lock file.
    pub fn locked(&self) -> Result<Vec<Dependency>> {
        let lock = LOCKS
            .into_iter()
            .find(|lock| self.files.contains_key(*lock));
        let lock = lock.map(|lock| yaml_in(&self.files, lock)).transpose()?;
        Ok(Dependency::list_in(&lock.flatten().unwrap_or_default()))
    }

    /// Returns the chart's digest. Markers store these, so changing the method would upgrade every
    /// release.
    pub fn digest(&self) -> String {
        let mut digest = Digest::default();
        digest.add("chart 1");
        digest.add(serde_json::to_string(&self.metadata).unwrap_or_default());
        for (path, data) in self.plain_files() {
            digest.add(path).add(data);
        }
        let mut subcharts: Vec<String> = self.subcharts.iter().map(|one| one.digest()).collect();
        subcharts.sort();
        for subchart in subcharts {
            digest.add("charts/").add(subchart);
        }
        digest.finish()
    }
}

pub fn is_plain(path: &str) -> bool {
    ![CHART, REQUIREMENTS, HERITAGE, ADDED_MANIFESTS, ADDED_REST].contains(&path)
        && !LOCKS.contains(&path)
}

/// Drops UTF-8 byte-order marks, as Helm 3 does each time that it loads or packs a chart. The data
/// stays bytes, since a chart's file need not be text.
pub fn without_bom(mut data: &[u8]) -> &[u8] {
    while let Some((_, length)) = Encoding::for_bom(data).filter(|(found, _)| *found == UTF_8) {
        data = &data[length..];
    }
    data
}

fn yaml_in(files: &ChartFiles, path: &str) -> Result<Option<Value>> {
    let parsed = files
        .get(path)
        .map(|data| parse_yaml(data, YamlRules::HELM3));
    let parsed = parsed.transpose().context(format!("cannot read {path}"))?;
    Ok(parsed.map(Value::Object))
}

fn metadata_in(files: &ChartFiles) -> Result<Metadata> {
    let chart = yaml_in(files, CHART)?.ok_or_else(|| {
        failure(
            "it has no Chart.yaml",
            "a chart is one folder with a Chart.yaml at its top, which .helmignore must not cover",
        )
    })?;
    let mut metadata = Metadata::from_json(&chart);
    ensure!(!metadata.name.is_empty(), "Chart.yaml has no name");
    ensure!(
        !metadata.name.contains(['/', '\\']),
        "the name in Chart.yaml has a slash"
    );
    let requirements = yaml_in(files, REQUIREMENTS)?.unwrap_or_default();
    let required = Dependency::list_in(&requirements);
    if !required.is_empty() {
        metadata.dependencies = required;
    }
    Ok(metadata)
}
