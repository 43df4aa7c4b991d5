//! Turns a plan into the answer that is printed. It decides nothing and starts no program.

use super::context::Display;
use super::history::History;
use super::plan::{Deploy, Plan, Step};
use super::secrecy::{self, Secrecy};
use super::spec::{Spec, Target};
use super::state::Observation;
use crate::base::{secret, text};
use crate::plan::{self, Diff};
use crate::protocol::{Action, Answer};
use crate::values::{self, Difference, DifferenceKind};
use serde_json::Value;

/// More lines about values would push the objects out of the printed plan.
const MOST_VALUE_LINES: usize = 20;

/// One release's plan, and what must be hidden when it is printed.
pub struct Report<'a> {
    pub display: Display,
    pub target: &'a Target,
    pub spec: Option<&'a Spec>,
    pub seen: &'a Observation,
    pub secrecy: &'a Secrecy,
}

impl Report<'_> {
    /// Returns the plan's answer. Its keys describe the release as it is, and the chart that it is
    /// to have.
    pub fn answer(&self, plan: &Plan) -> Answer {
        let mut answer = Answer::new(plan.action, &plan.reason);
        answer.warnings.clone_from(&plan.warnings);
        answer.diff = plan
            .steps
            .iter()
            .flat_map(|step| self.lines(step))
            .map(|line| text::one_line(&line))
            .collect();
        let mut values = plan
            .deploy()
            .map(|deploy| self.value_lines(deploy))
            .unwrap_or_default();
        if self.display.with_hunks {
            answer.hunks = [answer.diff.as_slice(), &values].concat();
        }
        if let Some(more @ 2..) = values.len().checked_sub(MOST_VALUE_LINES) {
            values.truncate(MOST_VALUE_LINES);
            values.push(format!("~ and {more} more lines about values"));
        }
        answer.diff.extend(values);

        let effects = Vec::from_iter(plan.effects().cloned());
        if !effects.is_empty() || plan.deploy().is_some() && self.seen.state.manifest().is_some() {
            let diff = Diff {
                effects: &effects,
                namespace: &self.target.namespace,
                redaction: self.secrecy.redaction(self.seen),
            };
            answer.describe(&self.target.name, &diff);
            if self.display.with_hunks {
                answer.hunks.extend(diff.hunks());
            }
        }
        let answer = with_facts(answer, self.target, &self.seen.history)
            .with("overwrites", plan.overwrites.as_deref().unwrap_or_default());
        match plan.deploy() {
            None => answer,
            Some(Deploy { chart, .. }) => answer
                .with("chart", &chart.name)
                .with("chart_version", &chart.version)
                .with("app_version", &chart.app_version),
        }
    }

    /// Describes what a step does besides its effects on objects.
    fn lines(&self, step: &Step) -> Vec<String> {
        let line = match step {
            Step::AwaitNamespaceGone => format!(
                "~ namespace {} is being deleted; apply waits, and makes it again",
                self.target.namespace
            ),
            Step::Protect(wanted) => format!("~ deletion_protection: {} -> {wanted}", !wanted),
            Step::EditRecord(edit) => {
                return edit
                    .changes
                    .iter()
                    .map(|change| format!("~ {change}"))
                    .collect();
            }
            Step::Rollback(rollback) => format!("~ first rolls back to revision {}", rollback.to),
            Step::Deploy(deploy) if !deploy.inputs.chart.is_empty() => {
                let Deploy {
                    chart: new, inputs, ..
                } = &**deploy;
                let old = self
                    .seen
                    .history
                    .deployed()
                    .map(|stored| &stored.record.chart);
                match old.filter(|old| (&old.name, &old.version) != (&new.name, &new.version)) {
                    Some(old) => format!(
                        "~ chart: {} {} -> {} {}",
                        old.name, old.version, new.name, new.version
                    ),
                    None => format!("~ chart: {}", text::some_of(&inputs.chart, 8)),
                }
            }
            _ => return Vec::new(),
        };
        vec![line]
    }

    fn value_lines(&self, deploy: &Deploy) -> Vec<String> {
        let stored =
            secrecy::old_revision(self.seen).map(|revision| &revision.stored.record.values);
        let wanted = self.spec.map(|spec| &spec.expected_values);
        let hidden = Value::from(secret::HIDDEN);
        let lines = |Difference { path, kind }: &Difference| {
            let [old, new] =
                [stored, wanted].map(|values| values.and_then(|values| values::get(values, path)));
            let old = old.map(|old| {
                if self.secrecy.hides_stored(path) {
                    &hidden
                } else {
                    old
                }
            });
            let new = new.map(|new| {
                if self.secrecy.hides_wanted(path, new) {
                    &hidden
                } else {
                    new
                }
            });
            let sign = match kind {
                DifferenceKind::Added => '+',
                DifferenceKind::Changed => '~',
                DifferenceKind::Removed => '-',
            };
            let heading = format!("{sign} value {path}");
            match (old, new) {
                _ if !self.display.show_values => vec![heading],
                (Some(old), Some(new)) => match plan::changed_lines(old, new) {
                    Some(lines) => [vec![format!("{heading}:")], lines].concat(),
                    None => vec![format!("{heading}: {}", plan::old_beside_new(old, new))],
                },
                (old, new) => vec![format!(
                    "{heading}{}",
                    String::from_iter(old.or(new).map(|one| format!(": {}", plan::abridged(one))))
                )],
            }
        };
        deploy
            .inputs
            .values
            .iter()
            .flat_map(lines)
            .map(|line| text::one_line(&line))
            .collect()
    }
}

pub fn status(target: &Target, history: &History) -> Answer {
    let reason = match history.record() {
        Some(record) => format!("revision {} is {}", record.revision, record.status),
        None => "there is no such release".into(),
    };
    let mut answer = Answer::new(Action::None, reason);
    let elsewhere = history
        .elsewhere
        .iter()
        .map(|elsewhere| elsewhere.cause.clone());
    answer
        .warnings
        .extend(history.warnings.iter().cloned().chain(elsewhere));
    with_facts(answer, target, history)
}

pub fn with_facts(answer: Answer, target: &Target, history: &History) -> Answer {
    let answer = match history
        .record()
        .filter(|record| record.namespace == target.namespace || history.elsewhere.is_none())
    {
        None => answer.with("status", "absent").with("revision", 0),
        Some(record) => answer
            .with("status", record.status.as_str())
            .with("revision", record.revision)
            .with("chart", &record.chart.name)
            .with("chart_version", &record.chart.version)
            .with("app_version", &record.chart.app_version),
    };
    with_every_key(answer, target)
}

pub fn with_every_key(answer: Answer, target: &Target) -> Answer {
    let answer = answer
        .with("name", &target.name)
        .with("namespace", &target.namespace)
        .or("status", "unknown");
    [
        "revision",
        "chart",
        "chart_version",
        "app_version",
        "overwrites",
    ]
    .into_iter()
    .fold(answer, |answer, key| answer.or(key, ""))
}
