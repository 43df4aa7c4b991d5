//! Finds the fields that `tillerman patch` has removed from a release's objects, since
//! `managedFields` does not record a removal.

use crate::base::parallel;
use crate::kube::{AT_ONCE, unless_forbidden};
use crate::manifest::{Object, ObjectId, merge};
use crate::ownership::patches::PatchRecord;
use crate::release::context::Run;
use crate::release::inventory::Inventory;
use crate::values::ValuePath;
use anyhow::Result;
use std::collections::BTreeSet;

/// Returns each removed field with its object's UID. The record of patches is read only for an
/// object that lacks a field.
pub fn removed_fields(run: &Run, inventory: &Inventory) -> Result<BTreeSet<(String, ValuePath)>> {
    let lacking = inventory.deployed_documents().iter().filter_map(|each| {
        let live = inventory.live.found(&each.object)?;
        let missing = missing_fields(&each.object, live);
        (!missing.is_empty()).then_some((&each.object, live, missing))
    });
    let found = parallel::map(
        &Vec::from_iter(lacking),
        AT_ONCE,
        |(object, live, missing)| {
            let record = unless_forbidden(PatchRecord::read(
                run.cluster,
                &ObjectId::for_display(live, ""),
            ))?;
            let removed =
                record.map(|record| missing - &missing_fields(object, &record.unpatched(live)));
            let uid = live.uid().unwrap_or_default();
            Ok(Vec::from_iter(
                removed
                    .into_iter()
                    .flatten()
                    .map(|path| (uid.to_owned(), path)),
            ))
        },
    );
    Ok(found
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect())
}

fn missing_fields(object: &Object, live: &Object) -> BTreeSet<ValuePath> {
    let drift = merge::drift(object, live).into_iter();
    drift
        .filter(|field| field.live.is_null())
        .map(|field| field.path)
        .collect()
}
