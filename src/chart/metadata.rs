//! Reads Chart.yaml, requirements.yaml and the lock files.
//!
//! Helm rewrites Chart.yaml when it packs or stores a chart, so the fields are normalized here to
//! be the same before and after.

use crate::base::text;
use crate::values::{self, Map, YamlRules};
use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;

/// The JSON of this struct goes into the chart's digest, so no field may be added, renamed or
/// moved.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Metadata {
    pub name: String,
    pub version: String,
    pub app_version: String,
    pub api_version: String,
    pub library: bool,
    pub deprecated: bool,
    /// The fields that only describe the chart, by their path.
    details: BTreeMap<String, String>,
    pub dependencies: Vec<Dependency>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Dependency {
    pub name: String,
    pub alias: String,
    pub version: String,
    pub repository: String,
    condition: String,
    tags: Vec<String>,
    pub imports: Vec<Import>,
}

/// One of `import-values`, in its long form.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Import {
    pub child: String,
    pub parent: String,
}

pub fn parse_yaml(bytes: &[u8], rules: YamlRules) -> Result<Map> {
    values::parse_values(&text::decode(bytes)?, rules)
}

impl Metadata {
    pub fn from_json(chart: &Value) -> Self {
        let api_version = Some(text(chart, "apiVersion")).filter(|version| !version.is_empty());
        Self {
            name: text(chart, "name"),
            version: text(chart, "version"),
            app_version: text(chart, "appVersion"),
            api_version: api_version.unwrap_or_else(|| "v1".into()),
            library: text(chart, "type") == "library",
            deprecated: field(chart, "deprecated") == true,
            details: details(chart),
            dependencies: Dependency::list_in(chart),
        }
    }

    /// Compares two charts' metadata, except the name, which an alias replaces, and the fields that
    /// Helm 2 does not store.
    pub fn describes_the_same(&self, other: &Self) -> bool {
        (&self.version, &self.app_version) == (&other.version, &other.app_version)
            && self.api_version == other.api_version
            && self.deprecated == other.deprecated
            && self.details == other.details
    }
}

fn details(chart: &Value) -> BTreeMap<String, String> {
    let mut details = BTreeMap::new();
    for name in [
        "condition",
        "description",
        "home",
        "icon",
        "kubeVersion",
        "tags",
    ] {
        details.insert(name.to_owned(), text(chart, name));
    }
    for name in ["keywords", "sources"] {
        for (index, item) in list(chart, name).iter().enumerate() {
            details.insert(format!("{name}.{index}"), as_text(item));
        }
    }
    for (index, person) in list(chart, "maintainers").iter().enumerate() {
        for name in ["email", "name", "url"] {
            details.insert(format!("maintainers.{index}.{name}"), text(person, name));
        }
    }
    let annotations = field(chart, "annotations").as_object();
    for (key, value) in annotations.into_iter().flatten() {
        details.insert(format!("annotations.{key}"), as_text(value));
    }
    details.retain(|_, text| !text.is_empty());
    details
}

impl Dependency {
    pub fn list_in(file: &Value) -> Vec<Self> {
        let items = list(file, "dependencies").iter();
        let dependencies = items.map(|item| Self {
            name: text(item, "name"),
            alias: text(item, "alias"),
            version: text(item, "version"),
            repository: text(item, "repository"),
            condition: text(item, "condition"),
            tags: list(item, "tags").iter().map(as_text).collect(),
            imports: list(item, "import-values").iter().map(import).collect(),
        });
        dependencies.collect()
    }

    /// What the subchart is called in values and in a release record.
    pub fn known_as(&self) -> &str {
        match self.alias.as_str() {
            "" => &self.name,
            alias => alias,
        }
    }

    /// Whether the values can disable this dependency.
    pub fn is_optional(&self) -> bool {
        !self.condition.is_empty() || !self.tags.is_empty()
    }

    /// Returns the dependency as a record lists it, with its alias in place of its name.
    pub fn renamed(&self) -> Self {
        Self {
            name: self.known_as().to_owned(),
            ..self.clone()
        }
    }
}

fn import(item: &Value) -> Import {
    match item {
        Value::String(export) => Import {
            child: format!("exports.{export}"),
            parent: ".".into(),
        },
        _ => Import {
            child: text(item, "child"),
            parent: text(item, "parent"),
        },
    }
}

/// Looks up a field without regard to case, as Go's decoder does.
fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut fields = object.as_object().into_iter().flatten();
    let found = fields.rfind(|(key, _)| key.eq_ignore_ascii_case(name));
    found.map_or(&Value::Null, |(_, value)| value)
}

fn list<'a>(object: &'a Value, name: &str) -> &'a [Value] {
    field(object, name).as_array().map_or(&[], Vec::as_slice)
}

fn text(object: &Value, name: &str) -> String {
    as_text(field(object, name))
}

/// Converts a value to the string that Helm reads. For example, `appVersion: 1.10` becomes `1.1`.
fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.chars().filter_map(printable).collect(),
        Value::Number(number) if number.is_f64() => {
            values::float_key(number.as_f64().unwrap_or_default() as f32)
        }
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// Cleans a character as Helm 3 does: white space becomes a space, and what is not printable is
/// dropped.
fn printable(character: char) -> Option<char> {
    match character {
        _ if character.is_whitespace() => Some(' '),
        _ if character.is_control() => None,
        '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{feff}' => None,
        '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' => None,
        '\u{e000}'..='\u{f8ff}' | '\u{e0000}'..='\u{e00ff}' | '\u{f0000}'.. => None,
        _ => Some(character),
    }
}
