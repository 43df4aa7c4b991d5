//! Waits that say what they wait for, and timeouts that say why.

use crate::base::deadline::{Deadline, Poll};
use crate::base::error::failure;
use crate::base::{phrases, text};
use crate::helm::records::{HookEvent, Record};
use crate::kube::live::{self, Live};
use crate::kube::readiness::{self, Unready};
use crate::manifest::Object;
use crate::manifest::{self, Document, ObjectId, object};
use crate::release::context::Run;
use crate::release::spec::{Spec, Target};
use anyhow::Result;

/// Hooks first: while one hangs, the rest has not been touched.
pub fn unready(run: &Run, target: &Target, record: &Record, jobs: bool) -> Result<Vec<Unready>> {
    let deploys = [
        HookEvent::PreInstall,
        HookEvent::PostInstall,
        HookEvent::PreUpgrade,
        HookEvent::PostUpgrade,
    ];
    let hooks = record
        .hooks
        .iter()
        .filter(|hook| hook.events.iter().any(|event| deploys.contains(event)));
    let hooks = hooks
        .map(|hook| manifest::parse(&hook.manifest))
        .collect::<Result<Vec<_>>>()?
        .concat();
    let mut found = Vec::new();
    for (mut documents, jobs) in [(hooks, true), (manifest::parse(&record.manifest)?, jobs)] {
        documents.retain(|each| {
            ObjectId::of(&each.object).is_some_and(|id| readiness::is_awaited(&id.group, &id.kind))
        });
        let exists = live::of_documents(run.cluster, &target.namespace, &documents)?
            .into_iter()
            .map(|live| matches!(live, Live::Found(..)));
        let existing: Vec<_> = documents
            .iter()
            .zip(exists)
            .filter(|(_, exists)| *exists)
            .map(|(document, _)| document.clone())
            .collect();
        found.extend(readiness::unready(
            run.cluster,
            &existing,
            &target.namespace,
            jobs,
        )?);
    }
    Ok(found)
}

/// The lines that say what was not ready when this revision failed.
pub fn explain_failure(run: &Run, spec: &Spec, record: &Record) -> Vec<String> {
    let waited = record.status.is_pending()
        || phrases::any_in(
            &record.description.to_lowercase(),
            &["timed out", "deadline", "hook", "job", "not ready"],
        );
    match unready(run, &spec.target, record, spec.options.wait_for_jobs) {
        Ok(unready) if waited => readiness::explain(run.cluster, &unready),
        _ => Vec::new(),
    }
}

pub fn until_ready(run: &Run, target: &Target, documents: &[Document]) -> Result<()> {
    let mut unready = Vec::new();
    Deadline::after(target.timeout).poll(|| {
        unready = readiness::unready(run.cluster, documents, &target.namespace, false)?;
        Ok(if unready.is_empty() {
            Poll::Ready(())
        } else {
            Poll::Waiting(format!("{target}: {}", text::some_of(&unready, 3)))
        })
    })?;
    if unready.is_empty() {
        return Ok(());
    }
    let why = readiness::explain(run.cluster, &unready).join("\n");
    Err(failure(
        format!("not ready after {}s:\n{why}", target.timeout.as_secs()),
        "fix what is not ready, or raise `timeout`",
    ))
}

/// Waits for those of the objects that have been deleted and are still there.
pub fn until_gone<'a>(
    run: &Run,
    target: &Target,
    objects: impl Iterator<Item = &'a Object> + Clone,
) -> Result<()> {
    let outcome = Deadline::after(target.timeout).poll(|| {
        let lingering: Vec<String> =
            live::fetch_in(run.cluster, &target.namespace, objects.clone())?
                .iter()
                .filter_map(lingering)
                .collect();
        Ok(if lingering.is_empty() {
            Poll::Ready(())
        } else {
            Poll::Waiting(format!("{} to go", text::some_of(lingering, 5)))
        })
    })?;
    match outcome {
        Poll::Ready(()) => Ok(()),
        Poll::Waiting(what) => Err(failure(
            format!(
                "timed out after {}s waiting for {what}",
                target.timeout.as_secs()
            ),
            "a finalizer's controller must be running to let its object go; the release's records are kept until then, so try again",
        )),
    }
}

fn lingering(live: &Live) -> Option<String> {
    let Live::Found(resource, live) = live else {
        return None;
    };
    let finalizers = ["/metadata/finalizers", "/spec/finalizers"]
        .into_iter()
        .flat_map(|pointer| object::items(live, pointer));
    let held_by = match text::some_of(finalizers.filter_map(|name| name.as_str()), 3) {
        none if none.is_empty() => none,
        names => format!(" (finalizer {names})"),
    };
    // A Namespace says what is left in it.
    let conditions = object::items(live, "/status/conditions").iter();
    let remaining = conditions.filter(|each| {
        each["status"] == "True" && object::text(each, "/type").starts_with("Namespace")
    });
    let held_by = remaining.fold(held_by, |text, each| {
        format!("{text} ({})", object::text(each, "/message"))
    });
    live.is_terminating()
        .then(|| format!("{} {}{held_by}", resource.kind, live.name()))
}
