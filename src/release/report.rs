//! A plan in words and as data. It reads the plan, and works nothing out again.

use super::context::Run;
use super::plan::{Deploy, Plan, Step};
use super::seen::Seen;
use super::spec::{Spec, Target};
use super::survey::Assessment;
use crate::base::{secret, text};
use crate::manifest::diff::{Diff, Redaction, holds_secret};
use crate::protocol::{Action, Answer};
use crate::values::{self, Difference, DifferenceKind};

/// What a plan answers: the release as it is, and the chart that it is to have.
pub fn of_assessment(run: &Run, assessment: &Assessment) -> Answer {
    let Assessment {
        target,
        spec,
        facts,
        plan,
        ..
    } = assessment;
    let answer = with_facts(of_plan(run, target, *spec, plan), target, &facts.seen);
    match plan.deploy() {
        None => answer,
        Some(Deploy { chart, .. }) => answer
            .with("chart", &chart.name)
            .with("chart_version", &chart.version)
            .with("app_version", &chart.app_version),
    }
}

pub fn of_plan(run: &Run, target: &Target, spec: Option<&Spec>, plan: &Plan) -> Answer {
    let mut answer = Answer::new(plan.action, &plan.reason);
    answer.warnings.clone_from(&plan.warnings);
    let mut diff = Diff::new(&target.namespace);
    for step in &plan.steps {
        answer.diff.extend(lines(run, target, spec, step));
        add_objects(&mut diff, step);
    }
    if !diff.is_empty() {
        let redaction = Redaction {
            show_values: run.show_values,
            ..Redaction::default()
        };
        answer.describe(&target.name, &diff, &redaction);
    }
    answer
}

fn add_objects<'a>(diff: &mut Diff<'a>, step: &'a Step) {
    if let Some(pruning) = step.pruning() {
        pruning
            .deletes
            .iter()
            .for_each(|each| diff.delete(&each.document.object));
        pruning
            .keeps
            .iter()
            .for_each(|(each, why)| diff.keep(&each.document.object, why));
    }
    step.hooks()
        .iter()
        .for_each(|run| diff.run_hook(&run.document.object, run.event));
    match step {
        Step::WriteCrds { missing, .. } => missing.iter().for_each(|(_, crd)| diff.create(crd)),
        Step::DeleteHookObjects(found) => found.iter().for_each(|(_, live)| diff.delete(live)),
        Step::Deploy(deploy) => {
            _ = deploy
                .after
                .as_ref()
                .map(|after| diff.write(&deploy.before, after))
        }
        Step::Tidy(tidy) => tidy
            .rewrites
            .iter()
            .for_each(|each| diff.update(&each.live, &each.wanted)),
        Step::Repair(repair) => {
            for (drift, document) in repair
                .drifts
                .iter()
                .filter_map(|drift| Some((drift, repair.documents.get(drift.document)?)))
            {
                diff.repair(
                    &document.object,
                    drift
                        .fields
                        .iter()
                        .map(|field| (&field.path, &field.stored, &field.live)),
                );
            }
        }
        _ => {}
    }
}

/// What a step does besides writing the release's objects.
fn lines(run: &Run, target: &Target, spec: Option<&Spec>, step: &Step) -> Vec<String> {
    let mut lines = Vec::from_iter(step.adjustment().map(|adjustment| {
        format!("~ stored manifest of revision {}: lists the objects that Helm may touch while it runs, and is then restored", adjustment.stored.record.revision)
    }));
    match step {
        Step::AwaitNamespaceGone => lines.push(format!(
            "~ namespace {} is being deleted; apply waits, and makes it again",
            target.namespace
        )),
        Step::Protect(wanted) => {
            lines.push(format!("~ deletion_protection: {} -> {wanted}", !wanted))
        }
        Step::EditRecord(edit) => {
            lines.extend(edit.changes.iter().map(|change| format!("~ {change}")))
        }
        Step::WriteCrds { outdated, .. } => {
            lines.extend(outdated.iter().map(|(resource, crd)| {
                format!("~ {} {}", resource.kind, crate::manifest::object::name(crd))
            }));
        }
        Step::Rollback(rollback) => {
            lines.push(format!("~ first rolls back to revision {}", rollback.to))
        }
        Step::Deploy(deploy) => {
            let inputs = &deploy.inputs;
            lines.extend(
                (!inputs.chart.is_empty())
                    .then(|| format!("~ chart: {}", text::some_of(&inputs.chart, 8))),
            );
            lines.extend(spec.iter().flat_map(|spec| {
                inputs
                    .values
                    .iter()
                    .map(|each| value_line(spec, each, run.show_values))
            }));
        }
        _ => {}
    }
    lines
}

pub fn status(target: &Target, seen: &Seen) -> Answer {
    let reason = match seen.record() {
        Some(record) => format!("revision {} is {}", record.revision, record.status),
        None => "there is no such release".into(),
    };
    let mut answer = Answer::new(Action::None, reason);
    let elsewhere = seen
        .elsewhere
        .iter()
        .map(|elsewhere| elsewhere.describe().0);
    answer
        .warnings
        .extend(seen.warnings.iter().cloned().chain(elsewhere));
    with_facts(answer, target, seen)
}

pub fn with_facts(answer: Answer, target: &Target, seen: &Seen) -> Answer {
    let answer = match seen
        .record()
        .filter(|record| record.namespace == target.namespace || seen.elsewhere.is_none())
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
    ["revision", "chart", "chart_version", "app_version"]
        .into_iter()
        .fold(answer, |answer, key| answer.or(key, ""))
}

fn value_line(spec: &Spec, difference: &Difference, show_values: bool) -> String {
    let Difference { path, kind } = difference;
    let sign = match kind {
        DifferenceKind::Added => '+',
        DifferenceKind::Changed => '~',
        DifferenceKind::Removed => '-',
    };
    let new = values::get(&spec.expected_values, path)
        .filter(|_| show_values && *kind != DifferenceKind::Removed);
    let shown = new.map(|value| {
        if values::get(&spec.sensitive_values, path).is_some() || holds_secret(value) {
            return format!(" = {}", secret::HIDDEN);
        }
        let text = secret::hide(&value.to_string());
        format!(" = {}", text::abridge(&text, 200))
    });
    format!("{sign} value {path}{}", shown.unwrap_or_default())
}
