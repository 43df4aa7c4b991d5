//! Which live objects are a release's own. Pure.
//!
//! After a failure, a revision's manifest is untrue: it omits what the failed revision made, and
//! may list an object that was in its way and is someone else's.

use super::backend::tiller_traces;
use super::facts::Listing;
use super::spec::Target;
use crate::helm::records::{Format, Status};
use crate::kube::Resource;
use crate::kube::live::Live;
use crate::manifest::Object;
use crate::manifest::compare::compare;
use crate::manifest::ownership::{self, is_kept};
use crate::manifest::{self, Document, ObjectId, hook, lists};
use crate::protocol::binding::Place;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Starts the description of a revision whose objects were all the release's own.
pub const WAS_UNINSTALLING: &str = "An uninstall stopped halfway";

/// An object that the release's revisions list.
#[derive(Clone)]
pub struct Listed {
    /// The listing that is nearest to what is live.
    pub document: Document,
    pub live: Live,
    pub places: Vec<Place>,
    /// A revision or the live object has `helm.sh/resource-policy: keep`.
    pub is_marked_keep: bool,
}

impl Listed {
    pub fn found(&self) -> Option<(&Resource, &Object)> {
        match &self.live {
            Live::Found(resource, live) => Some((resource, live)),
            _ => None,
        }
    }

    pub fn kind(&self) -> &str {
        self.document.object.kind()
    }

    /// Without a namespace if it is known to have none.
    pub fn id(&self, home: &str) -> Option<ObjectId> {
        match self.found() {
            Some((_, live)) => ObjectId::of(live),
            None => manifest::locate(&self.document.object, home),
        }
    }

    pub fn label(&self, home: &str) -> String {
        self.id(home)
            .map_or_else(|| self.kind().to_owned(), |id| manifest::label(&id, home))
    }
}

#[derive(Default)]
pub struct Resources {
    /// With those that the base revision lists and that are missing or may not be read.
    pub own: Vec<Listed>,
    pub foreign: Vec<Listed>,
}

/// The objects that a manifest holds.
#[derive(Clone, Default)]
pub struct Holdings(BTreeSet<ObjectId>);

impl Holdings {
    /// A manifest does not say which kinds have no namespace, so each object is held both ways.
    pub fn of(documents: &[Document], home: &str) -> Self {
        let ids = documents
            .iter()
            .filter_map(|each| manifest::locate(&each.object, home));
        Self(
            ids.flat_map(|id| {
                [
                    ObjectId {
                        namespace: None,
                        ..id.clone()
                    },
                    id,
                ]
            })
            .collect(),
        )
    }

    pub fn has(&self, id: Option<ObjectId>) -> bool {
        id.is_some_and(|id| self.0.contains(&id))
    }

    pub fn has_live(&self, live: &Object) -> bool {
        self.has(ObjectId::of(live))
    }

    pub fn has_document(&self, document: &Document, home: &str) -> bool {
        self.has(manifest::locate(&document.object, home))
    }

    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.0.iter()
    }
}

/// `base` is the revision whose manifest Helm will go by.
pub fn sort_out(target: &Target, base: u32, listings: &[Listing]) -> Resources {
    let id = |listing: &Listing| manifest::locate(&listing.document.object, &target.namespace);
    let mut by_object: BTreeMap<_, Vec<&Listing>> = BTreeMap::new();
    for listing in listings {
        let key = match &listing.live {
            Live::Found(_, live) => ObjectId::of(live),
            _ => id(listing),
        };
        by_object
            .entry(key.ok_or(listing.place))
            .or_default()
            .push(listing);
    }
    let mut objects = Vec::from_iter(by_object.into_values());
    objects.sort_by_key(|all| all.first().map(|listing| listing.place));
    let mut resources = Resources::default();
    for all in objects {
        let listed = |listing: &Listing| Listed {
            document: listing.document.clone(),
            live: listing.live.clone(),
            places: all.iter().map(|listing| listing.place).collect(),
            is_marked_keep: all.iter().any(|listing| is_kept(&listing.document.object))
                || matches!(&listing.live, Live::Found(_, live) if is_kept(live)),
        };
        // What a revision added shows as a longer text, and must be listed to be pruned. But no
        // patch from an older list can be trusted where a merge key repeats.
        let repeats = all.len() > 1
            && all
                .iter()
                .any(|one| lists::holds_repeats(&one.document.object));
        let distance = |listing: &&&Listing| {
            let (object, revision) = (&listing.document.object, listing.place.revision);
            match &listing.live {
                Live::Found(_, live) if all.len() > 1 => {
                    let newest = Reverse(repeats.then_some(revision));
                    (
                        compare(object, live).len(),
                        newest,
                        Reverse(object.to_string().len()),
                    )
                }
                _ => (usize::from(revision != base), Reverse(None), Reverse(0)),
            }
        };
        let Some(nearest) = all.iter().min_by_key(distance) else {
            continue;
        };
        match &nearest.live {
            Live::Found(resource, live)
                if all
                    .iter()
                    .any(|one| is_own(target, one, &all, resource, live)) =>
            {
                resources.own.push(listed(nearest))
            }
            Live::Found(..) => resources.foreign.push(listed(nearest)),
            Live::Unserved => {}
            // Tiller may delete what this user may not even see.
            Live::Unreadable(_) if may_be_what_tiller_tripped_over(nearest, &all) => {}
            _ if nearest.place.revision == base => resources.own.push(listed(nearest)),
            _ => {}
        }
    }
    resources
}

fn may_be_what_tiller_tripped_over(listing: &Listing, all: &[&Listing]) -> bool {
    let record = &listing.stored.record;
    record.format == Format::Helm2
        && tiller_traces::tripped_over_something(&record.description)
        && all
            .iter()
            .all(|other| other.stored.record.status != Status::Deployed)
}

/// Whether Helm 3 or 4 has marked the object as this release's. `None` if it bears no mark.
pub fn is_marked_as(target: &Target, live: &Object) -> Option<bool> {
    ownership::is_of(live, &target.name, &target.namespace)
}

/// Whether `listing`'s revision has a claim to the live object. `all` are the listings of that object.
fn is_own(
    target: &Target,
    listing: &Listing,
    all: &[&Listing],
    resource: &Resource,
    live: &Object,
) -> bool {
    let record = &listing.stored.record;
    is_marked_as(target, live).unwrap_or_else(|| match record.status {
        _ if record.format == Format::Helm2 && record.namespace != target.namespace => false,
        Status::Deployed | Status::Uninstalling => true,
        // A later revision made a hook of it.
        _ if hook::is_hook(live) => false,
        Status::Uninstalled => is_kept(&listing.document.object),
        _ if record.description.starts_with(WAS_UNINSTALLING) => true,
        _ if record.format != Format::Helm2 => false,
        _ if record.deleted.is_some() => is_kept(&listing.document.object),
        _ if tiller_traces::was_deployed(record) => true,
        _ => is_tillers_work(listing, all, resource, live),
    })
}

/// It is as old as the revision, was not in its way, and is what some attempt made it.
fn is_tillers_work(
    listing: &Listing,
    all: &[&Listing],
    resource: &Resource,
    live: &Object,
) -> bool {
    let record = &listing.stored.record;
    let tripped = |listing: &Listing| {
        let description = &listing.stored.record.description;
        tiller_traces::tripped_over(description, resource, live.name())
    };
    let describes = |listing: &&Listing| compare(&listing.document.object, live).is_empty();
    // Superseding a revision overwrites the time at which it ended, so later attempts get a say.
    let in_the_way = tripped(listing)
        || (record.status == Status::Superseded && all.iter().any(|other| tripped(other)));
    tiller_traces::is_of_its_time(live, &listing.stored)
        && !in_the_way
        && (tiller_traces::placed_every_object(record) || all.iter().any(describes))
}
