//! Runs the hooks of an uninstall as Helm would, when the uninstall cannot be left to Helm.

use super::waiting;
use crate::base::deadline::{Deadline, Poll};
use crate::base::error::failure;
use crate::kube::{Resource, without_values};
use crate::manifest::{Object, hook};
use crate::plan::{Effect, EffectKind};
use crate::release::context::Run;
use crate::release::spec::Target;
use anyhow::{Context, Result};

pub fn run(run: &Run, target: &Target, effects: &[Effect]) -> Result<()> {
    let remove = |resource: &Resource, namespace: &str, name: &str| {
        let Some(live) = run.cluster.get(resource, namespace, name)? else {
            return Ok(());
        };
        run.cluster.delete(resource, &live)?;
        waiting::until_gone(run, target, &[live])
    };
    let mut made = Vec::new();
    for Effect {
        object: hook, kind, ..
    } in effects
    {
        let EffectKind::Hook(event) = kind else {
            continue;
        };
        let label = format!("the {event} hook {} {}", hook.kind(), hook.name());
        target.say(format!("running {label}"));
        let (resource, namespace) = (
            run.cluster.resource_of(hook)?,
            hook.namespace_or(&target.namespace),
        );
        if run.deployer.rules().replaces_hook(hook) && !hook.name().is_empty() {
            remove(&resource, namespace, hook.name())?;
        }
        let live = run
            .cluster
            .create(&resource, namespace, hook)
            .map_err(without_values);
        let live = live.with_context(|| format!("cannot create {label}"))?;
        if !succeeds(run, target, &resource, &live)? {
            if hook::has_policy(hook, "hook-failed") {
                remove(&resource, namespace, live.name())?;
            }
            return Err(failure(
                format!(
                    "{label} failed, or did not end within {}s",
                    target.timeout.as_secs()
                ),
                waiting::skipping_hooks(target),
            ));
        }
        made.extend(
            hook::has_policy(hook, "hook-succeeded").then_some((resource, namespace, live)),
        );
    }
    made.iter()
        .try_for_each(|(resource, namespace, live)| remove(resource, namespace, live.name()))
}

fn succeeds(run: &Run, target: &Target, resource: &Resource, made: &Object) -> Result<bool> {
    if !hook::runs_a_program(&resource.kind) {
        return Ok(true);
    }
    let outcome = Deadline::after(target.timeout).poll(|| {
        // A hook that is gone counts as a success, since a Job with `ttlSecondsAfterFinished`
        // deletes itself.
        let Some(live) = run
            .cluster
            .get(resource, made.namespace_or(""), made.name())?
        else {
            return Ok(Poll::Ready(true));
        };
        let waiting = || Poll::Waiting(format!("{target}: {} {}", resource.kind, made.name()));
        Ok(hook::outcome(&live).map_or_else(waiting, Poll::Ready))
    })?;
    Ok(outcome == Poll::Ready(true))
}
