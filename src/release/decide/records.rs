//! Edits of release records.

use super::case::Case;
use crate::helm::records::store::Stored;
use crate::helm::records::{Edit, Status};
use crate::manifest::adjust;
use crate::release::facts::Revision;
use crate::release::plan::{RecordEdit, Step};
use crate::release::resources::WAS_UNINSTALLING;
use std::sync::Arc;

/// `why` is the start of the new description.
pub fn mark_failed(stored: &Arc<Stored>, why: &str) -> Step {
    let why = if stored.record.status == Status::Uninstalling {
        WAS_UNINSTALLING
    } else {
        why
    };
    set_status(
        stored,
        Status::Failed,
        Some(format!("{why}; marked as failed by tillerman")),
    )
}

pub fn set_status(stored: &Arc<Stored>, status: Status, description: Option<String>) -> Step {
    Step::EditRecord(RecordEdit {
        stored: Arc::clone(stored),
        edit: Edit {
            status: Some(status),
            description,
            ..Edit::default()
        },
        changes: vec![format!(
            "revision {}: marked as {status}",
            stored.record.revision
        )],
    })
}

pub fn describe(stored: &Arc<Stored>, description: &str) -> Step {
    Step::EditRecord(RecordEdit {
        stored: Arc::clone(stored),
        edit: Edit {
            description: Some(description.to_owned()),
            ..Edit::default()
        },
        changes: Vec::new(),
    })
}

/// Undoes adjustments that a killed run left, and replaces removed APIs in the revisions that Helm will read.
pub fn restore_manifests(case: Case, runs_helm: bool) -> Vec<Step> {
    let seen = &case.facts.seen;
    let is_read = |revision: &Revision| {
        seen.deployed()
            .into_iter()
            .chain(&seen.latest)
            .any(|each| each.record.revision == revision.number())
    };
    let step = |revision: &Revision| {
        let record = &revision.stored.record;
        let is_adjusted = adjust::original(&record.manifest).is_some();
        let is_outdated = seen.is_installed()
            && is_read(revision)
            && !revision.removed.is_empty()
            && (runs_helm || revision.manifest != record.manifest);
        let restored = is_adjusted.then(|| {
            format!(
                "stored manifest of revision {}: an interrupted run's adjustment is undone",
                revision.number()
            )
        });
        let removed = revision
            .removed
            .iter()
            .map(|removed| format!("stored manifest: {removed}"));
        (is_adjusted || is_outdated).then(|| {
            Step::EditRecord(RecordEdit {
                stored: Arc::clone(&revision.stored),
                edit: Edit {
                    manifest: Some(revision.manifest.clone()),
                    hook_manifests: Some(revision.hook_manifests.clone()),
                    ..Edit::default()
                },
                changes: restored.into_iter().chain(removed).collect(),
            })
        })
    };
    case.facts.revisions().filter_map(step).collect()
}
