//! A stack's commands that only read.

use super::request::Stack;
use super::roster::{Kept, Roster};
use super::summary;
use crate::base::{parallel, text};
use crate::protocol::{Answer, change};
use crate::release::spec::{Spec, Target};
use crate::release::{self, Assessment, Run};
use anyhow::Result;

pub fn plan(run: &Run, stack: &Stack, specs: &[&Spec]) -> Result<Answer> {
    let kept = Kept::read(run.cluster, stack)?;
    let assessments = release::assess(run, specs)?;
    let plans = parallel::map(&assessments, stack.parallelism, |assessment| {
        assessment.plan(run)
    });
    let mut answers = summary::all_or_error(
        specs
            .iter()
            .map(|spec| &spec.target)
            .zip(plans.into_iter().map(Some)),
    )?;
    let dropped = kept.roster.dropped(&stack.entries());
    let dropped: Vec<Target> = dropped
        .iter()
        .map(|entry| stack.target_of(entry))
        .collect::<Result<_>>()?;
    let dropped: Vec<&Target> = dropped.iter().collect();
    answers.extend(
        dropped
            .iter()
            .copied()
            .zip(release::removals(run, &dropped, &stack.owner())?),
    );
    let mut answer = summary::combine(&answers, &in_step(stack));
    let versions: Vec<_> = assessments
        .iter()
        .filter_map(Assessment::chosen_version)
        .collect();
    answer.change = if answer.changed() {
        change::with_versions(change::fresh()?, versions)
    } else {
        let unowned = assessments
            .iter()
            .filter(|assessment| assessment.owner().is_none());
        settled_token(
            stack,
            &kept.roster,
            unowned
                .map(|assessment| assessment.spec.target.name.clone())
                .collect(),
            &versions,
        )?
    };
    Ok(answer)
}

pub fn in_step(stack: &Stack) -> String {
    format!("{} in step", text::count(stack.members.len(), "release"))
}

/// With every member in step, an apply may still have a list or an owner to store.
pub fn settled_token(
    stack: &Stack,
    roster: &Roster,
    unowned: Vec<String>,
    versions: &[(&str, &str)],
) -> Result<String> {
    let entries = stack.entries();
    let stored = roster
        .change
        .as_deref()
        .filter(|_| roster.members == entries && unowned.is_empty());
    let derived = change::derived(
        [stack.owner(), serde_json::to_string(&entries)?]
            .into_iter()
            .chain(unowned),
    );
    Ok(change::settled(stored, derived, versions))
}

pub fn status(run: &Run, stack: &Stack) -> Result<Answer> {
    let roster = Kept::read(run.cluster, stack)?.roster;
    let mut entries = stack.entries();
    entries.extend(roster.dropped(&entries));
    let targets: Vec<Target> = entries
        .iter()
        .map(|entry| stack.target_of(entry))
        .collect::<Result<_>>()?;
    let targets: Vec<&Target> = targets.iter().collect();
    let answers: Vec<_> = targets
        .iter()
        .copied()
        .zip(release::status(run, &targets)?)
        .collect();
    let deployed = answers.iter().filter(|(_, answer)| {
        answer
            .facts
            .get("status")
            .is_some_and(|status| status == "deployed")
    });
    let mut answer = summary::combine(
        &answers,
        &format!(
            "{} of {} deployed",
            deployed.count(),
            text::count(answers.len(), "release")
        ),
    );
    answer.change = settled_token(stack, &roster, Vec::new(), &[])?;
    Ok(answer)
}
