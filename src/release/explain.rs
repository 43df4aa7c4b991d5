//! A step in words: the reason, the diff and the warnings.

use super::context::Run;
use super::decide::{self, Step};
use super::fields::{CrdPolicy, DriftPolicy};
use super::observe::crds::Crds;
use super::observe::{Observation, Seen, render};
use super::spec::{Spec, Target};
use crate::base::error::failure;
use crate::base::{secret, text};
use crate::chart::Chart;
use crate::drift::Drift;
use crate::helm::records::Status;
use crate::manifest::{Document, changes, object};
use crate::protocol::Answer;
use crate::values::{self, Difference, DifferenceKind};
use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

/// All but the objects that a deploy would change, which take a render or the deploy itself.
pub fn answer(run: &Run, spec: &Spec, observation: &Observation, step: Step) -> Answer {
    let mut answer = Answer::new(
        step.action(),
        reason(spec, observation, step, run.cluster.now()),
    );
    let Observation {
        inputs,
        crds,
        removed,
        ..
    } = observation;
    let deploys = deploys(observation, step);
    answer.diff.extend(
        removed
            .iter()
            .map(|removed| format!("~ stored manifest: {removed}")),
    );
    if !inputs.chart.is_empty() {
        answer
            .diff
            .push(format!("~ chart: {}", text::some_of(&inputs.chart, 8)));
    }
    answer.diff.extend(
        inputs
            .values
            .iter()
            .map(|difference| value_line(spec, difference, run.show_values)),
    );
    // Until a revision is deployed, a difference may be that revision's own work.
    let drifts = if observation.seen.is_deployed() {
        observation.drifts.as_slice()
    } else {
        &[]
    };
    let to_repair = decide::drift_to_repair(spec, observation);
    answer.diff.extend(
        to_repair
            .iter()
            .filter(|_| !drifts.is_empty())
            .map(Drift::line),
    );
    let works_on_crds = deploys || step == Step::UpgradeCrds;
    if works_on_crds {
        let line = |sign, name| format!("{sign} CustomResourceDefinition {name}");
        answer
            .diff
            .extend(crd_names(&crds.missing).map(|name| line('+', name)));
        if spec.crds == CrdPolicy::Upgrade {
            answer
                .diff
                .extend(crd_names(&crds.outdated).map(|name| line('~', name)));
        }
    }
    answer
        .warnings
        .extend(crd_warnings(spec, crds, works_on_crds));
    answer.warnings.extend(observation.warnings.iter().cloned());
    for drift in drifts {
        if spec.drift == DriftPolicy::Warn {
            answer.warnings.push(format!("drift: {}", drift.line()));
        } else if decide::is_tolerated(observation, drift) {
            answer.warnings.push(format!(
                "drift that apply cannot undo: {}; `drift_ignore` silences it, and if the field is immutable, deleting the object lets apply make it anew",
                drift.line()
            ));
        }
    }
    with_facts(answer, &spec.target, &observation.seen)
}

fn crd_names<T>(crds: &[(T, Value)]) -> impl Iterator<Item = &str> {
    crds.iter().map(|(_, crd)| object::name(crd))
}

/// What stays amiss. With `worked_on`, that is after the policy has been carried out.
pub fn crd_warnings(spec: &Spec, crds: &Crds, worked_on: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    let upgrades = spec.crds == CrdPolicy::Upgrade;
    if !(crds.missing.is_empty() || worked_on || upgrades) {
        warnings.push(format!(
            "the cluster lacks the chart's CRDs {}; the next upgrade creates them, or set crds = \"upgrade\"",
            text::some_of(crd_names(&crds.missing), 5)
        ));
    }
    if !(crds.outdated.is_empty() || worked_on && upgrades) {
        let remedy = if upgrades {
            "they have been changed since they were upgraded"
        } else {
            "set crds = \"upgrade\" to apply them"
        };
        warnings.push(format!(
            "the cluster's CRDs differ from the chart's: {}; {remedy}",
            text::some_of(crd_names(&crds.outdated), 5)
        ));
    }
    if !crds.unknown.is_empty() {
        warnings.push(format!(
            "these CRDs are left out, since they may not be read or their API is not served: {}",
            text::some_of(&crds.unknown, 5)
        ));
    }
    warnings
}

/// Whether a new revision lies on the way from here to the wanted state.
pub fn deploys(observation: &Observation, step: Step) -> bool {
    step != Step::Busy && (!observation.seen.is_deployed() || observation.inputs.differ())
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

/// Adds what a render shows. A template error is the plan's error, unless the cluster may yet mend it.
pub fn preview(
    run: &Run,
    spec: &Spec,
    observation: &Observation,
    chart: &Chart,
    answer: &mut Answer,
) -> Result<()> {
    let as_upgrade = observation.seen.deployed().is_some();
    match render::objects(run, spec, chart, as_upgrade)? {
        Ok(documents) => add_object_changes(run, spec, &observation.documents, &documents, answer),
        Err(words) if !words.contains("parse error") && chart.asks_cluster_in(&words) => answer.warnings.push(format!(
            "the objects cannot be shown, since the chart fails without something in the cluster that this apply may yet bring: {words}"
        )),
        Err(words) => return Err(failure(format!("the chart does not render: {words}"), "mend the template or the values; nothing was changed")),
    }
    Ok(())
}

pub fn add_object_changes(
    run: &Run,
    spec: &Spec,
    old: &[Document],
    new: &[Document],
    answer: &mut Answer,
) {
    for change in changes::between(old, new, &spec.target.namespace) {
        answer.diff.push(change.line(run.show_values));
        answer.warnings.extend(change.immutable_warning());
    }
}

pub fn busy(seen: &Seen, now: Timestamp) -> String {
    let (revision, status) = seen.record().map_or((0, Status::Unknown), |record| {
        (record.revision, record.status)
    });
    format!(
        "revision {revision} has been {} for {}s",
        status.as_str(),
        decide::age(seen, now)
    )
}

fn reason(spec: &Spec, observation: &Observation, step: Step, now: Timestamp) -> String {
    let Observation { seen, removed, .. } = observation;
    let (revision, status) = seen.record().map_or((0, Status::Unknown), |record| {
        (record.revision, record.status)
    });
    match step {
        Step::Nothing => format!("revision {revision} is in step"),
        Step::Busy => format!("busy: {}; apply waits for it", busy(seen, now)),
        Step::Install(_) if seen.latest.is_some() => "the release was uninstalled".into(),
        Step::Install(_) => "there is no such release yet".into(),
        Step::Upgrade => upgrade_reason(observation),
        Step::UpgradeCrds => "the cluster's CRDs differ from the chart's".into(),
        Step::RepairObjects => format!(
            "{} changed or deleted outside Helm",
            text::count(decide::drift_to_repair(spec, observation).len(), "object")
        ),
        Step::Unstick if status.is_pending() && decide::is_abandoned(seen, now) => {
            format!("{}, and the run that began it is gone", busy(seen, now))
        }
        Step::Unstick if status.is_pending() => format!("{}, and is stale", busy(seen, now)),
        Step::Unstick => "an uninstall stopped halfway".into(),
        Step::Retry(_) => format!("revision {revision} is {}", status.as_str()),
        Step::RewriteRemovedApis => format!(
            "the stored manifest has {} of a removed API",
            text::count(removed.len(), "object")
        ),
        Step::Tidy => "a failed install may have left objects behind".into(),
        Step::Test => format!("the tests of revision {revision} have not passed"),
    }
}

fn upgrade_reason(observation: &Observation) -> String {
    let Observation {
        seen,
        inputs,
        chart,
        ..
    } = observation;
    let mut parts = Vec::new();
    match seen
        .record()
        .map(|record| &record.chart)
        .zip(chart.as_ref())
    {
        Some((old, new)) if old.name != new.name => {
            parts.push(format!("the chart goes from {} to {}", old.name, new.name))
        }
        Some((old, new)) if old.version != new.version => parts.push(format!(
            "the chart goes from version {} to {}",
            old.version, new.version
        )),
        _ if !inputs.chart.is_empty() => parts.push("the chart's content differs".into()),
        _ => {}
    }
    if !inputs.values.is_empty() {
        parts.push(format!(
            "values differ at {}",
            text::some_of(inputs.values.iter().map(|difference| &difference.path), 3)
        ));
    }
    if inputs.post_renderer {
        parts.push("the post-renderer differs".into());
    }
    if inputs.long_integers && inputs.values.is_empty() {
        parts.push("the long integers in `set` differ".into());
    }
    if inputs.renders_otherwise {
        parts.push("someone else made this revision, and its subcharts, post-renderer or integer types differ".into());
    }
    if inputs.adjusted {
        parts.push("the stored manifest is from an interrupted run".into());
    }
    parts.join("; ")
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

fn holds_secret(value: &Value) -> bool {
    values::any_leaf(value, &|leaf| match leaf {
        Value::String(text) => secret::is_registered(text),
        other => secret::is_registered(&other.to_string()),
    })
}
