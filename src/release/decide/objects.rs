//! Works out which live objects belong to a release.
//!
//! After a failure no single manifest says that. The deployed one omits what the failed revision
//! made, and the failed one may list someone else's object that it collided with.

use super::Planner;
use super::records::WAS_UNINSTALLING;
use crate::helm::records::Status;
use crate::kube::live::Live;
use crate::manifest::kinds::lists;
use crate::manifest::{self, Document, Object, ObjectId, hook, merge, ownership};
use crate::release::inventory::ManifestEntry;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// An object that the release's revisions list.
#[derive(Clone)]
pub struct ListedObject<'a> {
    /// The id has no namespace if the object is known to be cluster-scoped.
    pub id: ObjectId,
    /// This is the entry that best matches the live object.
    pub entry: &'a ManifestEntry,
    pub entries: Vec<&'a ManifestEntry>,
}

impl ListedObject<'_> {
    pub fn document(&self) -> &Document {
        &self.entry.document
    }

    pub fn live(&self) -> Option<&Object> {
        self.entry.live.found()
    }

    /// Whether a revision or the live object has `helm.sh/resource-policy: keep`.
    pub fn is_marked_keep(&self) -> bool {
        let listed = self.entries.iter().map(|entry| &entry.document);
        let marked = listed.flat_map(|document| document.list.iter().chain([&document.object]));
        marked.chain(self.live()).any(ownership::is_kept)
    }

    pub fn first_revision(&self) -> u32 {
        self.entries
            .iter()
            .map(|entry| entry.revision())
            .min()
            .unwrap_or(0)
    }
}

#[derive(Default)]
pub struct ListedObjects<'a> {
    /// These include the base revision's objects that are missing or may not be read.
    pub own: Vec<ListedObject<'a>>,
    pub foreign: Vec<ListedObject<'a>>,
}

impl<'a> ListedObjects<'a> {
    /// Returns the `own` objects by the ids that they have in a manifest.
    pub fn by_id(&self, namespace: &str) -> BTreeMap<ObjectId, &ListedObject<'a>> {
        let located = self
            .own
            .iter()
            .filter_map(|each| Some((manifest::locate(&each.document().object, namespace)?, each)));
        located.collect()
    }
}

impl Planner<'_> {
    /// Sorts the listed objects into the release's own and foreign ones. `base` is the revision
    /// whose manifest Helm will use.
    pub(super) fn classify_objects<'e>(
        &self,
        base: u32,
        entries: &'e [ManifestEntry],
    ) -> ListedObjects<'e> {
        let mut by_object: BTreeMap<ObjectId, (usize, Vec<&ManifestEntry>)> = BTreeMap::new();
        for (position, entry) in entries.iter().enumerate() {
            let id = match entry.live.found() {
                Some(live) => ObjectId::of(live),
                None => manifest::locate(&entry.document.object, &self.target.namespace),
            };
            if let Some(id) = id {
                by_object
                    .entry(id)
                    .or_insert((position, Vec::new()))
                    .1
                    .push(entry);
            }
        }
        let mut in_order = Vec::from_iter(by_object);
        in_order.sort_by_key(|(_, (position, _))| *position);

        let mut objects = ListedObjects::default();
        for (id, (_, all)) in in_order {
            let Some(nearest) = nearest(&all, base) else {
                continue;
            };
            let side = match &nearest.live {
                Live::Found(_, live)
                    if all.iter().any(|entry| self.has_made(entry, &all, live)) =>
                {
                    &mut objects.own
                }
                Live::Found(..) => &mut objects.foreign,
                Live::Unserved => continue,
                Live::Unreadable(_) if self.rules.may_be_an_obstacle(nearest, &all) => continue,
                _ if nearest.revision() == base => &mut objects.own,
                _ => continue,
            };
            side.push(ListedObject {
                id,
                entry: nearest,
                entries: all,
            });
        }
        objects
    }

    /// Whether Helm has marked the object as this release's. Returns `None` if it has no mark at
    /// all.
    pub(super) fn is_marked_as_ours(&self, live: &Object) -> Option<bool> {
        ownership::is_of(live, &self.target.name, &self.target.namespace)
    }

    /// Whether `entry`'s revision created the live object. `all` are the entries of all revisions
    /// for that object.
    fn has_made(&self, entry: &ManifestEntry, all: &[&ManifestEntry], live: &Object) -> bool {
        let record = &entry.stored.record;
        self.is_marked_as_ours(live)
            .unwrap_or_else(|| match record.status {
                _ if record.namespace != self.target.namespace => false,
                Status::Deployed | Status::Uninstalling => true,
                // A later revision turned the object into a hook.
                _ if hook::is_hook(live) => false,
                Status::Uninstalled => {
                    ownership::is_kept(&entry.document.object) || self.was_to_be_deleted(live)
                }
                _ if record.description.starts_with(WAS_UNINSTALLING) => true,
                _ => self.rules.owns_unmarked(entry, all, live),
            })
    }

    /// Whether an uninstall in this run planned to delete the object.
    fn was_to_be_deleted(&self, live: &Object) -> bool {
        self.journal.has_tried(|step| {
            let deleted = step
                .effects()
                .iter()
                .filter(|effect| effect.deletion().is_some());
            deleted
                .filter_map(|effect| effect.live.as_ref())
                .any(|planned| planned.uid() == live.uid())
        })
    }
}

/// Returns the entry that best matches the live object.
fn nearest<'e>(all: &[&'e ManifestEntry], base: u32) -> Option<&'e ManifestEntry> {
    // If a list has duplicate merge keys, a patch from an older version is unreliable, so the
    // newest revision wins a tie.
    let repeats = all.len() > 1
        && all
            .iter()
            .any(|entry| lists::has_duplicate_merge_keys(&entry.document.object));
    let distance = |entry: &&ManifestEntry| {
        let (object, revision) = (&entry.document.object, entry.revision());
        match entry.live.found() {
            // If two entries match equally well, the longer one wins. It has the fields that a
            // revision added, which Helm removes only if they are listed.
            Some(live) if all.len() > 1 => (
                merge::drift(object, live).len(),
                Reverse(repeats.then_some(revision)),
                Reverse(object.to_string().len()),
            ),
            _ => (usize::from(revision != base), Reverse(None), Reverse(0)),
        }
    };
    all.iter().copied().min_by_key(distance)
}

/// If two documents describe one object, the later one counts.
pub fn by_id<'d>(documents: &'d [Document], namespace: &str) -> BTreeMap<ObjectId, &'d Object> {
    let located =
        |each: &'d Document| Some((manifest::locate(&each.object, namespace)?, &each.object));
    documents.iter().filter_map(located).collect()
}
