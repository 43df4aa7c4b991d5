//! One revision of a release, whichever Helm stored it.

use crate::manifest::scalars::is_empty;
use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

use super::{Format, Hook, Status};
use crate::values::Map;

#[derive(Clone, Default, PartialEq)]
pub struct Record {
    pub format: Format,
    pub name: String,
    pub namespace: String,
    pub revision: u32,
    pub status: Status,
    pub description: String,
    pub first_deployed: Option<Timestamp>,
    pub last_deployed: Option<Timestamp>,
    pub deleted: Option<Timestamp>,
    pub notes: String,
    pub chart: StoredChart,
    /// The user's values, normalized.
    pub values: Map,
    pub manifest: String,
    pub hooks: Vec<Hook>,
    /// Whether Helm 4 made this revision by server-side apply.
    pub server_side: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct StoredChart {
    pub name: String,
    pub version: String,
    pub app_version: String,
    /// This is `Chart.yaml` with Helm 3's field names, without empty fields and those that only
    /// Helm 2 has.
    pub metadata: Map,
    /// The keys are paths in the chart, such as `templates/service.yaml`.
    pub templates: BTreeMap<String, Vec<u8>>,
    pub files: BTreeMap<String, Vec<u8>>,
    /// These are the default values, normalized. If the chart declares dependencies, Helm has
    /// merged their defaults in.
    pub values: Map,
    /// Helm 2 has no such field, and stores a schema among the `files`.
    pub schema: Option<Vec<u8>>,
    /// Only Helm 2 stores subcharts, and only those that are enabled.
    pub subcharts: Vec<StoredChart>,
}

impl Record {
    /// Only Helm 2 stores the templates of subcharts.
    pub fn stores_subcharts(&self) -> bool {
        self.format == Format::Helm2
    }

    /// Whether this Helm 3 record may have been migrated from Helm 2, so that Tiller rendered its
    /// manifest.
    pub fn may_be_migrated(&self) -> bool {
        self.format == Format::Helm3 && self.manifest.contains("Tiller")
    }
}

impl StoredChart {
    pub(super) fn with_metadata(mut metadata: Map) -> Self {
        metadata.retain(|_, value| !is_empty(value));
        let text = |key| metadata.get(key).and_then(Value::as_str).unwrap_or("");
        Self {
            name: text("name").into(),
            version: text("version").into(),
            app_version: text("appVersion").into(),
            metadata,
            ..Self::default()
        }
    }
}

// This leaves out the values, the manifest, the notes and the description, which can all hold
// secrets.
impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("name", &self.name)
            .field("namespace", &self.namespace)
            .field("revision", &self.revision)
            .field("status", &self.status)
            .field("chart", &self.chart)
            .field("hooks", &self.hooks)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for StoredChart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredChart")
            .field("name", &self.name)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}
