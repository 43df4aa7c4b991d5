//! Running hooks as Tiller does, for an uninstall that must do without it.

use super::{objects, waiting};
use crate::base::deadline::{Deadline, Poll};
use crate::base::error::failure;
use crate::kube::{Resource, without_values};
use crate::manifest::Object;
use crate::manifest::{hook, object};
use crate::release::context::Run;
use crate::release::plan::HookRun;
use crate::release::spec::Target;
use anyhow::{Context, Result};

const WHY: &str = "as its hook's delete policy asks";

pub fn run(run: &Run, target: &Target, hooks: &[HookRun]) -> Result<()> {
    let remove = |live: &Object| {
        objects::delete(run, target, [live].into_iter(), WHY)?;
        waiting::until_gone(run, target, [live].into_iter())
    };
    let mut made = Vec::new();
    for HookRun { event, document } in hooks {
        let hook = &document.object;
        let (kind, name) = (hook.kind(), hook.name());
        let label = format!("the {event} hook {kind} {name}");
        target.say(format!("running {label}"));
        let resource = run
            .cluster
            .discover(object::text(hook, "/apiVersion"), kind)?;
        let resource = resource.with_context(|| format!("the cluster does not serve {label}"))?;
        let home = hook.namespace_or(&target.namespace);
        if hook::is_replaced(hook, false) && !name.is_empty() {
            run.cluster
                .get(&resource, home, name)?
                .iter()
                .try_for_each(remove)?;
        }
        let live = run
            .cluster
            .create(&resource, home, hook)
            .map_err(without_values);
        let live = live.with_context(|| format!("cannot create {label}"))?;
        if !succeeds(run, target, &resource, &live)? {
            if hook::has_policy(hook, "hook-failed") {
                remove(&live)?;
            }
            return Err(failure(
                format!(
                    "{label} failed, or did not end within {}s",
                    target.timeout.as_secs()
                ),
                "fix its cause, or set `no_hooks`",
            ));
        }
        made.push(live);
    }
    made.retain(|live| hook::has_policy(live, "hook-succeeded"));
    made.iter().try_for_each(remove)
}

fn succeeds(run: &Run, target: &Target, resource: &Resource, made: &Object) -> Result<bool> {
    if !hook::runs_a_program(&resource.kind) {
        return Ok(true);
    }
    let (home, name) = (made.namespace_or(""), made.name());
    let outcome = Deadline::after(target.timeout).poll(|| {
        // One that is gone has ended, as when a Job has a time to live.
        let Some(live) = run.cluster.get(resource, home, name)? else {
            return Ok(Poll::Ready(true));
        };
        let conditions = object::items(&live, "/status/conditions").iter();
        let holding = conditions
            .filter(|it| it["status"] == "True")
            .map(|it| &it["type"]);
        let mut words = holding.chain([&live["status"]["phase"]]);
        let ended = words.find_map(|word| match word.as_str()? {
            "Complete" | "Succeeded" => Some(true),
            "Failed" => Some(false),
            _ => None,
        });
        let waiting = || Poll::Waiting(format!("{target}: {} {name}", resource.kind));
        Ok(ended.map_or_else(waiting, Poll::Ready))
    })?;
    Ok(outcome == Poll::Ready(true))
}
