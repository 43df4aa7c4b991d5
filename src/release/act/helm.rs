//! Supervises a running Helm, and reports what it is waiting for.

use super::waiting::{Awaited, GAVE_UP};
use crate::base::deadline::{Deadline, WaitReporter};
use crate::base::{error, parallel, text};
use crate::helm::failure::{Cause, Failure};
use crate::ownership::lease::Lease;
use crate::release::context::Run;
use crate::release::deployer::Warnings;
use crate::release::plan::Step;
use crate::release::spec::Target;
use anyhow::{Result, bail, ensure};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

const FIRST_LOOK: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_secs(3);

/// Calls `helm` with a check that fails when Helm must be stopped. The check sends no request,
/// since it must work while the API server is unreachable. A separate thread watches the cluster.
pub fn supervise(
    run: &Run,
    target: &Target,
    step: &Step,
    hooks: usize,
    lease: &OnceLock<Lease>,
    helm: impl FnOnce(&dyn Fn() -> Result<()>) -> Warnings,
) -> Warnings {
    let (started, hooks) = (Deadline::after(target.timeout), &AtomicUsize::new(hooks));
    let given_up_on = &OnceLock::<String>::new();
    let check = || {
        lease.get().map(Lease::check).transpose()?;
        if let Some(what) = given_up_on.get() {
            bail!("{GAVE_UP} for {what}");
        }
        let limit = longest_run(target.timeout, hooks.load(Ordering::Relaxed));
        ensure!(
            started.elapsed() < limit,
            "Helm did not finish within {}s, and was stopped",
            limit.as_secs()
        );
        Ok(())
    };
    let (running, ended) = channel::<()>();
    let report_waits = move || {
        let (mut reporter, mut pause) = (WaitReporter::new(started), FIRST_LOOK);
        let mut was_lost = false;
        while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let awaited = look(run, target, step, hooks);
            reporter.waiting_for(&format!("{target}: {}", in_words(&awaited, step)));
            // Helm is stopped only if two looks in a row find a hopeless object, so that it has
            // time to write the other objects.
            let lost = awaited
                .first_hopeless(target)
                .filter(|_| step.deploy().is_some() && run.deployer.rules().stops_with_helm());
            if let Some(lost) = lost.filter(|_| was_lost) {
                given_up_on.get_or_init(|| lost.to_string());
            }
            (was_lost, pause) = (
                lost.is_some(),
                if lost.is_some() {
                    FIRST_LOOK
                } else {
                    BETWEEN_LOOKS
                },
            );
        }
    };
    let ((), outcome) = parallel::both(report_waits, || {
        let outcome = helm(&check);
        drop(running);
        outcome
    });
    if let Some(lease) = lease.get().filter(|_| step.new_revision().is_some()) {
        let has_said_why = |error: &anyhow::Error| {
            error::find::<Failure>(error).is_some_and(|failure| failure.cause != Cause::CutOff)
        };
        lease.helm_has_ended(outcome.as_ref().is_err_and(|error| !has_said_why(error)));
    }
    outcome
}

/// Reads what Helm is waiting for. It also raises `hooks` to match the pending record, since the
/// hooks may not have been known before.
fn look(run: &Run, target: &Target, step: &Step, hooks: &AtomicUsize) -> Awaited {
    let may_wait = target.wait || !target.no_hooks;
    let history = may_wait
        .then(|| run.history(target).ok())
        .flatten()
        .unwrap_or_default();
    let Some(pending) = history
        .latest
        .as_ref()
        .filter(|_| history.is_stuck() || matches!(step, Step::Uninstall(_)))
    else {
        return Awaited::default();
    };
    // Each hook can run twice, as a pre hook and as a post hook.
    hooks.fetch_max(pending.record.hooks.len() * 2, Ordering::Relaxed);
    Awaited::read(run, target, step, pending).unwrap_or_default()
}

fn in_words(awaited: &Awaited, step: &Step) -> String {
    match step {
        _ if !awaited.unready.is_empty() => text::some_of(&awaited.unready, 3),
        Step::Test(_) => "the tests".to_owned(),
        Step::Rollback(_) => "the rollback".to_owned(),
        _ => "Helm".to_owned(),
    }
}

/// Returns the longest time that Helm can take. It allows the whole timeout for the objects, and
/// again for each hook's run and for its deletion.
fn longest_run(timeout: Duration, hooks: usize) -> Duration {
    let waits = u32::try_from(hooks.saturating_mul(2).saturating_add(3)).unwrap_or(u32::MAX);
    timeout
        .saturating_mul(waits)
        .saturating_add(Duration::from_secs(60))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_many_slow_hooks_gets_the_whole_timeout() {
        let timeout = Duration::from_secs(300);
        assert!(longest_run(timeout, 8) > timeout * 9);
        assert_eq!(longest_run(Duration::MAX, usize::MAX), Duration::MAX);
    }
}
