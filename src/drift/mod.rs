//! Live drift: where a release's objects differ from its stored manifest, and the way back.

mod check;
mod ignore;
mod managers;
mod repair;
mod restore;
#[cfg(test)]
mod tests;

pub use check::check;
pub use ignore::Ignore;
pub use repair::{Style, repair};

use crate::base::text;
use crate::manifest::Document;
use crate::manifest::changes::PATHS_SHOWN;
use crate::manifest::ownership::{RELEASE_NAME, RELEASE_NAMESPACE};
use crate::values::ValuePath;

/// A deployed release.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub release: &'a str,
    pub namespace: &'a str,
    /// Its stored manifest.
    pub documents: &'a [Document],
    pub ignore: &'a [Ignore],
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub drifts: Vec<Drift>,
    pub warnings: Vec<String>,
}

/// One object that was edited or deleted.
#[derive(Clone, Debug)]
pub struct Drift {
    /// Its position in the subject's documents.
    document: usize,
    label: String,
    /// Empty if the object was deleted.
    paths: Vec<ValuePath>,
    fingerprint: String,
}

impl Drift {
    #[cfg(test)]
    pub fn deleted(label: &str) -> Self {
        Self {
            document: 0,
            label: label.into(),
            paths: Vec::new(),
            fingerprint: label.into(),
        }
    }

    /// Like `ConfigMap web`.
    pub fn object(&self) -> &str {
        &self.label
    }

    /// Names the object and its fields, and never a value.
    pub fn line(&self) -> String {
        let label = &self.label;
        match self.paths.as_slice() {
            [] => format!("+ {label}: deleted"),
            paths => format!("~ {label}: {}", text::some_of(paths, PATHS_SHOWN)),
        }
    }

    /// The same while the same drift persists. It is a digest of values, so keep it as a secret.
    pub fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }
}
