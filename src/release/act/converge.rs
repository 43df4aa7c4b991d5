//! Act, observe again, and go on until nothing is left. Each kind of step gets one try.

use super::{crds, deploy, records, say, tidy, waiting};
use crate::base::deadline::Deadline;
use crate::base::error::failure;
use crate::drift::{self, Drift, Style};
use crate::helm::records::lease::Lease;
use crate::helm::records::{Format, marker};
use crate::helm::release::Mode;
use crate::protocol::Answer;
use crate::release::context::Run;
use crate::release::decide::{self, Step};
use crate::release::explain;
use crate::release::observe::{self, Observation};
use crate::release::plan::Assessment;
use anyhow::{Context, Result};
use std::mem::discriminant;
use std::time::Duration;

/// Time for a controller to undo a repair, so that the fight shows now and not in every plan.
const SETTLING: Duration = Duration::from_millis(500);

pub fn converge(run: &Run, first: Assessment, lease: &Lease) -> Result<Answer> {
    let spec = first.spec;
    let mut answer = explain::answer(run, spec, &first.observation, first.step);
    say(
        &spec.target,
        format!("{}: {}", answer.action.as_str(), answer.reason),
    );
    let old_documents = explain::deploys(&first.observation, first.step)
        .then(|| first.observation.documents.clone());
    let mut warnings = Vec::new();
    let of_crds = explain::crd_warnings(
        spec,
        &first.observation.crds,
        old_documents.is_some() || first.step == Step::UpgradeCrds,
    );
    let mut taken = Vec::new();
    let mut now = first;
    while now.step != Step::Nothing {
        if now.step == Step::Busy || taken.contains(&discriminant(&now.step)) {
            let still = explain::answer(run, spec, &now.observation, now.step).reason;
            return Err(failure(
                format!("it is not in step after the apply: {still}"),
                "something else may be changing it; plan again",
            ));
        }
        if !taken.is_empty() {
            lease.renew()?;
        }
        taken.push(discriminant(&now.step));
        warnings.extend(act(run, &now, lease)?);
        now = look_again(run, &now, lease)?;
        observe::confirm_absence(run, &spec.target, &now.observation.seen)?;
    }
    if let Some(old) = old_documents {
        explain::add_object_changes(run, spec, &old, &now.observation.documents, &mut answer);
    }
    let mut last = explain::answer(run, spec, &now.observation, now.step);
    // At an exact version, the last look does without the chart.
    if now.observation.chart.is_none() {
        last.warnings.extend(of_crds);
    }
    last.warnings.extend(warnings);
    say(&spec.target, &last.reason);
    Ok(Answer {
        facts: last.facts,
        warnings: last.warnings,
        change: now.settled_token(),
        ..answer
    })
}

/// Returns warnings.
fn act(run: &Run, assessment: &Assessment, lease: &Lease) -> Result<Vec<String>> {
    let Assessment {
        spec,
        observation,
        step,
    } = assessment;
    let (target, seen) = (&spec.target, &observation.seen);
    match *step {
        Step::Nothing | Step::Busy => {}
        Step::Install(mode) | Step::Retry(mode) => {
            return deploy::deploy(run, assessment, mode, lease);
        }
        Step::Upgrade => return deploy::deploy(run, assessment, Mode::Upgrade, lease),
        Step::UpgradeCrds => crds::apply(run, spec, &observation.crds)?,
        Step::RepairObjects => return repair(run, assessment),
        Step::Unstick => {
            records::mark_failed(run, seen, "Abandoned; marked as failed by tillerman")?
        }
        Step::RewriteRemovedApis => records::rewrite_removed_apis(run, seen)?,
        Step::Tidy => {
            let warnings = tidy::after_reinstall(run, target, observation)?;
            lease.note(|marker| marker.untidy_since = None);
            return Ok(warnings);
        }
        Step::Test => {
            run.reach_tiller(target)?;
            say(target, "running the chart's tests");
            waiting::run_helm(run, target, run.client(target).test()?, "the tests")
                .context("the chart's tests failed")?;
            lease.note(|marker| marker.untested = false);
        }
    }
    Ok(Vec::new())
}

fn repair(run: &Run, assessment: &Assessment) -> Result<Vec<String>> {
    let Assessment {
        spec, observation, ..
    } = assessment;
    let style = match observation.seen.record() {
        Some(record) if record.format == Format::Helm2 => Style::Tiller,
        Some(record) if record.server_side => Style::ServerSide,
        _ => Style::ClientSide,
    };
    let drifts = decide::drift_to_repair(spec, observation);
    let warnings = drift::repair(
        run.cluster,
        &observe::subject(spec, &observation.documents),
        &drifts,
        style,
    )?;
    Deadline::after(SETTLING).sleep(SETTLING)?;
    if spec.target.wait {
        waiting::until_ready(run, &spec.target, &observation.documents)?;
    }
    Ok(warnings)
}

/// Observes after a step, noting in the marker what only the run that took it can know.
fn look_again<'a>(run: &Run, before: &Assessment<'a>, lease: &Lease) -> Result<Assessment<'a>> {
    let spec = before.spec;
    let deployed = matches!(
        before.step,
        Step::Install(_) | Step::Retry(_) | Step::Upgrade
    );
    let mut seen = observe::see_one(run, &spec.target)?;
    let inputs_kept = before.observation.seen.is_deployed() && !before.observation.inputs.differ();
    if let Some(record) = seen
        .record()
        .filter(|_| seen.is_deployed() && (deployed || inputs_kept))
    {
        lease.note(|marker| {
            let mut applied = observe::applied(
                spec,
                record,
                before.observation.chart.as_deref(),
                marker.applied.as_ref(),
            );
            applied.crds_upgraded &= deployed
                || before.step == Step::UpgradeCrds
                || !before.observation.crds.need_work();
            marker.applied = Some(applied);
            marker.first_deployed = marker::nanoseconds(record.first_deployed);
        });
    }
    seen.marker = Some(lease.marker());
    let mut observation = observe::examine_one(run, spec, seen)?;
    if deployed || before.step == Step::RepairObjects {
        let tolerated = tolerated(before, &observation);
        lease.note(|marker| marker.tolerated = tolerated);
        observation.seen.marker = Some(lease.marker());
    }
    Assessment::of(run, spec, observation)
}

/// Drift that survives a repair is the cluster's will. So is drift that a deploy itself brings:
/// a hook or a webhook made it, and undoing it would break what they set up. Only an edit from
/// before the deploy, which Helm does not always undo, is left to repair.
fn tolerated(before: &Assessment, after: &Observation) -> Vec<String> {
    let edited = match before.step {
        Step::RepairObjects => Vec::new(),
        // These start from objects of which nothing was known.
        Step::Install(Mode::Reinstall) | Step::Retry(Mode::Reinstall) => return Vec::new(),
        Step::Install(_) if before.spec.options.take_ownership => return Vec::new(),
        _ => decide::drift_to_repair(before.spec, &before.observation),
    };
    let is_new = |drift: &&Drift| !edited.iter().any(|old| old.object() == drift.object());
    after
        .drifts
        .iter()
        .filter(is_new)
        .map(Drift::fingerprint)
        .collect()
}
