//! Applying and destroying a stack's members, side by side.

use super::request::Stack;
use super::roster::{Entry, Kept, Roster};
use super::{order, plan, summary};
use crate::base::deadline::check_interrupt;
use crate::base::progress;
use crate::protocol::{Action, Answer};
use crate::release::spec::{Spec, Target};
use crate::release::{self, Claim, Run};
use anyhow::Result;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

pub fn apply(run: &Run, stack: &Stack, specs: &[&Spec], claim: Claim) -> Result<Answer> {
    let mut kept = Kept::read(run.cluster, stack)?;
    let (entries, owner) = (stack.entries(), stack.owner());
    let dropped = kept.roster.dropped(&entries);
    // Before any member is made, so that one which fails can still be dropped or destroyed.
    let mut roster = Roster {
        owner: claim.owner.map(str::to_owned).or(kept.roster.owner.clone()),
        change: kept.roster.change.clone(),
        members: [entries.as_slice(), &dropped].concat(),
    };
    kept.write(run.cluster, stack, roster.clone())?;

    // One look at all spares each member in step its own. If it fails, each reports for itself.
    let assessments = release::assess(run, specs).unwrap_or_default();
    let settled = assessments
        .iter()
        .filter(|assessment| assessment.is_in_step() && assessment.owner() == Some(&owner));
    let settled: BTreeMap<&str, _> = settled
        .map(|assessment| (assessment.spec.target.name.as_str(), assessment))
        .collect();
    let counter = Counter::up_to(specs.len() + dropped.len());
    let outcomes = order::run(specs, &needs(&entries), stack.parallelism, |spec| {
        counter.counting(&spec.target, || {
            match settled.get(spec.target.name.as_str()) {
                Some(assessment) => assessment.plan(run),
                None => release::apply(
                    run,
                    spec,
                    Claim {
                        owner: Some(&owner),
                        change: None,
                    },
                ),
            }
        })
    });
    let mut answers = summary::all_or_error(specs.iter().map(|spec| &spec.target).zip(outcomes))?;

    let targets = targets(stack, &dropped)?;
    answers.extend(remove(run, stack, &dropped, &targets, &counter)?);
    roster.members = entries;
    roster.change = claim.change.map(str::to_owned).or(roster.change);
    kept.write(run.cluster, stack, roster)?;
    let mut answer = summary::combine(&answers, &plan::in_step(stack));
    answer.change = plan::settled_token(stack, &kept.roster, Vec::new(), &[])?;
    Ok(answer)
}

pub fn destroy(run: &Run, stack: &Stack, owner: Option<&str>) -> Result<Answer> {
    let kept = Kept::read(run.cluster, stack)?;
    if owner.is_some() && kept.exists() && kept.roster.owner.as_deref() != owner {
        let why = "the stack has another owner, or none";
        progress::say(format!("warning: left alone: {why}"));
        return Ok(Answer::new(Action::None, format!("left alone: {why}")).warn(why));
    }
    // Without the list nothing says that this owner applied the stack.
    let mut entries = if owner.is_some() && !kept.exists() {
        Vec::new()
    } else {
        stack.entries()
    };
    entries.extend(kept.roster.dropped(&entries));
    let targets = targets(stack, &entries)?;
    let answers = remove(
        run,
        stack,
        &entries,
        &targets,
        &Counter::up_to(entries.len()),
    )?;
    kept.remove(run.cluster)?;
    Ok(summary::combine(&answers, "no release was uninstalled"))
}

fn targets(stack: &Stack, entries: &[Entry]) -> Result<Vec<Target>> {
    entries.iter().map(|entry| stack.target_of(entry)).collect()
}

fn needs(entries: &[Entry]) -> order::Graph {
    order::indices(
        entries
            .iter()
            .map(|entry| (entry.name.as_str(), entry.needs.as_slice())),
    )
}

/// Each goes before what it needs.
fn remove<'a>(
    run: &Run,
    stack: &Stack,
    entries: &[Entry],
    targets: &'a [Target],
    counter: &Counter,
) -> Result<Vec<(&'a Target, Answer)>> {
    let mut graph = order::reversed(&needs(entries));
    // Needs from different applies can contradict each other.
    if order::cycle(&graph).is_some() {
        graph.iter_mut().for_each(Vec::clear);
    }
    let owner = stack.owner();
    let outcomes = order::run(targets, &graph, stack.parallelism, |target| {
        counter.counting(target, || release::destroy(run, target, Some(&owner)))
    });
    summary::all_or_error(targets.iter().zip(outcomes))
}

struct Counter {
    done: AtomicUsize,
    total: usize,
}

impl Counter {
    fn up_to(total: usize) -> Self {
        Self {
            done: AtomicUsize::new(0),
            total,
        }
    }

    fn counting(&self, target: &Target, work: impl FnOnce() -> Result<Answer>) -> Result<Answer> {
        check_interrupt()?;
        let outcome = work();
        let word = match &outcome {
            Ok(answer) if answer.changed() => format!("{} done", answer.action.as_str()),
            Ok(_) => "nothing to do".to_owned(),
            Err(_) => "failed".to_owned(),
        };
        progress::say(format!(
            "{target}: {word} ({}/{})",
            self.done.fetch_add(1, Ordering::Relaxed) + 1,
            self.total
        ));
        outcome
    }
}
