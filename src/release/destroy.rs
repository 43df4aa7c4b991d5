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
use crate::base::deadline::Poll;
use crate::base::error;
use crate::helm::failure::Failure;
use crate::helm::records::lease::{Lease, Written};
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
            if !give_up(run, seen, &plan.steps)? {
                return Ok(Poll::Waiting(OTHER_RUN.into()));
            }
            answer
                .warnings
                .iter()
                .for_each(|warning| target.say(format!("warning: {warning}")));
            target.say(&answer.reason);
            return Ok(Poll::Ready(report::with_facts(answer, target, seen)));
        }
        if plan.steps.iter().any(Step::runs_helm) {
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
fn give_up(run: &Run, seen: &Seen, steps: &[Step]) -> Result<bool> {
    Ok(match steps {
        [Step::GiveUp(Some(marker))] => {
            !matches!(seen.slot.write(run.cluster, marker)?, Written::Overtaken)
        }
        [Step::GiveUp(None)] => seen.slot.clear(run.cluster).map(|()| true)?,
        _ => true,
    })
}

fn uninstall(run: &Run, target: &Target, seen: &Seen, lease: &Lease, steps: &[Step]) -> Result<()> {
    let mut actor = Actor::new(run, target, None, seen, lease);
    for step in steps {
        let Err(error) = actor.take(step) else {
            continue;
        };
        if removal::is_harmless(
            step,
            error::find::<Failure>(&error).map(|failure| failure.cause),
        ) {
            continue;
        }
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
