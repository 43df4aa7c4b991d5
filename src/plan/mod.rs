//! What a plan does to live objects: the effects, how they are printed, and the token that binds
//! an apply to them. Every command that writes uses these.

mod effect;
mod hunks;
mod lines;
mod manifests;
mod phrases;
mod redaction;
#[cfg(test)]
mod tests;
pub mod token;

pub use effect::{Change, ChangeAction, Deletion, Effect, EffectKind, Update};
pub use lines::{Counts, Lines};
pub use manifests::hide_what_differs;
pub use phrases::{abridged, changed_lines, old_beside_new};
pub use redaction::{Decoys, Redaction, holds_secret};

/// Effects, and what may be shown of them.
#[derive(Clone, Copy)]
pub struct Diff<'a> {
    pub effects: &'a [Effect],
    /// Objects in this namespace are named without their namespace.
    pub namespace: &'a str,
    pub redaction: Redaction<'a>,
}

impl Diff<'_> {
    /// Returns the result `changes`, with the deletions first.
    pub fn changes(&self, release: &str) -> Vec<Change> {
        let change = |entry: redaction::RedactedEffect| {
            let mut paths = Vec::from_iter(entry.fields.iter().map(|field| field.summary_path()));
            paths.dedup();
            Change {
                action: entry.kind.action(),
                kind: entry.id.kind,
                namespace: entry.id.namespace.unwrap_or_default(),
                name: entry.id.name,
                release: release.to_owned(),
                paths,
            }
        };
        self.shown(false).into_iter().map(change).collect()
    }

    /// Returns the lines of the result `diff`.
    pub fn lines(&self) -> Lines {
        lines::print(&self.shown(false))
    }

    /// Returns the full diff. As in a unified diff, the first character of a line says what kind of
    /// line it is.
    pub fn hunks(&self) -> Vec<String> {
        hunks::print(&self.shown(true))
    }

    fn shown(&self, with_objects: bool) -> Vec<redaction::RedactedEffect<'_>> {
        self.redaction
            .apply(self.effects, self.namespace, with_objects)
    }
}
