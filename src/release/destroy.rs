//! Carrying out a removal.

use super::act::Actor;
use super::context::Run;
use super::decide::{Progress, notes, removal};
use super::observe;
use super::ownership::Claim;
use super::plan::Step;
use super::report::{self, Report};
use super::seen::Seen;
use super::spec::Target;
use super::survey::Assessment;
use super::turn::{Mandate, OTHER_RUN, when_free};
use crate::base::deadline::{self, Poll};
use crate::base::error;
use crate::helm::failure::{Cause, Failure};
use crate::helm::records::lease::{Lease, Written};
use crate::helm::records::marker::Marker;
use crate::protocol::{Action, Answer};
use anyhow::{Result, ensure};

/// The second value is true if the release is still to be removed, by a plan that names it.
pub fn destroy(run: &Run, target: &Target, mandate: Mandate) -> Result<(Answer, bool)> {
    let mut postpones = false;
    let answer = when_free(run, target, |seen| {
        let facts = observe::examine_revisions(run, target, seen)?;
        let Assessment { facts, plan, .. } =
            Assessment::new(target, None, facts, mandate.claim, mandate.neighbours)?;
        let (plan, seen) = (
            mandate.limit(plan, target, None, &facts, &Progress::default())?,
            &facts.seen,
        );
        if let Some(what) = plan.awaited_helm() {
            return Ok(Poll::Waiting(what.to_owned()));
        }
        postpones = plan.postpones;
        let mut answer = Report::new(run, target, None, &facts, &plan).answer(&plan);
        if plan.action == Action::None {
            if !target.keep_on_destroy {
                answer
                    .warnings
                    .extend(run.backend.confirm_absence(target, seen)?);
            }
            if !give_up(run, target, seen, &plan.steps)? {
                return Ok(Poll::Waiting(OTHER_RUN.into()));
            }
            answer
                .warnings
                .iter()
                .for_each(|warning| target.say(format!("warning: {warning}")));
            target.say(&answer.reason);
            return Ok(Poll::Ready(report::with_facts(answer, target, seen)));
        }
        if plan.steps.iter().any(Step::runs_helm) && !run.backend.can_be_bypassed(target)? {
            run.backend.reach(target)?;
        }
        let mut marker = notes::claimed(target, seen, &Claim::default());
        notes::before(&mut marker, None, mandate.token_id(), seen, &plan.steps);
        let Some(lease) = Lease::take(run.cluster, &seen.slot, marker)? else {
            return Ok(Poll::Waiting(OTHER_RUN.into()));
        };
        if let Err(error) = lease.hold(|| uninstall(run, target, seen, &lease, &plan.steps)) {
            let _ = lease.release();
            return Err(error);
        }
        lease.remove()?;
        let seen = run.see(target)?;
        ensure!(
            !seen.is_installed(),
            "it is there again after it was uninstalled"
        );
        target.say("uninstalled");
        Ok(Poll::Ready(report::with_facts(answer, target, &seen)))
    })?;
    Ok((answer, postpones))
}

/// False if another run wrote the marker first.
fn give_up(run: &Run, target: &Target, seen: &Seen, steps: &[Step]) -> Result<bool> {
    let described = seen
        .marker
        .as_ref()
        .filter(|_| seen.is_read_only && seen.slot.held.is_none());
    let marker = match (steps, described) {
        ([Step::GiveUp(Some(marker))], _) => (**marker).clone(),
        // It cannot be deleted, only followed by one that names nobody.
        ([Step::GiveUp(None)], Some(described)) => Marker {
            declarers: Vec::new(),
            owner: None,
            change: None,
            ..described.clone()
        },
        ([Step::GiveUp(None)], None) => return seen.slot.clear(run.cluster).map(|()| true),
        _ => return Ok(true),
    };
    match seen.slot.write(run.cluster, &marker)? {
        Written::Forbidden => run
            .backend
            .store_marker_elsewhere(target, &marker)
            .map(|_| true),
        written => Ok(!matches!(written, Written::Overtaken)),
    }
}

/// Does Tiller's work if Tiller is broken. Terraform removes a release before it repairs Tiller, so
/// it would otherwise never get that far.
fn bypass(
    run: &Run,
    target: &Target,
    lease: &Lease,
    step: &Step,
    error: anyhow::Error,
) -> Result<()> {
    let cause = error::find::<Failure>(&error).map(|failure| failure.cause);
    let Step::Uninstall(uninstall) = step else {
        return Err(error);
    };
    deadline::check_interrupt()?;
    let is_broken = cause == Some(Cause::TillerRefused) || run.backend.reach(target).is_err();
    if !is_broken || !lease.is_stored() || !run.backend.can_be_bypassed(target)? {
        return Err(error);
    }
    let seen = run.see(target)?;
    let Some(steps) = removal::without_helm(uninstall, &seen) else {
        return Err(error);
    };
    target.say(format!(
        "uninstalling without Tiller: {}",
        error::cause(&error)
    ));
    let mut actor = Actor::new(run, target, None, &seen, lease);
    let take = |step| lease.check().and_then(|()| actor.take(step));
    steps.iter().try_for_each(take)
}

fn uninstall(run: &Run, target: &Target, seen: &Seen, lease: &Lease, steps: &[Step]) -> Result<()> {
    let mut actor = Actor::new(run, target, None, seen, lease);
    for step in steps {
        let taken = actor.take(step);
        let Err(error) = taken.or_else(|error| bypass(run, target, lease, step, error)) else {
            continue;
        };
        let cause = error::find::<Failure>(&error).map(|failure| failure.cause);
        if removal::is_harmless(step, cause) {
            continue;
        }
        let clearer = removal::clarifying(steps, cause).and_then(|step| actor.take(step).err());
        let error = clearer.unwrap_or(error);
        if let Ok(seen) = lease.check().and_then(|()| run.see(target))
            && let Some(remedy) = removal::after_failure(step, &seen)
            && Actor::new(run, target, None, &seen, lease)
                .take(&remedy)
                .is_err()
        {
            return Err(
                error.context("Helm now calls it uninstalled, so remove what is left by hand")
            );
        }
        return Err(error);
    }
    Ok(())
}
