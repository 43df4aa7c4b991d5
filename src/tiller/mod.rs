//! Tiller, with its account, rights, certificate and Service.

mod act;
mod approval;
mod baseline;
mod checked;
mod current;
mod decide;
pub(crate) mod declarers;
mod deployment;
mod destroy;
pub(crate) mod diagnosis;
mod exposure;
mod flags;
mod guards;
pub(crate) mod installed;
pub(crate) mod leftover_bindings;
mod merge;
mod objects;
mod observe;
mod releases;
mod report;
pub(crate) mod rights;
pub(crate) mod serving;
mod spec;
pub(crate) mod state;
mod steps;
mod users;
mod wait;
mod wanted;

pub use spec::TillerRequest;

use crate::kube::{Approval, Cluster, session};
use crate::plan::token;
use crate::protocol::{Action, Answer, Common, Verb};
use anyhow::Result;
use checked::TillerSettings;
use current::CurrentTiller;
use observe::TillerObservation;

pub(crate) fn run(verb: Verb, request: TillerRequest) -> Result<Answer> {
    let (common, namespace) = (&request.common, &checked::namespace(&request)?);
    let answer = match verb {
        Verb::Plan if common.plan_destroy => session::run(verb, common, |cluster| {
            destroy::plan(cluster, namespace, &request)
        }),
        Verb::Plan => {
            let settings = TillerSettings::check(&request)?;
            session::run(verb, common, |cluster| plan(cluster, &settings, common))
        }
        Verb::Apply => {
            let settings = TillerSettings::check(&request)?;
            let token = common
                .change
                .as_deref()
                .map(token::Token::parse)
                .transpose()?;
            session::run(verb, common, |cluster| {
                let approval = Approval::of(cluster, token.as_ref(), request.if_stale)?;
                act::apply(cluster, &settings, common, approval.as_ref())
            })
        }
        Verb::Status => session::run(verb, common, |cluster| status(cluster, namespace)),
        Verb::Destroy => session::run(verb, common, |cluster| {
            destroy::destroy(cluster, namespace, &request)
        }),
    };
    Ok(report::complete(answer?, namespace))
}

/// The result describes the wanted Tiller, except that `ready` is about the one in the cluster.
fn plan(cluster: &Cluster, settings: &TillerSettings, common: &Common) -> Result<Answer> {
    let observed = TillerObservation::read(cluster, settings)?;
    let decision = decide::decide(settings, &observed, common)?;
    let mut answer = report::decision(&decision, common);
    let stored = report::token(&observed.current);
    let is_displaced = declarers::is_displaced(&observed.current.declarers(), common);
    answer.change = match &observed.wanted.digest_by_itself {
        _ if answer.changed() || is_displaced => {
            approval::token_for(&cluster.identity()?, &decision)?
        }
        // A `null_resource` sends no owner with its plan, so the plan keeps the fields that it has dropped. A new token
        // still triggers its apply.
        Some(digest) => token::derived_id([&stored, digest]),
        None => stored,
    };
    let ready = observed.current.tiller.iter().any(|it| it.is_rolled_out());
    Ok(report::with_facts(answer, Some(&observed.wanted.tiller)).with("ready", ready))
}

fn status(cluster: &Cluster, namespace: &str) -> Result<Answer> {
    let current = CurrentTiller::read(cluster, namespace)?;
    let reason = match &current.tiller {
        None => format!("there is no Tiller in {namespace}"),
        Some(tiller) if tiller.is_rolled_out() => format!("Tiller in {namespace} is ready"),
        Some(_) => format!("Tiller in {namespace} is not ready"),
    };
    let mut answer = Answer::new(Action::None, reason);
    answer.warnings = current.tiller.iter().flat_map(|it| it.faults()).collect();
    answer.change = report::token(&current);
    Ok(report::with_facts(answer, current.tiller.as_ref()))
}
