//! What Tiller's namespace holds, from labels alone.

use super::MigrateRequest;
use super::ledger::MigrationReceipt;
use crate::helm::records::store::MIGRATED_LABEL;
use crate::helm::records::{Driver, Format};
use crate::kube::{Cluster, Query, unless_forbidden};
use crate::manifest::Object;
use crate::ownership::marker;
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};

pub struct MigrationInventory {
    /// The releases that the request selects, by name.
    pub sources: Vec<Helm2Release>,
    /// Objects with Tiller's label that name no release.
    pub unnamed_records: Vec<String>,
    /// Other namespaces with Tiller's records. They are searched only if `tiller_namespace` may be wrong.
    pub other_tillers: BTreeSet<String>,
}

/// One release, as Tiller has it.
#[derive(Clone, Debug, Default)]
pub struct Helm2Release {
    pub name: String,
    /// Oldest first.
    pub records: Vec<RecordMetadata>,
    pub receipt: Option<MigrationReceipt>,
    /// The kinds of object that hold a marker for this release in Tiller's namespace.
    pub markers: Vec<Driver>,
    /// The namespaces of other Tillers that have a release of this name.
    pub other_tillers: BTreeSet<String>,
}

/// A Helm 2 record without its payload.
#[derive(Clone, Debug)]
pub struct RecordMetadata {
    pub driver: Driver,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// 0 if the label is not a number.
    pub revision: u32,
    pub marked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The request names the release, but Tiller has no record of it.
    Missing,
    Unmigrated,
    Migrated,
    /// Helm 2 has changed the release since its migration.
    Diverged,
    /// Migrated, and its Helm 2 records are gone.
    Cleaned,
}

impl Helm2Release {
    /// A migration labels the newest record first and deletes it last. Every operation of Tiller's rewrites that
    /// record or adds a newer one, so the label on the newest record proves that Helm 2 has done nothing since.
    pub fn stage(&self) -> Stage {
        let receipted = self.receipt.as_ref().map(|receipt| &receipt.record);
        let was_migrated =
            |metadata: &RecordMetadata| metadata.marked || Some(&metadata.uid) == receipted;
        match self.records.last() {
            None if self.receipt.is_some() => Stage::Cleaned,
            None => Stage::Missing,
            Some(newest) if newest.marked && !self.is_split() => Stage::Migrated,
            Some(_) if self.records.iter().any(was_migrated) => Stage::Diverged,
            Some(_) => Stage::Unmigrated,
        }
    }

    /// Whether the release has records both in ConfigMaps and in Secrets.
    pub fn is_split(&self) -> bool {
        let holds = |driver| {
            self.records
                .iter()
                .any(|metadata| metadata.driver == driver)
        };
        Driver::BOTH.into_iter().all(holds)
    }

    /// Whether every record is labelled as migrated, and the receipt is written.
    pub fn is_fully_marked(&self) -> bool {
        let receipted = self.receipt.as_ref().map(|receipt| &receipt.record);
        self.records.iter().all(|metadata| metadata.marked)
            && self.records.last().map(|newest| &newest.uid) == receipted
    }
}

impl RecordMetadata {
    fn of(driver: Driver, record: &Object) -> Self {
        let revision = record.label("VERSION").and_then(|text| text.parse().ok());
        Self {
            driver,
            name: record.name().to_owned(),
            uid: record.uid().unwrap_or_default().to_owned(),
            resource_version: record.resource_version().unwrap_or_default().to_owned(),
            revision: revision.unwrap_or(0),
            marked: record.label(MIGRATED_LABEL).is_some(),
        }
    }
}

pub fn take(cluster: &Cluster, request: &MigrateRequest) -> Result<MigrationInventory> {
    let namespace = request.tiller_namespace();
    let (mut sources, unnamed_records) = read(cluster, namespace)
        .with_context(|| format!("cannot read Tiller's records in {namespace}"))?;
    if let Some(names) = &request.releases {
        let names: BTreeSet<&String> = names.iter().collect();
        let select = |name: &String| (name.clone(), sources.remove(name).unwrap_or_default());
        sources = names.into_iter().map(select).collect();
    }

    let any = |stage| sources.values().any(|source| source.stage() == stage);
    let in_doubt = any(Stage::Missing)
        || (sources.is_empty() && request.releases.is_none())
        || (any(Stage::Unmigrated) && request.tiller_namespace.is_none());
    let mut other_tillers = BTreeSet::new();
    if in_doubt {
        let selector = format!("{},!{MIGRATED_LABEL}", Format::Helm2.selector());
        let search = each_object(cluster, None, &selector, |_, record| {
            let home = record.namespace_or("");
            if home != namespace {
                other_tillers.insert(home.to_owned());
                let name = record.label("NAME");
                if let Some(source) = name.and_then(|name| sources.get_mut(name)) {
                    source.other_tillers.insert(home.to_owned());
                }
            }
        });
        unless_forbidden(search).context("cannot look for other Tillers")?;
    }

    let sources = sources.into_iter();
    Ok(MigrationInventory {
        sources: sources
            .map(|(name, rest)| Helm2Release { name, ..rest })
            .collect(),
        unnamed_records,
        other_tillers,
    })
}

fn read(
    cluster: &Cluster,
    namespace: &str,
) -> Result<(BTreeMap<String, Helm2Release>, Vec<String>)> {
    let mut sources = BTreeMap::<String, Helm2Release>::new();
    let mut unnamed_records = Vec::new();
    let (home, records) = (Some(namespace), Format::Helm2.selector());
    each_object(cluster, home, records, |driver, record| {
        match record.label("NAME").filter(|name| !name.is_empty()) {
            Some(name) => {
                let source = sources.entry(name.to_owned()).or_default();
                source.records.push(RecordMetadata::of(driver, record));
            }
            None => unnamed_records.push(record.name().to_owned()),
        }
    })?;
    for (name, receipt) in MigrationReceipt::all(cluster, namespace)? {
        sources.entry(name).or_default().receipt = Some(receipt);
    }
    each_object(cluster, home, marker::SELECTOR, |driver, marker| {
        if let Some(source) = marker.label("name").and_then(|name| sources.get_mut(name)) {
            source.markers.push(driver);
        }
    })?;
    for source in sources.values_mut() {
        source.records.sort_by_key(|metadata| metadata.revision);
    }
    Ok((sources, unnamed_records))
}

/// Visits the metadata of the ConfigMaps and Secrets that match.
fn each_object(
    cluster: &Cluster,
    namespace: Option<&str>,
    selector: &str,
    mut visit: impl FnMut(Driver, &Object),
) -> Result<()> {
    let query = Query::labelled(selector).metadata_only();
    Driver::BOTH.into_iter().try_for_each(|driver| {
        cluster.each_page(&driver.resource(), namespace, &query, |page| {
            page.iter().for_each(|object| visit(driver, object));
            Ok(())
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `marks` has one entry for each revision. Revision N has the UID `uN`.
    fn stage(marks: &[bool], receipted: Option<&str>) -> Stage {
        let metadata = |(revision, &marked)| RecordMetadata {
            driver: Driver::ConfigMap,
            name: String::new(),
            uid: format!("u{revision}"),
            resource_version: String::new(),
            revision,
            marked,
        };
        let receipt = |uid: &str| MigrationReceipt {
            namespace: String::new(),
            revision: 1,
            record: uid.into(),
        };
        let source = Helm2Release {
            records: (1..).zip(marks).map(metadata).collect(),
            receipt: receipted.map(receipt),
            ..Helm2Release::default()
        };
        source.stage()
    }

    #[test]
    fn the_newest_mark_and_the_receipt_tell_the_stage() {
        assert_eq!(stage(&[], None), Stage::Missing);
        assert_eq!(stage(&[], Some("u1")), Stage::Cleaned);
        assert_eq!(stage(&[false, false], None), Stage::Unmigrated);
        assert_eq!(stage(&[false, true], None), Stage::Migrated);
        assert_eq!(stage(&[true, false], None), Stage::Diverged);
        // Tiller has rewritten the only record that was marked.
        assert_eq!(stage(&[false, false], Some("u1")), Stage::Diverged);
        // Purged, and installed again under the same name.
        assert_eq!(stage(&[false], Some("other")), Stage::Unmigrated);
    }
}
