//! Turns an observation into a plan, for plan, apply and destroy. This module makes every choice,
//! and does no I/O.

mod approval;
mod crds;
mod deploy;
mod drift;
mod fields;
mod hooks;
mod in_sync;
mod objects;
mod protection;
mod pruning;
mod reason;
mod records;
mod remedy;
mod removal;
mod warnings;
mod writes;

pub use approval::basis;
pub use crds::warnings as crd_warnings;
pub use fields::tolerated_drift;
pub use hooks::hooks_run;
pub use reason::deprecation;
pub use removal::{OTHER_DECLARER, will_uninstall};
pub use warnings::unread_objects;

use super::goal::Goal;
use super::history::History;
use super::journal::Journal;
use super::plan::{Plan, Step};
use super::rules::Rules;
use super::spec::{Spec, Target};
use super::state::{Observation, State};
use crate::base::error::{self, failure};
use crate::manifest::Object;
use crate::ownership::Ownership;
use crate::plan::{Effect, EffectKind};
use crate::protocol::Action;
use anyhow::{Result, bail};
use jiff::Timestamp;

/// Everything that a decision depends on, besides the release's state.
struct Planner<'a> {
    goal: Goal<'a>,
    target: &'a Target,
    rules: &'a dyn Rules,
    history: &'a History,
    now: Timestamp,
    ownership: Ownership,
    journal: &'a Journal,
}

/// Returns the plan. Fails if it would violate `deletion_protection`, or do more than was approved.
pub fn decide(
    goal: Goal,
    rules: &dyn Rules,
    seen: &Observation,
    journal: &Journal,
) -> Result<Plan> {
    let planner = Planner {
        goal,
        target: goal.target,
        rules,
        history: &seen.history,
        now: seen.now,
        ownership: seen.ownership(goal.target, goal.requester),
        journal,
    };
    let plan = planner
        .plan(seen)
        .and_then(|plan| planner.check_protection(plan, &seen.state));
    match goal.spec {
        Some(spec) if spec.target.paused => Ok(paused(plan)),
        _ => {
            let mut plan = planner.hold_to_approval(plan?, &seen.state)?;
            let unread = warnings::unread_objects(&plan, &seen.state, &goal.target.namespace);
            plan.warnings.extend(unread);
            Ok(plan)
        }
    }
}

impl Planner<'_> {
    fn plan(&self, seen: &Observation) -> Result<Plan> {
        match (self.goal.spec, &seen.state) {
            (_, State::Recorded(inventory)) if self.journal.open_failures().next().is_some() => {
                Ok(Plan::new(
                    Action::Recover,
                    "a step has failed",
                    self.remedy(inventory)?,
                ))
            }
            (None, state) => self.removal(state),
            (Some(spec), state) => {
                let mut plan = self.plan_for_spec(spec, state)?;
                self.set_protection(spec, &mut plan);
                plan.warnings = [
                    self.ownership.warnings.as_slice(),
                    &seen.warnings,
                    &plan.warnings,
                ]
                .concat();
                Ok(plan)
            }
        }
    }

    fn plan_for_spec(&self, spec: &Spec, state: &State) -> Result<Plan> {
        self.refuse_another_chart(spec, state)?;
        let waiting = |reason: String, what: String| {
            Plan::new(Action::Unknown, reason, vec![Step::Await(what)])
        };
        match state {
            State::Elsewhere(elsewhere) => Err(failure(&elsewhere.cause, &elsewhere.remedy)),
            State::Locked => Ok(waiting(
                format!("busy: {}; apply waits for it", self.pending_since()),
                self.history.pending(),
            )),
            State::AwaitingValues(source) => Ok(waiting(
                format!("the values are not known yet; apply waits for {source}"),
                source.clone(),
            )),
            State::OutOfSync(state) => self.new_revision(spec, state),
            State::InSync(state) => self.same_revision(spec, state),
            State::Recorded(_) => bail!("the chart was not loaded"),
        }
    }

    fn refuse_another_chart(&self, spec: &Spec, state: &State) -> Result<()> {
        let history = self.history;
        let installed = history.deployed().or(history.latest.as_ref());
        let installed = installed.filter(|_| history.is_installed() && !spec.adopt);
        match installed
            .map(|stored| &stored.record.chart.name)
            .zip(state.chart())
        {
            Some((installed, wanted)) if *installed != wanted.name => Err(failure(
                format!(
                    "a release of this name exists, and is of the chart {installed}, not {}",
                    wanted.name
                ),
                "choose another name, or set `adopt`, which replaces its objects with this chart's and deletes the rest",
            )),
            _ => Ok(()),
        }
    }

    fn effect(&self, kind: EffectKind, object: &Object, live: Option<&Object>) -> Effect {
        Effect::new(kind, object, live, &self.target.namespace)
    }
}

/// Replaces the plan of a paused release with one that does nothing, and warns of what it would
/// have done.
fn paused(plan: Result<Plan>) -> Plan {
    let (waiting, mut warnings) = match plan {
        Ok(plan) if plan.steps.is_empty() => (None, plan.warnings),
        Ok(plan) => (
            Some(format!("would {}: {}", plan.action.as_str(), plan.reason)),
            plan.warnings,
        ),
        Err(error) => (
            Some(format!("would fail: {}", error::cause(&error))),
            Vec::new(),
        ),
    };
    let waiting = waiting.map(|what| format!("it is paused; without `paused`, an apply {what}"));
    warnings.splice(0..0, waiting);
    Plan {
        warnings,
        postpones: true,
        ..Plan::new(Action::None, "paused", Vec::new())
    }
}
