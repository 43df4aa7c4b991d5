//! Compares a chart with the copy in a release record, which Helm has altered in several ways.

use super::contents::{CHART, Contents, REQUIREMENTS, VALUES, is_plain, without_bom};
use super::defaults::DefaultValues;
use super::metadata::{Dependency, Metadata, parse_yaml};
use super::templates;
use crate::helm::Helm;
use crate::helm::records::{Format, StoredChart};
use crate::values::YamlRules;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

const SCHEMA: &str = "values.schema.json";

/// A chart prepared for comparison, so that the work is done once for all releases that use it.
pub struct ExpectedChart {
    chart: Arc<Contents>,
    /// The defaults are parsed by the rules of both Helm 3 and 4, because a record does not say
    /// which one wrote it.
    defaults: [(YamlRules, OnceLock<Option<DefaultValues>>); 2],
    /// The stored defaults may include whatever a template wrote into `.Values`, so they cannot be
    /// compared.
    pub defaults_may_be_altered: bool,
    subcharts: Vec<ExpectedChart>,
}

impl ExpectedChart {
    pub fn of(chart: &Arc<Contents>, helm: &Helm) -> Self {
        let writes = || {
            chart
                .with_subcharts()
                .into_iter()
                .any(templates::change_maps)
        };
        let subcharts = chart.subcharts.iter();
        Self {
            chart: Arc::clone(chart),
            defaults: [YamlRules::HELM3, YamlRules::HELM4].map(|rules| (rules, OnceLock::new())),
            defaults_may_be_altered: helm.stores_altered_defaults() && writes(),
            subcharts: subcharts.map(|one| Self::of(one, helm)).collect(),
        }
    }

    pub fn differences(&self, stored: &StoredChart, format: Format) -> Vec<String> {
        let mut paths = self.apart_from_the_name(stored, format);
        let metadata = Metadata::from_json(&Value::Object(stored.metadata.clone()));
        if metadata.name != self.chart.metadata.name {
            paths.insert(CHART.into());
        }
        paths.into_iter().collect()
    }

    fn apart_from_the_name(&self, stored: &StoredChart, format: Format) -> BTreeSet<String> {
        let mut paths = self.files(stored);
        paths.extend(self.metadata(stored, format).map(str::to_owned));
        if !self.defaults_agree(stored) {
            paths.insert(VALUES.into());
        }
        if format == Format::Helm2 {
            paths.extend(self.subcharts(stored, format));
        }
        paths
    }

    fn files(&self, stored: &StoredChart) -> BTreeSet<String> {
        let files = stored.templates.iter().chain(&stored.files);
        let mut theirs: BTreeMap<&str, &[u8]> = files
            .map(|(path, data)| (path.as_str(), data))
            .chain(stored.schema.iter().map(|schema| (SCHEMA, schema)))
            .filter(|(path, _)| is_plain(path) && !path.starts_with("charts/"))
            .map(|(path, data)| (path, without_bom(data)))
            .collect();
        let mut paths = BTreeSet::new();
        for (path, data) in self.chart.plain_files().filter(|(path, _)| *path != VALUES) {
            let stored = theirs.remove(path).or((path == SCHEMA).then_some(&[]));
            if stored != Some(data) {
                paths.insert(path.to_owned());
            }
        }
        paths.extend(theirs.into_keys().map(str::to_owned));
        paths
    }

    fn metadata(&self, stored: &StoredChart, format: Format) -> impl Iterator<Item = &str> {
        let ours = &self.chart.metadata;
        let theirs = Metadata::from_json(&Value::Object(stored.metadata.clone()));
        let has_requirements = self.chart.files.contains_key(REQUIREMENTS);
        let dependencies_agree = match required_in(stored) {
            required if !required.is_empty() => required == ours.dependencies,
            _ if format == Format::Helm2 => !has_requirements || ours.dependencies.is_empty(),
            _ => are_those_switched_on(&theirs.dependencies, &ours.dependencies),
        };
        let declaration = if has_requirements {
            REQUIREMENTS
        } else {
            CHART
        };
        let described = (!ours.describes_the_same(&theirs)).then_some(CHART);
        described
            .into_iter()
            .chain((!dependencies_agree).then_some(declaration))
    }

    fn defaults_agree(&self, stored: &StoredChart) -> bool {
        self.defaults_may_be_altered
            || self.defaults.iter().any(|(rules, read)| {
                let read = read.get_or_init(|| DefaultValues::of(&self.chart, *rules).ok());
                read.as_ref()
                    .is_some_and(|read| read.agree_with(&stored.values))
            })
    }

    /// Compares the subcharts. Helm 2 stores only the enabled ones, each under its alias.
    fn subcharts(&self, stored: &StoredChart, format: Format) -> BTreeSet<String> {
        let mut paths = BTreeSet::new();
        for theirs in &stored.subcharts {
            let folder = format!("charts/{}", theirs.name);
            let candidates = self.subcharts.iter().filter(|ours| {
                let names = self.chart.names_of(&ours.chart);
                names.contains(&theirs.name.as_str())
            });
            let compared = candidates.map(|ours| ours.apart_from_the_name(theirs, format));
            match compared.min_by_key(BTreeSet::len) {
                Some(below) => paths.extend(below.iter().map(|path| format!("{folder}/{path}"))),
                None => paths.extend([folder]),
            }
        }
        for ours in &self.chart.subcharts {
            let (name, names) = (&ours.metadata.name, self.chart.names_of(ours));
            let mut declared = self.chart.metadata.dependencies.iter();
            let optional = declared.any(|one| one.name == *name && one.is_optional());
            let is_stored = |theirs: &StoredChart| names.contains(&theirs.name.as_str());
            if !optional && !stored.subcharts.iter().any(is_stored) {
                paths.insert(format!("charts/{name}"));
            }
        }
        paths
    }
}

fn required_in(stored: &StoredChart) -> Vec<Dependency> {
    let file = stored.files.get(REQUIREMENTS);
    let parsed = file.and_then(|data| parse_yaml(data, YamlRules::HELM3).ok());
    Dependency::list_in(&parsed.unwrap_or_default().into())
}

/// Whether `stored` is `declared` without some optional dependencies. Helm 3 does not store those
/// that the values disable.
fn are_those_switched_on(stored: &[Dependency], declared: &[Dependency]) -> bool {
    let mut stored = stored.iter().map(Dependency::renamed).peekable();
    let accounted_for =
        |one: &Dependency| stored.next_if_eq(&one.renamed()).is_some() || one.is_optional();
    declared.iter().all(accounted_for) && stored.next().is_none()
}
