//! Works out what a run notes in the marker. Nothing here does any I/O.

use super::applied;
use super::goal::Goal;
use super::history::History;
use super::journal::Journal;
use super::plan::{Deploy, Step, WritePurpose};
use super::spec::{Spec, Target};
use super::state::{Observation, State};
use crate::helm::records::Record;
use crate::ownership::marker::{self, ApplyProgress, Marker, Sensitive};
use crate::ownership::{self, Requester};

/// Returns the marker with which a run takes the lease. It lacks the new token, which is stored
/// only once the apply has succeeded.
pub fn at_start(goal: Goal, history: &History) -> Marker {
    let requester = match goal.spec {
        Some(_) => Requester {
            change: None,
            ..goal.requester.clone()
        },
        None => Requester::default(),
    };
    declared(goal.target, history, &requester)
}

/// Returns the marker that an apply with nothing to do must still store, as when its declarer or
/// token is new.
pub fn settled(goal: Goal, spec: &Spec, seen: &Observation, postpones: bool) -> Option<Marker> {
    let (history, requester) = (&seen.history, goal.requester);
    let mut marker = declared(goal.target, history, requester);
    if let Some(stored) = history.latest.as_ref().filter(|_| !postpones) {
        marker.applied = Some(applied::of(spec, stored, seen, marker.applied.as_ref()));
        objects(&mut marker, seen, None);
    }
    let is_worth_keeping =
        history.marker.is_some() || !requester.is_anonymous() || requester.change.is_some();
    let is_stored = history
        .marker
        .as_ref()
        .is_some_and(|stored| stored.means_the_same(&marker));
    (is_worth_keeping && history.is_installed() && !is_stored).then_some(marker)
}

fn declared(target: &Target, history: &History, requester: &Requester) -> Marker {
    let mut marker = history.marker.clone().unwrap_or_default();
    marker.name.clone_from(&target.name);
    marker.namespace.clone_from(&target.namespace);
    marker.lease = None;
    declare(&mut marker, target, requester);
    if let Some(record) = history.record() {
        identify(&mut marker, record);
    }
    marker
}

pub fn declare(marker: &mut Marker, target: &Target, requester: &Requester) {
    marker.declarers = ownership::judge(
        &target.namespace,
        &target.name,
        Some(marker),
        &[],
        requester,
    )
    .after_apply;
    marker.owner = requester.owner_word().or(marker.owner.take());
    marker.change = requester.change.clone().or(marker.change.take());
}

fn identify(marker: &mut Marker, record: &Record) {
    marker.chart.clone_from(&record.chart.name);
    marker.first_deployed = marker::nanoseconds(record.first_deployed);
}

/// Notes what the next run must know if this one is killed during these steps.
pub fn before(marker: &mut Marker, goal: Goal, history: &History, steps: &[Step]) {
    let new_revision = steps.iter().find_map(Step::new_revision);
    let revision = new_revision.unwrap_or(history.revision());
    marker.reached = goal.approval.map(|approval| ApplyProgress {
        change: approval.id.clone(),
        revision,
    });
    marker.own_revision = new_revision.or(marker.own_revision);
    for step in steps {
        match (step, goal.spec) {
            (Step::Protect(true), _) => marker.deletion_protection = true,
            (Step::Uninstall(uninstall), _) => marker.untidy_since = Some(uninstall.since),
            (Step::Deploy(deploy), Some(spec)) => {
                marker.chart.clone_from(&deploy.chart.name);
                marker.untested = spec.run_tests;
                marker.untidy_since = marker.untidy_since.or(deploy.tidy_since);
                marker.first_deployed = marker
                    .first_deployed
                    .filter(|_| history.deployed().is_some());
                let mut places = spec.secret_pointers();
                places.extend(
                    marker
                        .attempted
                        .take()
                        .filter(|_| !history.is_deployed())
                        .into_iter()
                        .flat_map(|earlier| earlier.places),
                );
                marker.attempted = Some(Sensitive { revision, places });
            }
            _ => {}
        }
    }
}

/// Notes the outcome of a step that has succeeded.
pub fn after(marker: &mut Marker, step: &Step) {
    match step {
        Step::Protect(wanted) => marker.deletion_protection = *wanted,
        Step::Test(_) => marker.untested = false,
        Step::Deploy(_) => marker.attempted = None,
        _ => {}
    }
}

/// Notes the inputs of the deployed revision, if this run made that revision or found it in sync.
pub fn inputs(
    marker: &mut Marker,
    spec: &Spec,
    before: &Observation,
    journal: &Journal,
    history: &History,
) {
    let has_deployed = journal.deploy().is_some();
    let was_in_sync = matches!(before.state, State::InSync(_));
    let Some(stored) = history
        .latest
        .as_ref()
        .filter(|_| history.is_deployed() && (has_deployed || was_in_sync))
    else {
        return;
    };
    let record = &stored.record;
    // This run may have edited the record's manifest, which changes its fingerprint but not its
    // inputs.
    let noted = marker.applied.take().map(|noted| {
        match was_in_sync
            && before.history.applied().is_some()
            && before.history.revision() == record.revision
        {
            true => marker::Applied {
                record: stored.fingerprint().to_owned(),
                ..noted
            },
            false => noted,
        }
    });
    let mut applied = applied::of(spec, stored, before, noted.as_ref());
    let has_written_crds = journal.has_done(|step| step.writes(WritePurpose::Crds));
    let were_current = !before.state.crds().is_some_and(|crds| crds.need_work())
        || before
            .history
            .applied()
            .is_some_and(|applied| applied.crds_upgraded);
    applied.crds_upgraded &= has_deployed || has_written_crds || were_current;
    marker.applied = Some(applied);
    identify(marker, record);
}

/// Notes the drift that later plans are to leave, and the CRDs whose schemas they need not read.
pub fn objects(marker: &mut Marker, seen: &Observation, tolerated_drift: Option<Vec<String>>) {
    if let (State::InSync(state), Some(applied)) = (&seen.state, &mut marker.applied) {
        applied.crds_in_sync = state.inventory.crds_in_sync();
    }
    if let Some(fingerprints) = tolerated_drift {
        marker.tolerated = fingerprints;
    }
}

/// Returns the marker as it will be if `deploy` succeeds, except for the fingerprint of its record.
pub fn expected(mut marker: Marker, spec: &Spec, deploy: &Deploy) -> Marker {
    marker.applied = Some(applied::expected(spec, deploy));
    // This marker cannot be updated after the deploy, so it must not list work that would then
    // never count as done.
    (marker.untidy_since, marker.untested, marker.attempted) = (None, false, None);
    marker
}

/// Corrects the marker after a failure. It was written for the planned revision, and must describe
/// the release as it really is.
pub fn after_failure(marker: &mut Marker, before: &Observation, history: &History) {
    if let Some(reached) = &mut marker.reached {
        reached.revision = reached.revision.min(history.revision());
    }
    if marker.own_revision > Some(history.revision()) {
        marker.own_revision = before
            .history
            .marker
            .as_ref()
            .and_then(|former| former.own_revision);
    }
    let Some(record) = history.record() else {
        return;
    };
    identify(marker, record);
    // If a failed take-over made no revision, the declarers are restored, or a destroy could remove
    // someone else's release.
    let is_anothers = before
        .state
        .chart()
        .is_some_and(|chart| chart.name != record.chart.name)
        || !before.history.is_installed();
    if is_anothers && history.revision() == before.history.revision() {
        let former = before.history.marker.clone().unwrap_or_default();
        (marker.owner, marker.declarers) = (former.owner, former.declarers);
    }
}
