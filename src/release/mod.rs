//! Helm releases: observe, decide, act. A stack uses the same functions for each member.

mod act;
mod additions;
mod applied;
mod commands;
mod context;
mod decide;
mod deployer;
mod drift_ignore;
pub(crate) mod exports;
pub mod fields;
mod goal;
mod helm2;
mod helm3;
mod history;
mod inventory;
mod journal;
mod marker_notes;
mod observe;
mod outputs;
mod plan;
mod planning;
mod post_render;
mod provider;
mod reconcile;
mod references;
mod report;
mod rules;
mod secrecy;
pub mod settings;
#[cfg(test)]
mod simulation;
pub(crate) mod spec;
mod state;
mod stores;
pub(crate) mod template;
pub(crate) mod values_from;
pub(crate) mod wait_for;
mod wanted_values;

pub(crate) use commands::{apply, destroy};
pub(crate) use context::Run;
pub use fields::ReleaseRequest;
pub(crate) use goal::{Goal, IfUnplanned, Peers};
pub(crate) use history::History;
pub(crate) use journal::Journal;
pub(crate) use observe::Purpose;
pub(crate) use planning::{PlannedRelease, PlannedReleases, plan_all, token_for};
pub(crate) use provider::check_environment;

use crate::base::parallel;
use crate::helm::Helm;
use crate::kube::{Approval, session};
use crate::ownership::Requester;
use crate::plan::token::Token;
use crate::protocol::{Answer, Common, Verb};
use anyhow::{Context, Result};
use planning::settled_token;
use spec::{Spec, Target};

pub(crate) fn run(verb: Verb, request: ReleaseRequest) -> Result<Answer> {
    let ReleaseRequest {
        name,
        fields,
        if_stale,
        common,
    } = &request;
    let target = &Target::new(name, fields, common.timeout())?;
    check_environment(
        verb,
        common,
        fields.namespace.is_some(),
        fields.driver.is_some(),
    )?;
    let helm = Helm::find(common.helm.as_deref())?;
    let requester = &Requester::of(common);
    let token = common.change.as_deref().filter(|_| verb == Verb::Apply);
    let token = token.map(Token::parse).transpose()?;
    let planned_version = token.as_ref().and_then(|token| token.version_of(name));
    let spec = needs_spec(verb, common, fields.exports.is_some())
        .then(|| Spec::new(target.clone(), fields, &helm, planned_version))
        .transpose()?;

    let answer = session::run(verb, common, |cluster| {
        let run = &Run::new(cluster, &helm, common);
        let approval = Approval::of(cluster, token.as_ref(), *if_stale)?;
        let goal = Goal {
            target,
            spec: None,
            requester,
            peers: &Peers::default(),
            approval: approval.as_ref(),
            if_unplanned: IfUnplanned::Refuse,
            is_forecast: false,
        };
        let as_read_now = || {
            spec.as_ref()
                .map(|spec| values_from::read(run, spec, fields))
                .transpose()
        };
        match (verb, &spec) {
            (Verb::Apply, Some(spec)) => {
                let spec = &*values_from::wait_for(run, spec, fields)?;
                let answer = apply(
                    run,
                    Goal {
                        spec: Some(spec),
                        ..goal
                    },
                    spec,
                    None,
                )?;
                exports::wait_for(run, spec, &[spec], wait_for::wait(run, spec, answer)?)
            }
            (Verb::Plan, _) => plan(run, target, as_read_now()?.as_deref(), requester),
            (Verb::Destroy, _) => Ok(destroy(run, goal)?.0),
            _ => {
                let (history, spec) = (run.history(target)?, as_read_now()?);
                let change = settled_token(run, target, &history, requester, None)?;
                Ok(Answer {
                    change,
                    ..status(
                        run,
                        target,
                        spec.as_deref(),
                        spec.as_deref().as_slice(),
                        &history,
                    )?
                })
            }
        }
    })?;
    Ok(report::with_every_key(answer, target))
}

/// Whether the command needs the chart and the values. A status needs them only to know which
/// outputs and exports are secret.
pub(crate) fn needs_spec(verb: Verb, common: &Common, has_exports: bool) -> bool {
    match verb {
        Verb::Apply => true,
        Verb::Plan => !common.plan_destroy,
        Verb::Status => common.with_outputs || has_exports,
        Verb::Destroy => false,
    }
}

/// Returns a plan's answer, which includes the exports and outputs if there is nothing to do. `all`
/// are the specs of the run's releases.
pub(crate) fn planned(run: &Run, planned: &PlannedRelease, all: &[&Spec]) -> Result<Answer> {
    let answer = planned.answer(run);
    let Some(spec) = planned.spec else {
        return Ok(answer);
    };
    let answer = wait_for::plan(run, spec, &planned.seen.history, answer)?;
    let answer = exports::plan(run, spec, all, answer)?;
    Ok(match run.display.with_outputs && !answer.changed() {
        true => outputs::add(answer, spec, &planned.seen.history),
        false => answer,
    })
}

pub(crate) fn status(
    run: &Run,
    target: &Target,
    spec: Option<&Spec>,
    all: &[&Spec],
    history: &History,
) -> Result<Answer> {
    let mut answer = report::status(target, history);
    let Some(spec) = spec else {
        return Ok(answer);
    };
    if run.display.with_outputs {
        answer = outputs::add(answer, spec, history);
    }
    match &spec.awaited_source {
        None => exports::status(run, spec, all, answer),
        // No export is shown, since without that source it is not known whether one contains its
        // secrets.
        Some(source) => Ok(answer.warn(format!("the values lack {source}"))),
    }
}

/// Plans the release, or its destroy if there is no spec.
fn plan(run: &Run, target: &Target, spec: Option<&Spec>, requester: &Requester) -> Result<Answer> {
    let (identity, history) = parallel::both(
        || run.cluster.identity(),
        || spec.map(|_| run.history(target)).transpose(),
    );
    let history = history?;
    identity?;
    let unwanted = spec.is_none().then_some(target);
    let all = plan_all(
        run,
        spec.zip(history.as_ref()).as_slice(),
        unwanted.as_slice(),
        requester,
        Purpose::Plan,
    )?;
    let release = all
        .wanted
        .into_iter()
        .chain(all.unwanted)
        .next()
        .context("the release was not observed")??;
    let mut answer = planned(run, &release, spec.as_slice())?;
    answer.change = match answer.changed() {
        true => token_for(run, &[&release])?,
        false => settled_token(
            run,
            target,
            &release.seen.history,
            requester,
            release.chosen_version(),
        )?,
    };
    Ok(answer)
}
