//! What a decision is given besides the facts.

use crate::release::facts::Facts;
use crate::release::resources::Holdings;
use crate::release::spec::Target;
use crate::values::ValuePath;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub target: &'a Target,
    pub facts: &'a Facts,
    pub neighbours: &'a Neighbours,
}

impl Case<'_> {
    pub fn is_protected(&self) -> bool {
        self.facts
            .seen
            .marker
            .as_ref()
            .is_some_and(|marker| marker.deletion_protection)
    }

    /// The other members that stay in the stack.
    pub fn others(&self) -> impl Iterator<Item = (&String, &Neighbour)> {
        let own = self.target.id();
        self.neighbours
            .staying
            .iter()
            .filter(move |(id, _)| **id != own)
    }
}

/// The releases of the same run, by `NAMESPACE/NAME`.
#[derive(Default)]
pub struct Neighbours {
    pub staying: BTreeMap<String, Neighbour>,
    pub leaving: BTreeSet<String>,
    /// The namespace of the stack's list, if members stay.
    pub home: Option<String>,
}

#[derive(Default)]
pub struct Neighbour {
    /// What its new manifest holds. `None` if that is not known.
    pub holds: Option<Holdings>,
    /// What its deployed manifest holds.
    pub held: Holdings,
    pub takes_ownership: bool,
}

/// What this apply has done so far.
#[derive(Default)]
pub struct Progress {
    pub has_begun: bool,
    pub has_deployed: bool,
    pub has_tidied: bool,
    /// It found no installed release, so that a failed install is all of its own making.
    pub found_none: bool,
    pub found_history: bool,
    pub client_side: bool,
    pub skips_crd_hooks: bool,
    pub has_rewritten_lists: bool,
    /// Each object's label, and the field.
    pub repaired: BTreeSet<(String, ValuePath)>,
    pub awaits_readiness: bool,
}
