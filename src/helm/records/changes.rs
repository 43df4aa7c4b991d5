//! What may be changed in a stored record.

use anyhow::{Result, ensure};

use super::Status;

/// The changes to make to a stored record. What is `None` stays as it is.
#[derive(Clone, Default)]
pub struct Edit {
    pub status: Option<Status>,
    pub description: Option<String>,
    pub manifest: Option<String>,
    /// There must be one manifest for each of the record's hooks, in their order.
    pub hook_manifests: Option<Vec<String>>,
}

impl Edit {
    pub(super) fn manifests_for(&self, hooks: usize) -> Result<Option<&[String]>> {
        let manifests = self.hook_manifests.as_deref();
        ensure!(
            manifests.is_none_or(|manifests| manifests.len() == hooks),
            "the number of hook manifests differs from the number of its hooks"
        );
        Ok(manifests)
    }
}
