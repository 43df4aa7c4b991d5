//! What a plan does to objects: as data for policies, as short lines, and as YAML hunks.

mod edits;
mod effects;
mod hunks;
mod kinds;
mod lines;
mod phrases;
mod redaction;
#[cfg(test)]
mod tests;

pub use effects::{ChangeAction, Diff};
pub use lines::{Counts, Lines};
pub use phrases::{abridged, old_beside_new};
pub use redaction::{Control, Redaction, holds_secret};

use serde::{Deserialize, Serialize};

/// One entry of the result `changes`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Change {
    pub action: ChangeAction,
    pub kind: String,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
    pub release: String,
    pub paths: Vec<String>,
}

impl Diff<'_> {
    /// Deletions first.
    pub fn changes(&self, release: &str, redaction: &Redaction) -> Vec<Change> {
        let change = |entry: redaction::Shown| {
            let mut paths: Vec<_> = entry.edits.iter().map(|edit| edit.summary_path()).collect();
            paths.dedup();
            Change {
                action: entry.effect.action(),
                kind: entry.id.kind,
                namespace: entry.id.namespace.unwrap_or_default(),
                name: entry.id.name,
                release: release.to_owned(),
                paths,
            }
        };
        redaction
            .apply(self, false)
            .into_iter()
            .map(change)
            .collect()
    }

    /// The result `diff`.
    pub fn lines(&self, redaction: &Redaction) -> Lines {
        lines::print(&redaction.apply(self, false))
    }

    /// The whole difference. The first character of a line says what it is, as in a unified diff.
    pub fn hunks(&self, redaction: &Redaction) -> Vec<String> {
        hunks::print(&redaction.apply(self, true))
    }
}
