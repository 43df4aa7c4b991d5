//! What follows a failed `helm install` or `helm upgrade`.

use super::waiting::Making;
use super::{belongings, destroy, records, say, waiting};
use crate::base::error;
use crate::helm::errors;
use crate::helm::records::Status;
use crate::helm::records::lease::Lease;
use crate::helm::records::store::Stored;
use crate::helm::release::Client;
use crate::kube::live::{self, Live};
use crate::manifest::{object, ownership};
use crate::release::context::Run;
use crate::release::decide::Step;
use crate::release::observe::{self, Seen};
use crate::release::plan::Assessment;
use crate::release::spec::Spec;
use anyhow::{Context, Result};

/// Adds what was not ready, and rolls back if `atomic` asks for it.
pub fn explain_and_undo(
    run: &Run,
    assessment: &Assessment,
    lease: &Lease,
    error: anyhow::Error,
) -> anyhow::Error {
    let Assessment {
        spec, observation, ..
    } = assessment;
    let target = &spec.target;
    let words = error::cause(&error);
    let made = |seen: &Seen| {
        seen.record()
            .is_some_and(|record| record.revision == observation.seen.next_revision())
    };
    let Some(mut seen) = observe::see_one(run, target).ok().filter(made) else {
        return error;
    };
    let given_up = |seen: Seen, description| {
        records::mark_failed(run, &seen, description)
            .and_then(|()| observe::see_one(run, target))
            .unwrap_or(seen)
    };
    // When a pre-upgrade hook fails, Tiller leaves its revision pending for good.
    if run.helm.uses_tiller()
        && seen.status().is_some_and(Status::is_pending)
        && errors::tiller_gave_up(&words)
    {
        seen = given_up(seen, "A hook failed; marked as failed by tillerman");
    }
    // So does a Helm that is killed.
    let announced = lease.marker().announced;
    let is_ours = |latest: &Stored| announced.is_some_and(|announced| announced.is_of(latest));
    if seen.status().is_some_and(Status::is_pending) && seen.latest.as_ref().is_some_and(is_ours) {
        seen = given_up(seen, "Helm was stopped; marked as failed by tillerman");
    }
    let mut lines = vec![words];
    lines.extend(
        seen.record()
            .map(|record| waiting::explain_failure(run, spec, record))
            .unwrap_or_default(),
    );
    if spec.atomic && seen.status() == Some(Status::Failed) {
        lines.push(undo(run, assessment, lease, &seen).unwrap_or_else(|error| {
            format!("atomic: undoing it failed too: {}", error::cause(&error))
        }));
    }
    error::with_hints(lines.join("\n"), error::hints(&error))
}

/// Says what it did.
fn undo(run: &Run, assessment: &Assessment, lease: &Lease, failed: &Seen) -> Result<String> {
    let (spec, target) = (assessment.spec, &assessment.spec.target);
    if let Some(deployed) = failed.deployed() {
        let revision = deployed.record.revision;
        say(target, format!("rolling back to revision {revision}"));
        let latest = failed
            .latest
            .as_ref()
            .context("the failed revision is gone")?;
        belongings::set_straight(run, target, failed, latest)?;
        let client = Client {
            client_side: !deployed.record.server_side,
            ..run.client(target)
        };
        let making = Making {
            lease,
            revision: failed.next_revision(),
            labelled: false,
        };
        let command = client.rollback(revision)?;
        making.run_helm(run, target, command, "the rollback")?;
        waiting::until_ready(run, target, &observe::documents(&deployed.record)?)?;
        return Ok(format!("atomic: rolled back to revision {revision}"));
    }
    // Only then is all that the revision lists of this apply's own making.
    if !matches!(assessment.step, Step::Install(_))
        || spec.options.take_ownership
        || has_adopted(run, spec, failed)?
    {
        return Ok(
            "atomic: not uninstalled, since some of its objects may have been there before".into(),
        );
    }
    destroy::uninstall(
        run,
        target,
        failed,
        assessment.observation.seen.latest.is_some(),
    )?;
    Ok("atomic: the failed install was uninstalled".into())
}

/// Whether the install took in objects that an earlier release of this name left, as it does when
/// only the records were lost.
fn has_adopted(run: &Run, spec: &Spec, failed: &Seen) -> Result<bool> {
    let latest = failed
        .latest
        .as_ref()
        .context("the failed revision is gone")?;
    let documents = observe::documents(&latest.record)?;
    let found = live::of_documents(run.cluster, &spec.target.namespace, &documents)?;
    // An uninstall goes by the policy in the manifest, not by the one on the live object.
    Ok(documents.iter().zip(&found).any(|(document, live)| {
        matches!(live, Live::Found(_, live)
            if belongings::is_marked_as(&spec.target, live) == Some(true)
                && !ownership::is_kept(&document.object)
                && object::created(live) < object::created(&latest.object))
    }))
}
