//! The identity of a Kubernetes object.

use std::fmt;

/// Identifies an object, regardless of its API version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    /// The group is empty for the core API. A kind of `extensions` has the group that it later
    /// moved to.
    pub group: String,
    pub kind: String,
    /// The namespace is `None` if the object states none.
    pub namespace: Option<String>,
    pub name: String,
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}
