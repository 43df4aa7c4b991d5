//! Reads one release on both sides: Tiller's records, Helm 3's, and the live objects.

use super::MigrateRequest;
use super::history::{ReleaseHistory, Selection};
use super::inventory::{Helm2Release, RecordMetadata, Stage};
use super::lineage::Helm3Revision;
use super::objects::{self, ManifestObject};
use crate::base::error::{Advice, failure};
use crate::base::parallel::Memo;
use crate::helm::records::store::Store;
use crate::helm::records::{self, Driver, Format, Record};
use crate::kube::live::{self, Live};
use crate::kube::{Cluster, Resource, unless_forbidden};
use crate::manifest::Object;
use crate::ownership::marker::{self, StoredMarker};
use crate::protocol::check_namespace;
use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub struct Observer<'a> {
    cluster: &'a Cluster,
    request: &'a MigrateRequest,
    namespaces: Memo<String, Arc<TargetNamespace>>,
}

pub struct ReleaseObservation {
    pub now: Timestamp,
    pub history: ReleaseHistory,
    pub namespace: NamespaceState,
    /// Helm 3's revisions of this name, oldest first, up to the first that Helm 2 never had.
    pub in_helm3: Vec<Helm3Revision>,
    /// Whether Helm 3 has a release of this name in its `configmap` storage.
    pub in_config_maps: bool,
    /// tillerman's markers for the Helm 2 release.
    pub old_markers: Vec<StoredMarker>,
    /// The marker for the Helm 3 release. In Tiller's own namespace, one Secret can be both the old and the new marker.
    pub new_marker: Option<StoredMarker>,
    /// Another run of tillerman is changing the release.
    pub leased: bool,
    pub objects: Vec<(ManifestObject, Live)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamespaceState {
    Present,
    Missing,
    Terminating,
}

/// A namespace that releases go to, read once for all of them.
struct TargetNamespace {
    state: NamespaceState,
    /// By release, the revision and name of each Secret.
    records: BTreeMap<String, Vec<(u32, String)>>,
    in_config_maps: BTreeSet<String>,
}

impl<'a> Observer<'a> {
    pub fn new(cluster: &'a Cluster, request: &'a MigrateRequest) -> Self {
        Self {
            cluster,
            request,
            namespaces: Memo::default(),
        }
    }

    pub fn observe(&self, source: &Helm2Release) -> Result<ReleaseObservation> {
        let cluster = self.cluster;
        let history = self.history(source)?;
        let home = history.namespace();
        let namespace = self.namespaces.get(home.to_owned(), || {
            read_namespace(cluster, home).map(Arc::new)
        })?;

        let mut in_helm3 = Vec::new();
        for (revision, name) in namespace.records.get(&source.name).into_iter().flatten() {
            if let Some(secret) = cluster.get(&Resource::SECRET, home, name)? {
                let record = records::decode(Format::Helm3, Driver::Secret, &secret)?;
                let version = secret.resource_version().unwrap_or_default();
                in_helm3.push(Helm3Revision::of(&record, version, &history));
                if *revision > history.newest.revision {
                    break;
                }
            }
        }

        let mut old_markers = Vec::new();
        for &driver in &source.markers {
            let held = self.marker(driver, self.request.tiller_namespace(), &source.name)?;
            old_markers.extend(held.filter(|held| held.marker.namespace == home));
        }
        let new_marker = if old_markers.is_empty() {
            None
        } else {
            self.marker(Driver::Secret, home, &source.name)?
        };

        let listed = match source.stage() {
            Stage::Unmigrated => objects::listed(&history),
            _ => Vec::new(),
        };
        let live = live::fetch_in(cluster, home, listed.iter().map(|each| &each.object))?;
        let now = cluster.now();
        let mut markers = old_markers.iter().chain(&new_marker);
        Ok(ReleaseObservation {
            now,
            namespace: namespace.state,
            in_helm3,
            in_config_maps: namespace.in_config_maps.contains(&source.name),
            leased: markers.any(|held| held.is_leased(now)),
            old_markers,
            new_marker,
            objects: listed.into_iter().zip(live).collect(),
            history,
        })
    }

    fn history(&self, source: &Helm2Release) -> Result<ReleaseHistory> {
        let mut selection = Selection::new(self.request.max_history());
        for metadata in source.records.iter().rev() {
            selection.offer(&self.record(&source.name, metadata)?);
        }
        let mut history = selection.finish();
        check_namespace("its namespace", history.namespace())?;

        self.cluster.asking_what_is_served(|served| {
            history.map_apis(served);
            Ok(history)
        })
    }

    /// Fails if the record has changed since the inventory, since the backup has the version from then.
    fn record(&self, release: &str, metadata: &RecordMetadata) -> Result<Record> {
        let (namespace, name) = (self.request.tiller_namespace(), &metadata.name);
        let stored = self
            .cluster
            .get(&metadata.driver.resource(), namespace, name)?;
        let is_same =
            |stored: &Object| stored.resource_version() == Some(&metadata.resource_version);
        let stored = stored
            .filter(is_same)
            .ok_or_else(|| changed_meanwhile(name))?;
        records::decode(Format::Helm2, metadata.driver, &stored)
            .and_then(|record| {
                let agrees = record.name == release && record.revision == metadata.revision;
                let disagreement = || anyhow!("the labels of {name} do not match its content");
                agrees.then_some(record).ok_or_else(disagreement)
            })
            .hint(format!(
                "restore that record, or give up its revision: kubectl -n {namespace} delete {} {name}",
                metadata.driver.word()
            ))
    }

    fn marker(
        &self,
        driver: Driver,
        namespace: &str,
        release: &str,
    ) -> Result<Option<StoredMarker>> {
        let name = marker::object_name(release);
        let stored = self.cluster.get(&driver.resource(), namespace, &name)?;
        stored
            .map(|each| StoredMarker::decode(driver, each))
            .transpose()
    }
}

pub fn changed_meanwhile(record: &str) -> anyhow::Error {
    failure(
        format!("the record {record} changed during this run"),
        "stop whatever still uses Helm 2 on this release, and run again",
    )
}

fn read_namespace(cluster: &Cluster, name: &str) -> Result<TargetNamespace> {
    let found = unless_forbidden(cluster.get(&Resource::NAMESPACE, "", name))
        .with_context(|| format!("cannot read the namespace {name}"))?;
    let state = match found {
        Some(None) => NamespaceState::Missing,
        Some(Some(found)) if found.is_terminating() => NamespaceState::Terminating,
        _ => NamespaceState::Present,
    };
    let histories = |driver| {
        let store = Store {
            format: Format::Helm3,
            driver,
            namespace: name.to_owned(),
        };
        store.histories(cluster, None)
    };
    let records = histories(Driver::Secret)?.into_iter();
    let records = records.map(|(release, entries)| {
        let entries = entries.iter();
        let names = entries.map(|entry| (entry.revision, entry.object.name().to_owned()));
        (release, names.collect())
    });
    Ok(TargetNamespace {
        state,
        records: records.collect(),
        in_config_maps: histories(Driver::ConfigMap)?.into_keys().collect(),
    })
}
