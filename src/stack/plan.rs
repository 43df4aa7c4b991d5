//! A stack's commands that only read.

use super::members::Lists;
use super::request::Stack;
use super::summary;
use crate::base::{parallel, text};
use crate::kube;
use crate::ownership::Requester;
use crate::ownership::stack_lists::{StoredMember, StoredStack};
use crate::plan::token;
use crate::protocol::Answer;
use crate::release::spec::Spec;
use crate::release::{self, History, Purpose, Run};
use anyhow::Result;

/// Reads the stack's lists, its members' records, the cluster's identity and discovery, all in one
/// round of requests.
pub fn first_look(
    run: &Run,
    stack: &Stack,
    specs: &[&Spec],
) -> Result<(StoredStack, Vec<History>)> {
    let targets = Vec::from_iter(specs.iter().map(|spec| &spec.target));
    let ((stored, identity), histories) = parallel::both(
        || {
            parallel::both(
                || StoredStack::read(run.cluster, &stack.namespace, &stack.name),
                || run.cluster.identity(),
            )
        },
        || run.cluster.discovering(|| run.deployer.histories(&targets)),
    );
    let found = (stored?, histories?);
    identity.map(|_| found)
}

/// Plans the stack, or its destroy if there are no `specs`.
pub fn plan(
    run: &Run,
    stack: &Stack,
    specs: Option<&[&Spec]>,
    requester: &Requester,
) -> Result<Answer> {
    let (stored, histories) = first_look(run, stack, specs.unwrap_or_default())?;
    let (lists, entries) = (Lists::new(&stored.lists, requester), stack.entries());
    let going = match specs {
        Some(_) => lists.dropped(&entries),
        None => destroyed(stack, &lists, requester),
    };
    let going = stack.targets_of(&going)?;
    let going = Vec::from_iter(&going);
    let specs = stack.read_values(run, specs.unwrap_or_default())?;
    let specs = Vec::from_iter(specs.iter().map(AsRef::as_ref));
    let wanted = Vec::from_iter(specs.iter().copied().zip(&histories));
    let all = release::plan_all(
        run,
        &wanted,
        &going,
        &lists.requester_of_members(stack.id(), requester),
        Purpose::Plan,
    )?;

    let targets = specs
        .iter()
        .map(|spec| &spec.target)
        .chain(going.iter().copied());
    let planned =
        summary::all_or_error(targets.zip(all.wanted.into_iter().chain(all.unwanted).map(Some)))?;
    let answers = parallel::map(&planned, stack.parallelism, |(target, planned)| {
        Ok((*target, release::planned(run, planned, &specs)?))
    });
    let answers: Vec<_> = answers.into_iter().collect::<Result<_>>()?;
    let mut answer = summary::combine(&answers, &in_sync(stack));
    answer.warnings.extend(lists.warning(&entries));

    let planned = Vec::from_iter(planned.iter().map(|(_, planned)| planned));
    answer.change = if answer.changed() {
        release::token_for(run, &planned)?
    } else {
        let undeclared = planned.iter().filter(|each| {
            each.spec.is_some() && each.seen.history.is_installed() && !each.ownership.is_declared
        });
        let undeclared = undeclared.map(|each| {
            format!(
                "{} {:?}",
                each.target.name,
                each.seen
                    .history
                    .marker
                    .as_ref()
                    .map(|marker| &marker.owner)
            )
        });
        let versions = Vec::from_iter(planned.iter().filter_map(|each| each.chosen_version()));
        settled_token(
            run,
            stack,
            &lists,
            requester,
            undeclared.collect(),
            &versions,
        )?
    };
    Ok(answer)
}

/// Returns the members that a destroy removes. An owner removes those in its stored list, because a
/// module's destroy request has only a few of each member's fields.
pub fn destroyed(stack: &Stack, lists: &Lists, requester: &Requester) -> Vec<StoredMember> {
    let mut entries = if requester.is_anonymous() {
        stack.entries()
    } else {
        Vec::new()
    };
    entries.extend(lists.dropped(&entries));
    entries
}

pub fn in_sync(stack: &Stack) -> String {
    format!("{} in sync", text::count(stack.members.len(), "release"))
}

/// Returns the token of a stack whose members are all in sync. It changes if an apply still has a
/// list or a declarer to store.
pub fn settled_token(
    run: &Run,
    stack: &Stack,
    lists: &Lists,
    requester: &Requester,
    undeclared: Vec<String>,
    versions: &[(&str, &str)],
) -> Result<String> {
    let entries = stack.entries();
    let own = lists.own.as_ref();
    let is_current = own.is_some_and(|own| {
        own.members == entries && (requester.origin.is_none() || own.origin == requester.origin)
    });
    let stored = own.and_then(|own| own.change.as_deref());
    // The stored token is part of the new id, so that returning to an earlier list still gives a
    // new token.
    let facts = [
        stack.id(),
        serde_json::to_string(&entries)?,
        stored.unwrap_or_default().to_owned(),
    ];
    let stored = stored.filter(|_| is_current && undeclared.is_empty());
    let id = token::derived_id(facts.into_iter().chain(undeclared));
    Ok(kube::settled_token(
        &run.cluster.identity()?,
        stored,
        id,
        versions,
    ))
}

pub fn status(run: &Run, stack: &Stack, specs: &[&Spec], requester: &Requester) -> Result<Answer> {
    let lists = Lists::new(
        &StoredStack::read(run.cluster, &stack.namespace, &stack.name)?.lists,
        requester,
    );
    let mut entries = stack.entries();
    entries.extend(lists.dropped(&entries));
    let targets = stack.targets_of(&entries)?;
    let targets = Vec::from_iter(&targets);
    let histories = run.deployer.histories(&targets)?;
    let specs = stack.read_values(run, specs)?;
    let specs = Vec::from_iter(specs.iter().map(AsRef::as_ref));
    // `targets` has the current members first, in the order of `specs`, and then the dropped ones,
    // which have no spec.
    let numbered = Vec::from_iter(targets.iter().zip(&histories).enumerate());
    let answers = parallel::map(&numbered, stack.parallelism, |(at, (target, history))| {
        Ok((
            **target,
            release::status(run, target, specs.get(*at).copied(), &specs, history)?,
        ))
    });
    let answers: Vec<_> = answers.into_iter().collect::<Result<_>>()?;
    let deployed = histories
        .iter()
        .filter(|history| history.is_deployed())
        .count();
    let mut answer = summary::combine(
        &answers,
        &format!(
            "{deployed} of {} deployed",
            text::count(answers.len(), "release")
        ),
    );
    answer.change = settled_token(run, stack, &lists, requester, Vec::new(), &[])?;
    Ok(answer)
}
