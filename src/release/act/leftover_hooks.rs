//! Tiller cannot run a hook while the object of its last run is there. Helm 3 and 4 delete that
//! object first, and so do we, where it is sure to be this release's.

use super::{belongings, say, tiller_traces, waiting};
use crate::chart::Chart;
use crate::helm::records::store::Stored;
use crate::helm::release::Mode;
use crate::kube::live::{self, Live};
use crate::kube::{Resource, unless_forbidden};
use crate::manifest::{self, Document, object, ownership};
use crate::release::context::Run;
use crate::release::observe::{Seen, render};
use crate::release::spec::{Spec, Target};
use anyhow::Result;
use serde_json::Value;

/// These hold data, or take other things with them.
const PRECIOUS: [&str; 4] = [
    "PersistentVolumeClaim",
    "PersistentVolume",
    "Namespace",
    "CustomResourceDefinition",
];

/// The hooks come from a render, since Tiller stores nothing when a pre-install hook fails.
pub fn before_deploy(run: &Run, spec: &Spec, seen: &Seen, chart: &Chart, mode: Mode) -> Result<()> {
    if !runs_hooks_through_tiller(run, &spec.target) {
        return Ok(());
    }
    let events = match mode {
        Mode::Upgrade => ["pre-upgrade", "post-upgrade"],
        Mode::Install | Mode::Reinstall => ["pre-install", "post-install"],
    };
    // If the chart does not render, Tiller will say why.
    let documents =
        render::everything(run, spec, chart, mode == Mode::Upgrade)?.unwrap_or_default();
    remove(run, &spec.target, seen, documents, events)
}

pub fn before_uninstall(run: &Run, target: &Target, seen: &Seen) -> Result<()> {
    match &seen.latest {
        Some(latest) if runs_hooks_through_tiller(run, target) => {
            let events = ["pre-delete", "post-delete"];
            remove(run, target, seen, hooks_of(latest)?, events)
        }
        _ => Ok(()),
    }
}

fn runs_hooks_through_tiller(run: &Run, target: &Target) -> bool {
    run.helm.uses_tiller() && !target.no_hooks
}

fn hooks_of(revision: &Stored) -> Result<Vec<Document>> {
    let hooks = revision.record.hooks.iter();
    let parsed = hooks.map(|hook| manifest::parse(&hook.manifest));
    Ok(parsed.collect::<Result<Vec<_>>>()?.concat())
}

fn remove(
    run: &Run,
    target: &Target,
    seen: &Seen,
    mut hooks: Vec<Document>,
    events: [&str; 2],
) -> Result<()> {
    hooks.retain(|hook| {
        let has = |key, word| {
            object::annotation(&hook.object, key).is_some_and(|words| words.contains(word))
        };
        events.iter().any(|event| has(render::HOOK, *event))
            && !has("helm.sh/hook-delete-policy", "before-hook-creation")
    });
    if hooks.is_empty() {
        return Ok(());
    }
    let unfinished = belongings::unfinished(run, target, seen)?;
    let revisions: Vec<_> = seen.deployed().into_iter().chain(&unfinished).collect();
    for live in live::of_documents(run.cluster, &target.namespace, &hooks)? {
        if let Live::Found(resource, live) = live
            && is_leftover(target, seen, &revisions, &resource, &live)
        {
            let (kind, name) = (&resource.kind, object::name(&live));
            say(target, format!("removing {kind} {name}, left by a hook"));
            unless_forbidden(run.cluster.delete(&resource, &live))?;
        }
    }
    waiting::until_gone(run, target, &hooks)
}

fn is_leftover(
    target: &Target,
    seen: &Seen,
    revisions: &[&Stored],
    resource: &Resource,
    live: &Value,
) -> bool {
    let name = object::name(live);
    let made_by = |revision: &&Stored| {
        let mut hooks = revision.record.hooks.iter();
        hooks.any(|hook| hook.kind == resource.kind && hook.name == name)
            && tiller_traces::is_of_its_time(live, revision)
            && !tiller_traces::tripped_over(&revision.record.description, resource, name)
    };
    let labelled = ["release", "app.kubernetes.io/instance"]
        .into_iter()
        .find_map(|key| object::label(live, key));
    let bears_its_name = labelled.is_some() || name.contains(&target.name);
    let first_attempt = seen.slot.held.as_ref();
    let of_failed_install = seen.deployed().is_none()
        && first_attempt
            .and_then(|marker| object::created(&marker.object))
            .is_some_and(|begun| object::created(live) >= Some(begun));
    // A Secret may hold the only copy of a password that was in use.
    let ours = if resource.kind == "Secret" {
        of_failed_install && (bears_its_name || revisions.iter().any(made_by))
    } else {
        bears_its_name || revisions.iter().any(made_by)
    };
    ours && object::annotation(live, render::HOOK).is_some()
        && labelled.is_none_or(|release| release == target.name)
        && belongings::is_marked_as(target, live) != Some(false)
        && !PRECIOUS.contains(&resource.kind.as_ref())
        && !ownership::is_kept(live)
}
