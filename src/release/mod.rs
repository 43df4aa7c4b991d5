//! Helm releases: observe, decide, act. A stack uses the same functions for each member.

mod act;
mod applied;
mod apply;
mod backend;
mod context;
mod decide;
mod destroy;
mod facts;
pub mod fields;
mod observe;
mod ownership;
mod plan;
pub mod report;
mod resources;
mod secrecy;
mod seen;
pub mod settings;
pub mod spec;
mod survey;
mod turn;
mod wanted_values;

pub use apply::apply;
pub use context::Run;
pub use decide::approval::{Approval, Unnamed};
pub use decide::{Neighbours, Progress};
pub use destroy::destroy;
pub use fields::Request;
pub use observe::Depth;
pub use ownership::Claim;
pub use survey::{Assessment, Survey, settled_token, survey, token};
pub use turn::Mandate;

use crate::helm::Helm;
use crate::kube::session;
use crate::protocol::{Answer, Verb, change};
use anyhow::{Context, Result};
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
    let wants_release = verb == Verb::Apply || verb == Verb::Plan && !common.plan_destroy;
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
            (Verb::Apply, Some(spec)) => apply(&run, spec, mandate, None),
            (Verb::Plan, spec) => plan(&run, &target, spec.as_ref(), &claim),
            (Verb::Destroy, _) => Ok(destroy(&run, &target, mandate)?.0),
            _ => {
                let seen = run.see(&target)?;
                let change = settled_token(&target, &seen, &claim, None);
                Ok(Answer {
                    change,
                    ..report::status(&target, &seen)
                })
            }
        }
    })?;
    Ok(report::with_every_key(answer, &target))
}

/// Without a spec, the plan of a destroy.
fn plan(run: &Run, target: &Target, spec: Option<&Spec>, claim: &Claim) -> Result<Answer> {
    let unwanted = spec.is_none().then_some(target);
    let Survey {
        wanted, unwanted, ..
    } = survey(
        run,
        spec.as_slice(),
        unwanted.as_slice(),
        claim,
        Depth::Full,
    )?;
    let assessment = wanted
        .into_iter()
        .chain(unwanted)
        .next()
        .context("the release was not observed")??;
    let mut answer = report::of_assessment(run, &assessment);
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
