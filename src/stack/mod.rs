//! Manages many releases in one call. The `release` module does the work for each member.

mod act;
mod members;
mod order;
mod plan;
mod request;
mod summary;

pub use request::StackRequest;

use crate::helm::Helm;
use crate::kube::Approval;
use crate::kube::session;
use crate::ownership::Requester;
use crate::plan::token::Token;
use crate::protocol::{Answer, Verb};
use crate::release::{Run, check_environment, needs_spec};
use anyhow::Result;
use request::Stack;

pub(crate) fn run(verb: Verb, request: StackRequest) -> Result<Answer> {
    let stack = Stack::new(&request)?;
    let common = &request.common;
    let has_namespaces = request.namespace.is_some() || request.gives_every_member("namespace");
    check_environment(
        verb,
        common,
        has_namespaces,
        request.gives_every_member("driver"),
    )?;
    let helm = Helm::find(common.helm.as_deref())?;
    let requester = Requester::of(common);
    let token = common.change.as_deref().filter(|_| verb == Verb::Apply);
    let token = token.map(Token::parse).transpose()?;
    let token = token.as_ref();
    let has_exports = stack.members.iter().any(|it| it.fields.exports.is_some());
    let wants_members = needs_spec(verb, common, has_exports);
    let specs = wants_members
        .then(|| stack.specs(&helm, token))
        .transpose()?;
    let specs = specs.as_ref().map(Vec::from_iter);
    let answer = session::run(verb, common, |cluster| {
        let run = Run::new(cluster, &helm, common);
        let approval = Approval::of(cluster, token, request.if_stale)?;
        match verb {
            Verb::Plan => plan::plan(&run, &stack, specs.as_deref(), &requester),
            Verb::Status => plan::status(
                &run,
                &stack,
                specs.as_deref().unwrap_or_default(),
                &requester,
            ),
            Verb::Apply => act::apply(
                &run,
                &stack,
                specs.as_deref().unwrap_or_default(),
                &requester,
                approval.as_ref(),
            ),
            Verb::Destroy => act::destroy(&run, &stack, &requester),
        }
    })?;
    Ok(answer
        .with("name", &stack.name)
        .with("namespace", &stack.namespace)
        .or("releases", "{}"))
}
