//! Adds a request's `manifests` and `patches` to the chart that Helm gets, as extra templates.
//!
//! Helm stores them with the chart, so a later plan compares them with the record as it does the
//! values, and needs no digest of them. They are templates and not plain files, since a chart can
//! read its plain files.

use super::archive::ChartFiles;
use super::contents::{ADDED_MANIFESTS, ADDED_REST};
use crate::helm::additions::Additions;
use crate::helm::records::StoredChart;
use crate::manifest::{self, Document, Object};
use crate::ownership::versioned;
use crate::values;
use anyhow::Result;

const FORMAT: u64 = 1;
const BRACES: &str = "{{";
/// This template action prints two braces, so that braces in a manifest stay text.
const PRINTS_BRACES: &str = r#"{{"{{"}}"#;
/// Helm deletes this text from everything that a template prints.
const NO_VALUE: &str = "<no value>";

pub(super) fn templates(additions: &Additions) -> Result<ChartFiles> {
    let mut files = ChartFiles::new();
    if !additions.manifests.is_empty() {
        let text = String::from_iter(additions.manifests.iter().map(document));
        files.insert(
            ADDED_MANIFESTS.to_owned(),
            text.replace(BRACES, PRINTS_BRACES).into(),
        );
    }
    let rest = Additions {
        manifests: Vec::new(),
        ..additions.clone()
    };
    if rest != Additions::default() {
        // In JSON, two opening braces can occur only inside a string, where one of them can be
        // escaped.
        let text = versioned::encode(&rest, FORMAT)?.replace(BRACES, "{\\u007b");
        files.insert(ADDED_REST.to_owned(), text.into());
    }
    Ok(files)
}

fn document(object: &Object) -> String {
    match values::to_yaml(object) {
        yaml if yaml.contains(NO_VALUE) => {
            format!("---\n{}\n", object.to_string().replace('<', "\\u003c"))
        }
        yaml => format!("---\n{yaml}"),
    }
}

/// Returns the additions that are stored in a release record's chart.
pub fn stored_additions(chart: &StoredChart) -> Result<Additions> {
    let rest = chart
        .templates
        .get(ADDED_REST)
        .map(|bytes| versioned::decode(bytes, FORMAT, "the release's stored `patches`"));
    let text = chart
        .templates
        .get(ADDED_MANIFESTS)
        .map(|bytes| String::from_utf8_lossy(bytes).replace(PRINTS_BRACES, BRACES));
    let documents = manifest::parse(&text.unwrap_or_default())?;
    Ok(Additions {
        manifests: documents.into_iter().map(|each| each.object).collect(),
        ..rest.transpose()?.unwrap_or_default()
    })
}

/// Whether a rendered object comes from `manifests`.
pub fn is_added(document: &Document) -> bool {
    document
        .source
        .as_ref()
        .is_some_and(|source| source.ends_with(ADDED_MANIFESTS))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use std::collections::BTreeMap;

    fn additions() -> Additions {
        let object = |text| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": text}});
        let patch = json!({"kind": {"kind": "Service"}, "name": "*", "type": "merge", "patch": {"a": "{{{ .b }}"}});
        serde_json::from_value(json!({"manifests": [object("{{{ .Values }}\n---\n"), object("{{<no value>")], "patches": [patch]})).unwrap()
    }

    fn read(templates: ChartFiles) -> Additions {
        stored_additions(&StoredChart {
            templates,
            ..StoredChart::default()
        })
        .unwrap()
    }

    #[test]
    fn what_is_stored_is_read_back_and_has_no_action_of_the_users() {
        let files = templates(&additions()).unwrap();
        for text in files.values().map(|bytes| String::from_utf8_lossy(bytes)) {
            assert!(
                !text.replace(PRINTS_BRACES, "").contains(BRACES) && !text.contains(NO_VALUE),
                "{text}"
            );
        }
        assert!(read(files) == additions());
        assert!(templates(&Additions::default()).unwrap().is_empty());
    }

    #[test]
    fn format_1_opens() {
        let stored: BTreeMap<String, String> =
            serde_json::from_str(include_str!("../../tests/data/formats/additions-1.json"))
                .unwrap();
        assert!(
            read(
                stored
                    .into_iter()
                    .map(|(path, text)| (path, text.into()))
                    .collect()
            ) == additions()
        );
    }
}
