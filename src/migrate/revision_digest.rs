//! Recognises a revision in the records of both Helm 2 and Helm 3. Pure.

use crate::base::digest::Digest;
use crate::helm::records::Record;
use crate::ownership::marker;
use serde_json::json;

/// A digest of the parts of a revision that no Helm, and no other migration tool, ever changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RevisionDigest(String);

impl RevisionDigest {
    pub fn of(record: &Record) -> Self {
        let chart = &record.chart;
        let time = marker::nanoseconds(record.last_deployed);
        let facts = json!([time, chart.name, chart.version, record.values]);
        let mut digest = Digest::default();
        digest.add(facts.to_string());
        for (path, template) in &chart.templates {
            digest.add(path).add(template);
        }
        Self(digest.finish())
    }
}
