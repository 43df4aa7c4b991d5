//! The objects that a release's revisions list, their live state, and the other objects that affect
//! them.

use crate::helm::records::store::StoredRecord;
use crate::kube::live::Live;
use crate::manifest::crd_metadata::{self, Generations};
use crate::manifest::merge;
use crate::manifest::removed_apis::Removed;
use crate::manifest::{self, Document, Object, ObjectId};
use crate::ownership::marker::Marker;
use crate::ownership::stack_lists::StoredStack;
use crate::values::ValuePath;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Inventory {
    pub deployed: Option<Revision>,
    /// The other revisions that may have objects in the cluster, oldest first.
    pub others: Vec<Revision>,
    /// The objects that a deploy or an uninstall may change or delete.
    pub entries: Vec<ManifestEntry>,
    pub live: LiveObjects,
    pub related: RelatedObjects,
}

/// Objects outside the release that affect what happens to its own.
#[derive(Clone, Default)]
pub struct RelatedObjects {
    /// These are the autoscalers of each namespace in which a replica count differs, or `None`
    /// where they may not be listed.
    pub autoscalers: BTreeMap<String, Option<Vec<Object>>>,
    /// These are the PersistentVolumeClaims in the namespace of each StatefulSet whose retention
    /// policy deletes claims.
    pub claims: Vec<Object>,
    /// This is what each Namespace and CRD that may be deleted contains, by its UID.
    pub contents: BTreeMap<String, ContainedObjects>,
    /// The markers of the other releases that have an object of the wanted manifest, by `NAMESPACE/NAME`.
    pub other_owners: BTreeMap<String, Marker>,
    /// The fields that `tillerman patch` has removed, each with the UID of its object.
    pub removed_by_patches: BTreeSet<(String, ValuePath)>,
    /// The stacks that may list the release.
    pub stacks: Arc<[StoredStack]>,
    /// The CRDs that came from the chart's `crds/`, and that an uninstall leaves.
    pub crds: Vec<Object>,
}

/// What would be deleted along with a Namespace or a CRD.
#[derive(Clone, Default)]
pub struct ContainedObjects {
    /// These are the releases with an object or a record inside, as `NAMESPACE/NAME`.
    pub releases: BTreeSet<String>,
    pub stacks: Vec<StoredStack>,
    /// This is one of the objects inside that have `helm.sh/resource-policy: keep`.
    pub kept: Option<ObjectId>,
    /// This is one of the kinds that the user may not list there.
    pub unlisted: Option<String>,
}

impl Inventory {
    pub fn revisions(&self) -> impl Iterator<Item = &Revision> {
        self.deployed.iter().chain(&self.others)
    }

    pub fn revision(&self, number: u32) -> Option<&Revision> {
        self.revisions()
            .find(|revision| revision.number() == number)
    }

    pub fn latest(&self) -> Option<&Revision> {
        self.revisions().max_by_key(|revision| revision.number())
    }

    /// Returns the generations of the deployed CRDs, or nothing if any of them differs from its
    /// manifest.
    pub fn crds_in_sync(&self) -> Generations {
        let crds = self
            .deployed_documents()
            .iter()
            .map(|each| &each.object)
            .filter(|object| crd_metadata::is_crd(object));
        let generation = |crd| {
            let live = self
                .live
                .found(crd)
                .filter(|live| merge::drift(crd, live).is_empty())?;
            Some((live.uid()?.to_owned(), live.generation()?))
        };
        crds.map(generation)
            .collect::<Option<_>>()
            .unwrap_or_default()
    }

    pub fn deployed_documents(&self) -> &[Document] {
        self.deployed
            .as_ref()
            .map_or(&[], |deployed| &deployed.documents)
    }
}

/// A record with its manifest parsed, after any adjustment is undone and removed APIs are replaced.
#[derive(Clone)]
pub struct Revision {
    pub stored: Arc<StoredRecord>,
    pub manifest: Arc<str>,
    pub hook_manifests: Vec<String>,
    pub documents: Arc<[Document]>,
    pub hooks: Arc<[Document]>,
    pub removed: Vec<Removed>,
}

impl Revision {
    pub fn number(&self) -> u32 {
        self.stored.record.revision
    }
}

/// One object as one revision's manifest has it.
#[derive(Clone)]
pub struct ManifestEntry {
    pub stored: Arc<StoredRecord>,
    /// The document has an API version that the cluster serves, if there is one.
    pub document: Document,
    pub live: Live,
}

impl ManifestEntry {
    pub fn revision(&self) -> u32 {
        self.stored.record.revision
    }
}

/// The live objects that have been read, each in the API version that a manifest names.
#[derive(Clone, Default)]
pub struct LiveObjects {
    /// This is the default for an object that names no namespace.
    namespace: String,
    read: HashMap<(String, ObjectId), Live>,
}

impl LiveObjects {
    pub fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            read: HashMap::new(),
        }
    }

    fn key(&self, object: &Object) -> Option<(String, ObjectId)> {
        Some((
            object.api_version().to_owned(),
            manifest::locate(object, &self.namespace)?,
        ))
    }

    pub fn insert(&mut self, object: &Object, live: Live) {
        self.read.extend(self.key(object).map(|key| (key, live)));
    }

    /// Returns `None` if the object has not been read, or has no name.
    pub fn of(&self, object: &Object) -> Option<&Live> {
        self.read.get(&self.key(object)?)
    }

    pub fn found(&self, object: &Object) -> Option<&Object> {
        self.of(object)?.found()
    }
}

/// The objects that a manifest holds.
#[derive(Clone, Default)]
pub struct ObjectSet(BTreeSet<ObjectId>);

impl ObjectSet {
    /// Each object is added both with and without a namespace, since a manifest does not say which
    /// kinds are cluster-scoped.
    pub fn of(documents: &[Document], namespace: &str) -> Self {
        let ids = documents
            .iter()
            .filter_map(|each| manifest::locate(&each.object, namespace));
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

    pub fn has(&self, id: &ObjectId) -> bool {
        self.0.contains(id)
    }

    pub fn has_object(&self, object: &Object, namespace: &str) -> bool {
        let id = match object.uid() {
            Some(_) => ObjectId::of(object),
            None => manifest::locate(object, namespace),
        };
        id.is_some_and(|id| self.has(&id))
    }

    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.0.iter()
    }
}
