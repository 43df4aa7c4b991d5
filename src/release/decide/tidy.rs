//! What earlier revisions left and Helm did not remove: after a reinstall, a delete that was
//! refused, or a patch of a list whose merge key repeats.

use super::case::Case;
use super::pruning;
use crate::drift;
use crate::helm::records::Status;
use crate::kube::live::Live;
use crate::manifest::{self, Document, lists};
use crate::release::facts::{Listing, Revision};
use crate::release::plan::{Rewrite, Tidy};
use crate::release::resources::{self, Holdings, is_marked_as};
use anyhow::Result;
use serde_json::Value;
use std::collections::BTreeMap;

/// The server may put a removed field back, so fields get one try: `has_tidied` says that they had it.
pub fn leftovers(case: Case, deployed: &Revision, has_tidied: bool) -> Result<Option<Tidy>> {
    let (target, record) = (case.target, &deployed.stored.record);
    let resources = resources::sort_out(target, deployed.number(), &case.facts.listings);
    let pruning = pruning::prune(
        case,
        &resources,
        &Holdings::of(&deployed.documents, &target.namespace),
        false,
    )?;
    if case.is_protected() {
        pruning::refuse_if_protected(case, pruning.deletes.iter(), "would delete")?;
    }
    let was_reinstalled =
        record.first_deployed == record.last_deployed && !case.facts.habits.reinstall_prunes;
    let is_stale = |listing: &Listing| {
        let is_ignored_by_helm = was_reinstalled && listing.stored.record.status == Status::Failed;
        !has_tidied && (is_ignored_by_helm || lists::holds_repeats(&listing.document.object))
    };
    let rewrites = rewrites(
        case,
        &deployed.documents,
        is_stale,
        drift::without_stale_fields,
    );
    // One that is on its way out needs no second delete.
    let is_there =
        |each: &resources::Listed| each.found().is_some_and(|(_, live)| !live.is_terminating());
    let mut tidy = Tidy { pruning, rewrites };
    tidy.pruning.deletes.retain(is_there);
    Ok((!tidy.pruning.deletes.is_empty() || !tidy.rewrites.is_empty()).then_some(tidy))
}

/// Takes each live object through `change(old, new, live)`, once for each of its `chosen` listings.
pub fn rewrites(
    case: Case,
    new: &[Document],
    chosen: impl Fn(&Listing) -> bool,
    change: fn(&Value, &Value, &Value) -> Value,
) -> Vec<Rewrite> {
    let id = |document: &Document| manifest::locate(&document.object, &case.target.namespace);
    let new = BTreeMap::from_iter(
        new.iter()
            .filter_map(|each| Some((id(each)?, &each.object))),
    );
    let mut rewrites = BTreeMap::new();
    for listing in case.facts.listings.iter().filter(|listing| chosen(listing)) {
        if let Live::Found(resource, live) = &listing.live
            && let Some((id, new)) = id(&listing.document).and_then(|id| new.get_key_value(&id))
            && is_marked_as(case.target, live) != Some(false)
        {
            let unchanged = || Rewrite {
                resource: resource.clone(),
                live: live.clone(),
                wanted: live.clone(),
            };
            let rewrite = rewrites.entry(id).or_insert_with(unchanged);
            rewrite.wanted = change(&listing.document.object, new, &rewrite.wanted).into();
        }
    }
    rewrites
        .into_values()
        .filter(|each| each.live != each.wanted)
        .collect()
}
