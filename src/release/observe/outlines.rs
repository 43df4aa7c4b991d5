//! When a plan can do without the `spec` of a release's CRDs. Outlines only ever confirm that all
//! is as the last apply left it: after any other finding, the release is read again in full.

use crate::manifest::outline::{Generations, is_outline};
use crate::release::facts::Facts;
use crate::release::seen::Seen;

/// For a release whose noted inputs are those of its deployed revision.
pub fn may_do(seen: &Seen) -> bool {
    let left_nothing = seen
        .marker
        .as_ref()
        .is_some_and(|marker| marker.untidy_since.is_none() && marker.tolerated.is_empty());
    left_nothing && noted(seen).is_some_and(|noted| !noted.is_empty())
}

pub fn leave_doubt(facts: &Facts) -> bool {
    facts
        .documents()
        .iter()
        .any(|each| is_outline(&each.object))
        && !(facts.drifts.is_empty() && noted(&facts.seen) == Some(&facts.crds_in_sync))
}

fn noted(seen: &Seen) -> Option<&Generations> {
    Some(&seen.marker.as_ref()?.applied.as_ref()?.crds_in_sync)
}
