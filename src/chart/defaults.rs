//! Compares a chart's default values with those in a release record.
//!
//! Before Helm stores a chart with subcharts, it merges the enabled subcharts' defaults, the
//! globals and the imports into the chart's values. Which of them wins, and what happens to a null,
//! differs between Helm versions, so the merge is not repeated here. Instead the stored values
//! agree if they hold all of the chart's own, and nothing that none of its files could have
//! supplied.

use super::contents::{Contents, VALUES};
use super::metadata::parse_yaml;
use crate::values::{self, Map, YamlRules};
use anyhow::Result;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

const GLOBAL: &str = "global";

type Path = Vec<String>;

pub enum DefaultValues {
    /// The chart has no subcharts, so Helm stores its defaults unchanged.
    Own(Map),
    Merged {
        own: Vec<(Path, Value)>,
        possible: PossibleValues,
    },
}

#[derive(Default)]
pub struct PossibleValues {
    leaves: BTreeMap<Path, Vec<Value>>,
    /// Some Helm versions let the values at these paths replace the chart's own.
    imported: BTreeSet<Path>,
}

impl DefaultValues {
    pub fn of(chart: &Contents, rules: YamlRules) -> Result<Self> {
        let own = own_values(chart, rules)?;
        if chart.subcharts.is_empty() {
            return Ok(Self::Own(own));
        }
        Ok(Self::Merged {
            own: leaves(&own).map(|(at, leaf)| (at, leaf.clone())).collect(),
            possible: PossibleValues::of(chart, rules)?,
        })
    }

    pub fn agree_with(&self, stored: &Map) -> bool {
        let (own, possible) = match self {
            Self::Own(own) => return values::differences(own, stored).is_empty(),
            Self::Merged { own, possible } => (own, possible),
        };
        let stored = values::normalize_map(stored.clone());
        let stored: BTreeMap<Path, &Value> = leaves(&stored).collect();
        let kept = |(path, leaf): &(Path, Value)| {
            stored.get(path) == Some(&leaf) || is_copy(path) || possible.imports_over(path)
        };
        let explained = |(path, leaf): (&Path, &&Value)| {
            let known = possible.leaves.get(path);
            is_copy(path) || known.is_some_and(|known| known.contains(leaf))
        };
        own.iter().all(kept) && stored.iter().all(explained)
    }
}

impl PossibleValues {
    fn of(chart: &Contents, rules: YamlRules) -> Result<Self> {
        let mut possible = Self::default();
        for (path, leaf) in leaves(&own_values(chart, rules)?) {
            possible.add(path, leaf);
        }
        for subchart in &chart.subcharts {
            let below = Self::of(subchart, rules)?;
            for name in chart.names_of(subchart) {
                for (path, leaf) in below.under(&[]) {
                    possible.add([&[name.to_owned()], path].concat(), leaf);
                }
            }
        }
        for dependency in &chart.metadata.dependencies {
            for import in &dependency.imports {
                let (child, parent) = (steps(&import.child), steps(&import.parent));
                let mut from = vec![[vec![dependency.known_as().into()], child.clone()].concat()];
                from.extend(is_global(&child).then_some(child));
                let found = from.iter().flat_map(|from| possible.under(from));
                let found = found.map(|(rest, leaf)| ([&parent, rest].concat(), leaf.clone()));
                for (path, leaf) in found.collect::<Vec<_>>() {
                    possible.imported.insert(path.clone());
                    possible.add(path, &leaf);
                }
            }
        }
        Ok(possible)
    }

    fn add(&mut self, path: Path, leaf: &Value) {
        // Helm shares the deeply nested maps of the globals between charts, so a subchart's values
        // there also appear in its parent.
        if let Some(rest) = path
            .get(1..)
            .filter(|rest| is_global(rest) && rest.len() > 3)
        {
            self.add(rest.to_vec(), leaf);
        }
        let known = self.leaves.entry(path).or_default();
        if !known.contains(leaf) {
            known.push(leaf.clone());
        }
    }

    /// The leaves below `prefix`, by the rest of their path.
    fn under<'a>(
        &'a self,
        prefix: &'a [String],
    ) -> impl Iterator<Item = (&'a [String], &'a Value)> {
        let from = self.leaves.range(prefix.to_vec()..);
        from.map_while(move |(path, known)| Some((path.strip_prefix(prefix)?, known)))
            .flat_map(|(rest, known)| known.iter().map(move |leaf| (rest, leaf)))
    }

    fn imports_over(&self, path: &[String]) -> bool {
        let mut imported = self.imported.iter();
        imported.any(|import| import.starts_with(path) || path.starts_with(import))
    }
}

fn own_values(chart: &Contents, rules: YamlRules) -> Result<Map> {
    let file = chart.files.get(VALUES);
    parse_yaml(file.map_or(&[], Vec::as_slice), rules)
}

fn steps(dotted: &str) -> Path {
    let steps = dotted.split('.').filter(|step| !step.is_empty());
    steps.map(str::to_owned).collect()
}

fn is_global(path: &[String]) -> bool {
    path.first().is_some_and(|step| step == GLOBAL)
}

/// Whether the path is in a subchart's copy of the globals. That is not compared, because an older
/// Helm 3 also puts the release's own globals there.
fn is_copy(path: &[String]) -> bool {
    path.iter().skip(1).any(|step| step == GLOBAL)
}

/// Lists the leaves, without nulls and empty maps, which Helm's merge may add or drop.
fn leaves(map: &Map) -> impl Iterator<Item = (Path, &Value)> {
    let mut maps = vec![(Path::new(), map)];
    let mut found = Vec::new();
    while let Some((prefix, map)) = maps.pop() {
        for (key, value) in map {
            let path = [prefix.as_slice(), std::slice::from_ref(key)].concat();
            match value {
                Value::Null => {}
                Value::Object(inner) => maps.push((path, inner)),
                leaf => found.push((path, leaf)),
            }
        }
    }
    found.into_iter()
}
