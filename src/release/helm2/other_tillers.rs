//! Finds a release that another Tiller has, and that this Tiller would install a second time.

use crate::helm::records::store::{self, Store};
use crate::helm::records::{Driver, Format, Status};
use crate::kube::{Cluster, Query, unless_forbidden};
use crate::ownership::marker;
use crate::protocol::defaults;
use crate::release::history::Problem;
use crate::release::spec::Target;
use crate::release::stores;
use anyhow::Result;
use std::collections::BTreeSet;

pub fn holding(cluster: &Cluster, target: &Target) -> Result<Option<Problem>> {
    for store in stores_with_the_name(cluster, target)? {
        let entries = unless_forbidden(store.history(cluster, &target.name))?.unwrap_or_default();
        let is_migrated = entries.iter().any(store::ListedRecord::is_migrated);
        if let Some(latest) = entries
            .last()
            .filter(|latest| latest.status != Status::Uninstalled && !is_migrated)
            && store.open(cluster, latest.clone())?.record.namespace == target.namespace
        {
            return Ok(Some(problem(&store, target)));
        }
    }
    Ok(None)
}

/// Searches the whole cluster for records of this name, or returns the likely stores if that is
/// forbidden.
fn stores_with_the_name(cluster: &Cluster, target: &Target) -> Result<BTreeSet<Store>> {
    let query = Query::labelled(Format::Helm2.selector_of(&target.name)).metadata_only();
    let mut found = BTreeSet::new();
    for driver in Driver::BOTH {
        match unless_forbidden(cluster.list(&driver.resource(), None, &query))? {
            Some(records) => found.extend(records.iter().map(|record| Store {
                format: Format::Helm2,
                driver,
                namespace: record.namespace_or("").to_owned(),
            })),
            None => found.extend(
                likely_stores(target)
                    .into_iter()
                    .chain(stores::both(Format::Helm2, defaults::TILLER_NAMESPACE)),
            ),
        }
    }
    found.retain(|store| store.namespace != target.tiller.namespace);
    Ok(found)
}

fn problem(store: &Store, target: &Target) -> Problem {
    let (old, new, kind) = (
        &store.namespace,
        &target.tiller.namespace,
        store.driver.word(),
    );
    let (records, marker) = (
        Format::Helm2.selector_of(&target.name),
        marker::object_name(&target.name),
    );
    Problem::new(
        format!(
            "the Tiller in {old} has this release, and the one in {new} would install it a second time"
        ),
        format!(
            "set `tiller_namespace` back, or move the records, which restarts nothing if both Tillers have the same `storage`: \
             kubectl get {kind} -n {old} -l {records} -o yaml | sed 's/^    namespace: .*/    namespace: {new}/' | kubectl create -f - \
             && kubectl delete {kind} -n {old} -l {records} && kubectl delete {kind} -n {old} {marker} --ignore-not-found"
        ),
    )
}

/// Returns the stores in which a Tiller is likely to hold the release. A team's own Tiller usually
/// runs in the namespace that it serves.
pub fn likely_stores(target: &Target) -> Vec<Store> {
    let namespaces = BTreeSet::from([&target.tiller.namespace, &target.namespace]);
    namespaces
        .into_iter()
        .flat_map(|namespace| stores::both(Format::Helm2, namespace))
        .collect()
}
