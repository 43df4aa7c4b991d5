//! What a run notes in the marker.

use crate::helm::records::Record;
use crate::helm::records::marker::{self, Marker, Reached};
use crate::release::applied;
use crate::release::facts::Facts;
use crate::release::ownership::{Claim, judge};
use crate::release::plan::{Deploy, Step};
use crate::release::seen::Seen;
use crate::release::spec::{Spec, Target};

/// The marker as it stands for this release, under a claim.
pub fn claimed(target: &Target, seen: &Seen, claim: &Claim) -> Marker {
    let mut marker = seen.marker.clone().unwrap_or_default();
    marker.name.clone_from(&target.name);
    marker.namespace.clone_from(&target.namespace);
    marker.lease = None;
    declare(&mut marker, target, claim);
    if let Some(record) = seen.record() {
        identify(&mut marker, record);
    }
    marker
}

pub fn declare(marker: &mut Marker, target: &Target, claim: &Claim) {
    marker.declarers = judge(target, Some(marker), &[], claim).after_apply;
    marker.owner = claim.owner_word().or(marker.owner.take());
    marker.change = claim.change.clone().or(marker.change.take());
}

pub fn identify(marker: &mut Marker, record: &Record) {
    marker.chart.clone_from(&record.chart.name);
    marker.first_deployed = marker::nanoseconds(record.first_deployed);
}

/// What must be stored before these steps are taken, in case the run is killed.
pub fn before(
    marker: &mut Marker,
    spec: Option<&Spec>,
    token: Option<&str>,
    seen: &Seen,
    steps: &[Step],
) {
    let revision = steps
        .iter()
        .find_map(Step::new_revision)
        .unwrap_or(seen.revision());
    marker.reached = token.map(|id| Reached {
        change: id.to_owned(),
        revision,
    });
    for step in steps {
        match step {
            Step::Protect(true) => marker.deletion_protection = true,
            Step::Deploy(deploy) => {
                marker.chart.clone_from(&deploy.chart.name);
                marker.untested = spec.is_some_and(|spec| spec.run_tests);
                marker.untidy_since = marker.untidy_since.or(deploy.tidy_since);
                marker.first_deployed = marker.first_deployed.filter(|_| deploy.deployed.is_some());
            }
            _ => {}
        }
    }
}

/// What a step that has succeeded settles.
pub fn after(marker: &mut Marker, step: &Step) {
    match step {
        Step::Protect(wanted) => marker.deletion_protection = *wanted,
        Step::Test(_) => marker.untested = false,
        _ => {}
    }
}

/// Notes the inputs of the deployed revision, if `steps` made it or it had the wanted ones before.
pub fn inputs(marker: &mut Marker, spec: &Spec, before: &Facts, steps: &[Step], seen: &Seen) {
    let deployed = matches!(steps.last(), Some(Step::Deploy(_)));
    let wrote_crds = steps
        .iter()
        .any(|step| matches!(step, Step::WriteCrds { .. }));
    if let Some(record) = seen
        .record()
        .filter(|_| seen.is_deployed() && (deployed || !before.needs_deploy()))
    {
        let mut applied = applied::of(
            spec,
            record,
            before.chart.as_deref(),
            marker.applied.as_ref(),
        );
        applied.crds_upgraded &=
            deployed || wrote_crds || !before.crds.need_work() || before.inputs.crds_upgraded;
        marker.applied = Some(applied);
        identify(marker, record);
    }
}

/// Spares later plans the schemas of the CRDs that were just compared.
pub fn crds_in_sync(marker: &mut Marker, facts: &Facts) {
    if let (Some(applied), Some(deployed)) = (&mut marker.applied, &facts.deployed)
        && applied.record == applied::fingerprint(&deployed.stored.record)
    {
        applied.crds_in_sync.clone_from(&facts.crds_in_sync);
    }
}

/// The marker as it will be if `deploy` succeeds, but for the fingerprint of its record.
pub fn expected(mut marker: Marker, spec: &Spec, deploy: &Deploy) -> Marker {
    let record = Record {
        revision: deploy.revision,
        ..Record::default()
    };
    let mut applied = applied::of(spec, &record, Some(&deploy.chart), None);
    applied.record.clear();
    marker.applied = Some(applied);
    // What follows the deploy could not be noted as done.
    (marker.untidy_since, marker.untested) = (None, false);
    marker
}

/// The marker was written for the release that was to be, and must name the one that is.
pub fn after_failure(marker: &mut Marker, before: &Facts, seen: &Seen) {
    if let Some(reached) = &mut marker.reached {
        reached.revision = reached.revision.min(seen.revision());
    }
    let Some(record) = seen.record() else { return };
    identify(marker, record);
    // A take-over that makes no revision must not let a destroy remove another's release.
    let is_anothers = before
        .chart
        .as_ref()
        .is_some_and(|chart| chart.name != record.chart.name)
        || !before.seen.is_installed();
    if is_anothers && seen.revision() == before.seen.revision() {
        let former = before.seen.marker.clone().unwrap_or_default();
        (marker.owner, marker.declarers) = (former.owner, former.declarers);
    }
}
