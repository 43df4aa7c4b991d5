//! Helm releases: observe, decide, act. A stack uses the same functions for each member.

mod act;
mod applied;
mod apply;
mod backend;
mod context;
mod decide;
mod destroy;
pub mod exports;
mod facts;
pub mod fields;
mod observe;
mod outputs;
mod ownership;
mod plan;
mod provider;
mod references;
pub mod report;
mod resources;
mod secrecy;
mod seen;
pub mod settings;
pub mod spec;
mod survey;
pub mod template;
mod turn;
pub mod values_from;
mod wanted_values;

pub use apply::apply;
pub use context::Run;
pub use decide::approval::{Approval, Unnamed};
pub use decide::{Neighbours, Progress};
pub use destroy::destroy;
pub use fields::Request;
pub use observe::Depth;
pub use ownership::Claim;
pub use seen::Seen;
pub use survey::{Assessment, Survey, settled_token, survey, token};
pub use turn::Mandate;

use crate::helm::Helm;
use crate::kube::session;
use crate::protocol::{Answer, Common, Verb, change};
use anyhow::{Context, Result};
use fields::Fields;
use spec::{Spec, Target};

pub fn run(verb: Verb, request: Request) -> Result<Answer> {
    let Request {
        name,
        fields,
        if_stale,
        common,
    } = &request;
    let target = Target::new(name, fields, common.timeout())?;
    let helm = Helm::find(common.helm.as_deref())?;
    let claim = Claim::of(common);
    let token = common.change.as_deref().filter(|_| verb == Verb::Apply);
    let planned = token.and_then(|token| change::planned_version(token, name));
    let wants_release = needs_spec(verb, common, fields.exports.is_some());
    let spec = wants_release
        .then(|| Spec::new(target.clone(), fields, &helm, planned))
        .transpose()?;
    let answer = session::run(verb, common, |cluster| {
        let run = Run::new(cluster, &helm, common);
        let approval = Approval::of(token, *if_stale, &run.server());
        let mandate = Mandate {
            claim: &claim,
            approval: approval.as_ref(),
            unnamed: Unnamed::Refuse,
            neighbours: &Neighbours::default(),
        };
        match (verb, &spec) {
            (Verb::Apply, Some(spec)) => {
                let spec = values_from::wait_for(&run, spec, fields)?;
                exports::wait_for(cluster, &spec, apply(&run, &spec, mandate, None)?)
            }
            (Verb::Plan, spec) => {
                let spec = spec
                    .as_ref()
                    .map(|spec| values_from::read(&run, spec, fields));
                plan(&run, &target, spec.transpose()?.as_deref(), &claim)
            }
            (Verb::Destroy, _) => Ok(destroy(&run, &target, mandate)?.0),
            (_, spec) => {
                let seen = run.see(&target)?;
                let change = settled_token(&target, &seen, &claim, None);
                let wanted = spec.as_ref().map(|spec| (spec, fields));
                Ok(Answer {
                    change,
                    ..status(&run, &target, wanted, &seen)?
                })
            }
        }
    })?;
    Ok(report::with_every_key(answer, &target))
}

/// A status needs the values only to know which of them are secret.
pub fn needs_spec(verb: Verb, common: &Common, has_exports: bool) -> bool {
    match verb {
        Verb::Apply => true,
        Verb::Plan => !common.plan_destroy,
        Verb::Status => common.with_outputs || has_exports,
        Verb::Destroy => false,
    }
}

/// A plan's answer. With nothing to do, it also has what the release gives to others.
pub fn planned(run: &Run, assessment: &Assessment) -> Result<Answer> {
    let answer = report::of_assessment(run, assessment);
    let Some(spec) = assessment.spec else {
        return Ok(answer);
    };
    let answer = exports::plan(run.cluster, spec, answer)?;
    Ok(match run.with_outputs && !answer.changed() {
        true => outputs::add(answer, spec, &assessment.facts.seen),
        false => answer,
    })
}

pub fn status(
    run: &Run,
    target: &Target,
    wanted: Option<(&Spec, &Fields)>,
    seen: &Seen,
) -> Result<Answer> {
    let mut answer = report::status(target, seen);
    let Some((spec, fields)) = wanted else {
        return Ok(answer);
    };
    let spec = values_from::read(run, spec, fields)?;
    if run.with_outputs {
        answer = outputs::add(answer, &spec, seen);
    }
    match &spec.awaited_source {
        None => exports::status(run.cluster, &spec, answer),
        // Nothing tells which part of an export is a secret from there.
        Some(source) => Ok(answer.warn(format!("the values lack {source}"))),
    }
}

/// Without a spec, the plan of a destroy.
fn plan(run: &Run, target: &Target, spec: Option<&Spec>, claim: &Claim) -> Result<Answer> {
    let wanted = match spec {
        Some(spec) => vec![(spec, run.see(target)?)],
        None => Vec::new(),
    };
    let unwanted = spec.is_none().then_some(target);
    let Survey {
        wanted, unwanted, ..
    } = survey(run, wanted, unwanted.as_slice(), claim, Depth::PlanOnly)?;
    let assessment = wanted
        .into_iter()
        .chain(unwanted)
        .next()
        .context("the release was not observed")??;
    let mut answer = planned(run, &assessment)?;
    answer.change = match answer.changed() {
        true => token(run, [&assessment].into_iter())?,
        false => settled_token(
            target,
            &assessment.facts.seen,
            claim,
            assessment.chosen_version(),
        ),
    };
    Ok(answer)
}
