//! The backup: Tiller's records as one Kubernetes `List`, which `kubectl create -f` restores.
//! It only ever grows, and is never held in memory whole.

mod file;
mod format;

use super::inventory::Helm2Release;
use crate::base::digest::sha256;
use crate::base::error::Advice;
use crate::base::{deadline, progress, text};
use crate::helm::records::store::{MIGRATED_LABEL, MOST_NAMES_IN_SELECTOR};
use crate::helm::records::{Driver, Format};
use crate::kube::{Cluster, Query};
use crate::manifest::Object;
use anyhow::{Context, Result};
use file::BackupFile;
use format::BackupWriter;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// A record can take 1 MiB.
const RECORDS_IN_PAGE: usize = 25;

/// Tiller's namespace, the kind of the records, and the release's name.
type ReleaseKey = [String; 3];
/// For each release, the digest of each record by its name.
type RecordDigests = BTreeMap<ReleaseKey, BTreeMap<String, String>>;

/// Returns once every record of these releases is safely in the file.
pub fn save(
    cluster: &Cluster,
    namespace: &str,
    sources: &[Helm2Release],
    path: &str,
) -> Result<()> {
    if sources.iter().all(|source| source.records.is_empty()) {
        return Ok(());
    }
    let write = || {
        let backup = BackupFile::lock(path, cluster.timeout())?;
        let mut writer = BackupWriter::new(backup.draft()?)?;
        let mut current = RecordDigests::new();
        each_record(cluster, namespace, sources, |item| {
            add_digest(&mut current, &item);
            writer.add(&item)
        })?;
        merge(&backup, writer, &current)
    };
    write().with_context(|| format!("cannot write the backup {path}, so nothing was migrated"))
}

/// `writer` already has the `current` records. This adds those that only the earlier backup has, and replaces that
/// file.
fn merge(backup: &BackupFile, mut writer: BackupWriter, current: &RecordDigests) -> Result<()> {
    let mut earlier = RecordDigests::new();
    each_earlier(backup, |item| {
        add_digest(&mut earlier, &item);
        Ok(())
    })
    .hint("give `backup` another path; this file was left as it is")
    .bad_request()?;

    let mut grows = false;
    // If a release's records have changed, its earlier ones are left out, or a restore would give a history that never
    // existed.
    let mut outdated = BTreeSet::new();
    for (release, records) in current {
        for (name, digest) in records {
            let before = earlier.get(release).and_then(|records| records.get(name));
            grows |= before != Some(digest);
            if before.is_some_and(|before| before != digest) {
                outdated.insert(release);
            }
        }
    }
    if !grows {
        return Ok(());
    }
    each_earlier(backup, |item| {
        let release = release_of(&item);
        let records = current.get(&release);
        let is_there = records.is_some_and(|records| records.contains_key(item.name()));
        if is_there || outdated.contains(&release) {
            return Ok(());
        }
        writer.add(&item)
    })?;
    let (file, count) = writer.finish()?;
    if !outdated.is_empty() {
        progress::say(format!(
            "the earlier backup has another state of {}, and is kept as {}",
            text::some_of(outdated.iter().map(|[.., name]| name), 5),
            backup.set_aside()?.display()
        ));
    }
    backup.publish(file)?;
    let (path, records) = (backup.path().display(), text::count(count, "Helm 2 record"));
    progress::say(format!("the backup {path} holds {records}"));
    Ok(())
}

fn each_earlier(backup: &BackupFile, visit: impl FnMut(Object) -> Result<()>) -> Result<()> {
    match backup.earlier()? {
        Some(file) => format::read(file, visit),
        None => Ok(()),
    }
}

fn each_record(
    cluster: &Cluster,
    namespace: &str,
    sources: &[Helm2Release],
    mut visit: impl FnMut(Object) -> Result<()>,
) -> Result<()> {
    for driver in Driver::BOTH {
        let names: Vec<&str> = sources
            .iter()
            .filter(|source| {
                source
                    .records
                    .iter()
                    .any(|metadata| metadata.driver == driver)
            })
            .map(|source| source.name.as_str())
            .collect();
        for names in names.chunks(MOST_NAMES_IN_SELECTOR) {
            let selector = format!("{},NAME in ({})", Format::Helm2.selector(), names.join(","));
            let query = Query {
                page_size: Some(RECORDS_IN_PAGE),
                ..Query::labelled(selector)
            };
            cluster.each_page(&driver.resource(), Some(namespace), &query, |page| {
                deadline::check_interrupt()?;
                let mut records = page.into_iter();
                records.try_for_each(|record| visit(restorable(driver, record)))
            })?;
        }
    }
    Ok(())
}

/// The record as Tiller made it, without the migration's label and the metadata that the API server adds.
fn restorable(driver: Driver, mut record: Object) -> Object {
    let mut labels = record["metadata"]["labels"].clone();
    if let Value::Object(labels) = &mut labels {
        labels.remove(MIGRATED_LABEL);
    }
    let (name, namespace) = (record.name(), record.namespace_or(""));
    record["metadata"] = json!({"name": name, "namespace": namespace, "labels": labels});
    record["apiVersion"] = "v1".into();
    record["kind"] = driver.resource().kind.as_ref().into();
    record
}

fn release_of(item: &Object) -> ReleaseKey {
    [
        item.namespace_or(""),
        item.kind(),
        item.label("NAME").unwrap_or_default(),
    ]
    .map(str::to_owned)
}

fn add_digest(index: &mut RecordDigests, item: &Object) {
    let records = index.entry(release_of(item)).or_default();
    records.insert(item.name().to_owned(), sha256(item.to_string()));
}
