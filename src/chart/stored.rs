//! Rebuilds the chart of a release record, as far as that is possible.

use super::contents::{ADDED_MANIFESTS, ADDED_REST, CHART, Contents, REQUIREMENTS, VALUES};
use super::metadata::Metadata;
use crate::helm::records::StoredChart;
use crate::values;
use serde_json::{Value, json};
use std::sync::Arc;

/// Helm 3 and 4 store no subcharts, so those of `successor`, the new chart, are used instead.
pub fn contents(stored: &StoredChart, successor: Option<&Contents>) -> Contents {
    let mut metadata = stored.metadata.clone();
    let mut files = stored.templates.clone();
    files.extend(stored.files.clone());
    // The additions are dropped here, since each render gets them from its inputs.
    files.retain(|path, _| path != ADDED_MANIFESTS && path != ADDED_REST);
    let mut subcharts = Vec::from_iter(
        stored
            .subcharts
            .iter()
            .map(|one| Arc::new(contents(one, None))),
    );

    // The stored dependency list is dropped, because it has only the enabled dependencies, under
    // their aliases.
    files.retain(|path, _| path != REQUIREMENTS && !path.ends_with(".lock"));
    metadata.remove("dependencies");
    if let Some(successor) = successor.filter(|_| subcharts.is_empty()) {
        let declared = successor
            .files
            .get(REQUIREMENTS)
            .or(successor.files.get(CHART));
        let declared = declared
            .and_then(|data| super::metadata::parse_yaml(data, values::YamlRules::HELM3).ok());
        if let Some(dependencies) =
            declared.and_then(|mut declared| declared.remove("dependencies"))
        {
            files.insert(
                REQUIREMENTS.into(),
                values::to_yaml(&json!({"dependencies": dependencies})).into(),
            );
        }
        subcharts.clone_from(&successor.subcharts);
    }
    let metadata = Value::Object(metadata);
    files.insert(CHART.into(), values::to_yaml(&metadata).into());
    files.insert(VALUES.into(), values::to_helm_text(&stored.values).into());
    Contents {
        metadata: Metadata::from_json(&metadata),
        files,
        subcharts,
    }
}
