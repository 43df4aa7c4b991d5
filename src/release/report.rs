//! A plan in words and as data. It reads the plan, and works nothing out again.

use super::context::Run;
use super::facts::Facts;
use super::observe;
use super::plan::{Deploy, Plan, Step};
use super::secrecy::{self, Secrecy};
use super::seen::Seen;
use super::spec::{Spec, Target};
use super::survey::Assessment;
use crate::base::{secret, text};
use crate::manifest::diff::{self, Diff};
use crate::protocol::{Action, Answer};
use crate::values::{self, Difference, DifferenceKind};
use serde_json::Value;

/// More would push the objects out of a plan.
const MOST_VALUE_LINES: usize = 20;

/// One release's plan, and what must be hidden when it is printed.
pub struct Report<'a> {
    run: &'a Run<'a>,
    target: &'a Target,
    spec: Option<&'a Spec>,
    facts: &'a Facts,
    secrecy: Secrecy,
}

/// What a plan answers: the release as it is, and the chart that it is to have.
pub fn of_assessment(run: &Run, assessment: &Assessment) -> Answer {
    let Assessment {
        target,
        spec,
        facts,
        plan,
        ..
    } = assessment;
    let answer = Report::new(run, target, *spec, facts, plan).answer(plan);
    let answer = with_facts(answer, target, &facts.seen);
    match plan.deploy() {
        None => answer,
        Some(Deploy { chart, .. }) => answer
            .with("chart", &chart.name)
            .with("chart_version", &chart.version)
            .with("app_version", &chart.app_version),
    }
}

impl<'a> Report<'a> {
    /// It may render the chart, so it comes before the plan is carried out.
    pub fn new(
        run: &'a Run,
        target: &'a Target,
        spec: Option<&'a Spec>,
        facts: &'a Facts,
        plan: &Plan,
    ) -> Self {
        let mut diff = Diff::new(&target.namespace);
        plan.steps
            .iter()
            .for_each(|step| add_objects(&mut diff, step));
        let secrecy = match plan.deploy() {
            None if diff.is_empty() => Secrecy::default(),
            // The same objects, so only the values' own lines are printed.
            Some(Deploy { after: Some(_), .. }) if diff.is_empty() => Secrecy::of(spec, facts),
            _ => observe::secrecy(run, target, spec, facts),
        };
        Self {
            run,
            target,
            spec,
            facts,
            secrecy,
        }
    }

    pub fn answer(&self, plan: &Plan) -> Answer {
        let mut answer = Answer::new(plan.action, &plan.reason);
        answer.warnings.clone_from(&plan.warnings);
        let mut diff = Diff::new(&self.target.namespace);
        for step in &plan.steps {
            answer.diff.extend(self.lines(step));
            add_objects(&mut diff, step);
        }
        let mut values = plan
            .deploy()
            .map(|deploy| self.value_lines(deploy))
            .unwrap_or_default();
        if self.run.with_hunks {
            answer.hunks = [answer.diff.as_slice(), &values].concat();
        }
        if let Some(more @ 2..) = values.len().checked_sub(MOST_VALUE_LINES) {
            values.truncate(MOST_VALUE_LINES);
            values.push(format!("~ and {more} more values"));
        }
        answer.diff.extend(values);

        let after = plan.deploy().and_then(|deploy| deploy.after.as_deref());
        if !diff.is_empty() || after.is_some() {
            let before = secrecy::old_revision(self.facts).map(|revision| &*revision.documents);
            let manifests = [before, after].map(Option::unwrap_or_default);
            let redaction = self.secrecy.redaction(self.run.show_values, manifests);
            answer.describe(&self.target.name, &diff, &redaction);
            if self.run.with_hunks {
                answer.hunks.extend(diff.hunks(&redaction));
            }
        }
        answer
    }

    /// What a step does besides writing the release's objects.
    fn lines(&self, step: &Step) -> Vec<String> {
        let namespace = &self.target.namespace;
        let mut lines = Vec::from_iter(step.adjustment().map(|adjustment| {
            format!("~ stored manifest of revision {}: lists the objects that Helm may touch while it runs, and is then restored", adjustment.stored.record.revision)
        }));
        match step {
            Step::AwaitNamespaceGone => lines.push(format!(
                "~ namespace {namespace} is being deleted; apply waits, and makes it again"
            )),
            Step::CreateNamespace { marked: false, .. } => {
                lines.push(format!("~ namespace {namespace} is created"))
            }
            Step::Protect(wanted) => {
                lines.push(format!("~ deletion_protection: {} -> {wanted}", !wanted))
            }
            Step::EditRecord(edit) => {
                lines.extend(edit.changes.iter().map(|change| format!("~ {change}")))
            }
            Step::Rollback(rollback) => {
                lines.push(format!("~ first rolls back to revision {}", rollback.to))
            }
            Step::Deploy(deploy) if !deploy.inputs.chart.is_empty() => {
                let (old, new) = (
                    deploy.deployed.as_ref().map(|stored| &stored.record.chart),
                    &deploy.chart,
                );
                lines.push(
                    match old.filter(|old| (&old.name, &old.version) != (&new.name, &new.version)) {
                        Some(old) => format!(
                            "~ chart: {} {} -> {} {}",
                            old.name, old.version, new.name, new.version
                        ),
                        None => format!("~ chart: {}", text::some_of(&deploy.inputs.chart, 8)),
                    },
                );
            }
            _ => {}
        }
        lines.iter().map(|line| text::one_line(line)).collect()
    }

    fn value_lines(&self, deploy: &Deploy) -> Vec<String> {
        let stored =
            secrecy::old_revision(self.facts).map(|revision| &revision.stored.record.values);
        let wanted = self.spec.map(|spec| &spec.expected_values);
        let hidden = Value::from(secret::HIDDEN);
        let line = |Difference { path, kind }: &Difference| {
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
            let shown = match (old, new) {
                _ if !self.run.show_values => String::new(),
                (Some(old), Some(new)) => format!(": {}", diff::old_beside_new(old, new)),
                (old, new) => {
                    String::from_iter(old.or(new).map(|one| format!(": {}", diff::abridged(one))))
                }
            };
            text::one_line(&format!("{sign} value {path}{shown}"))
        };
        deploy.inputs.values.iter().map(line).collect()
    }
}

fn add_objects<'a>(diff: &mut Diff<'a>, step: &'a Step) {
    if let Some(pruning) = step.pruning() {
        for each in &pruning.deletes {
            diff.delete(&each.document.object);
        }
        for (each, why) in &pruning.keeps {
            diff.keep(&each.document.object, why);
        }
    }
    for run in step.hooks() {
        diff.run_hook(&run.document.object, run.event);
    }
    match step {
        Step::WriteCrds { missing, outdated } => {
            missing.iter().for_each(|(_, crd)| diff.create(crd));
            outdated.iter().for_each(|(_, crd)| diff.overwrite(crd));
        }
        Step::DeleteHookObjects(found) => found.iter().for_each(|(_, live)| diff.delete(live)),
        Step::Deploy(deploy) => {
            if let Some(after) = &deploy.after {
                diff.write(&deploy.before, after);
            }
        }
        Step::Tidy(tidy) => tidy
            .rewrites
            .iter()
            .for_each(|each| diff.update(&each.live, &each.wanted)),
        Step::Repair(repair) => {
            for drift in &repair.drifts {
                let fields = drift
                    .fields
                    .iter()
                    .map(|field| (&field.path, &field.stored, &field.live));
                if let Some(document) = repair.documents.get(drift.document) {
                    diff.repair(&document.object, fields);
                }
            }
        }
        _ => {}
    }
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
