//! What the marker notes of the inputs that a record omits.

use super::fields::CrdPolicy;
use super::spec::Spec;
use crate::base::digest::{self, Digest};
use crate::chart::Chart;
use crate::helm::records::Record;
use crate::helm::records::marker::{Applied, Sensitive};
use crate::values::sensitive::Places;

/// What to note of a revision that is known to come from `spec`.
pub fn of(
    spec: &Spec,
    record: &Record,
    chart: Option<&Chart>,
    before: Option<&Applied>,
) -> Applied {
    let fingerprint = fingerprint(record);
    let current = before.filter(|before| before.record == fingerprint);
    let known = current.and_then(|before| before.chart.clone());
    let mut places = spec.secret_places();
    places.extend(secret_places(before, record).into_iter().flatten().cloned());
    Applied {
        sensitive: Some(Sensitive {
            revision: record.revision,
            places,
        }),
        record: fingerprint,
        chart: chart.map(|chart| chart.digest.clone()).or(known),
        source: source_digest(spec),
        post_renderer: spec.post_renderer_digest.clone(),
        long_integers: spec.long_integers_digest.clone(),
        crds_upgraded: spec.crds == CrdPolicy::Upgrade,
        crds_in_sync: current
            .map(|before| before.crds_in_sync.clone())
            .unwrap_or_default(),
    }
}

/// `None` if nobody noted which of this record's values are secret.
pub fn secret_places<'a>(applied: Option<&'a Applied>, record: &Record) -> Option<&'a Places> {
    let sensitive = applied?.sensitive.as_ref()?;
    (sensitive.revision == record.revision && applied?.record == fingerprint(record))
        .then_some(&sensitive.places)
}

/// Markers hold these, so the method may not change.
pub fn fingerprint(record: &Record) -> String {
    let chart = &record.chart;
    let mut digest = Digest::default();
    digest
        .add(&chart.name)
        .add(&chart.version)
        .add(record.manifest.trim_end());
    for (path, content) in chart.templates.iter().chain(&chart.files) {
        digest.add(path).add(content);
    }
    digest.finish()
}

pub fn source_digest(spec: &Spec) -> String {
    digest::sha256(spec.source.identity())
}
