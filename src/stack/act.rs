//! Applies and destroys a stack's members in parallel.

use super::members::Lists;
use super::request::Stack;
use super::{order, plan, summary};
use crate::base::deadline::check_interrupt;
use crate::base::parallel::{self, lock};
use crate::base::progress;
use crate::kube::Approval;
use crate::ownership::Requester;
use crate::ownership::stack_lists::{MemberList, StoredMember, StoredStack};
use crate::protocol::{Action, Answer};
use crate::release::spec::{Spec, Target};
use crate::release::{
    self, Goal, IfUnplanned, Journal, PlannedRelease, PlannedReleases, Purpose, Run, exports,
    values_from, wait_for,
};
use anyhow::Result;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

pub fn apply(
    run: &Run,
    stack: &Stack,
    specs: &[&Spec],
    requester: &Requester,
    approval: Option<&Approval>,
) -> Result<Answer> {
    approval.map(Approval::check_cluster).transpose()?;
    let (mut stored, histories) = plan::first_look(run, stack, specs)?;
    let (lists, entries) = (Lists::new(&stored.lists, requester), stack.entries());
    let dropped = lists.dropped(&entries);
    let going = stack.targets_of(&dropped)?;
    let of_members = &lists.requester_of_members(stack.id(), requester);

    let as_first_read = stack.read_values(run, specs)?;
    let wanted = Vec::from_iter(as_first_read.iter().map(AsRef::as_ref).zip(&histories));
    // No member may delete an object that another is taking over. A plan has checked that, so only
    // an apply without one must render every member first.
    let may_delete = !going.is_empty() || histories.iter().any(|history| history.is_installed());
    let purpose = match approval {
        None if may_delete => Purpose::ApplyWithoutPlan,
        _ => Purpose::Apply {
            approval,
            journal: &Journal::default(),
            earlier: None,
        },
    };
    let PlannedReleases {
        wanted,
        unwanted,
        peers,
    } = release::plan_all(run, &wanted, &Vec::from_iter(&going), of_members, purpose)?;
    let goal = |target, spec| Goal {
        target,
        spec,
        requester: of_members,
        peers: &peers,
        approval,
        // A new member may have work that the plan did not see, since Terraform may have destroyed
        // its former declarer since then.
        if_unplanned: if lists.has(target) {
            IfUnplanned::Postpone
        } else {
            IfUnplanned::Refuse
        },
        is_forecast: false,
    };

    // All members are checked before any write, so that a refused removal or a stale plan stops the
    // whole stack.
    let unwanted = summary::all_or_error(going.iter().zip(unwanted.into_iter().map(Some)))?;
    let all = wanted
        .iter()
        .flatten()
        .chain(unwanted.iter().map(|(_, each)| each));
    summary::all_or_error(all.map(|each| {
        (
            each.target,
            Some(each.check_approval(run, goal(each.target, each.spec))),
        )
    }))?;

    // The list is stored before any member is installed, so that one that fails can still be
    // dropped or destroyed.
    let mut store = |members: Vec<StoredMember>, change: Option<&str>| {
        stored.update(run.cluster, |now| {
            Lists::new(now, requester).with(requester, members.clone(), change)
        })
    };
    store([entries.as_slice(), &dropped].concat(), None)?;

    let first_looks = Mutex::new(BTreeMap::from_iter(
        wanted
            .into_iter()
            .flatten()
            .map(|each| (&each.target.name, each)),
    ));
    let counter = Counter::up_to(specs.len() + dropped.len());
    // Tiller's release names are unique across namespaces, so a member that moves must be
    // uninstalled first.
    let is_in_the_way = |(_, (target, _)): &(StoredMember, (&Target, _))| {
        specs.iter().zip(&histories).any(|(spec, history)| {
            spec.target.name == target.name
                && history.name_is_taken_in.as_ref() == Some(&target.namespace)
        })
    };
    let (first, last): (Vec<_>, Vec<_>) =
        dropped.into_iter().zip(unwanted).partition(is_in_the_way);
    let remove_all = |members: Vec<_>| {
        let (entries, planned): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        remove(
            run,
            stack,
            &entries,
            &planned,
            |target| goal(target, None),
            &counter,
        )
    };
    let (mut removed, mut postponed) = remove_all(first)?;
    let members = Vec::from_iter(specs.iter().zip(&stack.members));
    let outcomes = order::run(
        &members,
        &needs(&entries),
        stack.parallelism,
        |(spec, member)| {
            // A member with `values_from` is observed again, because a member that it needs may
            // have made or changed its sources.
            let first_look = lock(&first_looks)
                .remove(&spec.target.name)
                .filter(|_| spec.values_from.is_empty());
            let apply = || match first_look {
                Some(each) if each.plan.steps.is_empty() && each.ownership.is_declared => {
                    Ok(each.answer(run))
                }
                first_look => {
                    let read = &*values_from::wait_for(run, spec, &member.fields)?;
                    // So is a member with `needs`, because those may have changed what its chart
                    // renders.
                    let known = first_look
                        .map(|each| each.seen)
                        .filter(|_| member.needs.is_empty());
                    release::apply(
                        run,
                        Goal {
                            spec: Some(read),
                            ..goal(&spec.target, None)
                        },
                        read,
                        known,
                    )
                }
            };
            counter.counting(&spec.target, || wait_for::wait(run, spec, apply()?))
        },
    );
    let answers = summary::all_or_error(specs.iter().map(|spec| &spec.target).zip(outcomes))?;
    let (more_removed, more_postponed) = remove_all(last)?;
    removed.extend(more_removed);
    postponed.extend(more_postponed);
    store(
        [entries.as_slice(), &postponed].concat(),
        requester.change.as_deref(),
    )?;

    // Exports are read last, since any member may be the one that provides an exported address.
    let has_exports = specs.iter().any(|spec| !spec.exports.is_empty());
    let as_applied = stack.read_values(run, if has_exports { specs } else { &[] })?;
    let as_applied = Vec::from_iter(as_applied.iter().map(AsRef::as_ref));
    let exported = parallel::map(
        &Vec::from_iter(specs.iter().zip(&answers)),
        stack.parallelism,
        |(spec, (target, answer))| {
            (
                *target,
                Some(exports::wait_for(run, spec, &as_applied, answer.clone())),
            )
        },
    );
    let answers = [summary::all_or_error(exported)?, removed].concat();
    let mut answer = summary::combine(&answers, &plan::in_sync(stack));
    answer.warnings.extend(lists.warning(&entries));
    answer.change = plan::settled_token(
        run,
        stack,
        &Lists::new(&stored.lists, requester),
        requester,
        Vec::new(),
        &[],
    )?;
    Ok(answer)
}

pub fn destroy(run: &Run, stack: &Stack, requester: &Requester) -> Result<Answer> {
    let mut stored = StoredStack::read(run.cluster, &stack.namespace, &stack.name)?;
    let lists = Lists::new(&stored.lists, requester);
    if lists.own.is_none() && !stored.lists.is_empty() {
        let why = "the stack has another owner, or none";
        progress::say(format!("warning: left alone: {why}"));
        return Ok(Answer::new(Action::None, format!("left alone: {why}")).warn(why));
    }
    let entries = plan::destroyed(stack, &lists, requester);
    let going = stack.targets_of(&entries)?;
    let of_members = &lists.requester_of_members(stack.id(), requester);
    let PlannedReleases {
        unwanted, peers, ..
    } = release::plan_all(
        run,
        &[],
        &Vec::from_iter(&going),
        of_members,
        Purpose::ApplyWithoutPlan,
    )?;
    let unwanted = summary::all_or_error(going.iter().zip(unwanted.into_iter().map(Some)))?;
    let goal = |target| Goal {
        target,
        spec: None,
        requester: of_members,
        peers: &peers,
        approval: None,
        if_unplanned: IfUnplanned::Postpone,
        is_forecast: false,
    };
    let (answers, _) = remove(
        run,
        stack,
        &entries,
        &unwanted,
        goal,
        &Counter::up_to(entries.len()),
    )?;
    // Another owner may have added its own list and taken members from ours meanwhile, so ours is
    // also matched by its owner.
    let is_ours = |list: &MemberList| {
        let mut own = lists.own.iter();
        own.any(|own| own == list || own.owner.is_some() && own.owner == list.owner)
    };
    stored.update(run.cluster, |now| {
        now.iter().filter(|list| !is_ours(list)).cloned().collect()
    })?;
    Ok(summary::combine(&answers, "no release was uninstalled"))
}

fn needs(entries: &[StoredMember]) -> order::Graph {
    order::indices(
        entries
            .iter()
            .map(|entry| (entry.name.as_str(), entry.needs.as_slice())),
    )
}

type Answers<'a> = Vec<(&'a Target, Answer)>;

/// Uninstalls members, each before the members that it needs and before the one that holds its
/// Namespace or CRD. It also returns the members that are left for the next plan.
fn remove<'a, 'g>(
    run: &Run,
    stack: &Stack,
    entries: &[StoredMember],
    going: &[(&'a Target, PlannedRelease)],
    goal: impl Fn(&'a Target) -> Goal<'g> + Sync,
    counter: &Counter,
) -> Result<(Answers<'a>, Vec<StoredMember>)> {
    let positions = BTreeMap::from_iter(
        going
            .iter()
            .enumerate()
            .map(|(at, (target, _))| (target.id(), at)),
    );
    let mut graph = order::reversed(&needs(entries));
    for (at, (before, (_, each))) in graph.iter_mut().zip(going).enumerate() {
        let inside = each
            .releases_inside()
            .filter_map(|release| positions.get(release));
        before.extend(inside.filter(|other| **other != at));
    }
    // The `needs` of different applies can form a cycle, and the order is then ignored.
    if order::cycle(&graph).is_some() {
        graph.iter_mut().for_each(Vec::clear);
    }
    let postponed = Mutex::new(Vec::new());
    let members = Vec::from_iter(going.iter().map(|(target, _)| *target).zip(entries));
    let outcomes = order::run(&members, &graph, stack.parallelism, |(target, entry)| {
        counter.counting(target, || {
            let (answer, postpones) = release::destroy(run, goal(target))?;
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
