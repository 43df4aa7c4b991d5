//! Builds the marker's note of the inputs that a record omits.

use super::fields::CrdPolicy;

use super::plan::Deploy;
use super::spec::Spec;
use super::state::Observation;
use crate::base::digest;
use crate::helm::records::store::StoredRecord;
use crate::ownership::marker::{Applied, Sensitive};
use crate::values::sensitive::Pointers;

/// Returns the note for a revision that is known to come from `spec`.
pub fn of(
    spec: &Spec,
    stored: &StoredRecord,
    seen: &Observation,
    before: Option<&Applied>,
) -> Applied {
    let fingerprint = stored.fingerprint().to_owned();
    let known = before
        .filter(|before| before.record == fingerprint)
        .cloned()
        .unwrap_or_default();
    let mut applied = Applied {
        record: fingerprint,
        crds_in_sync: known.crds_in_sync,
        ..of_spec(spec, stored.record.revision)
    };
    if let Some(sensitive) = &mut applied.sensitive {
        sensitive.places.extend(
            secret_pointers(before, stored)
                .into_iter()
                .flatten()
                .cloned(),
        );
    }
    applied.chart = seen
        .state
        .chart()
        .map(|chart| chart.digest.clone())
        .or(known.chart);
    applied.crds = seen
        .state
        .crds()
        .map_or(known.crds, |crds| crds.names.clone());
    // The awaited APIs are known only when the chart is loaded, so otherwise the earlier note
    // stays.
    applied.awaited_apis = seen.awaited_apis.clone().unwrap_or(known.awaited_apis);
    applied
}

/// Returns as much of the note as is known before the revision exists.
pub fn expected(spec: &Spec, deploy: &Deploy) -> Applied {
    Applied {
        chart: Some(deploy.chart.digest.clone()),
        ..of_spec(spec, deploy.revision)
    }
}

fn of_spec(spec: &Spec, revision: u32) -> Applied {
    Applied {
        sensitive: Some(Sensitive {
            revision,
            places: spec.secret_pointers(),
        }),
        source: source_digest(spec),
        post_renderer: spec.post_renderer_digest.clone(),
        long_integers: spec.long_integers_digest.clone(),
        crds_upgraded: spec.crds == CrdPolicy::Upgrade,
        ..Applied::default()
    }
}

/// Returns which of this record's values are secret, or `None` if the marker has no note of that.
pub fn secret_pointers<'a>(
    applied: Option<&'a Applied>,
    stored: &StoredRecord,
) -> Option<&'a Pointers> {
    let sensitive = applied?.sensitive.as_ref()?;
    (sensitive.revision == stored.record.revision && applied?.record == stored.fingerprint())
        .then_some(&sensitive.places)
}

pub fn source_digest(spec: &Spec) -> String {
    digest::sha256(spec.source.identity())
}
