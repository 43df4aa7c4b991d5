//! Drift as data.

use super::ignore::Ignore;
use crate::base::text;
use crate::manifest::Document;
use crate::manifest::outline::Generations;
use crate::values::ValuePath;
use jiff::Timestamp;
use serde_json::Value;

/// A deployed release.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub release: &'a str,
    pub namespace: &'a str,
    /// Its stored manifest.
    pub documents: &'a [Document],
    pub ignore: &'a [Ignore],
}

#[derive(Clone, Default)]
pub struct Report {
    pub drifts: Vec<Drift>,
    pub warnings: Vec<String>,
    /// Empty unless no CRD differs, even where that is ignored. Of an outline, this says nothing of the `spec`.
    pub crds_in_sync: Generations,
}

/// One object that was edited or deleted.
#[derive(Clone, Default)]
pub struct Drift {
    /// Its position in the subject's documents.
    pub document: usize,
    /// Like `ConfigMap web`.
    pub label: String,
    /// Empty if the object was deleted.
    pub fields: Vec<Field>,
    /// Of all its fields together, as markers of format 1 hold it.
    pub fingerprint: String,
}

#[derive(Clone)]
pub struct Field {
    pub path: ValuePath,
    pub stored: Value,
    /// Null if it is absent.
    pub live: Value,
    /// The same while the same drift persists. It is a digest of values, so keep it as a secret.
    pub fingerprint: String,
    pub writer: Writer,
}

/// Who last wrote a field, by the object's `managedFields`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// It was not looked up, or the server does not keep track.
    Unknown,
    /// Helm, or nobody.
    Helm,
    Other(Timestamp),
}

impl Drift {
    pub fn is_deletion(&self) -> bool {
        self.fields.is_empty()
    }

    /// The part with the `wanted` fields, if there is one. A deletion has no such part.
    pub fn part(&self, wanted: impl Fn(&Field) -> bool) -> Option<Self> {
        let fields = Vec::from_iter(self.fields.iter().filter(|field| wanted(field)).cloned());
        (!fields.is_empty()).then(|| Self {
            fields,
            label: self.label.clone(),
            fingerprint: self.fingerprint.clone(),
            ..*self
        })
    }

    /// Names the object and its fields, and never a value.
    pub fn line(&self) -> String {
        match self.fields.as_slice() {
            [] => format!("+ {}: deleted", self.label),
            fields => format!(
                "~ {}: {}",
                self.label,
                paths(fields.iter().map(|field| &field.path))
            ),
        }
    }
}

pub(super) fn paths<'a>(paths: impl IntoIterator<Item = &'a ValuePath>) -> String {
    text::some_of(paths, 8)
}
