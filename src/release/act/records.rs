//! Changes to release records. Each is one write, so a crash leaves the old record or the new.

use crate::base::error::failure;
use crate::helm::records::Edit;
use crate::helm::records::store::{Entry, Store, Stored};
use crate::kube::Cluster;
use crate::release::plan::Adjustment;
use anyhow::Result;
use std::collections::HashMap;

/// Edits records as they were seen, so that a change by someone else meanwhile is a conflict.
pub struct Editor<'a> {
    cluster: &'a Cluster,
    store: Option<&'a Store>,
    written: HashMap<u32, Stored>,
}

impl<'a> Editor<'a> {
    pub fn new(cluster: &'a Cluster, store: Option<&'a Store>) -> Self {
        Self {
            cluster,
            store,
            written: HashMap::new(),
        }
    }

    fn store(&self) -> Result<&'a Store> {
        self.store.ok_or_else(|| {
            failure(
                "going on safely means changing a release record, and this user may not read the records",
                "run this once as a user who may get, list and update Tiller's records",
            )
        })
    }

    pub fn edit(&mut self, stored: &Stored, edit: &Edit) -> Result<()> {
        let revision = stored.record.revision;
        let written = self.store()?.edit(
            self.cluster,
            self.written.get(&revision).unwrap_or(stored),
            edit,
        )?;
        self.written.insert(revision, written);
        Ok(())
    }

    pub fn adjust(&mut self, adjustment: &Adjustment) -> Result<()> {
        self.edit(&adjustment.stored, &with_manifest(&adjustment.manifest))
    }

    /// Helm has written the record since, or pruned it from the history.
    pub fn restore(&self, adjustment: &Adjustment) -> Result<()> {
        let (store, name) = (self.store()?, adjustment.stored.object.name());
        let current = self
            .cluster
            .get(&store.backend.resource(), &store.namespace, name)?;
        if let Some(entry) = current.and_then(|object| Entry::of(store.format, object)) {
            store.edit(
                self.cluster,
                &store.open(self.cluster, entry)?,
                &with_manifest(&adjustment.original),
            )?;
        }
        Ok(())
    }
}

fn with_manifest(manifest: &str) -> Edit {
    Edit {
        manifest: Some(manifest.to_owned()),
        ..Edit::default()
    }
}
