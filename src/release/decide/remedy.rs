//! What follows a failed install or upgrade: another way to try, or an undoing.

use super::case::{Case, Progress};
use super::{deploy, records, removal, tidy};
use crate::drift;
use crate::helm::failure::Cause;
use crate::helm::records::Status;
use crate::helm::release::Mode;
use crate::kube::live::Live;
use crate::manifest::{ObjectId, lists, ownership};
use crate::release::facts::{Listing, Revision};
use crate::release::fields::ServerSide;
use crate::release::plan::{Deploy, Rewrite, Step, Tidy};
use crate::release::resources::is_marked_as;
use crate::release::spec::Spec;
use anyhow::Result;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Remedy {
    pub steps: Vec<Step>,
    /// Once the steps are done: why to deploy again, or else what to add to the error.
    pub outcome: Outcome,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    Fail,
    FailSaying(String),
    Retry(Retry),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    ClientSide,
    WithoutCrdHooks,
    WithListsRewritten,
}

/// `cause` is `None` if it was not Helm that gave up.
pub fn after(
    spec: &Spec,
    case: Case,
    progress: &Progress,
    failed: &Deploy,
    cause: Option<Cause>,
) -> Result<Remedy> {
    let (facts, seen) = (case.facts, &case.facts.seen);
    let made = facts.latest().filter(|latest| {
        latest.number() == failed.revision && cause != Some(Cause::AnotherOperation)
    });
    let mut steps = Vec::new();
    let mut has_failed = made.is_some() && seen.status() == Some(Status::Failed);
    if let Some(made) = made.filter(|made| made.stored.record.status.is_pending()) {
        let announced = seen
            .marker
            .as_ref()
            .and_then(|marker| marker.announced.as_ref());
        let why = match cause {
            // When a pre-upgrade hook fails, Tiller leaves its revision pending for good.
            Some(cause) if facts.habits.works_remotely && cause != Cause::CutOff => {
                Some("A hook failed")
            }
            _ => announced
                .filter(|announced| announced.is_of(&made.stored))
                .map(|_| "Helm was stopped"),
        };
        steps.extend(
            why.filter(|_| seen.store.is_some())
                .map(|why| records::mark_failed(&made.stored, why)),
        );
        has_failed = !steps.is_empty();
    }
    let rewrites = made
        .map(|made| lists_by_hand(case, made))
        .unwrap_or_default();
    let outcome = match cause {
        // Tiller stops at the hook, before it has stored or made anything else.
        Some(Cause::CrdExists) if failed.hooks.iter().any(|run| run.event == "crd-install") => {
            Outcome::Retry(Retry::WithoutCrdHooks)
        }
        Some(Cause::BadPatch)
            if spec.server_side == ServerSide::Auto && !failed.attempt.client_side =>
        {
            Outcome::Retry(Retry::ClientSide)
        }
        Some(Cause::BadPatch) if !progress.has_rewritten_lists && !rewrites.is_empty() => {
            steps.push(Step::Tidy(Tidy {
                rewrites,
                ..Tidy::default()
            }));
            Outcome::Retry(Retry::WithListsRewritten)
        }
        _ if !(spec.atomic && has_failed) => Outcome::Fail,
        _ => Outcome::FailSaying(undo(spec, case, progress, failed, &mut steps)?),
    };
    Ok(Remedy { steps, outcome })
}

/// Writes whole the objects that no patch can take to the `failed` revision, since a merge key repeats.
/// Nor can a patch that is made without a look at the object remove a default that the new fields exclude.
fn lists_by_hand(case: Case, failed: &Revision) -> Vec<Rewrite> {
    let id = |listing: &Listing| ObjectId::of(&listing.document.object);
    let is_unpatchable = |listing: &&Listing| {
        let wanted = &listing.document.object;
        lists::holds_repeats(wanted)
            || case.facts.habits.patches_blindly
                && matches!(&listing.live, Live::Found(_, live) if drift::has_excluded_default(wanted, live))
    };
    let unpatchable = case.facts.listings.iter().filter(is_unpatchable);
    let unpatchable = BTreeSet::from_iter(unpatchable.map(id));
    tidy::rewrites(
        case,
        &failed.documents,
        |listing| unpatchable.contains(&id(listing)),
        drift::patched_by_hand,
    )
}

fn undo(
    spec: &Spec,
    case: Case,
    progress: &Progress,
    failed: &Deploy,
    steps: &mut Vec<Step>,
) -> Result<String> {
    if let Some(deployed) = &case.facts.deployed {
        steps.extend(deploy::rollback(spec, case)?);
        steps.push(Step::AwaitReady(deployed.documents.clone()));
        return Ok(format!(
            "atomic: rolled back to revision {}",
            deployed.number()
        ));
    }
    // Only then is all that the revision lists of this apply's own making.
    let is_fresh =
        progress.found_none && failed.attempt.mode != Mode::Upgrade && !spec.options.take_ownership;
    if !is_fresh
        || case
            .facts
            .listings
            .iter()
            .any(|listing| was_adopted(case, listing))
    {
        return Ok(
            "atomic: not uninstalled, since some of its objects may have been there before".into(),
        );
    }
    steps.extend(removal::uninstall(case, progress.found_history)?);
    Ok("atomic: the failed install was uninstalled".into())
}

/// An install takes in what an earlier release of this name left, as when only the records were lost.
fn was_adopted(case: Case, listing: &Listing) -> bool {
    let first = case
        .facts
        .others
        .first()
        .and_then(|first| first.stored.object.created());
    matches!(&listing.live, Live::Found(_, live)
        if is_marked_as(case.target, live) == Some(true) && !ownership::is_kept(&listing.document.object) && live.created() < first)
}
