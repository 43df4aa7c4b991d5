//! Edits of release records.

use super::Planner;
use crate::helm::records::store::StoredRecord;
use crate::helm::records::{Edit, Status};
use crate::manifest::adjust;
use crate::release::inventory::{Inventory, Revision};
use crate::release::plan::{RecordEdit, Step};
use std::sync::Arc;

/// A failed revision's description starts with this if it was being uninstalled, which means that
/// all its objects were the release's own.
pub const WAS_UNINSTALLING: &str = "An uninstall stopped halfway";

/// `why` is the start of the new description.
pub fn mark_failed(stored: &Arc<StoredRecord>, why: &str) -> Step {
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

pub fn set_status(stored: &Arc<StoredRecord>, status: Status, description: Option<String>) -> Step {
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

pub fn describe(stored: &Arc<StoredRecord>, description: &str) -> Step {
    Step::EditRecord(RecordEdit {
        stored: Arc::clone(stored),
        edit: Edit {
            description: Some(description.to_owned()),
            ..Edit::default()
        },
        changes: Vec::new(),
    })
}

impl Planner<'_> {
    /// Undoes adjustments that a killed run left, and replaces removed APIs in the revisions that Helm will read.
    pub(super) fn restore_manifests(&self, inventory: &Inventory, runs_helm: bool) -> Vec<Step> {
        let history = self.history;
        let is_read = |revision: &Revision| {
            let mut read = history.deployed().into_iter().chain(&history.latest);
            read.any(|each| each.record.revision == revision.number())
        };
        let step = |revision: &Revision| {
            let record = &revision.stored.record;
            let is_adjusted = adjust::original(&record.manifest).is_some();
            let is_outdated = history.is_installed()
                && is_read(revision)
                && !revision.removed.is_empty()
                && (runs_helm
                    || self.rules.rewrites_removed_apis_in_sync()
                        && *revision.manifest != *record.manifest);
            let restored = is_adjusted.then(|| {
                format!(
                    "revision {}: put back as it was before an apply was interrupted",
                    revision.number()
                )
            });
            let removed = revision.removed.iter().map(|removed| {
                format!("Helm's record of revision {}: {removed}", revision.number())
            });
            (is_adjusted || is_outdated).then(|| {
                Step::EditRecord(RecordEdit {
                    stored: Arc::clone(&revision.stored),
                    edit: Edit {
                        manifest: Some(revision.manifest.to_string()),
                        hook_manifests: Some(revision.hook_manifests.clone()),
                        ..Edit::default()
                    },
                    changes: restored.into_iter().chain(removed).collect(),
                })
            })
        };
        inventory.revisions().filter_map(step).collect()
    }
}
