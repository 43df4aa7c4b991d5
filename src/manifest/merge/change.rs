//! The field changes that the merge finds.

use crate::manifest::kinds::lists;
use crate::manifest::{Object, scalars};
use crate::values::{PathStep, ValuePath};
use serde_json::Value;

/// One field of a live object, as it is and as it will be. A side that is absent is null.
#[derive(Clone, PartialEq)]
pub struct FieldChange {
    /// The path has the list indexes of the new manifest, or of the old one for a removal.
    pub path: ValuePath,
    pub live_path: ValuePath,
    /// This is the field's path in the old manifest, if the live object still has that manifest's
    /// value.
    pub stored_path: Option<ValuePath>,
    pub live: Value,
    pub wanted: Value,
    pub operation: Operation,
    /// The two manifests agree on the field, so someone has changed the live object.
    pub is_drift: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Set,
    Remove,
    /// A list gets a new item.
    Insert,
    /// A list keeps its items and changes their order. `live` and `wanted` are then lists of the
    /// items' names.
    Reorder,
}

impl FieldChange {
    pub fn is_replica_count(&self) -> bool {
        matches!(self.path.steps(), [PathStep::Key(spec), PathStep::Key(field)] if spec == "spec" && field == "replicas")
    }

    /// Whether the field is the key by which a patch finds an item in one of the object's lists.
    pub fn is_merge_key(&self, object: &Object) -> bool {
        let [list @ .., PathStep::Index(_), PathStep::Key(field)] = self.path.steps() else {
            return false;
        };
        let key = lists::patch_key(object, &list.to_vec().into());
        key.is_some_and(|key| key.contains(&field.as_str()))
    }

    /// Whether the manifest leaves the field empty, and something has filled it.
    pub fn empties_placeholder(&self) -> bool {
        // Charts use `Cg==`, a newline in base64, as the placeholder for a `caBundle`, because old
        // API servers refuse an empty one.
        self.operation == Operation::Set
            && (scalars::is_empty(&self.wanted) || self.wanted == "Cg==")
    }
}
