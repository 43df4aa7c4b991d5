//! Waits that say what they wait for, and timeouts that say why.

use crate::base::deadline::{Deadline, Narrator, Poll};
use crate::base::error::failure;
use crate::base::phrases;
use crate::base::text;
use crate::helm::errors;
use crate::helm::records::lease::Lease;
use crate::helm::records::marker::ATTEMPT_LABEL;
use crate::helm::records::{HookEvent, Record};
use crate::helm::release::labelling;
use crate::kube::live::{self, Live};
use crate::kube::readiness::{self, Unready};
use crate::manifest::{self, Document, object};
use crate::process::{Command, Output};
use crate::release::context::Run;
use crate::release::observe;
use crate::release::spec::{Spec, Target};
use anyhow::Result;
use std::time::Duration;

const FIRST_LOOK: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_secs(5);

/// Runs Helm, saying meanwhile what is not ready. Returns its warnings.
pub fn run_helm(run: &Run, target: &Target, command: Command, what: &str) -> Result<Vec<String>> {
    let output = watch(run, target, command, what, || Ok(()))?;
    warnings_or_failure(run, target, &output)
}

/// A revision that Helm is to make.
#[derive(Clone, Copy)]
pub struct Making<'a> {
    pub lease: &'a Lease<'a>,
    pub revision: u32,
    /// Whether the command can label its record.
    pub labelled: bool,
}

impl Making<'_> {
    /// Like `run_helm`, but lets the next run know the revision for ours should it stay pending,
    /// and stops Helm if the lease is lost.
    pub fn run_helm(
        self,
        run: &Run,
        target: &Target,
        command: Command,
        what: &str,
    ) -> Result<Vec<String>> {
        // Tiller goes on without its client, so the end of a run proves nothing there.
        if run.helm.uses_tiller() {
            return run_helm(run, target, command, what);
        }
        let attempt = self.lease.announce(self.revision, self.labelled)?;
        let command = labelling(command, ATTEMPT_LABEL, attempt.as_deref());
        let output = watch(run, target, command, what, || self.lease.check());
        self.lease
            .helm_has_ended(!output.as_ref().is_ok_and(|output| !output.killed));
        warnings_or_failure(run, target, &output?)
    }
}

fn watch(
    run: &Run,
    target: &Target,
    command: Command,
    what: &str,
    may_go_on: impl Fn() -> Result<()>,
) -> Result<Output> {
    let mut narrator = Narrator::new(Deadline::after(target.timeout));
    let mut next_look = Deadline::after(FIRST_LOOK);
    // Helm gives the whole timeout to the hooks before, to the objects, and to the hooks after.
    let limit = target.timeout * 3 + Duration::from_secs(60);
    command.run_watching(limit, || {
        may_go_on()?;
        if next_look.passed() {
            let unready = pending_objects(run, target).unwrap_or_default();
            let awaited = if unready.is_empty() {
                what.to_owned()
            } else {
                text::some_of(unready, 3)
            };
            narrator.waiting_for(&format!("{target}: {awaited}"));
            next_look = Deadline::after(BETWEEN_LOOKS);
        }
        Ok(())
    })
}

fn warnings_or_failure(run: &Run, target: &Target, output: &Output) -> Result<Vec<String>> {
    if output.success {
        Ok(errors::warnings(output))
    } else {
        Err(run.client(target).failure(output))
    }
}

fn pending_objects(run: &Run, target: &Target) -> Result<Vec<Unready>> {
    match observe::see_one(run, target)?
        .record()
        .filter(|record| record.status.is_pending())
    {
        Some(record) => unready(run, target, record, false),
        None => Ok(Vec::new()),
    }
}

/// Hooks first: while one hangs, the rest has not been touched.
fn unready(run: &Run, target: &Target, record: &Record, jobs: bool) -> Result<Vec<Unready>> {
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
    for (documents, jobs) in [(hooks, true), (observe::documents(record)?, jobs)] {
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
    let waited = phrases::any_in(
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
        "mend what is not ready, or raise `timeout`",
    ))
}

/// Waits for those of the objects that have been deleted and are still there.
pub fn until_gone(run: &Run, target: &Target, documents: &[Document]) -> Result<()> {
    let outcome = Deadline::after(target.timeout).poll(|| {
        let lingering: Vec<String> = live::of_documents(run.cluster, &target.namespace, documents)?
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
    object::is_terminating(live)
        .then(|| format!("{} {}{held_by}", resource.kind, object::name(live)))
}
