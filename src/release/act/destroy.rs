//! Uninstalling. The records go last, so that a retry knows what is still to wait for.

use super::{
    OTHER_RUN, belongings, claimed, leftover_hooks, pending, records, say, waiting, when_free,
};
use crate::base::deadline::Poll;
use crate::base::error;
use crate::helm::errors;
use crate::helm::records::lease::Lease;
use crate::helm::records::{Edit, Status};
use crate::kube::unless_forbidden;
use crate::protocol::Answer;
use crate::release::context::Run;
use crate::release::decide::{self, Removal};
use crate::release::explain;
use crate::release::observe::{self, Seen};
use crate::release::spec::Target;
use anyhow::{Context, Result, ensure};

/// With an `owner`, a release that another applied last is left alone.
pub fn destroy(run: &Run, target: &Target, owner: Option<&str>) -> Result<Answer> {
    when_free(run, target, |seen| attempt(run, target, owner, seen))
        .with_context(|| target.to_string())
}

fn attempt(
    run: &Run,
    target: &Target,
    owner: Option<&str>,
    mut seen: Seen,
) -> Result<Poll<Answer>> {
    let removal = decide::decide_removal(target, &seen, owner, run.cluster.now());
    let mut answer = removal.answer(target);
    match removal {
        Removal::Busy => return Ok(Poll::Waiting(pending(&seen))),
        Removal::Leave(why) => say(target, format!("warning: left alone: {why}")),
        Removal::Gone | Removal::Forget => {
            if !target.keep_on_destroy
                && let Some(doubt) = observe::confirm_absence(run, target, &seen)?
            {
                say(target, format!("warning: {doubt}"));
                answer = answer.warn(doubt);
            }
            let marker = seen.slot.held.as_ref().map(|held| &held.marker);
            if marker.is_some_and(|marker| {
                marker.namespace == target.namespace
                    && (owner.is_none() || marker.owner.as_deref() == owner)
            }) {
                seen.slot.clear(run.cluster)?;
            }
            say(target, &answer.reason);
        }
        Removal::Uninstall => {
            if seen.is_installed() {
                run.reach_tiller(target)?;
            }
            let Some(lease) = Lease::take(run.cluster, &seen.slot, claimed(target, &seen, None))?
            else {
                return Ok(Poll::Waiting(OTHER_RUN.into()));
            };
            if let Err(error) = lease.hold(|| uninstall(run, target, &seen, target.keep_history)) {
                let _ = lease.release();
                return Err(error);
            }
            lease.remove()?;
            seen = observe::see_one(run, target)?;
            ensure!(
                !seen.is_installed(),
                "it is there again after it was uninstalled"
            );
            say(target, "uninstalled");
        }
    }
    Ok(Poll::Ready(explain::with_facts(answer, target, &seen)))
}

pub fn uninstall(run: &Run, target: &Target, seen: &Seen, keep_history: bool) -> Result<()> {
    if seen.is_installed() {
        say(
            target,
            format!("uninstalling, within {}s", target.timeout.as_secs()),
        );
        records::rewrite_removed_apis(run, seen)?;
        let seen = observe::see_one(run, target)?;
        if let Some(latest) = &seen.latest {
            belongings::set_straight(run, target, &seen, latest)?;
            leftover_hooks::before_uninstall(run, target, &seen)?;
            if let Err(error) =
                waiting::run_helm(run, target, run.client(target).uninstall()?, "Helm")
            {
                after_failure(run, target, error)?;
            }
        }
    }
    let seen = observe::see_one(run, target)?;
    ensure!(
        !seen.is_installed(),
        "Helm reported success, and yet it is still installed"
    );
    let Some(record) = seen.record() else {
        return Ok(());
    };
    if target.wait {
        waiting::until_gone(run, target, &observe::documents(record)?)?;
    }
    if keep_history {
        return Ok(());
    }
    let deleted = delete_records(run, target, &seen);
    if !run.helm.uses_tiller() {
        return deleted.map(drop);
    }
    // Tiller may delete the records where the user may not.
    if unless_forbidden(deleted)? != Some(true) {
        run.reach_tiller(target)?;
        run.client(target).purge()?;
    }
    Ok(())
}

/// Tiller calls a release deleted even if it could not delete the objects, and a retry would believe it.
fn after_failure(run: &Run, target: &Target, error: anyhow::Error) -> Result<()> {
    if !run.helm.uses_tiller() {
        return Err(error);
    }
    if errors::deleted_all_there_was(&error::cause(&error)) {
        return Ok(());
    }
    if let Ok(seen) = observe::see_one(run, target)
        && let Some(latest) = seen.latest.as_ref().filter(|_| !seen.is_installed())
    {
        let halfway = Edit {
            status: Some(Status::Uninstalling),
            ..Edit::default()
        };
        if records::edit(run, &seen, latest, &halfway).is_err() {
            return Err(
                error.context("Tiller now calls it deleted, so remove what is left by hand")
            );
        }
    }
    Err(error)
}

/// Oldest first: while any is left, the newest says that the release is uninstalled.
fn delete_records(run: &Run, target: &Target, seen: &Seen) -> Result<bool> {
    let (Some(store), Some(latest)) = (&seen.store, seen.record()) else {
        return Ok(false);
    };
    for entry in store
        .history(run.cluster, &target.name)?
        .iter()
        .filter(|entry| entry.revision <= latest.revision)
    {
        run.cluster
            .delete(&store.backend.resource(), &entry.object)
            .context("cannot delete the release's records")?;
    }
    Ok(true)
}
