//! A Kubernetes object, from a manifest or from the API server.

use crate::values;
use crate::values::PathStep;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// The metadata has typed accessors, and the rest is JSON. Clones share the JSON until one is changed.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Object(Arc<Value>);

impl Object {
    pub fn api_version(&self) -> &str {
        self["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn kind(&self) -> &str {
        self["kind"].as_str().unwrap_or_default()
    }

    /// The name is empty if the object has only a `generateName`.
    pub fn name(&self) -> &str {
        self.metadata_text("name").unwrap_or_default()
    }

    pub fn generate_name(&self) -> Option<&str> {
        self.metadata_text("generateName")
    }

    /// The namespace that the object itself states.
    pub fn namespace(&self) -> Option<&str> {
        self.metadata_text("namespace")
    }

    pub fn namespace_or<'a>(&'a self, default: &'a str) -> &'a str {
        self.namespace().unwrap_or(default)
    }

    /// Only a live object has a UID.
    pub fn uid(&self) -> Option<&str> {
        self.metadata_text("uid")
    }

    /// Only a live object has a resource version.
    pub fn resource_version(&self) -> Option<&str> {
        self.metadata_text("resourceVersion")
    }

    pub fn generation(&self) -> Option<u64> {
        self["metadata"]["generation"].as_u64()
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.metadata_text("creationTimestamp")?.parse().ok()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        let all = items(self, "/metadata/finalizers").iter();
        all.filter_map(Value::as_str)
    }

    /// Whether the object has been deleted, and waits for its finalizers.
    pub fn is_terminating(&self) -> bool {
        self.metadata_text("deletionTimestamp").is_some()
    }

    /// Adds to the object's `metadata`, as a merge patch does.
    pub fn merge_metadata(&mut self, metadata: Value) {
        if let Some(fields) = self.as_object_mut() {
            values::merge(
                fields,
                values::Map::from_iter([("metadata".to_owned(), metadata)]),
            );
        }
    }

    /// Returns the part of the object that someone can edit. That leaves out the status, and the
    /// metadata that changes with every status update.
    pub fn without_status(&self) -> Value {
        let mut fields = self.as_object().cloned().unwrap_or_default();
        // The items of a list response have no `apiVersion` and `kind`, so these must not count as
        // a difference.
        fields.retain(|key, _| !["apiVersion", "kind", "status"].contains(&key.as_str()));
        if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
            metadata.retain(|key, _| !["managedFields", "resourceVersion"].contains(&key.as_str()));
        }
        fields.into()
    }

    pub fn into_json(self) -> Value {
        Arc::unwrap_or_clone(self.0)
    }

    fn metadata_text(&self, field: &str) -> Option<&str> {
        self["metadata"][field]
            .as_str()
            .filter(|text| !text.is_empty())
    }
}

impl From<Value> for Object {
    fn from(json: Value) -> Self {
        Self(Arc::new(json))
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl DerefMut for Object {
    fn deref_mut(&mut self) -> &mut Value {
        Arc::make_mut(&mut self.0)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

// The object may be a Secret, so only its name is printed.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

/// Returns the string at a JSON pointer, or an empty string if there is none.
pub fn text<'a>(json: &'a Value, pointer: &str) -> &'a str {
    json.pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

/// Returns the list at a JSON pointer, or an empty list if there is none.
pub fn items<'a>(json: &'a Value, pointer: &str) -> &'a [Value] {
    json.pointer(pointer)
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

/// The value at `path`, if the object has one.
pub fn at<'v>(object: &'v Value, path: &[PathStep]) -> Option<&'v Value> {
    path.iter().try_fold(object, |value, step| match step {
        PathStep::Key(key) => value.get(key),
        PathStep::Index(index) => value.get(index),
    })
}
