//! The revisions that may have objects in the cluster, and those objects.

use crate::helm::records::store::Stored;
use crate::helm::records::{Format, Status};
use crate::kube::live;
use crate::manifest::{self, Document, ObjectId, adjust, outline, removed_apis};
use crate::protocol::binding::Place;
use crate::release::backend::tiller_traces;
use crate::release::context::Run;
use crate::release::facts::{Listing, Revision};
use crate::release::seen::Seen;
use crate::release::spec::Target;
use anyhow::{Context, Result};
use std::sync::Arc;

/// Each attempt repeats most of the one before, so the newest few tell nearly all.
const MOST_REVISIONS: usize = 20;

pub fn read(run: &Run, stored: &Arc<Stored>) -> Result<Revision> {
    read_by(run, stored, manifest::parse)
}

/// With outlines for the documents that are CRDs.
pub fn read_outline(run: &Run, stored: &Arc<Stored>) -> Result<Revision> {
    // An alias may point into what is left out.
    read_by(run, stored, |text| {
        manifest::parse(&outline::of_manifest(text)).or_else(|_| manifest::parse(text))
    })
}

fn read_by(
    run: &Run,
    stored: &Arc<Stored>,
    parse: fn(&str) -> Result<Vec<Document>>,
) -> Result<Revision> {
    let record = &stored.record;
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
        manifest,
        hook_manifests,
        documents: documents.into(),
        hooks: hooks.concat().into(),
        removed,
    })
}

/// The revisions after the last one that was deployed or uninstalled, oldest first. Where
/// Tiller has superseded that one with nothing to show for it, it is among them. Of an
/// uninstalled release, the latest.
pub fn unfinished(run: &Run, target: &Target, seen: &Seen) -> Result<Vec<Revision>> {
    let Some(store) = seen
        .store
        .as_ref()
        .filter(|_| seen.is_installed() && !seen.is_deployed())
    else {
        let latest = seen.latest.iter().filter(|_| !seen.is_deployed());
        return latest.map(|stored| read(run, stored)).collect();
    };
    let mut revisions = Vec::new();
    for entry in store
        .history(run.cluster, &target.name)?
        .into_iter()
        .rev()
        .take(MOST_REVISIONS)
    {
        // Tiller calls a failed install superseded once it has been tried again.
        let unfinished = match entry.status {
            Status::Deployed | Status::Uninstalled => false,
            Status::Superseded => revisions.is_empty() || store.format == Format::Helm2,
            _ => true,
        };
        // A rollback that fails calls the revision before it superseded, whose objects are still there.
        let last_in_place = entry.status == Status::Superseded && seen.deployed().is_none();
        if !unfinished && last_in_place {
            revisions.push(store.open(run.cluster, entry)?);
            break;
        }
        if !unfinished {
            break;
        }
        let stored = store.open(run.cluster, entry)?;
        let record = &stored.record;
        let is_start = record.format == Format::Helm2
            && record.status == Status::Superseded
            && (record.deleted.is_some() || tiller_traces::was_deployed(record));
        revisions.push(stored);
        if is_start {
            break;
        }
    }
    revisions
        .into_iter()
        .rev()
        .map(|stored| read(run, &Arc::new(stored)))
        .collect()
}

/// Those from `since` on that came before the latest, oldest first.
pub fn earlier(run: &Run, target: &Target, seen: &Seen, since: u32) -> Result<Vec<Revision>> {
    let Some(store) = &seen.store else {
        return Ok(Vec::new());
    };
    let mut history = store.history(run.cluster, &target.name)?;
    history.retain(|entry| (since..seen.revision()).contains(&entry.revision));
    let newest = history.split_off(history.len().saturating_sub(MOST_REVISIONS));
    newest
        .into_iter()
        .map(|entry| read(run, &Arc::new(store.open(run.cluster, entry)?)))
        .collect()
}

/// Each of the revisions' documents that is `wanted`, with its live object.
pub fn listings<'a>(
    run: &Run,
    target: &Target,
    revisions: impl Iterator<Item = &'a Revision>,
    wanted: impl Fn(&Revision, &Document) -> bool,
) -> Result<Vec<Listing>> {
    let mut listed = Vec::new();
    for revision in revisions {
        // A rollback may have deployed a manifest that a killed run left adjusted.
        let stored_text = &revision.stored.record.manifest;
        let mut added = if adjust::is_adjusted(stored_text) {
            manifest::parse(stored_text)?
        } else {
            Vec::new()
        };
        added.retain(|document| !revision.documents.contains(document));
        for (at, document) in revision.documents.iter().chain(&added).enumerate() {
            if wanted(revision, document) {
                listed.push((revision, at, served(run, document.clone())?));
            }
        }
    }
    let objects = listed.iter().map(|(.., document)| &document.object);
    let live = live::fetch_in(run.cluster, &target.namespace, objects)?;
    let listing = |((revision, at, document), live): ((&Revision, _, _), _)| Listing {
        stored: Arc::clone(&revision.stored),
        place: Place {
            revision: revision.number(),
            document: at,
        },
        document,
        live,
    };
    Ok(listed.into_iter().zip(live).map(listing).collect())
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
