//! What the API server makes of one field of a manifest.

use crate::manifest::Object;
use crate::manifest::cursor::PathCursor;
use crate::manifest::kinds::{self, defaults};
use crate::manifest::scalars::{self, is_empty};
use crate::values::PathStep;
use serde_json::Value;

/// One field of an object, given by its path.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub object: &'a Object,
    pub at: &'a PathCursor,
}

impl<'a> Field<'a> {
    fn key(self) -> &'a str {
        self.at.key(0)
    }

    /// Whether the API server has a built-in type for the field. It stores a CRD's schema as it is
    /// given.
    pub fn is_built_in(self) -> bool {
        let is_schema =
            |step: &PathStep| matches!(step, PathStep::Key(key) if key == "openAPIV3Schema");
        kinds::is_built_in(kinds::group_of(self.object.api_version()))
            && !self.at.steps().iter().any(is_schema)
    }

    /// Whether to skip the child field `key` in a comparison, because the API server or the client
    /// sets it.
    pub fn ignores(self, key: &str, siblings: &Value) -> bool {
        match (self.at.steps().len(), self.at.key(1), self.key(), key) {
            (0, _, _, "apiVersion" | "kind" | "status") => true,
            (1, _, "metadata", _) => !matches!(key, "labels" | "annotations" | "finalizers"),
            (2, "metadata", _, _) => defaults::OVERWRITTEN.contains(&key),
            (_, "volumeClaimTemplates", _, "apiVersion" | "kind" | "status") => true,
            (_, _, "spec", "serviceAccount") => !is_empty(&siblings["serviceAccountName"]),
            (_, _, "spec", "sessionAffinityConfig") => siblings["sessionAffinity"] != "ClientIP",
            _ => false,
        }
    }

    pub fn is_text_map(self) -> bool {
        self.is_built_in() && defaults::TEXT_MAPS.contains(&self.key())
    }

    /// Whether the API server stores this field's text exactly as it was written.
    fn is_plain_text(self) -> bool {
        let (parent, field) = (self.at.key(1), self.key());
        defaults::TEXT_MAPS.contains(&parent) && !field.is_empty()
            || field.is_empty() && matches!(parent, "args" | "command")
            || field == "value" && self.at.key(2) == "env"
    }

    /// Whether the server is known to store an empty value here.
    pub fn keeps_empty(self) -> bool {
        self.is_built_in()
            && (defaults::TEXT_MAPS.contains(&self.at.key(1))
                || defaults::KEPT_WHEN_EMPTY.contains(&self.key()))
    }

    /// Whether the server is known to treat `value` as it treats a field that is left out.
    pub fn is_as_if_absent(self, value: &Value) -> bool {
        if !self.is_built_in() {
            // A CRD itself is a Go type with `omitempty`, so the API server drops its empty fields.
            return value.is_null()
                || self.object.kind() == kinds::CRD
                    && is_empty(value)
                    && !value.is_object()
                    && !value.is_number()
                    && self.key() != "default";
        }
        match value {
            Value::Null => true,
            _ if self.keeps_empty() => false,
            Value::Object(map) if map.is_empty() => {
                self.is_text_map() || defaults::SAME_WHEN_EMPTY.contains(&self.key())
            }
            Value::Array(items) => items.is_empty(),
            _ if is_empty(value) && self.is_filled_by_server(value) => true,
            _ => {
                value == "" && self.key() == "value"
                    || defaults::is_default(self.object, self.at, value)
            }
        }
    }

    /// Whether the API server replaces this empty value with a default.
    pub fn is_filled_by_server(self, empty: &Value) -> bool {
        self.is_built_in()
            && match empty {
                Value::Number(_) => defaults::DEFAULTED_WHEN_ZERO.contains(&self.key()),
                Value::String(_) => !matches!(self.key(), "" | "caBundle") && !self.is_plain_text(),
                _ => false,
            }
    }

    /// Whether the server could have stored the scalar `wanted` as `live`.
    pub fn is_stored_as(self, wanted: &Value, live: &Value) -> bool {
        let (parent, field) = (self.at.key(1), self.key());
        let is_base64 = parent == "data" && self.object.kind() == "Secret"
            || parent == "binaryData"
            || field == "caBundle";
        match (wanted.as_str(), live.as_str()) {
            (Some(wanted), Some(live)) if is_base64 => scalars::same_base64(wanted, live),
            (Some(_), Some(_)) if self.is_plain_text() => false,
            // A PersistentVolumeClaim cannot shrink, so a larger live size counts as a match.
            _ if (parent, field) == ("requests", "storage")
                && self.object.kind() == kinds::CLAIM
                && scalars::is_larger(live, wanted) =>
            {
                true
            }
            _ => scalars::same_meaning(wanted, live, parent, field),
        }
    }
}
