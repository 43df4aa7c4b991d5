//! Waits for objects to become ready or to go, and explains a wait that has failed.

use crate::base::deadline::{Deadline, Poll};
use crate::base::error::{self, failure};
use crate::base::{phrases, text};
use crate::helm::failure::{Cause, Failure};
use crate::helm::records::store::StoredRecord;
use crate::helm::records::{Hook, HookEvent};
use crate::kube::live::{self, Live};
use crate::kube::readiness::{self, Outlook, Unready};
use crate::manifest::{self, Document, Object, hook, object};
use crate::release::context::Run;
use crate::release::plan::Step;
use crate::release::spec::{NO_HOOKS_VARIABLE, Target};
use anyhow::Result;
use jiff::Timestamp;

/// What keeps a revision's Helm waiting.
#[derive(Default)]
pub struct Awaited {
    pub unready: Vec<Unready>,
    /// The unready objects are hooks. While a hook runs, Helm waits for nothing else.
    are_hooks: bool,
    /// When the revision began, by the API server's clock.
    since: Option<Timestamp>,
}

impl Awaited {
    pub fn read(run: &Run, target: &Target, step: &Step, stored: &StoredRecord) -> Result<Self> {
        let (release_namespace, record, since) =
            (&target.namespace, &stored.record, stored.object.created());
        let existing = |documents: &[Document], jobs| {
            let mut unready = readiness::unready(run.cluster, documents, release_namespace, jobs)?;
            unready.retain(|each| each.created().is_some());
            anyhow::Ok(unready)
        };
        let hooks = record
            .hooks
            .iter()
            .filter(|hook| hook.events.iter().any(|event| runs_hooks_of(step, *event)));
        let hooks = hooks
            .map(|hook| manifest::parse(&hook.manifest))
            .collect::<Result<Vec<_>>>()?;
        let mut unready = existing(&hooks.concat(), true)?;
        // An object from before this revision was left by an earlier run of the hook.
        unready.retain(|each| each.created() >= since);
        let are_hooks = !unready.is_empty();
        if !are_hooks && target.wait && step.deploy().is_some() {
            unready = existing(&manifest::parse(&record.manifest)?, target.wait_for_jobs)?;
        }
        Ok(Self {
            unready,
            are_hooks,
            since,
        })
    }

    /// The first object for which it is not worth waiting any longer.
    pub fn first_hopeless(&self, target: &Target) -> Option<&Unready> {
        let limit = if target.fail_fast {
            Outlook::Failing
        } else {
            Outlook::Hopeless
        };
        self.unready
            .iter()
            .find(|each| each.outlook(self.since) >= limit)
    }

    /// Returns the hints for a failed wait.
    fn remedies(&self, target: &Target, step: &Step, hooks: &[Hook]) -> Vec<String> {
        let troubles = || self.unready.iter().filter_map(|each| each.trouble.as_ref());
        let logs = troubles().find_map(|trouble| trouble.logs.as_ref());
        let mut remedies = Vec::from_iter(
            logs.map(|command| format!("`{command}` shows what the container says")),
        );
        let is_late = |event: &HookEvent| {
            matches!(event, HookEvent::PostInstall | HookEvent::PostUpgrade)
                && runs_hooks_of(step, *event)
        };
        let late_hook = hooks
            .iter()
            .find(|each| hook::runs_a_program(&each.kind) && each.events.iter().any(is_late));
        if let Some(hook) = late_hook.filter(|_| !self.are_hooks && !target.no_hooks) {
            remedies.push(format!(
                "the hook {} {} runs only after this wait. If the pods need its work, no `timeout` is long enough: set `wait` and `atomic` to false",
                hook.kind, hook.name
            ));
        }
        let is_broken = troubles().any(|trouble| trouble.outlook >= Outlook::Failing);
        remedies.push(match is_broken {
            true => "put that right and apply again; a longer `timeout` will not help".to_owned(),
            false => "fix what is not ready, or raise `timeout` if it is only slow; the next apply goes on from here".to_owned(),
        });
        remedies
    }
}

fn runs_hooks_of(step: &Step, event: HookEvent) -> bool {
    match step {
        Step::Deploy(deploy) if deploy.attempt.mode == crate::helm::release::Mode::Upgrade => {
            matches!(event, HookEvent::PreUpgrade | HookEvent::PostUpgrade)
        }
        Step::Deploy(_) => matches!(event, HookEvent::PreInstall | HookEvent::PostInstall),
        Step::Rollback(_) => matches!(event, HookEvent::PreRollback | HookEvent::PostRollback),
        Step::Uninstall(_) => matches!(event, HookEvent::PreDelete | HookEvent::PostDelete),
        _ => false,
    }
}

/// Adds to the error of a failed Helm the objects that were not ready, and hints that fit them.
pub fn explain_failure(
    run: &Run,
    target: &Target,
    step: &Step,
    error: anyhow::Error,
) -> anyhow::Error {
    let history = run.history(target).unwrap_or_default();
    let is_its_revision = step
        .new_revision()
        .is_none_or(|revision| revision == history.revision());
    let Some(stored) = history.latest.filter(|_| is_its_revision) else {
        return error;
    };
    let words = format!("{} {}", stored.record.description, error::cause(&error)).to_lowercase();
    let has_waited = stored.record.status.is_pending()
        || phrases::any_in(
            &words,
            &[
                "timed out",
                "deadline",
                "hook",
                "job",
                "pod",
                "not ready",
                GAVE_UP,
            ],
        );
    if !has_waited {
        return error;
    }
    let awaited = Awaited::read(run, target, step, &stored).unwrap_or_default();
    let mut remedies = awaited.remedies(target, step, &stored.record.hooks);
    if awaited.unready.is_empty() {
        remedies = error::hints(&error).into_iter().map(String::from).collect();
    }
    if error::find::<Failure>(&error).is_some_and(|failure| failure.cause == Cause::HookInTheWay) {
        remedies = vec!["an object with that hook's name is still in use, or is not this release's; let it end or delete it, and run this again".to_owned()];
    }
    if matches!(step, Step::Uninstall(uninstall) if uninstall.effects.iter().any(|effect| effect.kind.action() == crate::plan::ChangeAction::Hook))
    {
        remedies.retain(|remedy| !remedy.contains("`timeout`"));
        remedies.push(skipping_hooks(target));
    }
    let lines = [
        vec![error::cause(&error)],
        readiness::explain(run.cluster, &awaited.unready),
    ];
    error::with_hints(
        lines.concat().join("\n"),
        remedies.iter().map(String::as_str).collect(),
    )
}

/// Returns the hint for a failing delete hook. It offers a variable, because Terraform destroys
/// with the stored request, which a new `no_hooks` does not reach.
pub fn skipping_hooks(target: &Target) -> String {
    format!(
        "to uninstall it without its hooks, set `no_hooks`, or run this again with {NO_HOOKS_VARIABLE}={} in the environment",
        target.id()
    )
}

/// The error of a wait that was abandoned before its timeout starts with this.
pub const GAVE_UP: &str = "gave up waiting";

pub fn until_ready(run: &Run, target: &Target, step: &Step, documents: &[Document]) -> Result<()> {
    let mut awaited = Awaited {
        since: Some(run.cluster.now()),
        ..Awaited::default()
    };
    let deadline = Deadline::after(target.timeout);
    deadline.poll(|| {
        awaited.unready = readiness::unready(run.cluster, documents, &target.namespace, false)?;
        Ok(
            match awaited.unready.is_empty() || awaited.first_hopeless(target).is_some() {
                true => Poll::Ready(()),
                false => Poll::Waiting(format!("{target}: {}", text::some_of(&awaited.unready, 3))),
            },
        )
    })?;
    if awaited.unready.is_empty() {
        return Ok(());
    }
    let why = readiness::explain(run.cluster, &awaited.unready).join("\n");
    let remedies = awaited.remedies(target, step, &[]);
    Err(error::with_hints(
        format!("not ready after {}s:\n{why}", deadline.elapsed().as_secs()),
        remedies.iter().map(String::as_str).collect(),
    ))
}

/// Waits for those of the objects that have been deleted and are still there.
pub fn until_gone(run: &Run, target: &Target, objects: &[Object]) -> Result<()> {
    let mut lingering = Vec::new();
    let outcome = Deadline::after(target.timeout).poll(|| {
        let found = live::fetch_in(run.cluster, &target.namespace, objects)?;
        lingering = Vec::from_iter(
            found
                .iter()
                .filter_map(Live::found)
                .filter(|live| live.is_terminating())
                .cloned(),
        );
        Ok(match lingering.is_empty() {
            true => Poll::Ready(()),
            false => Poll::Waiting(format!(
                "{} to go",
                text::some_of(lingering.iter().map(describe_terminating), 5)
            )),
        })
    })?;
    match (outcome, lingering.first()) {
        (Poll::Waiting(what), Some(first)) => Err(failure(
            format!(
                "timed out after {}s waiting for {what}",
                target.timeout.as_secs()
            ),
            finalizer_hint(first),
        )),
        _ => Ok(()),
    }
}

/// Names the object, and what keeps it from being removed.
fn describe_terminating(live: &Object) -> String {
    let mut words = format!("{} {}", live.kind(), live.name());
    let finalizers = ["/metadata/finalizers", "/spec/finalizers"]
        .into_iter()
        .flat_map(|pointer| object::items(live, pointer));
    let finalizers = text::some_of(finalizers.filter_map(|name| name.as_str()), 3);
    if !finalizers.is_empty() {
        words += &format!(" (finalizer {finalizers})");
    }
    // A terminating Namespace's conditions say what is left in it.
    for condition in object::items(live, "/status/conditions") {
        if condition["status"] == "True"
            && object::text(condition, "/type").starts_with("Namespace")
        {
            words += &format!(" ({})", object::text(condition, "/message"));
        }
    }
    words
}

fn finalizer_hint(live: &Object) -> String {
    let (kind, name) = (live.kind().to_lowercase(), live.name());
    let place = String::from_iter(live.namespace().map(|namespace| format!(" -n {namespace}")));
    let first = match live.kind() {
        "PersistentVolumeClaim" => format!(
            "delete the pods that use the claim, which `kubectl describe {kind} {name}{place}` names"
        ),
        "Namespace" | "CustomResourceDefinition" => {
            "see to the finalizers of the objects that are left in it".to_owned()
        }
        _ if live.finalizers().next().is_none() => "give it the time to stop".to_owned(),
        _ => format!(
            "see that the finalizer's controller runs. If that is gone for good, do without its clean-up: kubectl patch {kind} {name}{place} --type=merge -p '{{\"metadata\":{{\"finalizers\":null}}}}'"
        ),
    };
    format!("{first}; then run this again, which goes on from here")
}
