//! A chart in which `.Release.Service` stays `Tiller` on Helm 3 and 4.
//!
//! All templates share one `.Release`, and Helm runs the one with the deepest path first. So one
//! more template can set it for the subcharts, the hooks and the checksums too, which a
//! post-renderer could not.

use super::Chart;
use super::contents::HERITAGE;
use crate::helm::records::{Format, Record};
use crate::manifest::{self, heritage};
use std::sync::Arc;

/// Helm stores it with the chart. It is known by its path alone, so that must never change.
const TEMPLATE: &str =
    r#"{{- /* tillerman format 1 */ -}}{{- $_ := set .Release "Service" "Tiller" -}}"#;

impl Chart {
    /// Its digest is the same, and so is what it is compared with.
    pub fn with_tillers_heritage(&self) -> Self {
        let mut contents = Arc::unwrap_or_clone(Arc::clone(&self.contents));
        contents.files.insert(HERITAGE.to_owned(), TEMPLATE.into());
        Self::new(Arc::new(contents), &self.helm, self.warnings.clone())
    }
}

/// Whether a release of Helm 3 or 4 must go on from this revision with Tiller's labels.
pub fn needs_tillers_heritage(record: &Record) -> bool {
    let binds = || manifest::parse(&record.manifest).is_ok_and(|it| heritage::binds_to_tiller(&it));
    let mut templates = record.chart.templates.iter();
    record.format == Format::Helm3
        && record.manifest.contains(heritage::TILLER)
        && (templates.any(|(path, _)| path == HERITAGE) || binds())
}
