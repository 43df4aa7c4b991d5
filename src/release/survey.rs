//! One look at many releases, and the plan for each. It only reads.

use super::context::Run;
use super::decide::{self, Case, Neighbour, Neighbours, Progress, approval, removal};
use super::facts::Facts;
use super::observe::{self, Depth};
use super::ownership::{Claim, Standing, judge};
use super::plan::Plan;
use super::resources::Holdings;
use super::seen::Seen;
use super::spec::{Spec, Target};
use crate::base::parallel;
use crate::helm::records::marker;
use crate::protocol::change;
use anyhow::{Context, Result};

/// A release, what was seen of it, and what follows.
pub struct Assessment<'a> {
    pub target: &'a Target,
    /// `None` if the release is to go.
    pub spec: Option<&'a Spec>,
    pub facts: Facts,
    pub standing: Standing,
    pub plan: Plan,
}

pub struct Survey<'a> {
    pub wanted: Vec<Result<Assessment<'a>>>,
    pub unwanted: Vec<Result<Assessment<'a>>>,
    pub neighbours: Neighbours,
}

pub fn survey<'a>(
    run: &Run,
    wanted: Vec<(&'a Spec, Seen)>,
    unwanted: &[&'a Target],
    claim: &Claim,
    depth: Depth,
) -> Result<Survey<'a>> {
    let (specs, seen): (Vec<_>, Vec<_>) = wanted.into_iter().unzip();
    let of_unwanted = run.backend.see(unwanted)?;
    // Where anything can be deleted, each new manifest may hold it.
    let depth = if seen.iter().chain(&of_unwanted).any(Seen::is_installed) {
        depth.max(Depth::Full)
    } else {
        depth
    };
    let of_unwanted = Vec::from_iter(unwanted.iter().zip(of_unwanted));
    let wanted = observe::examine(run, &specs, seen, depth)?;
    let going = parallel::map(&of_unwanted, 8, |(target, seen)| {
        observe::examine_revisions(run, target, seen.clone())
    });

    let standing =
        |target, facts: &Facts| judge(target, facts.seen.marker.as_ref(), &facts.stacks, claim);
    let stack = claim.stack.as_ref().filter(|_| !specs.is_empty());
    let home = stack.and_then(|stack| Some(stack.split_once('/')?.0.to_owned()));
    let mut neighbours = Neighbours {
        home,
        ..Neighbours::default()
    };
    for (spec, facts) in specs.iter().zip(&wanted) {
        neighbours
            .staying
            .insert(spec.target.id(), neighbour(spec, facts.as_ref().ok()));
    }
    for (target, facts) in unwanted.iter().zip(&going) {
        let goes = facts
            .as_ref()
            .is_ok_and(|facts| removal::goes(target, facts, &standing(target, facts)));
        neighbours.leaving.extend(goes.then(|| target.id()));
    }
    let assess = |target: &'a Target, spec, facts: Result<Facts>| {
        let assessed =
            facts.and_then(|facts| Assessment::new(target, spec, facts, claim, &neighbours));
        assessed.with_context(|| target.to_string())
    };
    Ok(Survey {
        wanted: specs
            .iter()
            .zip(wanted)
            .map(|(spec, facts)| assess(&spec.target, Some(*spec), facts))
            .collect(),
        unwanted: unwanted
            .iter()
            .zip(going)
            .map(|(target, facts)| assess(target, None, facts))
            .collect(),
        neighbours,
    })
}

fn neighbour(spec: &Spec, facts: Option<&Facts>) -> Neighbour {
    let holdings = |documents: &[_]| Holdings::of(documents, &spec.target.namespace);
    let held = facts
        .map(|facts| holdings(&facts.documents()))
        .unwrap_or_default();
    Neighbour {
        holds: facts.and_then(|facts| match facts.rendered() {
            Some(rendered) => Some(holdings(&rendered.documents)),
            None => (!facts.needs_deploy() && spec.awaited_source.is_none()).then(|| held.clone()),
        }),
        held,
        takes_ownership: spec.options.take_ownership,
    }
}

/// The token of plans with work. It carries the versions that they chose, and what they rest on.
pub fn token<'a>(
    run: &Run,
    assessments: impl Iterator<Item = &'a Assessment<'a>> + Clone,
) -> Result<String> {
    let id = change::fresh()?;
    let plans = assessments
        .clone()
        .map(|each| (each.target, each.spec, &each.facts.seen, &each.plan));
    let binding = approval::bind(&id, &run.server(), plans);
    Ok(binding.onto(change::with_versions(
        id,
        assessments.filter_map(Assessment::chosen_version),
    )))
}

/// The token of a release with nothing to do. It changes only if an apply has a declarer to store.
pub fn settled_token(
    target: &Target,
    seen: &Seen,
    claim: &Claim,
    version: Option<(&str, &str)>,
) -> String {
    let since = seen
        .record()
        .and_then(|record| marker::nanoseconds(record.first_deployed))
        .unwrap_or(0)
        .to_string();
    // The slot tells a migrated release from its Helm 2 self, whose owner it does not have.
    let place = [
        &target.namespace,
        &target.name,
        &seen.slot.namespace,
        seen.slot.backend.word(),
        &since,
    ];
    let last_owner = seen
        .marker
        .as_ref()
        .filter(|_| claim.origin.is_some())
        .and_then(|marker| marker.owner.as_deref());
    let stored = judge(target, seen.marker.as_ref(), &[], claim).token;
    change::settled(
        stored.as_deref(),
        change::derived(place.into_iter().chain(last_owner)),
        version.as_slice(),
    )
}

impl<'a> Assessment<'a> {
    pub fn new(
        target: &'a Target,
        spec: Option<&'a Spec>,
        facts: Facts,
        claim: &Claim,
        neighbours: &Neighbours,
    ) -> Result<Self> {
        let standing = judge(target, facts.seen.marker.as_ref(), &facts.stacks, claim);
        let case = Case {
            target,
            facts: &facts,
            neighbours,
        };
        let plan = match spec {
            Some(spec) => decide::plan(spec, case, &standing, &Progress::default())?,
            None => removal::plan(case, claim, &standing)?,
        };
        Ok(Self {
            target,
            spec,
            facts,
            standing,
            plan,
        })
    }

    /// The release's name and the version that was chosen, if the request left a choice.
    pub fn chosen_version(&self) -> Option<(&str, &str)> {
        let chart = self
            .facts
            .chart
            .as_ref()
            .filter(|_| self.spec.is_some_and(|spec| spec.source.floats()))?;
        Some((&self.target.name, &chart.version))
    }
}
