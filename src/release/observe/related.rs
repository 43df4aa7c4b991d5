//! Reads the objects outside a release that affect it: its namespace, autoscalers, claims, and the
//! contents of the Namespaces and CRDs that it may delete.

use super::contained;
use crate::base::parallel;
use crate::kube::{Query, Resource, unless_forbidden, unless_missing};
use crate::manifest::kinds::{self, CRD, NAMESPACE};
use crate::manifest::{Document, Object, object, ownership};
use crate::ownership::marker::Marker;
use crate::release::context::Run;
use crate::release::history::History;
use crate::release::inventory::{Inventory, ObjectSet};
use crate::release::spec::Target;
use crate::release::state::Namespace;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

const AUTOSCALER: Resource = Resource::known(
    "autoscaling/v1",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
    true,
);

pub fn namespace(run: &Run, name: &str) -> Result<Namespace> {
    let is_unowned = |live: &Object| {
        let mut writers = object::items(live, "/metadata/managedFields").iter();
        ownership::owner(live).is_none() && writers.any(|entry| entry["manager"] == "tillerman")
    };
    Ok(
        match unless_forbidden(run.cluster.get(&Resource::NAMESPACE, "", name))? {
            Some(None) => Namespace::Missing,
            Some(Some(live)) if live.is_terminating() => Namespace::Terminating,
            Some(Some(live)) if is_unowned(&live) => Namespace::Unowned,
            _ => Namespace::Present,
        },
    )
}

/// Reads the objects that affect changing the release's objects to `wanted`. Most plans need none.
pub fn read(
    run: &Run,
    target: &Target,
    history: &History,
    inventory: &mut Inventory,
    wanted: &[Document],
) -> Result<()> {
    let may_delete = !inventory.entries.is_empty();
    let staying = match may_delete {
        true => ObjectSet::of(wanted, &target.namespace),
        false => ObjectSet::default(),
    };
    let mut with_scaled_objects = BTreeSet::new();
    let mut with_claims_at_risk = BTreeMap::<_, Vec<_>>::new();
    let mut containers = BTreeMap::new();
    let listed = inventory.entries.iter().map(|entry| &entry.document);
    for Document { object, .. } in wanted.iter().chain(listed) {
        let Some(live) = inventory.live.found(object) else {
            continue;
        };
        let replicas = &object["spec"]["replicas"];
        let is_scaled = !replicas.is_null() && *replicas != live["spec"]["replicas"];
        if is_scaled {
            with_scaled_objects.extend(live.namespace());
        }
        if (is_scaled || may_delete) && (deletes_claims(object) || deletes_claims(live)) {
            with_claims_at_risk
                .entry(live.namespace_or(""))
                .or_default()
                .push(live);
        }
        let leaves =
            may_delete && !staying.has_object(live, &target.namespace) && !ownership::is_kept(live);
        if leaves && [NAMESPACE, CRD].contains(&live.kind()) {
            containers.extend(live.uid().map(|uid| (uid, live)));
        }
    }

    let related = &mut inventory.related;
    for namespace in with_scaled_objects {
        let listed = run
            .cluster
            .list(&AUTOSCALER, Some(namespace), &Query::default());
        let autoscalers = unless_forbidden(unless_missing(listed))?.map(Option::unwrap_or_default);
        related
            .autoscalers
            .insert(namespace.to_owned(), autoscalers);
    }

    related.claims.clear();
    for (namespace, sets) in with_claims_at_risk {
        let claims = contained::list_metadata(run, &Resource::CLAIM, Some(namespace))?;
        // For a user who may not list them, each pod is taken to have its claims.
        related.claims.extend(
            claims.unwrap_or_else(|| sets.into_iter().flat_map(kinds::claims_of).collect()),
        );
    }

    containers.retain(|uid, _| !related.contents.contains_key(*uid));
    let containers = Vec::from_iter(containers);
    let found = parallel::map(&containers, 8, |(_, live)| {
        contained::read(run, history, live)
    });
    for ((uid, _), contents) in containers.into_iter().zip(found) {
        related.contents.insert(uid.to_owned(), contents?);
    }
    Ok(())
}

fn deletes_claims(set: &Object) -> bool {
    kinds::deletes_claims(set, "whenScaled") || kinds::deletes_claims(set, "whenDeleted")
}

/// Reads the contents of each Namespace that is a hook, since Helm deletes it before each run.
pub fn read_for_replaced_hooks(
    run: &Run,
    history: &History,
    inventory: &mut Inventory,
    hooks: &[Document],
) -> Result<()> {
    let namespaces = hooks.iter().filter(|each| each.object.kind() == NAMESPACE);
    for live in namespaces.filter_map(|each| inventory.live.found(&each.object)) {
        let uid = live.uid().unwrap_or_default().to_owned();
        inventory
            .related
            .contents
            .insert(uid, contained::read(run, history, live)?);
    }
    Ok(())
}

/// The markers of the other releases that now have an object of `wanted`.
pub fn other_owners(
    run: &Run,
    target: &Target,
    inventory: &Inventory,
    wanted: &[Document],
) -> Result<BTreeMap<String, Marker>> {
    let owner = |each: &Document| ownership::owner(inventory.live.found(&each.object)?);
    let owners = BTreeSet::from_iter(wanted.iter().filter_map(owner));
    let mut markers = BTreeMap::new();
    for owner in owners.into_iter().filter(|owner| *owner != target.id()) {
        let (namespace, name) = owner.split_once('/').unwrap_or_default();
        let other = Target {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            ..target.clone()
        };
        let is_name = |text| crate::protocol::check_name("name", text, 63).is_ok();
        if is_name(name) && is_name(namespace) {
            let marker = unless_forbidden(run.history(&other))?.and_then(|history| history.marker);
            markers.extend(marker.map(|marker| (owner, marker)));
        }
    }
    Ok(markers)
}
