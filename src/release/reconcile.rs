//! The one loop of apply, destroy and recovery. It observes, decides and acts until the release is
//! as it should be.

use super::act::{self, Actor};
use super::context::Run;
use super::decide::{self, OTHER_DECLARER, decide};
use super::goal::Goal;
use super::history::History;
use super::journal::{FailedStep, Journal};
use super::marker_notes;
use super::observe::{self, Purpose};
use super::plan::{Deploy, Plan, Step};
use super::rules::GateView;
use super::state::State;
use super::state::{Manifest, Observation};
use crate::base::deadline::{Deadline, Poll};
use crate::base::error::{self, failure};
use crate::base::{digest, parallel::lock};
use crate::helm::failure::{Cause, Failure};
use crate::kube::Fault;
use crate::ownership::lease::{self, Lease};
use crate::plan::Effect;
use anyhow::{Result, anyhow, bail};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

pub const OTHER_RUN: &str = "another tillerman to finish with it";
/// If an apply is not done after this many rounds, something else keeps changing the release.
/// Retries do not count.
const MOST_ROUNDS: usize = 12;
/// If an unconfirmed declarer still exists, it should declare the release again within this time,
/// in the same Terraform apply.
const TIME_TO_CONFIRM: Duration = Duration::from_secs(30);

/// The result of the loop.
pub struct Reconciled {
    /// This is the first observation and its plan, with all that the gate has added to them.
    pub first: (Observation, Plan),
    pub last: (Observation, Plan),
    pub warnings: Vec<String>,
}

/// Runs the loop, and then calls `finish` to store the rest of the marker. `finish` gets the lease
/// if one was taken, and returns `Waiting` to start again if another run wrote first. `known` is an
/// earlier observation, which is reused if no record has been written since.
pub fn reconcile<T>(
    run: &Run,
    goal: Goal,
    known: Option<Observation>,
    finish: impl Fn(Reconciled, Option<&Lease>) -> Result<Poll<T>>,
) -> Result<T> {
    let (target, lease) = (goal.target, OnceLock::new());
    let mut reconciler = Reconciler {
        run,
        goal,
        lease: &lease,
        journal: Journal::default(),
        earlier: known,
        first: None,
        failure: None,
        warnings: Vec::new(),
    };
    let confirmation = Deadline::after(TIME_TO_CONFIRM);
    let attempt = || match reconciler.rounds() {
        Ok(Poll::Waiting(what)) if what == OTHER_DECLARER && confirmation.passed() => {
            Err(unconfirmed(goal))
        }
        Ok(Poll::Ready(reconciled)) => finish(reconciled, lease.get()),
        Ok(Poll::Waiting(what)) => Ok(Poll::Waiting(what)),
        Err(error) => Err(reconciler.give_up(error)),
    };
    match lease::renewing(&lease, || Deadline::after(target.timeout).poll(attempt)) {
        Ok(Poll::Ready(answer)) => Ok(answer),
        Ok(Poll::Waiting(what)) if what == OTHER_DECLARER => {
            Err(unconfirmed(goal).context(target.to_string()))
        }
        Ok(Poll::Waiting(what)) => Err(busy(goal, &what)),
        Err(error) => Err(error.context(target.to_string())),
    }
}

fn unconfirmed(Goal { target, .. }: Goal) -> anyhow::Error {
    failure(
        "it is not uninstalled, since another module of this configuration declared it too, and may still exist",
        format!(
            "if it does, apply again, or drop this one with `keep_on_destroy`. If its block was deleted, \
             or it was in a state that has been replaced, uninstall {} with Helm and try again",
            target.id()
        ),
    )
}

fn busy(Goal { target, .. }: Goal, what: &str) -> anyhow::Error {
    let remedy = match what {
        OTHER_RUN => {
            "apply again when it has finished; the lease of a run that was killed ends within 20s"
                .to_owned()
        }
        _ => format!(
            "another Helm may be at work on it. If none is, the revision counts as stale after {}s, and is then recovered; `stale_after` sets that",
            target.stale_after.as_secs()
        ),
    };
    failure(
        format!(
            "{target}: busy: waited {}s for {what}",
            target.timeout.as_secs()
        ),
        remedy,
    )
}

struct Reconciler<'a, 'l> {
    run: &'a Run<'a>,
    goal: Goal<'a>,
    lease: &'l OnceLock<Lease<'a>>,
    journal: Journal,
    /// The last observation.
    earlier: Option<Observation>,
    first: Option<(Observation, Plan)>,
    /// The error of the first open failure in the journal.
    failure: Option<anyhow::Error>,
    warnings: Vec<String>,
}

/// How a round of steps has ended.
enum Round {
    LookAgain,
    Finished,
    /// Another run is changing the release, and this one has not written to it.
    Overtaken,
}

/// What the gate did with Helm's manifest.
enum AtGate {
    Passed(Box<(Observation, Plan)>),
    NeedsOtherSteps(Manifest),
    Overtaken,
}

impl Reconciler<'_, '_> {
    fn rounds(&mut self) -> Result<Poll<Reconciled>> {
        let mut looks = 0;
        loop {
            let history = self.run.history(self.goal.target)?;
            if self.lease.get().is_none()
                && history.marker_location.is_leased(self.run.cluster.now())
            {
                return Ok(Poll::Waiting(OTHER_RUN.into()));
            }
            let seen = self.observe(history)?;
            let plan = match decide(self.goal, self.run.deployer.rules(), &seen, &self.journal) {
                Err(_) if self.was_overtaken(&seen.history)? => {
                    return Ok(Poll::Waiting(OTHER_RUN.into()));
                }
                plan => plan?,
            };
            if let Some(what) = plan.awaited().filter(|_| self.lease.get().is_none()) {
                return Ok(Poll::Waiting(what.to_owned()));
            }
            looks += 1;
            if plan.awaited().is_some() || looks > MOST_ROUNDS + 2 * self.journal.retries().count()
            {
                let cause = format!("it is not in sync after the apply: {}", plan.reason);
                return Err(failure(
                    cause,
                    "something else may be changing it; plan again, and leave to it what `drift_ignore` can",
                ));
            }
            if self.first.is_none()
                && !plan.steps.is_empty()
                && plan.action != crate::protocol::Action::None
            {
                self.goal
                    .target
                    .say(format!("{}: {}", plan.action.as_str(), plan.reason));
            }
            self.remember(&seen, &plan);
            match self.round(&seen, &plan)? {
                Round::LookAgain => self.earlier = Some(seen),
                Round::Overtaken => {
                    (self.journal, self.first) = (Journal::default(), None);
                    return Ok(Poll::Waiting(OTHER_RUN.into()));
                }
                Round::Finished => {
                    let first = self
                        .first
                        .take()
                        .unwrap_or_else(|| (seen.clone(), plan.clone()));
                    let warnings = std::mem::take(&mut self.warnings);
                    return Ok(Poll::Ready(Reconciled {
                        first,
                        last: (seen, plan),
                        warnings,
                    }));
                }
            }
        }
    }

    fn observe(&mut self, mut history: History) -> Result<Observation> {
        let (run, target, spec) = (self.run, self.goal.target, self.goal.spec);
        let earlier = self.earlier.take();
        if let Some(lease) = self.lease.get() {
            lease.check()?;
            if let Some((spec, earlier)) = spec.zip(earlier.as_ref()) {
                lease.note(|marker| {
                    marker_notes::inputs(marker, spec, earlier, &self.journal, &history)
                });
            }
            history.marker = Some(lease.marker());
        }
        let Some(spec) = spec.filter(|_| self.failure.is_none()) else {
            return observe::recorded(run, target, &history);
        };
        if self.journal.deploy().is_some() {
            run.deployer.confirm_absence(target, &history)?;
        }
        let is_first_look = self.first.is_none();
        let purpose = match earlier {
            Some(known) if is_first_look && known.history.has_same_records(&history) => {
                return Ok(Observation {
                    history,
                    now: run.cluster.now(),
                    ..known
                });
            }
            ref earlier => Purpose::Apply {
                approval: self.goal.approval,
                journal: &self.journal,
                earlier: earlier.as_ref(),
            },
        };
        let mut seen = observe::wanted(run, spec, &history, purpose)?;
        if let Some(lease) = self.lease.get() {
            let clock_ahead = run.cluster.now().duration_since(jiff::Timestamp::now());
            let tolerated_drift = decide::tolerated_drift(spec, &seen, &self.journal, clock_ahead);
            lease.note(|marker| marker_notes::objects(marker, &seen, tolerated_drift));
            seen.history.marker = Some(lease.marker());
        }
        Ok(seen)
    }

    /// Keeps the first plan for the report, and completes it. A deploy's effects may be known only
    /// once Helm has rendered, and its hooks only from its record.
    fn remember(&mut self, seen: &Observation, plan: &Plan) {
        let Some((first_seen, first)) = &mut self.first else {
            self.first = Some((seen.clone(), plan.clone()));
            return;
        };
        if first.deploy().is_some()
            && first_seen.state.manifest().is_none()
            && seen.state.manifest().is_some()
        {
            let is_known = |effect: &Effect| first.effects().any(|known| known.id == effect.id);
            let added = plan
                .steps
                .iter()
                .filter(|step| step.deploy().is_some() || !step.effects().iter().all(is_known));
            let added = Vec::from_iter(added.cloned());
            first.steps.retain(|step| step.deploy().is_none());
            first.steps.extend(added);
            *first_seen = seen.clone();
        }
        if let (Some(deploy), Some(spec), State::InSync(state)) =
            (self.journal.deploy(), self.goal.spec, &seen.state)
        {
            let events = self.run.deployer.rules().hook_events(deploy.attempt);
            first.add_hooks_unless_known(|| decide::hooks_run(spec, events, &state.inventory));
        }
    }

    fn round(&mut self, seen: &Observation, plan: &Plan) -> Result<Round> {
        let (run, target, steps) = (self.run, self.goal.target, plan.next_steps());
        if steps.is_empty() {
            return Ok(Round::Finished);
        }
        if self.lease.get().is_none() {
            self.journal.start = Some((seen.history.clone(), seen.now));
            if plan.deploy().is_some() {
                run.deployer.check_ready(target, &seen.history)?;
            }
        }
        let mut actor = Actor::new(run, target, &seen.history);
        let mut has_stored_intent = false;
        for step in steps {
            if self.needs_lease(step) && !has_stored_intent {
                if !self.store_intent(seen, steps, None)? {
                    return Ok(Round::Overtaken);
                }
                has_stored_intent = true;
            }
            self.lease.get().map(Lease::check).transpose()?;
            let taken = match step {
                Step::Fail(note) => return Err(self.final_error(note.clone())),
                Step::Withdraw(marker) => {
                    let is_done = act::withdraw(
                        run,
                        target,
                        &seen.history,
                        self.lease.get(),
                        marker.as_deref(),
                    )?;
                    return Ok(if is_done {
                        Round::Finished
                    } else {
                        Round::Overtaken
                    });
                }
                Step::Deploy(deploy) => return self.deploy(&mut actor, seen, steps, deploy),
                Step::Rollback(rollback) => {
                    let announcement = run.deployer.rules().announcement(rollback.revision, None);
                    self.store_intent(seen, steps, announcement)?;
                    actor.take(step, self.lease)
                }
                _ => actor.take(step, self.lease),
            };
            self.warnings.append(&mut actor.warnings);
            if !self.record(step.clone(), taken)? {
                break;
            }
        }
        Ok(Round::LookAgain)
    }

    /// Whether the lease must be taken before the step starts.
    fn needs_lease(&self, step: &Step) -> bool {
        match step {
            Step::Withdraw(_) | Step::Fail(_) => false,
            // A deploy takes the lease at the gate, unless there is none or a record is adjusted first.
            Step::Deploy(deploy) => {
                self.run.deployer.rules().gate_view() == GateView::Nothing
                    || deploy.adjustment.is_some()
            }
            _ => !step.precedes_lease(),
        }
    }

    /// Runs Helm. At the gate the plan is made again from the manifest that Helm is about to apply,
    /// and must pass the approval and `deletion_protection` like any other plan.
    fn deploy(
        &mut self,
        actor: &mut Actor,
        seen: &Observation,
        steps: &[Step],
        deploy: &Deploy,
    ) -> Result<Round> {
        let (run, goal) = (self.run, self.goal);
        let Some(spec) = goal.spec else {
            bail!("a deploy needs the request's chart and values")
        };
        let attempt = run
            .helm
            .labels_records()
            .then(digest::random_id)
            .transpose()?;
        let at_gate = Mutex::new(None);
        let check = |manifest: Manifest| {
            let seen = observe::at_gate(run, spec, seen, manifest.clone())?;
            let plan = decide(goal, run.deployer.rules(), &seen, &self.journal)?;
            let announcement = run
                .deployer
                .rules()
                .announcement(deploy.revision, attempt.clone());
            let (outcome, kept) = match plan.deploy().map(|deploy| deploy.kept.clone()) {
                _ if !plan.begins_like(steps) => (AtGate::NeedsOtherSteps(manifest), None),
                _ if !self.store_intent(&seen, plan.next_steps(), announcement)? => {
                    (AtGate::Overtaken, None)
                }
                kept => (AtGate::Passed(Box::new((seen, plan))), kept),
            };
            *lock(&at_gate) = Some(outcome);
            kept.ok_or_else(|| anyhow!("Helm was stopped at the gate"))
        };
        let taken = actor.deploy(
            spec,
            deploy,
            seen.state.manifest(),
            attempt.as_deref(),
            &check,
            self.lease,
        );
        self.warnings.append(&mut actor.warnings);

        let mut step = Step::Deploy(Box::new(deploy.clone()));
        match lock(&at_gate).take() {
            Some(AtGate::Overtaken) => return Ok(Round::Overtaken),
            Some(AtGate::NeedsOtherSteps(manifest)) => {
                self.journal.stopped(manifest);
                if self.lease.get().is_none() {
                    self.journal.start = None;
                }
                return Ok(Round::LookAgain);
            }
            Some(AtGate::Passed(passed)) => {
                self.remember(&passed.0, &passed.1);
                step = passed.1.next_steps().last().cloned().unwrap_or(step);
            }
            // Helm read the records before this run had the lease, so it may have failed because
            // another run changed them.
            None if self.was_overtaken(&seen.history)? => {
                return Ok(Round::Overtaken);
            }
            None if taken.is_err() && self.lease.get().is_none() => {
                deploy.chart.check_values_files()?
            }
            None => {}
        }
        self.record(step, taken)?;
        Ok(Round::LookAgain)
    }

    fn was_overtaken(&self, before: &History) -> Result<bool> {
        Ok(self.lease.get().is_none() && self.run.was_overtaken(self.goal.target, before)?)
    }

    /// Takes the lease if this run lacks it, and stores what the next run must know if this one is
    /// killed during `steps`. Returns false if another run wrote the marker first.
    fn store_intent(
        &self,
        seen: &Observation,
        steps: &[Step],
        announcement: Option<crate::ownership::marker::Announcement>,
    ) -> Result<bool> {
        let note = |marker: &mut _| marker_notes::before(marker, self.goal, &seen.history, steps);
        if let Some(lease) = self.lease.get() {
            lease.note(note);
            return lease.announce(announcement).map(|()| true);
        }
        // The declarer is stored before Helm runs, or a failed first install could not be destroyed.
        let mut marker = marker_notes::at_start(self.goal, &seen.history);
        note(&mut marker);
        let Some(lease) = Lease::take(
            self.run.cluster,
            &seen.history.marker_location,
            marker,
            announcement,
        )?
        else {
            return Ok(false);
        };
        if !lease.is_stored() && self.goal.spec.is_some() {
            // This user can store the marker only in a revision's description, where it counts only
            // if that revision succeeds. So it can have the token already.
            lease.note(|marker| {
                marker_notes::declare(marker, self.goal.target, self.goal.requester)
            });
        }
        Ok(self.lease.set(lease).is_ok())
    }

    /// Adds a step to the journal, and says whether it succeeded. Before the lease is taken nothing
    /// has been done that needs a remedy, so a failure then ends the run.
    fn record(&mut self, step: Step, taken: Result<()>) -> Result<bool> {
        let (Some(lease), Err(error)) = (self.lease.get(), &taken) else {
            taken?;
            self.lease
                .get()
                .inspect(|lease| lease.note(|marker| marker_notes::after(marker, &step)));
            if matches!(step, Step::Retry(_)) {
                self.failure = None;
            }
            self.journal.done(step);
            return Ok(true);
        };
        let is_conflict = Fault::of(error) == Some(Fault::Conflict);
        let cause = error::find::<Failure>(error)
            .map(|failure| failure.cause)
            .or(is_conflict.then_some(Cause::Conflict));
        let message = error::cause(error);
        if let (None, Err(error)) = (&self.failure, taken) {
            self.failure = Some(match &step {
                Step::Deploy(_) | Step::Uninstall(_) if lease.check().is_ok() => {
                    act::explain_failure(self.run, self.goal.target, &step, error)
                }
                _ => error,
            });
        }
        self.journal.failed(FailedStep {
            step,
            cause,
            message,
        });
        Ok(false)
    }

    fn final_error(&mut self, note: Option<String>) -> anyhow::Error {
        let error = self
            .failure
            .take()
            .unwrap_or_else(|| anyhow!("a step has failed"));
        match note {
            Some(note) => error::with_hints(
                format!("{}\n{note}", error::cause(&error)),
                error::hints(&error),
            ),
            None => error,
        }
    }

    /// Ends the lease, and returns the error to report. If `error` came from remedying an earlier
    /// failure, that failure is reported.
    fn give_up(&mut self, error: anyhow::Error) -> anyhow::Error {
        let was_undoing = self.goal.spec.is_some_and(|spec| spec.atomic);
        let error = match self.failure.is_some() {
            true => self.final_error(
                was_undoing
                    .then(|| format!("atomic: undoing it failed too: {}", error::cause(&error))),
            ),
            false => error,
        };
        let Some(lease) = self.lease.get().filter(|lease| lease.check().is_ok()) else {
            return error;
        };
        let history = self
            .run
            .history(self.goal.target)
            .ok()
            .filter(|_| self.goal.spec.is_some());
        if let Some((history, (first, _))) = history.as_ref().zip(self.first.as_ref()) {
            lease.note(|marker| marker_notes::after_failure(marker, first, history));
        }
        // A failure to end the lease is ignored, since the lease expires by itself.
        let _ = match history
            .is_some_and(|history| !self.run.deployer.rules().may_have_left_objects(&history))
        {
            true => lease.remove(),
            false => lease.release(),
        };
        error
    }
}
