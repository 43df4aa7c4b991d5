//! Warns of the ways in which an apply may turn out other than its plan says.

use crate::base::text;
use crate::kube::live::Live;
use crate::manifest::{self, Object, kinds};
use crate::release::plan::Plan;
use crate::release::state::{OutOfSync, State};
use std::collections::{BTreeMap, BTreeSet};

/// Names the objects whose effects come from the manifests alone. Such an object may not exist, or
/// may have been edited.
pub fn unread_objects(plan: &Plan, state: &State, namespace: &str) -> Vec<String> {
    let Some(inventory) = state.inventory() else {
        return Vec::new();
    };
    let mut by_cause = BTreeMap::<_, BTreeSet<_>>::new();
    for effect in plan.effects() {
        if let Some(Live::Unreadable(cause)) = inventory.live.of(&effect.object) {
            let label = manifest::label(&effect.id, namespace);
            by_cause.entry(cause).or_default().insert(label);
        }
    }
    let warning = |(cause, labels)| {
        let labels = text::some_of(labels, 5);
        format!(
            "the changes to {labels} come from the manifests alone, without a look at each live object: {cause}"
        )
    };
    by_cause.into_iter().map(warning).collect()
}

/// Names the claims that have been grown beyond the chart's size, since Helm's attempt to shrink
/// them will fail.
pub fn grown_claims(state: &OutOfSync) -> Vec<String> {
    let has_grown = |claim: &&Object| {
        let live = state.inventory.live.found(claim);
        live.is_some_and(|live| kinds::has_grown(claim, live))
    };
    let warning = |claim: &Object| {
        format!(
            "PersistentVolumeClaim {} has been grown and cannot shrink, so the upgrade will fail; give the chart its present size",
            claim.name()
        )
    };
    let objects = state.render.documents().iter().map(|each| &each.object);
    objects.filter(has_grown).map(warning).collect()
}
