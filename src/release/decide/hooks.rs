//! The hooks that will run, and the objects of earlier runs that would block them.

use super::case::Case;
use crate::helm::records::Format;
use crate::manifest::Object;
use crate::manifest::{Document, hook, ownership};
use crate::release::backend::tiller_traces;
use crate::release::facts::{HookObject, Revision};
use crate::release::plan::{HookRun, Step};
use crate::release::resources::is_marked_as;

pub fn runs(case: Case, hooks: &[Document], events: &[&'static str]) -> Vec<HookRun> {
    let runs = events
        .iter()
        .filter(|event| **event == "test" || !case.target.no_hooks)
        .flat_map(|event| {
            let documents = hooks
                .iter()
                .filter(|each| hook::runs_on(&each.object, event));
            documents.map(|document| HookRun {
                event,
                document: document.clone(),
            })
        });
    runs.collect()
}

/// Deletes what is in the way of `runs`, where it is sure to be this release's.
pub fn clear_the_way(case: Case, runs: &[HookRun]) -> Option<Step> {
    let blocks = |found: &&HookObject| {
        runs.iter()
            .any(|run| run.event != "crd-install" && run.document.object == found.hook)
    };
    let leftovers = case
        .facts
        .hook_objects
        .iter()
        .filter(blocks)
        .filter(|found| is_leftover(case, found));
    let mut leftovers =
        Vec::from_iter(leftovers.map(|found| (found.resource.clone(), found.live.clone())));
    leftovers.sort_by(|one, other| one.1.uid().cmp(&other.1.uid()));
    leftovers.dedup();
    (!leftovers.is_empty()).then_some(Step::DeleteHookObjects(leftovers))
}

fn is_leftover(case: Case, HookObject { resource, live, .. }: &HookObject) -> bool {
    let (target, seen, name) = (case.target, &case.facts.seen, live.name());
    let made_by = |revision: &Revision| {
        let record = &revision.stored.record;
        record
            .hooks
            .iter()
            .any(|hook| hook.kind == resource.kind && hook.name == name)
            && !tiller_traces::tripped_over(&record.description, resource, name)
            && (record.format != Format::Helm2
                || tiller_traces::is_of_its_time(live, &revision.stored))
    };
    let labelled = ["release", "app.kubernetes.io/instance"]
        .into_iter()
        .find_map(|key| live.label(key));
    let is_known =
        labelled.is_some() || name.contains(&target.name) || case.facts.revisions().any(made_by);
    // Its chart asked for it to go once the hook had ended.
    let is_disposable = hook::has_policy(live, "hook-succeeded");
    let first_attempt = seen
        .slot
        .held
        .as_ref()
        .and_then(|marker| marker.object.created());
    let of_failed_install = seen.deployed().is_none()
        && first_attempt.is_some_and(|begun| live.created() >= Some(begun));
    let may_go = match resource.kind.as_ref() {
        "Namespace" | "CustomResourceDefinition" | "PersistentVolume" => false,
        "PersistentVolumeClaim" => is_known && is_disposable && !case.is_protected(),
        // It may hold the only copy of a password that was in use.
        "Secret" => is_known && (is_disposable || of_failed_install),
        _ => is_known || is_disposable && !is_running(live),
    };
    may_go
        && hook::is_hook(live)
        && labelled.is_none_or(|release| release == target.name)
        && is_marked_as(target, live) != Some(false)
        && !ownership::is_kept(live)
}

fn is_running(live: &Object) -> bool {
    live["status"]["active"].as_u64() > Some(0) || live["status"]["phase"] == "Running"
}
