//! Running Helm, and saying meanwhile what it waits for.

use super::waiting;
use crate::base::deadline::{Deadline, Narrator};
use crate::base::text;
use crate::helm::errors;
use crate::helm::records::lease::Lease;
use crate::helm::records::marker::ATTEMPT_LABEL;
use crate::helm::release::labelling;
use crate::process::{Command, Output};
use crate::release::context::Run;
use crate::release::plan::Step;
use crate::release::spec::Target;
use anyhow::{Result, ensure};
use std::time::Duration;

const FIRST_LOOK: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_secs(5);

/// Lets the next run know a new revision for ours should it stay pending, and stops Helm if the
/// lease is lost. Returns Helm's warnings.
pub fn run(
    run: &Run,
    target: &Target,
    lease: &Lease,
    step: &Step,
    command: Command,
) -> Result<Vec<String>> {
    // The end of a client proves nothing of work that goes on without it.
    let output = match step
        .new_revision()
        .filter(|_| !run.backend.habits().works_remotely)
    {
        None => watch(run, target, lease, step, command)?,
        Some(revision) => {
            let takes_labels = matches!(step, Step::Deploy(_)) && run.helm.labels_records();
            let attempt = lease.announce(revision, takes_labels)?;
            let output = watch(
                run,
                target,
                lease,
                step,
                labelling(command, ATTEMPT_LABEL, attempt.as_deref()),
            );
            lease.helm_has_ended(!output.as_ref().is_ok_and(|output| !output.killed));
            output?
        }
    };
    if output.success {
        Ok(errors::warnings(&output))
    } else {
        Err(run.client(target).failure(&output))
    }
}

fn watch(
    run: &Run,
    target: &Target,
    lease: &Lease,
    step: &Step,
    command: Command,
) -> Result<Output> {
    let started = Deadline::after(target.timeout);
    let mut narrator = Narrator::new(started);
    let mut next_look = Deadline::after(FIRST_LOOK);
    let mut hooks = step.hooks().len();
    let may_wait = target.wait || !target.no_hooks;
    command.run_watching(Duration::MAX, || {
        lease.check()?;
        let limit = longest_run(target.timeout, hooks);
        ensure!(
            started.elapsed() < limit,
            "Helm did not finish within {}s, and was stopped",
            limit.as_secs()
        );
        if next_look.passed() {
            let seen = may_wait.then(|| run.see(target).ok()).flatten();
            let seen = seen.unwrap_or_default();
            let pending = seen.record().filter(|record| record.status.is_pending());
            // A first install may not have been rendered. Each hook can run before and after.
            hooks = hooks.max(pending.map_or(0, |record| record.hooks.len() * 2));
            let unready = pending
                .and_then(|record| waiting::unready(run, target, record, false).ok())
                .unwrap_or_default();
            let awaited = match step {
                _ if !unready.is_empty() => text::some_of(unready, 3),
                Step::Test(_) => "the tests".to_owned(),
                Step::Rollback(_) => "the rollback".to_owned(),
                _ => "Helm".to_owned(),
            };
            narrator.waiting_for(&format!("{target}: {awaited}"));
            next_look = Deadline::after(BETWEEN_LOOKS);
        }
        Ok(())
    })
}

/// Helm gives the whole timeout to the objects, and to each hook for its run and for its deletion.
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
