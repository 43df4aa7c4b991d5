//! Tiller, with its account, rights, certificate and Service.

mod act;
mod baseline;
mod checked;
mod decide;
pub mod declarers;
mod deployment;
mod destroy;
pub mod diagnosis;
mod exposure;
mod flags;
mod found;
mod guards;
pub mod installed;
pub mod leftover_bindings;
mod merge;
mod objects;
mod observe;
mod releases;
mod report;
pub mod rights;
pub mod serving;
mod spec;
pub mod state;
mod steps;
mod users;
mod wait;
mod wanted;

pub use spec::Request;

use crate::kube::{Cluster, session};
use crate::protocol::{Action, Answer, Common, Verb, change};
use anyhow::Result;
use checked::Choices;
use found::Found;
use observe::Observed;

pub fn run(verb: Verb, request: Request) -> Result<Answer> {
    let (common, home) = (&request.common, &checked::namespace(&request)?);
    let answer = match verb {
        Verb::Plan if common.plan_destroy => session::run(verb, common, |cluster| {
            destroy::plan(cluster, home, &request)
        }),
        Verb::Plan => {
            let choices = Choices::check(&request)?;
            session::run(verb, common, |cluster| plan(cluster, &choices, common))
        }
        Verb::Apply => {
            let choices = Choices::check(&request)?;
            session::run(verb, common, |cluster| {
                act::apply(cluster, &choices, common)
            })
        }
        Verb::Status => session::run(verb, common, |cluster| status(cluster, home)),
        Verb::Destroy => session::run(verb, common, |cluster| {
            destroy::destroy(cluster, home, &request)
        }),
    };
    Ok(report::complete(answer?, home))
}

/// Its facts are those of the Tiller that is wanted, but `ready` is of the one that is there.
fn plan(cluster: &Cluster, choices: &Choices, common: &Common) -> Result<Answer> {
    let observed = Observed::read(cluster, choices)?;
    let mut answer = report::decision(&decide::decide(choices, &observed, common)?, common);
    let stored = report::token(&observed.found);
    let is_displaced = declarers::is_displaced(&observed.found.declarers(), common);
    answer.change = match &observed.wanted.digest_by_itself {
        _ if answer.changed() || is_displaced => change::fresh()?,
        // A `null_resource` plans without its owner, and must be triggered when it drops a field.
        Some(digest) => change::derived([&stored, digest]),
        None => stored,
    };
    let ready = observed.found.tiller.iter().any(|it| it.is_rolled_out());
    Ok(report::with_facts(answer, Some(&observed.wanted.tiller)).with("ready", ready))
}

fn status(cluster: &Cluster, home: &str) -> Result<Answer> {
    let found = Found::read(cluster, home)?;
    let reason = match &found.tiller {
        None => format!("there is no Tiller in {home}"),
        Some(tiller) if tiller.is_rolled_out() => format!("Tiller in {home} is ready"),
        Some(_) => format!("Tiller in {home} is not ready"),
    };
    let mut answer = Answer::new(Action::None, reason);
    answer.warnings = found.tiller.iter().flat_map(|it| it.faults()).collect();
    answer.change = report::token(&found);
    Ok(report::with_facts(answer, found.tiller.as_ref()))
}
