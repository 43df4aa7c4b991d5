//! Does one release's work, in an order that any kill leaves fit for a rerun.

use super::decide::{RevisionCopy, Transfer, Work};
use super::inventory::{Source, Stub};
use super::objects::Adoption;
use super::observe::changed_meanwhile;
use crate::base::deadline::check_interrupt;
use crate::base::error::failure;
use crate::base::text;
use crate::helm::records::store::MIGRATED_LABEL;
use crate::helm::records::{self, Backend, Format};
use crate::kube::{Cluster, Patch, Resource, unless_conflict, unless_missing, without_values};
use crate::manifest::Object;
use crate::manifest::ownership;
use anyhow::{Context, Result, bail};
use serde_json::json;

pub struct Actor<'a> {
    pub cluster: &'a Cluster,
    pub tiller_namespace: &'a str,
}

impl Actor<'_> {
    pub fn act(&self, source: &Source, work: &Work) -> Result<()> {
        let Some((newest, older)) = source.records.split_last() else {
            return Ok(());
        };
        if let Some(transfer) = &work.transfer {
            self.transfer(&work.receipt.namespace, transfer)?;
        }
        if work.seal || work.cleanup.is_some() {
            self.check_still_newest(source, newest)?;
        }
        if work.seal {
            self.mark(newest)?;
            work.receipt
                .store(self.cluster, self.tiller_namespace, &source.name)?;
        }
        match &work.cleanup {
            None => older.iter().try_for_each(|stub| self.mark(stub)),
            Some(markers) => {
                for held in markers {
                    self.cluster
                        .delete(&held.backend.resource(), &held.object)
                        .context("cannot delete tillerman's marker for Helm 2")?;
                }
                source.records.iter().try_for_each(|stub| self.delete(stub))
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
        // A conflict may be this very write, after its answer was lost. Reading it back tells.
        unless_conflict(self.put_secret(namespace, &copy.secret))
            .with_context(|| format!("cannot write the Secret {namespace}/{name}"))?;
        let stored = self.cluster.get(&Resource::SECRET, namespace, name)?;
        let read = stored.map(|stored| records::decode(Format::Helm3, Backend::Secret, &stored));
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
            &adoption.namespace,
            &adoption.name,
            Patch::Merge,
            &json!({"metadata": adoption.metadata}),
        );
        unless_missing(patched)
            .map_err(without_values)
            .with_context(|| format!("cannot mark {} as Helm's", adoption.label))?;
        Ok(())
    }

    /// An operation that Tiller has begun shows only as a new record.
    fn check_still_newest(&self, source: &Source, newest: &Stub) -> Result<()> {
        let next = format!("{}.v{}", source.name, newest.revision.saturating_add(1));
        match self.read(newest.backend, &next)? {
            Some(_) => Err(changed_meanwhile(&next)),
            None => Ok(()),
        }
    }

    fn mark(&self, stub: &Stub) -> Result<()> {
        if stub.marked {
            return Ok(());
        }
        check_interrupt()?;
        let (resource, name) = (stub.backend.resource(), &stub.name);
        let patch = json!({"metadata": {
            "resourceVersion": stub.resource_version,
            "labels": {MIGRATED_LABEL: "true"},
        }});
        let (cluster, namespace) = (self.cluster, self.tiller_namespace);
        let marked =
            unless_conflict(cluster.patch(&resource, namespace, name, Patch::Merge, &patch))
                .with_context(|| format!("cannot mark the record {name}"))?;
        let has_mark = |record: Object| record.label(MIGRATED_LABEL).is_some();
        if marked.is_none() && !self.read(stub.backend, name)?.is_some_and(has_mark) {
            return Err(changed_meanwhile(name));
        }
        Ok(())
    }

    fn delete(&self, stub: &Stub) -> Result<()> {
        check_interrupt()?;
        let record = json!({"metadata": {
            "name": stub.name, "namespace": self.tiller_namespace, "uid": stub.uid,
        }});
        self.cluster
            .delete(&stub.backend.resource(), &record.into())
            .with_context(|| format!("cannot delete the record {}", stub.name))?;
        Ok(())
    }

    fn read(&self, backend: Backend, name: &str) -> Result<Option<Object>> {
        self.cluster
            .get(&backend.resource(), self.tiller_namespace, name)
    }
}
