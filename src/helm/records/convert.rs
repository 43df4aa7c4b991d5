//! What Helm 3 would have stored for a Helm 2 revision.

use crate::manifest::scalars::is_empty;
use serde_json::{Value, json};

use super::{Format, Record, StoredChart};
use crate::values::{Map, YamlRules, merge, parse_values};

impl Record {
    /// Converts the record to Helm 3's format. Of the subcharts only the default values remain. A
    /// `crd-install` or `test-failure` hook is kept without that event, so it never runs.
    pub fn as_helm3(&self) -> Self {
        let mut record = self.clone();
        if record.format == Format::Helm2 {
            record.format = Format::Helm3;
            convert_chart(&mut record.chart);
            for hook in &mut record.hooks {
                hook.events.retain(|event| event.exists_in_helm3());
            }
        }
        record
    }
}

fn convert_chart(chart: &mut StoredChart) {
    chart.metadata.entry("apiVersion").or_insert("v1".into());
    chart.schema = chart.files.remove("values.schema.json");
    let dependencies = enabled_dependencies(chart);
    if !dependencies.is_empty() {
        chart
            .metadata
            .insert("dependencies".into(), dependencies.into());
        chart.values = with_defaults(chart, Map::new());
    }
    chart.subcharts.clear();
}

/// Merges `given` over the chart's defaults. Each subchart's defaults go under its name, and get
/// the globals.
fn with_defaults(chart: &StoredChart, given: Map) -> Map {
    let mut values = chart.values.clone();
    merge(&mut values, given);
    let globals = values.get("global").filter(|globals| globals.is_object());
    let globals = globals.cloned().unwrap_or_else(|| json!({}));
    for subchart in &chart.subcharts {
        if let Value::Object(section) = values.entry(&subchart.name).or_insert(json!({})) {
            merge(
                section,
                Map::from_iter([("global".into(), globals.clone())]),
            );
            *section = with_defaults(subchart, std::mem::take(section));
        }
    }
    values
}

/// Returns the entries of `requirements.yaml` whose subcharts Tiller stored, which are the enabled
/// ones.
fn enabled_dependencies(chart: &StoredChart) -> Vec<Map> {
    let requirements = chart.files.get("requirements.yaml").and_then(|bytes| {
        parse_values(&crate::base::text::decode_lossy(bytes), YamlRules::HELM3).ok()
    });
    let declared = requirements.as_ref().and_then(|r| r.get("dependencies"));
    let is_stored = |entry: &Map| {
        let name = entry.get("name").and_then(Value::as_str);
        chart.subcharts.iter().any(|sub| Some(&*sub.name) == name)
    };
    items(declared).map(dependency).filter(is_stored).collect()
}

/// Converts one dependency. Each field is given its exact type, since a wrong one makes the whole
/// record unreadable to Helm 3.
fn dependency(declared: &Value) -> Map {
    let field = |name| text(declared.get(name));
    let alias = field("alias");
    let tags: Vec<_> = items(declared.get("tags")).map(|t| text(Some(t))).collect();
    let imports = items(declared.get("import-values")).map(|import| match import {
        Value::String(name) => json!({"child": format!("exports.{name}"), "parent": "."}),
        other => other.clone(),
    });
    let fields: [(&str, Value); 8] = [
        (
            "name",
            json!(if alias.is_empty() {
                field("name")
            } else {
                alias.clone()
            }),
        ),
        ("alias", alias.into()),
        ("version", field("version").into()),
        ("repository", field("repository").into()),
        ("condition", field("condition").into()),
        ("tags", tags.into()),
        ("import-values", imports.collect()),
        ("enabled", true.into()),
    ];
    let fields = fields.into_iter().filter(|(_, value)| !is_empty(value));
    fields.map(|(name, value)| (name.into(), value)).collect()
}

fn items(list: Option<&Value>) -> impl Iterator<Item = &Value> {
    list.and_then(Value::as_array).into_iter().flatten()
}

fn text(value: Option<&Value>) -> String {
    match value {
        Some(Value::String(text)) => text.clone(),
        Some(scalar @ (Value::Number(_) | Value::Bool(_))) => scalar.to_string(),
        _ => String::new(),
    }
}
