//! Reads the objects outside a release that affect it: its namespace, autoscalers, claims, and the
//! contents of the Namespaces and CRDs that it may delete.

use crate::base::parallel;
use crate::helm::records::store::ListedRecord;
use crate::helm::records::{Format, Status};
use crate::kube::{AT_ONCE, Fault, Query, Resource, unless_forbidden, unless_missing};
use crate::manifest::kinds::{self, CRD, NAMESPACE};
use crate::manifest::{Document, Object, ObjectId, object, ownership};
use crate::ownership::marker::Marker;
use crate::release::context::Run;
use crate::release::history::History;
use crate::release::inventory::{ContainedObjects, Inventory, ObjectSet};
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
    let (mut scaled, mut with_claims, mut containers) =
        (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
    let staying = if inventory.entries.is_empty() {
        ObjectSet::default()
    } else {
        ObjectSet::of(wanted, &target.namespace)
    };
    for object in wanted
        .iter()
        .chain(inventory.entries.iter().map(|entry| &entry.document))
        .map(|each| &each.object)
    {
        let Some(live) = inventory.live.found(object) else {
            continue;
        };
        let replicas = &object["spec"]["replicas"];
        let is_scaled = !replicas.is_null() && *replicas != live["spec"]["replicas"];
        scaled.extend(live.namespace().filter(|_| is_scaled));
        let deletes_claims = [object, live].iter().any(|set| {
            ["whenScaled", "whenDeleted"]
                .iter()
                .any(|when| kinds::deletes_claims(set, when))
        });
        with_claims.extend(
            live.namespace()
                .filter(|_| deletes_claims && (is_scaled || !inventory.entries.is_empty())),
        );
        let leaves = !inventory.entries.is_empty()
            && !staying.has_object(live, &target.namespace)
            && !ownership::is_kept(live);
        containers.extend(
            live.uid()
                .filter(|_| leaves && [NAMESPACE, CRD].contains(&live.kind()))
                .map(|uid| (uid, live)),
        );
    }

    let around = &mut inventory.related;
    for namespace in scaled.into_iter().filter(|namespace| !namespace.is_empty()) {
        let listed = unless_forbidden(unless_missing(run.cluster.list(
            &AUTOSCALER,
            Some(namespace),
            &Query::default(),
        )))?;
        around
            .autoscalers
            .insert(namespace.to_owned(), listed.map(Option::unwrap_or_default));
    }
    around.claims.clear();
    for namespace in with_claims {
        around
            .claims
            .extend(list(run, &Resource::CLAIM, Some(namespace))?.unwrap_or_default());
    }
    let containers = Vec::from_iter(
        containers
            .into_iter()
            .filter(|(uid, _)| !around.contents.contains_key(*uid)),
    );
    let found = parallel::map(&containers, 8, |(uid, live)| {
        Ok(((*uid).to_owned(), contents(run, history, live)?))
    });
    around
        .contents
        .extend(found.into_iter().collect::<Result<Vec<_>>>()?);
    Ok(())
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
            .insert(uid, contents(run, history, live)?);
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

fn contents(run: &Run, history: &History, container: &Object) -> Result<ContainedObjects> {
    let mut contents = ContainedObjects::default();
    let (resources, namespace) = if container.kind() == NAMESPACE {
        let name = container.name();
        contents.stacks = Vec::from_iter(
            run.stacks(name)?
                .iter()
                .filter(|stack| stack.namespace == name)
                .cloned(),
        );
        (run.cluster.namespaced_kinds()?, Some(name))
    } else {
        let (group, kind) = (
            object::text(container, "/spec/group"),
            object::text(container, "/spec/names/kind"),
        );
        (
            Vec::from_iter(run.cluster.discover_in_group(group, kind)?),
            None,
        )
    };
    let mut ids = BTreeSet::new();
    let mut latest_records = BTreeMap::new();
    for (resource, listed) in resources
        .iter()
        .zip(parallel::map(&resources, AT_ONCE, |resource| {
            list(run, resource, namespace)
        }))
    {
        let Some(objects) = listed? else {
            contents
                .unlisted
                .get_or_insert_with(|| resource.kind.to_string());
            continue;
        };
        for live in objects.into_iter().filter(|live| !live.is_terminating()) {
            contents.releases.extend(
                ownership::owner(&live)
                    .filter(|_| object::items(&live, "/metadata/ownerReferences").is_empty()),
            );
            contents.kept = contents
                .kept
                .or_else(|| ObjectId::of(&live).filter(|_| ownership::is_kept(&live)));
            ids.extend(ObjectId::of(&live).map(|id| (id.kind, id.name)));
            if let Some(record) = Format::BOTH
                .into_iter()
                .find_map(|format| ListedRecord::of(format, live.clone()))
            {
                let latest = latest_records
                    .entry(record.release)
                    .or_insert((0, record.status));
                if record.revision >= latest.0 {
                    *latest = (record.revision, record.status);
                }
            }
        }
    }
    let installed = latest_records
        .into_iter()
        .filter(|(_, (_, status))| *status != Status::Uninstalled);
    contents
        .releases
        .extend(installed.map(|(name, _)| format!("{}/{name}", container.name())));

    let is_inside = |release_namespace: &str, listed: &Object| match namespace {
        Some(name) => release_namespace == name || listed.namespace() == Some(name),
        None => {
            kinds::defines(container, listed)
                && ids.contains(&(listed.kind().to_owned(), listed.name().to_owned()))
        }
    };
    contents
        .releases
        .extend(run.deployer.releases_without_marks(history, &is_inside)?);
    Ok(contents)
}

/// Lists the objects' metadata. Returns `None` if the user may not list them, or their conversion
/// webhook fails.
fn list(run: &Run, resource: &Resource, namespace: Option<&str>) -> Result<Option<Vec<Object>>> {
    match run
        .cluster
        .list(resource, namespace, &Query::default().metadata_only())
    {
        Ok(objects) => Ok(Some(
            objects
                .into_iter()
                .map(|object| resource.typed(object))
                .collect(),
        )),
        Err(error) => match Fault::of(&error) {
            Some(Fault::NotFound | Fault::NoSuchPath) => Ok(Some(Vec::new())),
            Some(Fault::Forbidden | Fault::Unconverted) => Ok(None),
            _ => Err(error),
        },
    }
}
