//! Runs `apply` or `destroy` for one release: the loop, the last write of the marker, and the
//! answer.

use super::context::Run;
use super::goal::Goal;
use super::planning::{chosen_version, settled_token};
use super::reconcile::{OTHER_RUN, Reconciled, reconcile};
use super::report::{self, Report};
use super::secrecy::Secrecy;
use super::spec::Spec;
use super::state::Observation;
use super::{decide, marker_notes};
use crate::base::deadline::Poll;
use crate::ownership::lease::{Lease, Written};
use crate::ownership::marker::Marker;
use crate::protocol::{Action, Answer};
use anyhow::{Result, ensure};

const UNSTORED: &str = "tillerman may not write its marker beside the records, so the owner and the change token are not stored, and a destroy from Terraform will leave the release alone";

/// `known` is an earlier observation, which is reused if no record has been written since.
pub fn apply(run: &Run, goal: Goal, spec: &Spec, known: Option<Observation>) -> Result<Answer> {
    let (target, requester) = (goal.target, goal.requester);
    reconcile(run, goal, known, |reconciled, lease| {
        let Reconciled {
            first: (first, _),
            last: (last, settled),
            ..
        } = &reconciled;
        let mut answer = report::with_facts(answer(run, goal, &reconciled), target, &last.history);
        answer.change = match &requester.change {
            Some(token) => token.clone(),
            None => settled_token(
                run,
                target,
                &last.history,
                requester,
                chosen_version(spec, first),
            )?,
        };
        let unstored = match lease {
            Some(lease) => {
                answer.warnings = warnings_after_work(spec, &reconciled);
                target.say(&settled.reason);
                end_lease(goal, lease, settled.postpones)?
            }
            None => match marker_notes::settled(goal, spec, last, settled.postpones) {
                Some(marker) => match last.history.marker_location.write(run.cluster, &marker)? {
                    Written::Yes(_) => None,
                    Written::Forbidden => Some(marker),
                    Written::Overtaken => return Ok(Poll::Waiting(OTHER_RUN.into())),
                },
                None => None,
            },
        };
        Ok(Poll::Ready(match unstored {
            None => answer,
            Some(marker) if run.deployer.store_marker_elsewhere(target, &marker)? => {
                report::with_facts(answer, target, &run.history(target)?)
            }
            Some(_) => answer.warn(UNSTORED),
        }))
    })
}

/// Stores the requester in the marker and ends the lease. Returns the marker if this user may not
/// write it.
fn end_lease(goal: Goal, lease: &Lease, postpones: bool) -> Result<Option<Marker>> {
    lease.note(|marker| {
        marker.untidy_since = marker.untidy_since.filter(|_| postpones);
        marker_notes::declare(marker, goal.target, goal.requester);
    });
    lease.release()?;
    Ok((!lease.is_stored()).then(|| lease.marker()))
}

/// Returns the first plan's warnings that still hold, and those that have come up since.
fn warnings_after_work(
    spec: &Spec,
    Reconciled {
        first: (first, plan),
        last: (last, settled),
        warnings,
    }: &Reconciled,
) -> Vec<String> {
    let deprecation = first
        .state
        .chart()
        .and_then(|chart| decide::deprecation(&first.history, chart));
    // At an exact version the last observation loads no chart, so the CRD warnings come from the
    // first.
    let crds = first.state.crds().filter(|_| last.state.chart().is_none());
    let of_crds = crds
        .map(|crds| decide::crd_warnings(spec, crds, true))
        .unwrap_or_default();
    [
        settled.warnings.clone(),
        Vec::from_iter(deprecation),
        of_crds,
        decide::unread_objects(plan, &first.state, &spec.target.namespace),
        warnings.clone(),
    ]
    .concat()
}

/// Also returns true if the removal was postponed to a plan that names it.
pub fn destroy(run: &Run, goal: Goal) -> Result<(Answer, bool)> {
    let target = goal.target;
    reconcile(run, goal, None, |reconciled, _| {
        let (seen, plan) = &reconciled.first;
        let mut answer = answer(run, goal, &reconciled);
        answer.warnings.extend(reconciled.warnings.iter().cloned());
        if plan.action == Action::None {
            if !target.keep_on_destroy {
                answer
                    .warnings
                    .extend(run.deployer.confirm_absence(target, &seen.history)?);
            }
            answer
                .warnings
                .iter()
                .for_each(|warning| target.say(format!("warning: {warning}")));
            target.say(&answer.reason);
            return Ok(Poll::Ready((answer, plan.postpones)));
        }
        let history = run.history(target)?;
        // This run has removed the marker. If there is one again, another declarer was waiting and
        // has installed the release since.
        ensure!(
            !history.is_installed() || history.marker.is_some(),
            "it is there again after it was uninstalled"
        );
        target.say("uninstalled");
        Ok(Poll::Ready((
            report::with_facts(answer, target, &history),
            false,
        )))
    })
}

/// Reports what was done. It does not render with decoys, so where there are secrets it shows less
/// than a plan.
fn answer(run: &Run, goal: Goal, reconciled: &Reconciled) -> Answer {
    let (seen, plan) = &reconciled.first;
    let secrecy = Secrecy::of(goal.spec, seen, run.display.show_values);
    Report {
        display: run.display,
        target: goal.target,
        spec: goal.spec,
        seen,
        secrecy: &secrecy,
    }
    .answer(plan)
}
