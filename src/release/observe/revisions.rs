//! The revisions that may have objects in the cluster, and those objects.

use crate::helm::records::store::StoredRecord;
use crate::kube::live::{self, Live};
use crate::manifest::{self, Document, ObjectId, adjust, crd_metadata, removed_apis};
use crate::release::context::Run;
use crate::release::history::History;
use crate::release::inventory::{Inventory, LiveObjects, ManifestEntry, Revision};
use crate::release::spec::Target;
use crate::release::stores;
use anyhow::{Context, Result};
use std::sync::Arc;

/// Parses a stored revision, or reuses the one in `earlier` if its manifest is the same.
pub fn read(
    run: &Run,
    stored: &Arc<StoredRecord>,
    earlier: Option<&Inventory>,
    skips_crd_specs: bool,
) -> Result<Revision> {
    let record = &stored.record;
    let known = earlier.and_then(|earlier| earlier.revision(record.revision));
    if let Some(known) = known
        .filter(|known| known.stored.record.manifest == record.manifest && known.removed.is_empty())
    {
        return Ok(Revision {
            stored: Arc::clone(stored),
            ..known.clone()
        });
    }
    let parse = |text: &str| match skips_crd_specs {
        // If the text without CRD specs does not parse, as when a YAML alias points into one, all
        // of it is parsed.
        true => {
            manifest::parse(&crd_metadata::without_specs(text)).or_else(|_| manifest::parse(text))
        }
        false => manifest::parse(text),
    };
    let mut removed = Vec::new();
    let mut modernized = |text: String| -> Result<(String, Vec<Document>)> {
        let documents = parse(&text)?;
        run.cluster.asking_what_is_served(|served| {
            let known = removed.len();
            removed.extend(
                documents
                    .iter()
                    .filter_map(|each| removed_apis::check(&each.object, served)),
            );
            if removed.len() == known {
                return Ok((text, documents));
            }
            let text = removed_apis::rewrite(&text, served)?;
            manifest::parse(&text).map(|documents| (text, documents))
        })
    };
    let unreadable = || format!("cannot read revision {}", record.revision);
    let original = adjust::original(&record.manifest).unwrap_or_else(|| record.manifest.clone());
    let (manifest, documents) = modernized(original).with_context(unreadable)?;
    let hooks = record
        .hooks
        .iter()
        .map(|hook| modernized(hook.manifest.clone()));
    let (hook_manifests, hooks): (_, Vec<_>) =
        hooks.collect::<Result<_>>().with_context(unreadable)?;
    Ok(Revision {
        stored: Arc::clone(stored),
        manifest: manifest.into(),
        hook_manifests,
        documents: documents.into(),
        hooks: hooks.concat().into(),
        removed,
    })
}

/// The revisions after the last one that was deployed or uninstalled, oldest first. Of an
/// uninstalled release, the latest.
fn unfinished(run: &Run, target: &Target, history: &History) -> Result<Vec<Revision>> {
    let records = match history.store {
        _ if history.is_deployed() => Vec::new(),
        Some(_) if history.is_installed() => run
            .deployer
            .unfinished_revisions(target, history)?
            .into_iter()
            .rev()
            .map(Arc::new)
            .collect(),
        _ => Vec::from_iter(history.latest.clone()),
    };
    records
        .iter()
        .map(|stored| read(run, stored, None, false))
        .collect()
}

/// Reads the revisions from `since` on that came before the latest, oldest first.
pub fn earlier(
    run: &Run,
    target: &Target,
    history: &History,
    since: u32,
    known: Option<&Inventory>,
) -> Result<Vec<Revision>> {
    let Some(store) = &history.store else {
        return Ok(Vec::new());
    };
    let entries = stores::newest_entries(run.cluster, store, &target.name)?
        .into_iter()
        .rev();
    let entries = entries.filter(|entry| (since..history.revision()).contains(&entry.revision));
    entries
        .map(|entry| {
            read(
                run,
                &Arc::new(store.open(run.cluster, entry)?),
                known,
                false,
            )
        })
        .collect()
}

/// The last revision that tillerman made, if someone has made another since and it is still stored.
pub fn last_own(
    run: &Run,
    target: &Target,
    history: &History,
) -> Result<Option<Arc<StoredRecord>>> {
    let own = history
        .marker
        .as_ref()
        .and_then(|marker| marker.last_own_revision());
    let own = own.filter(|own| {
        history
            .deployed()
            .is_some_and(|deployed| deployed.record.revision > *own)
    });
    let Some((own, store)) = own.zip(history.store.as_ref()) else {
        return Ok(None);
    };
    let entry = store
        .history(run.cluster, &target.name)?
        .into_iter()
        .find(|entry| entry.revision == own);
    entry
        .map(|entry| store.open(run.cluster, entry).map(Arc::new))
        .transpose()
}

/// Adds the unfinished revisions to `inventory`, and reads the objects of all its revisions.
pub fn read_entries(
    run: &Run,
    target: &Target,
    history: &History,
    inventory: &mut Inventory,
) -> Result<()> {
    inventory.others.extend(unfinished(run, target, history)?);
    let revisions = Vec::from_iter(inventory.revisions().cloned());
    inventory.entries = entries(run, target, &mut inventory.live, &revisions, |_| true)?;
    Ok(())
}

/// Each of the revisions' documents that is `wanted`, with its live object.
pub fn entries(
    run: &Run,
    target: &Target,
    live: &mut LiveObjects,
    revisions: &[Revision],
    wanted: impl Fn(&Document) -> bool,
) -> Result<Vec<ManifestEntry>> {
    let mut listed = Vec::new();
    for revision in revisions {
        // A rollback may have deployed a manifest that a killed run left adjusted, so the objects
        // that the adjustment added count too.
        let stored_text = &revision.stored.record.manifest;
        let mut added = if adjust::is_adjusted(stored_text) {
            manifest::parse(stored_text)?
        } else {
            Vec::new()
        };
        added.retain(|document| !revision.documents.contains(document));
        for document in revision
            .documents
            .iter()
            .chain(&added)
            .filter(|each| wanted(each))
        {
            listed.push((revision, served(run, document.clone())?));
        }
    }
    read_live(
        run,
        target,
        live,
        listed.iter().map(|(_, document)| document),
    )?;
    let entry = |(revision, document): (&Revision, Document)| ManifestEntry {
        stored: Arc::clone(&revision.stored),
        live: live.of(&document.object).cloned().unwrap_or(Live::Unserved),
        document,
    };
    Ok(listed.into_iter().map(entry).collect())
}

/// Moves the document to an API version that is served, since Helm stops at one that is not.
fn served(run: &Run, mut document: Document) -> Result<Document> {
    if let Some(id) = ObjectId::of(&document.object)
        && run
            .cluster
            .discover(document.object.api_version(), &id.kind)?
            .is_none()
        && let Some(resource) = run.cluster.discover_in_group(&id.group, &id.kind)?
        && let Some(fields) = document.object.as_object_mut()
    {
        fields.insert("apiVersion".into(), resource.api_version.as_ref().into());
    }
    Ok(document)
}

/// Reads those of the objects that have not been read yet.
pub fn read_live<'d>(
    run: &Run,
    target: &Target,
    known: &mut LiveObjects,
    documents: impl Iterator<Item = &'d Document>,
) -> Result<()> {
    let objects = documents.map(|each| &each.object);
    let unread = Vec::from_iter(objects.filter(|object| known.of(object).is_none()));
    let found = live::fetch_in(run.cluster, &target.namespace, unread.iter().copied())?;
    unread
        .into_iter()
        .zip(found)
        .for_each(|(object, live)| known.insert(object, live));
    Ok(())
}
