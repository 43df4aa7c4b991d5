//! Applying and destroying a stack's members, side by side.

use super::members::Lists;
use super::request::Stack;
use super::{order, plan, summary};
use crate::base::deadline::check_interrupt;
use crate::base::parallel::{self, lock};
use crate::base::progress;
use crate::helm::records::members::{Member, StoredStack};
use crate::protocol::{Action, Answer};
use crate::release::spec::{Spec, Target};
use crate::release::{
    self, Approval, Assessment, Claim, Depth, Mandate, Progress, Run, Survey, Unnamed, exports,
    report, values_from,
};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

pub fn apply(
    run: &Run,
    stack: &Stack,
    specs: &[&Spec],
    claim: &Claim,
    approval: Option<&Approval>,
) -> Result<Answer> {
    let (mut stored, seen) = plan::first_look(run, stack, specs)?;
    let (lists, entries) = (Lists::new(&stored.lists, claim), stack.entries());
    let dropped = lists.dropped(&entries);
    let going = stack.targets_of(&dropped)?;
    let on_members = lists.claim_on_members(stack.id(), claim);
    let as_first_read = stack.read_values(run, specs)?;
    let Survey {
        wanted,
        unwanted,
        neighbours,
    } = release::survey(
        run,
        as_first_read.iter().map(AsRef::as_ref).zip(seen).collect(),
        &Vec::from_iter(&going),
        &on_members,
        Depth::Brief,
    )?;
    let mandate = Mandate {
        claim: &on_members,
        approval,
        unnamed: Unnamed::Postpone,
        neighbours: &neighbours,
    };
    // Terraform may have destroyed the former declarer of a new member since the plan.
    let mandate_for = |assessment: &Assessment| match !lists.has(assessment.target)
        && assessment.plan.action == Action::Install
    {
        true => Mandate {
            unnamed: Unnamed::Refuse,
            ..mandate
        },
        false => mandate,
    };

    // Before any write: a removal that is refused, or a plan that is stale, stops the whole.
    let unwanted = summary::all_or_error(going.iter().zip(unwanted.into_iter().map(Some)))?;
    let assessed = wanted
        .iter()
        .flatten()
        .chain(unwanted.iter().map(|(_, each)| each));
    summary::all_or_error(assessed.map(|each| {
        let limited = mandate_for(each).limit(
            each.plan.clone(),
            each.target,
            each.spec,
            &each.facts,
            &Progress::default(),
        );
        (
            each.target,
            Some(limited.with_context(|| each.target.to_string())),
        )
    }))?;
    // Before any member is made, so that one which fails can still be dropped or destroyed.
    stored.write(
        run.cluster,
        lists.with(claim, [entries.as_slice(), &dropped].concat(), None),
    )?;

    let first_looks = Mutex::new(BTreeMap::from_iter(
        wanted
            .into_iter()
            .flatten()
            .map(|each| (&each.target.name, each)),
    ));
    let counter = Counter::up_to(specs.len() + dropped.len());
    let members = Vec::from_iter(specs.iter().zip(&stack.members));
    let outcomes = order::run(
        &members,
        &needs(&entries),
        stack.parallelism,
        |(spec, member)| {
            let first_look = lock(&first_looks).remove(&spec.target.name);
            counter.counting(&spec.target, || match first_look {
                // What a member needs may make or change the sources of its values.
                first_look if !spec.values_from.is_empty() => {
                    let spec = values_from::wait_for(run, spec, &member.fields)?;
                    let mandate = first_look.as_ref().map_or(mandate, mandate_for);
                    release::apply(run, &spec, mandate, None)
                }
                Some(each) if each.plan.steps.is_empty() && each.standing.is_declared => {
                    Ok(report::of_assessment(run, &each))
                }
                // What a member needs may change what its chart renders.
                Some(each) => release::apply(
                    run,
                    spec,
                    mandate_for(&each),
                    Some(each.facts).filter(|_| member.needs.is_empty()),
                ),
                None => release::apply(run, spec, mandate, None),
            })
        },
    );
    let answers = summary::all_or_error(specs.iter().map(|spec| &spec.target).zip(outcomes))?;

    let (removed, postponed) = remove(run, stack, &dropped, &unwanted, mandate, &counter)?;
    stored.write(
        run.cluster,
        lists.with(
            claim,
            [entries.as_slice(), &postponed].concat(),
            claim.change.as_deref(),
        ),
    )?;
    // Last, since an address may come from any member.
    let exporting = Vec::from_iter(specs.iter().zip(&answers));
    let exported = parallel::map(&exporting, stack.parallelism, |(spec, (target, answer))| {
        (
            *target,
            Some(exports::wait_for(run.cluster, spec, answer.clone())),
        )
    });
    let answers = [summary::all_or_error(exported)?, removed].concat();
    let mut answer = summary::combine(&answers, &plan::in_sync(stack));
    answer.warnings.extend(lists.warning(&entries));
    answer.change = plan::settled_token(
        stack,
        &Lists::new(&stored.lists, claim),
        claim,
        Vec::new(),
        &[],
    )?;
    Ok(answer)
}

pub fn destroy(run: &Run, stack: &Stack, claim: &Claim) -> Result<Answer> {
    let mut stored = StoredStack::read(run.cluster, &stack.namespace, &stack.name)?;
    let lists = Lists::new(&stored.lists, claim);
    if lists.own.is_none() && !stored.lists.is_empty() {
        let why = "the stack has another owner, or none";
        progress::say(format!("warning: left alone: {why}"));
        return Ok(Answer::new(Action::None, format!("left alone: {why}")).warn(why));
    }
    let entries = plan::destroyed(stack, &lists, claim);
    let going = stack.targets_of(&entries)?;
    let on_members = lists.claim_on_members(stack.id(), claim);
    let Survey {
        unwanted,
        neighbours,
        ..
    } = release::survey(
        run,
        Vec::new(),
        &Vec::from_iter(&going),
        &on_members,
        Depth::Brief,
    )?;
    let unwanted = summary::all_or_error(going.iter().zip(unwanted.into_iter().map(Some)))?;
    let mandate = Mandate {
        claim: &on_members,
        approval: None,
        unnamed: Unnamed::Postpone,
        neighbours: &neighbours,
    };
    let (answers, _) = remove(
        run,
        stack,
        &entries,
        &unwanted,
        mandate,
        &Counter::up_to(entries.len()),
    )?;
    stored.write(run.cluster, lists.without_own())?;
    Ok(summary::combine(&answers, "no release was uninstalled"))
}

fn needs(entries: &[Member]) -> order::Graph {
    order::indices(
        entries
            .iter()
            .map(|entry| (entry.name.as_str(), entry.needs.as_slice())),
    )
}

type Answers<'a> = Vec<(&'a Target, Answer)>;

/// Each goes before what it needs, and before the holder of its Namespace or CRD. Also returns those left for the next plan.
fn remove<'a>(
    run: &Run,
    stack: &Stack,
    entries: &[Member],
    going: &[(&'a Target, Assessment)],
    mandate: Mandate,
    counter: &Counter,
) -> Result<(Answers<'a>, Vec<Member>)> {
    let positions = BTreeMap::from_iter(
        going
            .iter()
            .enumerate()
            .map(|(at, (target, _))| (target.id(), at)),
    );
    let mut graph = order::reversed(&needs(entries));
    for (at, (before, (_, each))) in graph.iter_mut().zip(going).enumerate() {
        let tenants = each
            .facts
            .tenants
            .iter()
            .filter_map(|tenant| positions.get(&tenant.release));
        before.extend(tenants.filter(|tenant| **tenant != at));
    }
    // Needs from different applies can contradict each other.
    if order::cycle(&graph).is_some() {
        graph.iter_mut().for_each(Vec::clear);
    }
    let postponed = Mutex::new(Vec::new());
    let members = Vec::from_iter(going.iter().map(|(target, _)| *target).zip(entries));
    let outcomes = order::run(&members, &graph, stack.parallelism, |(target, entry)| {
        counter.counting(target, || {
            let (answer, postpones) = release::destroy(run, target, mandate)?;
            lock(&postponed).extend(postpones.then(|| (*entry).clone()));
            Ok(answer)
        })
    });
    let answers = summary::all_or_error(members.iter().map(|(target, _)| *target).zip(outcomes))?;
    Ok((answers, lock(&postponed).clone()))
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
