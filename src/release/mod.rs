//! Helm releases: observe, decide, act. A stack uses the same functions for each member.

mod act;
mod context;
mod decide;
mod explain;
pub mod fields;
mod observe;
mod plan;
pub mod settings;
pub mod spec;
mod wanted_values;

pub use act::{Claim, apply, destroy};
pub use context::Run;
pub use fields::Request;
pub use plan::{Assessment, assess, removals, status};

use crate::helm::Helm;
use crate::kube::session;
use crate::protocol::{Answer, Verb, change};
use anyhow::{Context, Result};
use spec::{Spec, Target};

pub fn run(verb: Verb, request: Request) -> Result<Answer> {
    let Request {
        name,
        fields,
        common,
    } = &request;
    let target = Target::new(name, fields, common.timeout())?;
    let helm = Helm::find(common.helm.as_deref())?;
    let (owner, token) = (common.owner.as_deref(), common.change.as_deref());
    let planned = token
        .filter(|_| verb == Verb::Apply)
        .and_then(|token| change::planned_version(token, name));
    let spec = matches!(verb, Verb::Plan | Verb::Apply)
        .then(|| Spec::new(target.clone(), fields, &helm, planned))
        .transpose()?;
    let answer = session::run(verb, common, |cluster| {
        let run = Run::new(cluster, &helm, common.show_values);
        let unanswered = "the release was not observed";
        match (verb, &spec) {
            (Verb::Apply, Some(spec)) => apply(
                &run,
                spec,
                Claim {
                    owner,
                    change: token,
                },
            ),
            (_, Some(spec)) => assess(&run, &[spec])?.pop().context(unanswered)?.plan(&run),
            (Verb::Destroy, None) => destroy(&run, &target, owner),
            (_, None) => status(&run, &[&target])?.pop().context(unanswered),
        }
    })?;
    Ok(explain::with_every_key(answer, &target))
}
