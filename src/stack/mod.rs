//! Many releases in one call. All that concerns one release is the release code's.

mod act;
mod order;
mod plan;
mod request;
mod roster;
mod summary;

pub use request::Request;

use crate::helm::Helm;
use crate::kube::session;
use crate::protocol::{Answer, Verb};
use crate::release::{Claim, Run};
use anyhow::Result;
use request::Stack;

pub fn run(verb: Verb, request: Request) -> Result<Answer> {
    let stack = Stack::new(&request)?;
    let common = &request.common;
    let helm = Helm::find(common.helm.as_deref())?;
    let claim = Claim {
        owner: common.owner.as_deref(),
        change: common.change.as_deref(),
    };
    let specs = match verb {
        Verb::Plan => stack.specs(&helm, None)?,
        Verb::Apply => stack.specs(&helm, claim.change)?,
        Verb::Status | Verb::Destroy => Vec::new(),
    };
    let specs: Vec<_> = specs.iter().collect();
    let answer = session::run(verb, common, |cluster| {
        let run = Run::new(cluster, &helm, common.show_values);
        match verb {
            Verb::Plan => plan::plan(&run, &stack, &specs),
            Verb::Status => plan::status(&run, &stack),
            Verb::Apply => act::apply(&run, &stack, &specs, claim),
            Verb::Destroy => act::destroy(&run, &stack, claim.owner),
        }
    })?;
    Ok(answer
        .with("name", &stack.name)
        .with("namespace", &stack.namespace)
        .or("releases", "{}"))
}
