//! Changes to release records. Each is one write, so a crash leaves the old record or the new.

use crate::base::error::failure;
use crate::helm::records::Edit;
use crate::helm::records::store::{ListedRecord, Store, StoredRecord};
use crate::kube::Cluster;
use crate::ownership::lease::{Lease, Written};
use crate::ownership::marker::Marker;
use crate::release::plan::Adjustment;
use crate::release::{context::Run, history::History, spec::Target};
use anyhow::Result;
use std::collections::HashMap;

/// Edits records at the versions that were observed, so that someone else's change in between
/// causes a conflict.
pub struct Editor<'a> {
    cluster: &'a Cluster,
    store: Option<&'a Store>,
    written: HashMap<u32, StoredRecord>,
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

    pub fn edit(&mut self, stored: &StoredRecord, edit: &Edit) -> Result<()> {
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

    /// Puts the chart's own values back into a new revision that has kept some live ones.
    pub fn rewrite_manifest(
        &self,
        release: &str,
        revision: u32,
        rewrite: impl FnOnce(String) -> Result<String>,
    ) -> Result<()> {
        let store = self.store()?;
        let Some(entry) = store
            .history(self.cluster, release)?
            .into_iter()
            .find(|entry| entry.revision == revision)
        else {
            return Ok(());
        };
        let stored = store.open(self.cluster, entry)?;
        let declared = rewrite(stored.record.manifest.clone())?;
        store
            .edit(self.cluster, &stored, &with_manifest(&declared))
            .map(drop)
    }

    /// Restores an adjusted manifest. The record is read again, since Helm has updated it or pruned
    /// it from the history.
    pub fn restore(&self, adjustment: &Adjustment) -> Result<()> {
        let (store, name) = (self.store()?, adjustment.stored.object.name());
        let current = self
            .cluster
            .get(&store.driver.resource(), &store.namespace, name)?;
        if let Some(entry) = current.and_then(|object| ListedRecord::of(store.format, object)) {
            store.edit(
                self.cluster,
                &store.open(self.cluster, entry)?,
                &with_manifest(&adjustment.original),
            )?;
        }
        Ok(())
    }
}

/// Ends a removal by storing `marker` or by deleting the stored one. Returns false if another run
/// wrote first.
pub fn withdraw(
    run: &Run,
    target: &Target,
    history: &History,
    lease: Option<&Lease>,
    marker: Option<&Marker>,
) -> Result<bool> {
    let location = &history.marker_location;
    let elsewhere = history
        .marker
        .as_ref()
        .filter(|_| history.is_read_only && location.stored.is_none());
    let marker = match (lease, marker, elsewhere) {
        (Some(lease), ..) => return lease.remove().map(|()| true),
        (_, Some(marker), _) => marker.clone(),
        // A marker in a revision's description cannot be deleted, so a revision with an empty marker is added.
        (_, None, Some(described)) => described.with_declarers(Vec::new()),
        (_, None, None) => return location.clear(run.cluster),
    };
    match location.write(run.cluster, &marker)? {
        Written::Forbidden => run
            .deployer
            .store_marker_elsewhere(target, &marker)
            .map(|_| true),
        written => Ok(!matches!(written, Written::Overtaken)),
    }
}

fn with_manifest(manifest: &str) -> Edit {
    Edit {
        manifest: Some(manifest.to_owned()),
        ..Edit::default()
    }
}
