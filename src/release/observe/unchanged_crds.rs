//! Lets a plan skip the `spec` of CRDs that have not changed since the last apply. This can only
//! confirm that nothing has changed. After any other finding, the release is read again in full.

use crate::kube::live::Live;
use crate::manifest::crd_metadata::{Generations, is_metadata_only};
use crate::manifest::merge;
use crate::release::history::History;
use crate::release::state::Observation;

/// Whether the marker notes the CRDs' generations and no pending work. The release's inputs must be
/// known to be unchanged.
pub fn may_skip_specs(history: &History) -> bool {
    let left_nothing = history
        .marker
        .as_ref()
        .is_some_and(|marker| marker.untidy_since.is_none() && marker.tolerated.is_empty());
    left_nothing && noted(history).is_some_and(|noted| !noted.is_empty())
}

pub fn need_full_read(seen: &Observation) -> bool {
    let Some(inventory) = seen.state.inventory() else {
        return false;
    };
    let objects = || {
        inventory
            .deployed_documents()
            .iter()
            .map(|each| &each.object)
    };
    // Only a drifted CRD, or a missing object that might be of its kind, needs the whole CRD for
    // its repair.
    let is_untouched = |object| match inventory.live.of(object) {
        Some(Live::Found(_, live)) => {
            !is_metadata_only(object) || merge::drift(object, live).is_empty()
        }
        other => other.is_none(),
    };
    objects().any(is_metadata_only)
        && !(objects().all(is_untouched) && noted(&seen.history) == Some(&inventory.crds_in_sync()))
}

fn noted(history: &History) -> Option<&Generations> {
    Some(&history.marker.as_ref()?.applied.as_ref()?.crds_in_sync)
}
