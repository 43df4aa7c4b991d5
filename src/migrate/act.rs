//! Migrates one release. The writes are ordered so that a rerun finishes the work after a kill at any point.

use super::decide::{ReleaseMigration, RevisionCopy, Transfer};
use super::inventory::{Helm2Release, RecordMetadata};
use super::objects::Adoption;
use super::observe::changed_meanwhile;
use crate::base::deadline::check_interrupt;
use crate::base::error::failure;
use crate::base::text;
use crate::helm::records::store::MIGRATED_LABEL;
use crate::helm::records::{self, Driver, Format};
use crate::kube::{
    Cluster, PatchMethod, Resource, unless_conflict, unless_missing, without_values,
};
use crate::manifest::Object;
use crate::manifest::ownership;
use anyhow::{Context, Result, bail};
use serde_json::json;

pub struct Migrator<'a> {
    pub cluster: &'a Cluster,
    pub tiller_namespace: &'a str,
}

impl Migrator<'_> {
    pub fn act(&self, source: &Helm2Release, work: &ReleaseMigration) -> Result<()> {
        let Some((newest, older)) = source.records.split_last() else {
            return Ok(());
        };
        let mut newest = newest.clone();
        if let Some(transfer) = &work.transfer {
            self.transfer(&work.receipt.namespace, transfer)?;
        }
        if work.mark_records || work.cleanup.is_some() {
            self.check_still_newest(source, &newest)?;
        }
        if work.mark_records {
            newest = self.mark(&newest)?;
            work.receipt
                .store(self.cluster, self.tiller_namespace, &source.name)?;
        }
        match &work.cleanup {
            None => older
                .iter()
                .try_for_each(|metadata| self.mark(metadata).map(drop)),
            Some(markers) => {
                for held in markers {
                    self.cluster
                        .delete(&held.driver.resource(), &held.object)
                        .context("cannot delete tillerman's marker for Helm 2")?;
                }
                older
                    .iter()
                    .chain([&newest])
                    .try_for_each(|metadata| self.delete(metadata))
            }
        }
    }

    fn transfer(&self, namespace: &str, transfer: &Transfer) -> Result<()> {
        if !transfer.unreadable.is_empty() {
            return Err(failure(
                format!(
                    "this user may not read {}",
                    text::some_of(&transfer.unreadable, 5)
                ),
                "grant it get and patch on the release's objects",
            ));
        }
        if transfer.create_namespace {
            self.cluster.ensure_namespace(namespace)?;
        }
        for copy in &transfer.copies {
            self.copy(namespace, copy)?;
        }
        for adoption in &transfer.adoptions {
            self.adopt(adoption)?;
        }
        if let Some(marker) = &transfer.marker {
            self.put_secret(namespace, marker)
                .context("cannot carry over tillerman's marker")?;
        }
        Ok(())
    }

    fn put_secret(&self, namespace: &str, secret: &Object) -> Result<Object> {
        check_interrupt()?;
        match secret.resource_version() {
            None => self.cluster.create(&Resource::SECRET, namespace, secret),
            Some(_) => self.cluster.replace(&Resource::SECRET, namespace, secret),
        }
    }

    fn copy(&self, namespace: &str, copy: &RevisionCopy) -> Result<()> {
        let name = copy.secret.name();
        // A retry after a lost answer conflicts with our own write, so the Secret is read back to see whether it is
        // right.
        unless_conflict(self.put_secret(namespace, &copy.secret))
            .with_context(|| format!("cannot write the Secret {namespace}/{name}"))?;
        let stored = self.cluster.get(&Resource::SECRET, namespace, name)?;
        let read = stored.map(|stored| records::decode(Format::Helm3, Driver::Secret, &stored));
        if read.transpose()?.as_ref() != Some(&copy.record) {
            bail!("the Secret {namespace}/{name} does not read back as it was written");
        }
        Ok(())
    }

    fn adopt(&self, adoption: &Adoption) -> Result<()> {
        check_interrupt()?;
        let patched = self.cluster.patch_as(
            ownership::FIELD_MANAGER,
            &adoption.resource,
            adoption.live.namespace_or(""),
            adoption.live.name(),
            PatchMethod::Merge,
            &json!({"metadata": adoption.metadata}),
        );
        unless_missing(patched)
            .map_err(without_values)
            .with_context(|| format!("cannot mark {} as Helm's", adoption.label))?;
        Ok(())
    }

    /// Fails if Tiller has begun an operation since the inventory, which shows as a record of the next revision.
    fn check_still_newest(&self, source: &Helm2Release, newest: &RecordMetadata) -> Result<()> {
        let next = format!("{}.v{}", source.name, newest.revision.saturating_add(1));
        match self.read(newest.driver, &next)? {
            Some(_) => Err(changed_meanwhile(&next)),
            None => Ok(()),
        }
    }

    /// Returns the record as it is with its label.
    fn mark(&self, metadata: &RecordMetadata) -> Result<RecordMetadata> {
        if metadata.marked {
            return Ok(metadata.clone());
        }
        check_interrupt()?;
        let (resource, name) = (metadata.driver.resource(), &metadata.name);
        let patch = json!({"metadata": {
            "resourceVersion": metadata.resource_version,
            "labels": {MIGRATED_LABEL: "true"},
        }});
        let (cluster, namespace) = (self.cluster, self.tiller_namespace);
        let marked =
            unless_conflict(cluster.patch(&resource, namespace, name, PatchMethod::Merge, &patch))
                .with_context(|| format!("cannot mark the record {name}"))?;
        let marked = match marked {
            Some(marked) => Some(marked),
            None => self.read(metadata.driver, name)?,
        };
        let marked = marked
            .filter(|record| record.label(MIGRATED_LABEL).is_some())
            .ok_or_else(|| changed_meanwhile(name))?;
        Ok(RecordMetadata {
            resource_version: marked.resource_version().unwrap_or_default().to_owned(),
            marked: true,
            ..metadata.clone()
        })
    }

    fn delete(&self, metadata: &RecordMetadata) -> Result<()> {
        check_interrupt()?;
        let record = json!({"metadata": {
                    "name": metadata.name, "namespace": self.tiller_namespace, "uid": metadata.uid,
        "resourceVersion": metadata.resource_version,
        }});
        self.cluster
            .delete(&metadata.driver.resource(), &record.into())
            .with_context(|| format!("cannot delete the record {}", metadata.name))?;
        Ok(())
    }

    fn read(&self, driver: Driver, name: &str) -> Result<Option<Object>> {
        self.cluster
            .get(&driver.resource(), self.tiller_namespace, name)
    }
}
