//! What the merge finds.

use crate::manifest::scalars;
use crate::values::{PathStep, ValuePath};
use serde_json::Value;

/// One field of a live object, as it is and as it will be. A side that is absent is null.
#[derive(Clone, PartialEq)]
pub struct FieldChange {
    /// With the list positions of the new manifest, or of the old one for a removal.
    pub path: ValuePath,
    pub live_path: ValuePath,
    /// Where the old manifest has the field, if the live value is still that one.
    pub stored_path: Option<ValuePath>,
    pub live: Value,
    pub wanted: Value,
    pub operation: Operation,
    /// Both manifests agree, so it is the live object that has moved.
    pub is_drift: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Set,
    Remove,
    /// A new item of a list.
    Insert,
    /// The same items in another order. The two sides are their names.
    Reorder,
}

impl FieldChange {
    pub fn is_replica_count(&self) -> bool {
        matches!(self.path.steps(), [PathStep::Key(spec), PathStep::Key(field)] if spec == "spec" && field == "replicas")
    }

    /// Whether the manifest leaves the field empty, and something has filled it.
    pub fn empties_placeholder(&self) -> bool {
        // Charts give a `caBundle` a lone line end in base64, where an old server refuses an empty one.
        self.operation == Operation::Set
            && (scalars::is_empty(&self.wanted) || self.wanted == "Cg==")
    }
}
