//! Which values are secret, now and in the stored revision, and what a diff may therefore show. Pure.

use super::applied;
use super::facts::{Documents, Facts, Revision};
use super::spec::Spec;
use crate::manifest::Document;
use crate::manifest::diff::{Control, Redaction, holds_secret};
use crate::values::sensitive::{self, Places};
use crate::values::{Map, ValuePath};
use serde_json::Value;

#[derive(Default)]
pub struct Secrecy {
    pub wanted: Places,
    /// Those of the stored values that are secret, or were, or may have been.
    pub stored: Places,
    /// Any stored value that changes may have been secret, and so may what failed revisions left.
    pub stored_in_doubt: bool,
    has_flags: bool,
    /// Free text is shown, and the chart can read Secrets from the cluster. Controls then go without it.
    pub looks_up: bool,
    /// The manifests, rendered with decoys for those values. `None` if that was not needed or failed.
    pub new_control: Option<Documents>,
    pub old_control: Option<Documents>,
    /// The old control has other subcharts than the stored revision had.
    pub old_control_is_inexact: bool,
}

/// The revision that a diff's old side comes from.
pub fn old_revision(facts: &Facts) -> Option<&Revision> {
    facts.deployed.as_ref().or_else(|| facts.latest())
}

impl Secrecy {
    /// Without a spec, for an uninstall.
    pub fn of(spec: Option<&Spec>, facts: &Facts) -> Self {
        let wanted = spec.map(Spec::secret_places).unwrap_or_default();
        let wanted_values = spec.map(|spec| &spec.expected_values);
        let has_flag = |values: &Map, places: &Places| {
            !sensitive::places(values, &|at, leaf| leaf.is_boolean() && places.contains(at))
                .is_empty()
        };
        let mut secrecy = Self {
            has_flags: wanted_values.is_some_and(|values| has_flag(values, &wanted)),
            stored_in_doubt: !facts.others.is_empty() || !facts.hook_objects.is_empty(),
            wanted,
            ..Self::default()
        };
        let Some(record) = old_revision(facts).map(|revision| &revision.stored.record) else {
            return secrecy;
        };
        let marker = facts.seen.marker.as_ref();
        let noted =
            applied::secret_places(marker.and_then(|marker| marker.applied.as_ref()), record);
        let still_wanted = wanted_values.map(|values| sensitive::places(values, &|_, _| true));
        let has_left = |at: &str| {
            still_wanted
                .as_ref()
                .is_some_and(|places| !places.contains(at))
        };
        secrecy.stored = sensitive::places(&record.values, &|at, leaf| {
            secrecy.wanted.contains(at)
                || holds_secret(leaf)
                || noted.map_or_else(|| has_left(at), |noted| noted.contains(at))
        });
        secrecy.stored_in_doubt |=
            noted.is_none() && (spec.is_none() || !facts.inputs.values.is_empty());
        // A plain flag that someone once set by hand is no reason to hide all flags.
        secrecy.has_flags |= noted.is_some_and(|noted| has_flag(&record.values, noted));
        secrecy
    }

    pub fn redaction<'a>(
        &'a self,
        show_values: bool,
        manifests: [&'a [Document]; 2],
    ) -> Redaction<'a> {
        let control = |places: &Places, rendered: &'a Option<Documents>| match rendered {
            _ if places.is_empty() && !self.looks_up => Control::NotNeeded,
            Some(documents) => Control::Rendered(documents),
            None => Control::Missing,
        };
        let is_inexact = self.old_control.is_none() || self.old_control_is_inexact;
        Redaction {
            show_values,
            old: control(&self.stored, &self.old_control),
            new: control(&self.wanted, &self.new_control),
            new_vouches_for_old: is_inexact && self.stored.is_subset(&self.wanted),
            hides_old_text: self.stored_in_doubt,
            hides_flags: self.has_flags,
            manifests,
        }
    }

    pub fn hides_wanted(&self, path: &ValuePath, value: &Value) -> bool {
        sensitive::touches(&self.wanted, path) || holds_secret(value)
    }

    pub fn hides_stored(&self, path: &ValuePath) -> bool {
        self.stored_in_doubt
            || [&self.stored, &self.wanted]
                .iter()
                .any(|places| sensitive::touches(places, path))
    }
}
