//! A stack's commands that only read.

use super::members::Lists;
use super::request::Stack;
use super::summary;
use crate::base::{parallel, text};
use crate::helm::records::members::{Member, StoredStack};
use crate::protocol::{Answer, change};
use crate::release::spec::{Spec, Target};
use crate::release::{self, Assessment, Claim, Depth, Run, Seen, Survey};
use anyhow::Result;

/// The stack's lists, its members' records and the server's kinds, which one round can tell.
pub fn first_look(run: &Run, stack: &Stack, specs: &[&Spec]) -> Result<(StoredStack, Vec<Seen>)> {
    let targets = Vec::from_iter(specs.iter().map(|spec| &spec.target));
    let (stored, seen) = parallel::both(
        || StoredStack::read(run.cluster, &stack.namespace, &stack.name),
        || run.cluster.discovering(|| run.backend.see(&targets)),
    );
    Ok((stored?, seen?))
}

/// Without `specs`, the plan of a destroy.
pub fn plan(run: &Run, stack: &Stack, specs: Option<&[&Spec]>, claim: &Claim) -> Result<Answer> {
    let (stored, seen) = first_look(run, stack, specs.unwrap_or_default())?;
    let (lists, entries) = (Lists::new(&stored.lists, claim), stack.entries());
    let going = if specs.is_some() {
        lists.dropped(&entries)
    } else {
        destroyed(stack, &lists, claim)
    };
    let going = stack.targets_of(&going)?;
    let going = Vec::from_iter(&going);
    let specs = stack.read_values(run, specs.unwrap_or_default())?;
    let specs = &Vec::from_iter(specs.iter().map(AsRef::as_ref));
    let on_members = lists.claim_on_members(stack.id(), claim);
    let Survey {
        wanted, unwanted, ..
    } = release::survey(
        run,
        specs.iter().copied().zip(seen).collect(),
        &going,
        &on_members,
        Depth::PlanOnly,
    )?;
    let targets = specs
        .iter()
        .map(|spec| &spec.target)
        .chain(going.iter().copied());
    let assessed =
        summary::all_or_error(targets.zip(wanted.into_iter().chain(unwanted).map(Some)))?;
    let assessments = assessed.iter().map(|(_, assessment)| assessment);
    let answers = parallel::map(&assessed, stack.parallelism, |(target, assessment)| {
        Ok((*target, release::planned(run, assessment)?))
    });
    let answers: Vec<_> = answers.into_iter().collect::<Result<_>>()?;
    let mut answer = summary::combine(&answers, &in_sync(stack));
    answer.warnings.extend(lists.warning(&entries));
    answer.change = if answer.changed() {
        release::token(run, assessments)?
    } else {
        let undeclared = assessments
            .clone()
            .filter(|each| each.spec.is_some() && !each.standing.is_declared);
        let undeclared = undeclared.map(|each| {
            format!(
                "{} {:?}",
                each.target.name,
                each.facts.seen.marker.as_ref().map(|marker| &marker.owner)
            )
        });
        let versions = Vec::from_iter(assessments.filter_map(Assessment::chosen_version));
        settled_token(stack, &lists, claim, undeclared.collect(), &versions)?
    };
    Ok(answer)
}

/// An owner destroys what it applied. The members in a module's request have only a few of their fields.
pub fn destroyed(stack: &Stack, lists: &Lists, claim: &Claim) -> Vec<Member> {
    let mut entries = if claim.is_anonymous() {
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

/// With every member in sync, an apply may still have a list or a declarer to store.
pub fn settled_token(
    stack: &Stack,
    lists: &Lists,
    claim: &Claim,
    undeclared: Vec<String>,
    versions: &[(&str, &str)],
) -> Result<String> {
    let entries = stack.entries();
    let own = lists.own.as_ref();
    let is_current = own.is_some_and(|own| {
        own.members == entries && (claim.origin.is_none() || own.origin == claim.origin)
    });
    let stored = own.and_then(|own| own.change.as_deref());
    // With the stored one, so that the same list differs from the last time it was stored.
    let facts = [
        stack.id(),
        serde_json::to_string(&entries)?,
        stored.unwrap_or_default().to_owned(),
    ];
    let stored = stored.filter(|_| is_current && undeclared.is_empty());
    Ok(change::settled(
        stored,
        change::derived(facts.into_iter().chain(undeclared)),
        versions,
    ))
}

pub fn status(run: &Run, stack: &Stack, specs: &[&Spec], claim: &Claim) -> Result<Answer> {
    let lists = Lists::new(
        &StoredStack::read(run.cluster, &stack.namespace, &stack.name)?.lists,
        claim,
    );
    let mut entries = stack.entries();
    entries.extend(lists.dropped(&entries));
    let targets = stack.targets_of(&entries)?;
    let targets: Vec<&Target> = targets.iter().collect();
    let seen = run.backend.see(&targets)?;
    // The members come first, and those that were dropped have no spec.
    let numbered = Vec::from_iter(targets.iter().zip(&seen).enumerate());
    let answers = parallel::map(&numbered, stack.parallelism, |(at, (target, seen))| {
        let fields = stack.members.get(*at).map(|member| &member.fields);
        let wanted = specs.get(*at).copied().zip(fields);
        Ok((**target, release::status(run, target, wanted, seen)?))
    });
    let answers: Vec<_> = answers.into_iter().collect::<Result<_>>()?;
    let deployed = seen.iter().filter(|seen| seen.is_deployed()).count();
    let mut answer = summary::combine(
        &answers,
        &format!(
            "{deployed} of {} deployed",
            text::count(answers.len(), "release")
        ),
    );
    answer.change = settled_token(stack, &lists, claim, Vec::new(), &[])?;
    Ok(answer)
}
