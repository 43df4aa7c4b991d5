//! The object and the record of its patches. Nothing here writes.

use crate::base::deadline::Poll;
use crate::base::parallel;
use crate::kube::{Cluster, Reference, Resource};
use crate::manifest::{Object, ObjectId};
use crate::ownership::patches::PatchRecord;
use crate::protocol::defaults;
use anyhow::{Context, Result};

pub enum Seen {
    /// The cluster does not serve the kind. The text says what to wait for.
    Unserved(String),
    Missing(PatchRecord),
    Found(Box<Found>),
}

pub struct Found {
    pub resource: Resource,
    pub live: Object,
    pub record: PatchRecord,
}

pub fn observe(cluster: &Cluster, object: &Reference) -> Result<Seen> {
    let resource = match object.resource(cluster)? {
        Poll::Ready(resource) => resource,
        Poll::Waiting(what) => return Ok(Seen::Unserved(what)),
    };
    let id = ObjectId {
        group: resource.group().to_owned(),
        kind: resource.kind.to_string(),
        namespace: resource.namespaced.then(|| object.namespace.clone()),
        name: object.name.clone(),
    };
    let (live, record) = parallel::both(
        || object.get(cluster, &resource),
        || PatchRecord::read(cluster, &id),
    );
    Ok(match live.with_context(|| format!("cannot read {id}"))? {
        Some(live) => Seen::Found(Box::new(Found {
            resource,
            live,
            record: record?,
        })),
        None => Seen::Missing(record?),
    })
}

/// The record of an object whose kind is gone, so that nothing tells its group or whether it had a namespace.
pub fn orphaned_record(cluster: &Cluster, object: &Reference) -> Result<Option<PatchRecord>> {
    let is_it = |record: &PatchRecord| {
        let id = &record.id;
        object.kind.matches(&id.group, &id.kind)
            && id.name == object.name
            && id
                .namespace
                .as_ref()
                .is_none_or(|its| *its == object.namespace)
    };
    for namespace in [&object.namespace, defaults::NAMESPACE] {
        let listed = crate::kube::unless_forbidden(PatchRecord::list(cluster, namespace))?;
        if let Some(record) = listed.into_iter().flatten().find(is_it) {
            return Ok(Some(record));
        }
    }
    Ok(None)
}
