//! Collects what a plan does to each object.

use super::edits::{self, Edit};
use super::kinds;
use crate::manifest::Object;
use crate::manifest::{Document, ObjectId, locate};
use crate::values::ValuePath;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeAction {
    Delete,
    Keep,
    Hook,
    Create,
    Update,
}

/// The objects that one release's plan touches.
#[derive(Clone, Default)]
pub struct Diff<'a> {
    /// Where an object is that names no namespace.
    pub(super) namespace: &'a str,
    pub(super) entries: Vec<Entry<'a>>,
}

#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub id: ObjectId,
    pub object: &'a Object,
    pub effect: Effect<'a>,
}

#[derive(Clone)]
pub(super) enum Effect<'a> {
    Delete,
    Keep {
        why: String,
    },
    Hook {
        event: String,
    },
    Create,
    /// It was deleted outside Helm.
    Restore,
    Update {
        before: &'a Object,
        edits: Vec<Edit<'a>>,
    },
    /// It was edited outside Helm. The old side of an edit is the live one.
    Repair {
        edits: Vec<Edit<'a>>,
    },
}

impl<'a> Diff<'a> {
    pub fn new(namespace: &'a str) -> Self {
        Self {
            namespace,
            entries: Vec::new(),
        }
    }

    /// Creations, updates, and the deletion of all that only `old` has.
    pub fn between(old: &'a [Document], new: &'a [Document], namespace: &'a str) -> Self {
        let mut diff = Self::new(namespace);
        for dropped in diff.write(old, new) {
            diff.delete(dropped);
        }
        diff
    }

    /// Adds creations and updates. Returns what only `old` has, which may be deleted or kept.
    pub fn write(&mut self, old: &'a [Document], new: &'a [Document]) -> Vec<&'a Object> {
        let mut before = by_identity(old, self.namespace);
        for (id, object) in by_identity(new, self.namespace) {
            match before.remove(&id) {
                Some(old) => self.update(old, object),
                None => self.create(object),
            }
        }
        before.into_values().collect()
    }

    pub fn create(&mut self, object: &'a Object) {
        self.add(object, Effect::Create);
    }

    /// Adds nothing if the two mean the same.
    pub fn update(&mut self, old: &'a Object, new: &'a Object) {
        let edits = edits::between(old, new);
        if !edits.is_empty() {
            self.add(new, Effect::Update { before: old, edits });
        }
    }

    /// An update whose fields are not known.
    pub fn overwrite(&mut self, object: &'a Object) {
        self.add(
            object,
            Effect::Update {
                before: object,
                edits: Vec::new(),
            },
        );
    }

    pub fn delete(&mut self, object: &'a Object) {
        self.add(object, Effect::Delete);
    }

    /// It leaves the release and stays in the cluster.
    pub fn keep(&mut self, object: &'a Object, why: impl Into<String>) {
        self.add(object, Effect::Keep { why: why.into() });
    }

    /// `event` is like `pre-upgrade`.
    pub fn run_hook(&mut self, object: &'a Object, event: impl Into<String>) {
        let event = event.into();
        self.add(object, Effect::Hook { event });
    }

    /// `fields` has each drifted path with its stored and its live value, which is null if absent.
    /// Without any, the object was deleted.
    pub fn repair(
        &mut self,
        stored: &'a Object,
        fields: impl IntoIterator<Item = (&'a ValuePath, &'a Value, &'a Value)>,
    ) {
        let edit = |(path, stored, live): (&ValuePath, _, _)| Edit::at(path.clone(), live, stored);
        let edits: Vec<_> = fields.into_iter().map(edit).collect();
        match edits.is_empty() {
            true => self.add(stored, Effect::Restore),
            false => self.add(stored, Effect::Repair { edits }),
        }
    }

    fn add(&mut self, object: &'a Object, effect: Effect<'a>) {
        if let Some(id) = identity(object, self.namespace) {
            self.entries.push(Entry { id, object, effect });
        }
    }

    pub fn actions(&self) -> BTreeMap<ObjectId, ChangeAction> {
        self.entries
            .iter()
            .map(|entry| (entry.id.clone(), entry.effect.action()))
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

impl Effect<'_> {
    pub fn edits(&self) -> &[Edit<'_>] {
        match self {
            Self::Update { edits, .. } | Self::Repair { edits } => edits,
            _ => &[],
        }
    }

    pub fn action(&self) -> ChangeAction {
        match self {
            Self::Delete => ChangeAction::Delete,
            Self::Keep { .. } => ChangeAction::Keep,
            Self::Hook { .. } => ChangeAction::Hook,
            Self::Create | Self::Restore => ChangeAction::Create,
            Self::Update { .. } | Self::Repair { .. } => ChangeAction::Update,
        }
    }
}

/// Of two documents for one object, the later wins.
pub(super) fn by_identity<'a>(
    documents: &'a [Document],
    namespace: &str,
) -> BTreeMap<ObjectId, &'a Object> {
    let objects = documents.iter().map(|document| &document.object);
    objects
        .filter_map(|object| Some((identity(object, namespace)?, object)))
        .collect()
}

/// A hook may have only the start of a name.
fn identity(object: &Object, namespace: &str) -> Option<ObjectId> {
    let mut id = locate(object, namespace).or_else(|| {
        let start = object.generate_name()?;
        let metadata = serde_json::json!({"name": format!("{start}*"), "namespace": object.namespace()});
        let named = serde_json::json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata});
        locate(&named.into(), namespace)
    })?;
    if kinds::is_cluster_scoped(&id) {
        id.namespace = None;
    }
    Some(id)
}
