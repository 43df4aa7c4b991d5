//! Works out which of the wanted and the stored values are secret, and so what a plan may show.
//! Nothing here does any I/O.

use super::applied;
use super::inventory::Revision;
use super::spec::Spec;
use super::state::{Observation, State};
use crate::chart;
use crate::manifest::Document;
use crate::plan::{Decoys, Redaction, holds_secret};
use crate::values::sensitive::{self, Pointers};
use crate::values::{Map, ValuePath};
use serde_json::Value;

#[derive(Default)]
pub struct Secrecy {
    pub wanted: Pointers,
    /// These stored values are secret, were secret, or may have been.
    pub stored: Pointers,
    /// `show_values` is on.
    pub shows_text: bool,
    /// These are the manifests rendered with decoys, or `None` if that was not done or failed.
    pub new_decoys: Option<Vec<Document>>,
    pub old_decoys: Option<Vec<Document>>,
    /// The old render had other subcharts than the stored revision.
    pub old_decoys_are_inexact: bool,
    /// It is not known which stored values were secret, so any that changes is hidden.
    stored_in_doubt: bool,
    /// A failed revision had secrets that the request no longer has, and may have left them in any field.
    failed_with_secrets: bool,
    has_flags: bool,
}

/// The revision that the old side of a plan comes from.
pub fn old_revision(seen: &Observation) -> Option<&Revision> {
    let inventory = seen.state.inventory()?;
    inventory.deployed.as_ref().or_else(|| inventory.latest())
}

impl Secrecy {
    /// `spec` is `None` for an uninstall.
    pub fn of(spec: Option<&Spec>, seen: &Observation, shows_text: bool) -> Self {
        let wanted = spec.map(Spec::secret_pointers).unwrap_or_default();
        let wanted_values = spec.map(|spec| &spec.expected_values);
        let has_flag = |values: &Map, secrets: &Pointers| {
            !sensitive::pointers(values, &|at, leaf| {
                leaf.is_boolean() && secrets.contains(at)
            })
            .is_empty()
        };
        let marker = seen.history.marker.as_ref();
        let others = seen
            .state
            .inventory()
            .map_or(&[][..], |inventory| &inventory.others);
        let attempted = marker.and_then(|marker| marker.attempted.as_ref());
        let attempted = attempted.filter(|attempted| {
            others
                .last()
                .is_some_and(|last| last.number() == attempted.revision)
        });
        let mut secrecy = Self {
            has_flags: wanted_values.is_some_and(|values| has_flag(values, &wanted)),
            stored_in_doubt: !others.is_empty()
                && !attempted
                    .is_some_and(|attempted| others.len() == 1 && attempted.places.is_empty()),
            failed_with_secrets: attempted
                .is_some_and(|attempted| !attempted.places.is_subset(&wanted)),
            shows_text,
            wanted,
            ..Self::default()
        };
        let Some(Revision { stored, .. }) = old_revision(seen) else {
            return secrecy;
        };
        let record = &stored.record;
        let noted =
            applied::secret_pointers(marker.and_then(|marker| marker.applied.as_ref()), stored);
        let still_wanted = wanted_values.map(|values| sensitive::pointers(values, &|_, _| true));
        let has_left = |at: &str| {
            still_wanted
                .as_ref()
                .is_some_and(|wanted| !wanted.contains(at))
        };
        secrecy.stored = sensitive::pointers(&record.values, &|at, leaf| {
            secrecy.wanted.contains(at)
                || holds_secret(leaf)
                || noted.map_or_else(|| has_left(at), |noted| noted.contains(at))
        });
        let additions = chart::stored_additions(&record.chart).unwrap_or_default();
        let is_same = spec.is_some_and(|spec| spec.inputs.additions == additions);
        secrecy.stored.extend(additions.pointers(&|at, leaf| {
            holds_secret(leaf) || noted.map_or(!is_same, |noted| noted.contains(at))
        }));
        let values_change =
            matches!(&seen.state, State::OutOfSync(state) if !state.inputs.values.is_empty());
        secrecy.stored_in_doubt |= noted.is_none() && (spec.is_none() || values_change);
        // Only booleans that the marker notes as sensitive count here. One that someone once set by
        // hand is no reason to hide all booleans.
        secrecy.has_flags |= noted.is_some_and(|noted| has_flag(&record.values, noted));
        secrecy
    }

    pub fn redaction<'a>(&'a self, seen: &'a Observation) -> Redaction<'a> {
        let decoys = |secrets: &Pointers, rendered: &'a Option<Vec<Document>>| match rendered {
            _ if secrets.is_empty() && !self.shows_text => Decoys::NotNeeded,
            Some(documents) => Decoys::Rendered(documents),
            None => Decoys::Missing,
        };
        let old = match self.failed_with_secrets {
            true => Decoys::Missing,
            false => decoys(&self.stored, &self.old_decoys),
        };
        let is_inexact = self.old_decoys.is_none() || self.old_decoys_are_inexact;
        let before = old_revision(seen).map(|revision| &*revision.documents);
        let after = seen.state.manifest().map(|manifest| &*manifest.documents);
        Redaction {
            show_values: self.shows_text,
            old,
            // Without a new revision, everything that is written comes from the stored manifest.
            new: if matches!(seen.state, State::OutOfSync(_)) {
                decoys(&self.wanted, &self.new_decoys)
            } else {
                old
            },
            new_vouches_for_old: is_inexact
                && !self.failed_with_secrets
                && self.stored.is_subset(&self.wanted),
            hides_old_text: self.stored_in_doubt,
            hides_flags: self.has_flags,
            manifests: [before, after].map(Option::unwrap_or_default),
        }
    }

    pub fn hides_wanted(&self, path: &ValuePath, value: &Value) -> bool {
        sensitive::touches(&self.wanted, path) || holds_secret(value)
    }

    pub fn hides_stored(&self, path: &ValuePath) -> bool {
        self.stored_in_doubt
            || [&self.stored, &self.wanted]
                .iter()
                .any(|secrets| sensitive::touches(secrets, path))
    }
}
