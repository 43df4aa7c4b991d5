//! Keeps `.Release.Service` at `Tiller` on Helm 3 and 4, for a migrated release whose selectors
//! contain that value.
//!
//! All templates share one `.Release`, and Helm renders the template with the deepest path first.
//! So one added template can set the value for the subcharts, the hooks and the checksums too,
//! which a post-renderer could not.

use super::Chart;
use super::contents::{HERITAGE, VALUES};
use crate::base::text::decode_lossy;
use crate::helm::records::{Format, Record};
use crate::manifest::heritage::{self, TILLER};
use crate::manifest::{self, Document};
use crate::values;
use std::sync::Arc;

/// Helm stores this template with the chart. tillerman recognises it by its path alone, so that
/// path must never change.
const TEMPLATE: &str =
    r#"{{- /* tillerman format 1 */ -}}{{- $_ := set .Release "Service" "Tiller" -}}"#;

impl Chart {
    /// Returns the chart with the template added. That template counts neither in the digest nor in
    /// a comparison.
    pub fn with_tillers_heritage(&self) -> Self {
        let mut contents = Arc::unwrap_or_clone(Arc::clone(&self.contents));
        contents.files.insert(HERITAGE.to_owned(), TEMPLATE.into());
        Self::new(Arc::new(contents), &self.helm, self.warnings.clone())
    }
}

/// Whether the upgrade from `record` to `chart` on Helm 3 or 4 must keep Tiller's labels.
pub fn needs_tillers_heritage(record: &Record, chart: &Chart) -> bool {
    // If the labels have both `Tiller` and `Helm`, the chart hard-codes one of the two. If that one
    // is `Tiller`, `.Release.Service` was already `Helm`.
    let binds = |documents: Vec<Document>| {
        heritage::binds_to_tiller(&documents)
            && !(heritage::has_helms_label(&documents) && spells_tiller(record, chart))
    };
    record.format == Format::Helm3
        && record.manifest.contains(TILLER)
        && (record.chart.templates.contains_key(HERITAGE)
            || manifest::parse(&record.manifest).is_ok_and(binds))
}

/// Whether the chart hard-codes `Tiller` outside its comments. A record has no subcharts, so those
/// of `chart` are searched instead.
fn spells_tiller(record: &Record, chart: &Chart) -> bool {
    let with_subcharts = chart.contents.with_subcharts().into_iter();
    let files = with_subcharts.flat_map(|member| &member.files);
    let mut sources = files
        .chain(&record.chart.templates)
        .filter(|(path, _)| path.starts_with("templates/") || *path == VALUES);
    let mut values = record.values.values().chain(record.chart.values.values());
    values.any(|value| values::any_leaf(value, &|leaf| leaf == TILLER))
        || sources.any(|(_, bytes)| {
            let text = decode_lossy(bytes);
            let mut lines = text.lines();
            lines.any(|line| !line.trim_start().starts_with('#') && line.contains(TILLER))
        })
}
