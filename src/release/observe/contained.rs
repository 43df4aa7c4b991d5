//! Finds what would be deleted along with a Namespace or a CRD.

use crate::base::parallel;
use crate::helm::records::store::ListedRecord;
use crate::helm::records::{Format, Status};
use crate::kube::{AT_ONCE, Fault, Query, Resource};
use crate::manifest::kinds::{self, NAMESPACE};
use crate::manifest::{Object, ObjectId, object, ownership};
use crate::release::context::Run;
use crate::release::history::History;
use crate::release::inventory::ContainedObjects;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

pub fn read(run: &Run, history: &History, container: &Object) -> Result<ContainedObjects> {
    let mut contents = ContainedObjects::default();
    let namespace = (container.kind() == NAMESPACE).then(|| container.name());
    let resources = match namespace {
        Some(name) => {
            contents.stacks = run.stacks(name)?.to_vec();
            contents.stacks.retain(|stack| stack.namespace == name);
            run.cluster.namespaced_kinds()?
        }
        None => {
            let group = object::text(container, "/spec/group");
            let kind = object::text(container, "/spec/names/kind");
            Vec::from_iter(run.cluster.discover_in_group(group, kind)?)
        }
    };

    let lists = parallel::map(&resources, AT_ONCE, |resource| {
        list_metadata(run, resource, namespace)
    });
    let mut objects = Vec::new();
    for (resource, listed) in resources.iter().zip(lists) {
        match listed? {
            Some(listed) => objects.extend(listed),
            None => contents.unlisted = contents.unlisted.or(Some(resource.kind.to_string())),
        }
    }
    objects.retain(|live| !live.is_terminating());

    let mut kept = objects.iter().filter(|live| ownership::is_kept(live));
    contents.kept = kept.find_map(ObjectId::of);

    // A controller may copy a release's annotations to the objects that it makes, as to a ReplicaSet.
    let has_no_owner = |live: &&Object| object::items(live, "/metadata/ownerReferences").is_empty();
    let marked = objects
        .iter()
        .filter(has_no_owner)
        .filter_map(ownership::owner);
    let recorded = installed_releases(&objects).map(|name| format!("{}/{name}", container.name()));
    contents.releases.extend(marked.chain(recorded));

    let ids = objects.iter().filter_map(ObjectId::of);
    let ids = BTreeSet::from_iter(ids.map(|id| (id.kind, id.name)));
    let is_inside = |release_namespace: &str, listed: &Object| match namespace {
        Some(name) => release_namespace == name || listed.namespace() == Some(name),
        None => {
            kinds::defines(container, listed)
                && ids.contains(&(listed.kind().to_owned(), listed.name().to_owned()))
        }
    };
    let unmarked = run.deployer.releases_without_marks(history, &is_inside)?;
    contents.releases.extend(unmarked);
    Ok(contents)
}

/// Names the releases that have records among `objects`, and whose latest revision is not uninstalled.
fn installed_releases(objects: &[Object]) -> impl Iterator<Item = String> {
    let as_record = |live: &Object| {
        let mut formats = Format::BOTH.into_iter();
        formats.find_map(|format| ListedRecord::of(format, live.clone()))
    };
    let mut records = Vec::from_iter(objects.iter().filter_map(as_record));
    records.sort_by_key(|record| record.revision);
    let statuses = records
        .into_iter()
        .map(|record| (record.release, record.status));
    let mut latest = BTreeMap::new();
    latest.extend(statuses);
    latest.retain(|_, status| *status != Status::Uninstalled);
    latest.into_keys()
}

/// Lists the objects' metadata. Returns `None` if the user may not list them, or their conversion
/// webhook fails.
pub fn list_metadata(
    run: &Run,
    resource: &Resource,
    namespace: Option<&str>,
) -> Result<Option<Vec<Object>>> {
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
