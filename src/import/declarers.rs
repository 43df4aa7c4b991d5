//! Who already manages a release with tillerman: the workspace whose state was given, or another.

use super::find::FoundRelease;
use crate::base::parallel;
use crate::helm::records::Record;
use crate::helm::records::store::Store;
use crate::kube::{Cluster, Query, unless_forbidden};
use crate::ownership::marker::{self, Declarer, StoredMarker};
use crate::ownership::stack_lists::StoredStack;
use crate::protocol::state::StateResource;
use crate::tiller::declarers::{describe, is_active};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};

/// Whether the state has a release module for it, or one of `stacks` that lists it.
pub fn is_in_state(record: &Record, state: &[StateResource], stacks: &[StoredStack]) -> bool {
    let (namespace, name) = (&record.namespace, &record.name);
    let address = format!(".terraform_data.owner[\"{namespace}/{name}\"]");
    let is_its_module = |resource: &StateResource| {
        resource.address.ends_with(&address) && resource.values["input"]["resource"] == "release"
    };
    let lists = stacks.iter().flat_map(|stack| &stack.lists);
    let mut lists =
        lists.filter(|list| list.members.iter().any(|member| member.is(namespace, name)));
    state.iter().any(is_its_module) || lists.any(|list| has_owner(state, list.owner.as_deref()))
}

fn has_owner(state: &[StateResource], owner: Option<&str>) -> bool {
    owner.is_some() && state.iter().any(|resource| resource.text("id") == owner)
}

/// Fills in each release's `other_declarers`, from the markers that this user may read.
pub fn note_others(
    cluster: &Cluster,
    releases: &mut [FoundRelease],
    state: &[StateResource],
) -> Result<()> {
    let stores = Vec::from_iter(BTreeSet::from_iter(
        releases.iter().map(|it| it.store.clone()),
    ));
    let read = parallel::map(&stores, 8, |store| declarers_in(cluster, store));
    let read: Vec<_> = read.into_iter().collect::<Result<_>>()?;
    let by_store = BTreeMap::from_iter(stores.into_iter().zip(read));
    for release in releases {
        let declarers = by_store
            .get(&release.store)
            .and_then(|all| all.get(&release.record.name));
        let others = declarers
            .into_iter()
            .flatten()
            .filter(|it| is_active(it) && !has_owner(state, it.owner.as_deref()));
        release.other_declarers = others.map(describe).collect();
    }
    Ok(())
}

/// By the name of the release.
fn declarers_in(cluster: &Cluster, store: &Store) -> Result<BTreeMap<String, Vec<Declarer>>> {
    let query = Query::labelled(marker::SELECTOR);
    let listed = cluster.list(&store.driver.resource(), Some(&store.namespace), &query);
    let objects = unless_forbidden(listed).context("cannot read tillerman's markers")?;
    // A damaged marker must not stop the import of other releases. Its own plan will report it.
    let markers = objects
        .into_iter()
        .flatten()
        .filter_map(|object| StoredMarker::decode(store.driver, object).ok());
    Ok(markers
        .map(|StoredMarker { marker, .. }| (marker.name.clone(), marker.all_declarers()))
        .collect())
}
