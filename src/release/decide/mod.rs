//! From what is seen to the one next step. Pure, and shared by plan and apply.

use super::fields::{CrdPolicy, DriftPolicy};
use super::observe::{Elsewhere, Observation, Seen};
use super::spec::{Spec, Target};
use crate::base::error::failure;
use crate::drift::Drift;
use crate::helm::records::{Format, Status};
use crate::helm::release::Mode;
use crate::manifest::object;
use crate::protocol::Action;
use anyhow::Result;
use jiff::Timestamp;

#[cfg(test)]
mod tests;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Nothing,
    /// A pending revision that may still have a Helm behind it.
    Busy,
    Install(Mode),
    Upgrade,
    UpgradeCrds,
    RepairObjects,
    /// Mark a stale pending revision, or a half-done uninstall, as failed.
    Unstick,
    /// Deploy over a failed revision.
    Retry(Mode),
    RewriteRemovedApis,
    /// Remove what only failed installs made.
    Tidy,
    Test,
}

impl Step {
    pub fn action(self) -> Action {
        match self {
            Self::Nothing => Action::None,
            Self::Busy => Action::Unknown,
            Self::Install(_) => Action::Install,
            Self::Upgrade => Action::Upgrade,
            Self::UpgradeCrds | Self::RepairObjects => Action::Repair,
            Self::Unstick | Self::Retry(_) | Self::RewriteRemovedApis | Self::Tidy | Self::Test => {
                Action::Recover
            }
        }
    }
}

/// Asks in a fixed order: whose it is, existence, lock, status, inputs, live objects.
pub fn decide(spec: &Spec, observation: &Observation, now: Timestamp) -> Result<Step> {
    let Observation {
        seen,
        inputs,
        chart,
        ..
    } = observation;
    if let Some(elsewhere) = &seen.elsewhere {
        return Err(elsewhere.refusal());
    }
    let Some(latest) = seen.record() else {
        return Ok(Step::Install(Mode::Install));
    };
    if latest.status == Status::Uninstalled {
        return Ok(Step::Install(Mode::Reinstall));
    }
    let installed = &seen
        .deployed()
        .map_or(latest, |deployed| &deployed.record)
        .chart
        .name;
    if let Some(chart) = chart
        .as_ref()
        .filter(|chart| chart.name != *installed && !spec.adopt)
    {
        return Err(failure(
            format!(
                "a release of this name exists, and is of the chart {installed}, not {}",
                chart.name
            ),
            "choose another name, or set `adopt` to replace its objects with this chart's",
        ));
    }
    let marker = seen.marker.as_ref();
    Ok(match latest.status {
        _ if is_busy(&spec.target, seen, now) => Step::Busy,
        status if status.is_pending() || status == Status::Uninstalling => Step::Unstick,
        _ if !observation.removed.is_empty() => Step::RewriteRemovedApis,
        Status::Deployed if inputs.differ() => Step::Upgrade,
        Status::Deployed if marker.is_some_and(|marker| marker.untidy_since.is_some()) => {
            Step::Tidy
        }
        Status::Deployed if spec.crds == CrdPolicy::Upgrade && crds_are_behind(observation) => {
            Step::UpgradeCrds
        }
        Status::Deployed if !drift_to_repair(spec, observation).is_empty() => Step::RepairObjects,
        Status::Deployed if spec.run_tests && marker.is_some_and(|marker| marker.untested) => {
            Step::Test
        }
        Status::Deployed => Step::Nothing,
        _ => Step::Retry(retry_mode(seen)),
    })
}

/// A CRD that changed after this chart's was applied may be another release's newer one.
fn crds_are_behind(Observation { crds, inputs, .. }: &Observation) -> bool {
    !crds.missing.is_empty() || (crds.need_work() && !inputs.crds_upgraded)
}

/// An upgrade over a failed install would skip the install hooks, and Helm 2 refuses it.
fn retry_mode(seen: &Seen) -> Mode {
    let was_upgrade = |record: &&crate::helm::records::Record| {
        record.format == Format::Helm3 && record.first_deployed != record.last_deployed
    };
    if seen.deployed().is_some()
        || (seen.has_superseded && seen.record().filter(was_upgrade).is_some())
    {
        Mode::Upgrade
    } else {
        Mode::Reinstall
    }
}

/// Seconds since the latest revision was begun.
pub fn age(seen: &Seen, now: Timestamp) -> u64 {
    let begun = seen.latest.as_ref().and_then(|latest| {
        latest
            .record
            .last_deployed
            .or_else(|| object::created(&latest.object))
    });
    begun
        .and_then(|begun| u64::try_from(now.duration_since(begun).as_secs()).ok())
        .unwrap_or(0)
}

pub fn is_busy(target: &Target, seen: &Seen, now: Timestamp) -> bool {
    seen.status().is_some_and(Status::is_pending)
        && age(seen, now) < target.stale_after.as_secs()
        && !is_abandoned(seen, now)
}

/// Whether the latest revision is the work of a tillerman that is gone, and its Helm with it.
pub fn is_abandoned(seen: &Seen, now: Timestamp) -> bool {
    let latest = seen.latest.as_ref();
    latest.is_some_and(|latest| seen.slot.has_abandoned(latest, now))
}

pub fn is_tolerated(observation: &Observation, drift: &Drift) -> bool {
    let marker = observation.seen.marker.as_ref();
    marker.is_some_and(|marker| marker.tolerated.contains(&drift.fingerprint()))
}

pub fn drift_to_repair(spec: &Spec, observation: &Observation) -> Vec<Drift> {
    let repairs = spec.drift == DriftPolicy::Repair;
    let drifts = observation.drifts.iter();
    drifts
        .filter(|drift| repairs && !is_tolerated(observation, drift))
        .cloned()
        .collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Removal {
    /// No record is left, though perhaps a marker.
    Gone,
    /// It stays, for this reason.
    Leave(String),
    /// `keep_on_destroy`: it stays, and is no longer ours.
    Forget,
    Busy,
    Uninstall,
}

pub fn decide_removal(
    target: &Target,
    seen: &Seen,
    owner: Option<&str>,
    now: Timestamp,
) -> Removal {
    let stored_owner = seen
        .marker
        .as_ref()
        .and_then(|marker| marker.owner.as_deref());
    match (&seen.elsewhere, owner) {
        (Some(elsewhere), _) => Removal::Leave(elsewhere.describe().0),
        _ if seen.latest.is_none() => Removal::Gone,
        // Kept history, whose objects went with an earlier destroy.
        _ if !seen.is_installed()
            && seen.marker.is_none()
            && (target.keep_history || owner.is_some()) =>
        {
            Removal::Gone
        }
        _ if seen.record().is_some_and(|record| {
            record.namespace != target.namespace && record.format == Format::Helm2
        }) =>
        {
            Removal::Gone
        }
        (_, Some(_)) if stored_owner.is_none() => Removal::Leave(
            "it has no owner, so it is not the one that was applied from here".into(),
        ),
        (_, Some(_)) if stored_owner != owner => {
            Removal::Leave("another owner has applied it since".into())
        }
        _ if target.keep_on_destroy => Removal::Forget,
        _ if is_busy(target, seen, now) => Removal::Busy,
        _ => Removal::Uninstall,
    }
}

impl Elsewhere {
    /// What is the case, and the remedy.
    pub fn describe(&self) -> (String, String) {
        match self {
            Self::OtherDriver(backend) => (
                format!("its records are kept with the driver {}, where this `driver` would hide them", backend.word()),
                format!("set `driver` to {}", backend.word()),
            ),
            Self::Tiller(namespace) => (
                format!("Tiller in {namespace} still holds it, and it is not migrated"),
                "run `tillerman migrate apply` first; in Terraform, let this module depend on the migrate module".into(),
            ),
            Self::Migrated => ("it has been migrated: Helm 3 holds it now".into(), "point `helm` at Helm 3 or 4".into()),
            Self::OtherNamespace(namespace) => (
                format!("Tiller already has a release of this name in the namespace {namespace}"),
                "Tiller's names are unique across namespaces; choose another, or give that namespace".into(),
            ),
            Self::TillerStorage(backend) => (
                format!("Tiller's storage is {}, so it does not see this release's records", backend.word()),
                "set Tiller's `storage` back".into(),
            ),
        }
    }

    fn refusal(&self) -> anyhow::Error {
        let (cause, remedy) = self.describe();
        failure(cause, remedy)
    }
}
