//! Combines the members' results into one. Nothing here does any I/O.

use crate::base::error;
use crate::base::text;
use crate::plan::Counts;
use crate::protocol::{Action, Answer};
use crate::release::spec::Target;
use anyhow::Result;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// A member's result, which is `None` if the member was skipped.
pub type Outcome<'a, T> = (&'a Target, Option<Result<T>>);

/// Returns all the answers, or one error that reports every failure and the members that were
/// skipped because of them.
pub fn all_or_error<'a, T>(
    outcomes: impl IntoIterator<Item = Outcome<'a, T>>,
) -> Result<Vec<(&'a Target, T)>> {
    let (mut answers, mut failures, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    for (target, outcome) in outcomes {
        match outcome {
            Some(Ok(answer)) => answers.push((target, answer)),
            Some(Err(failure)) => failures.push(failure),
            None => skipped.push(&target.name),
        }
    }
    if failures.is_empty() && skipped.is_empty() {
        return Ok(answers);
    }
    let total = answers.len() + failures.len() + skipped.len();
    let mut lines = vec![format!(
        "{} of {} failed",
        failures.len(),
        text::count(total, "release")
    )];
    lines.extend(failures.iter().map(error::cause));
    if !skipped.is_empty() {
        lines.push(format!(
            "skipped, since they wait for one that failed: {}",
            text::some_of(skipped, 50)
        ));
    }
    let hints: Vec<&str> = failures.iter().flat_map(error::hints).collect();
    Err(error::with_hints(lines.join("\n"), hints))
}

pub fn combine(answers: &[(&Target, Answer)], unchanged: &str) -> Answer {
    let mut changed: Vec<_> = answers
        .iter()
        .filter(|(_, answer)| answer.changed())
        .collect();
    changed.sort_by_key(|(_, answer)| answer.action != Action::Uninstall);
    let mut by_action: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (target, answer) in &changed {
        by_action
            .entry(answer.action.as_str())
            .or_default()
            .push(&target.name);
    }
    let mut combined = match changed.first() {
        None => Answer::new(Action::None, unchanged),
        Some((_, first)) => {
            let parts = by_action
                .iter()
                .map(|(action, names)| format!("{action} {}", text::some_of(names, 10)));
            Answer::new(
                if by_action.len() == 1 {
                    first.action
                } else {
                    Action::Upgrade
                },
                parts.collect::<Vec<_>>().join("; "),
            )
        }
    };
    let heading = |(target, answer): &&(&Target, Answer)| {
        format!(
            "{} {}/{}: {}",
            answer.action.as_str(),
            target.namespace,
            target.name,
            answer.reason
        )
    };
    let named = |target: &Target, line: &String| format!("{}: {line}", target.name);
    let (mut dangers, mut rest) = (Vec::new(), Vec::new());
    for (target, answer) in answers {
        let lines = answer.diff.iter().map(|line| named(target, line));
        dangers.extend(lines.clone().take(answer.uncut));
        rest.extend(lines.skip(answer.uncut));
    }
    let (uninstalls, others): (Vec<_>, Vec<_>) = changed
        .iter()
        .partition(|(_, answer)| answer.action == Action::Uninstall);
    let headings = |members: Vec<_>| members.into_iter().map(heading).collect();
    combined.diff = [headings(uninstalls), dangers, headings(others)].concat();
    combined.uncut = combined.diff.len();
    combined.diff.extend(rest);
    combined.counts = answers
        .iter()
        .filter_map(|(_, answer)| answer.counts.clone())
        .reduce(Counts::plus);
    for member in changed
        .iter()
        .filter(|(_, answer)| !answer.hunks.is_empty())
    {
        combined
            .hunks
            .extend([String::new(), format!("# {}", heading(member))]);
        combined.hunks.extend(member.1.hunks.iter().cloned());
    }
    let mut releases = Map::new();
    for (target, answer) in answers {
        combined.warnings.extend(
            answer
                .warnings
                .iter()
                .map(|line| format!("{}: {line}", target.name)),
        );
        combined.changes.extend(answer.changes.iter().cloned());
        // A member that moves to another namespace appears twice, so its second key includes the
        // namespace.
        let key = if releases.contains_key(&target.name) {
            format!("{}/{}", target.namespace, target.name)
        } else {
            target.name.clone()
        };
        releases.insert(key, answer.to_json());
    }
    combined.with("releases", Value::Object(releases))
}
