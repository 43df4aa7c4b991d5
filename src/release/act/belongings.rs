//! Which live objects are a release's own.
//!
//! Helm patches, prunes and deletes by one revision's manifest. After a failure that manifest is
//! untrue: it omits what the failed revision made, and may list an object that was in its way and
//! is someone else's. So the manifest is first set straight, and Helm then does the right thing.

use super::{records, tiller_traces};
use crate::helm::records::store::Stored;
use crate::helm::records::{Edit, Format, Status};
use crate::kube::Resource;
use crate::kube::live::{self, Live};
use crate::manifest;
use crate::manifest::compare::compare;
use crate::manifest::ownership::{self, is_kept};
use crate::manifest::{Document, ObjectId, object, removed_apis};
use crate::release::context::Run;
use crate::release::observe::{self, Seen};
use crate::release::spec::Target;
use crate::values;
use anyhow::Result;
use serde_json::Value;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Each attempt repeats most of the one before, so the newest few tell nearly all.
const MOST_UNFINISHED: usize = 20;

/// The revisions after the last one that was deployed or uninstalled, oldest first. Where
/// Tiller has superseded that one with nothing to show for it, it is among them.
pub fn unfinished(run: &Run, target: &Target, seen: &Seen) -> Result<Vec<Stored>> {
    let Some(store) = &seen.store else {
        return Ok(seen
            .latest
            .iter()
            .filter(|_| !seen.is_deployed())
            .cloned()
            .collect());
    };
    if seen.is_deployed() || !seen.is_installed() {
        return Ok(Vec::new());
    }
    let mut revisions = Vec::new();
    for entry in store
        .history(run.cluster, &target.name)?
        .into_iter()
        .rev()
        .take(MOST_UNFINISHED)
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
    revisions.reverse();
    Ok(revisions)
}

/// Makes `base`'s manifest list what is live and the release's own. Returns `base` if it had to change.
pub fn set_straight<'a>(
    run: &Run,
    target: &Target,
    seen: &Seen,
    base: &'a Stored,
) -> Result<Option<&'a Stored>> {
    let unfinished = unfinished(run, target, seen)?;
    let others = seen
        .deployed()
        .into_iter()
        .chain(&unfinished)
        .filter(|other| other.record.revision != base.record.revision);
    let mut listings = Vec::new();
    for revision in std::iter::once(base).chain(others) {
        for mut document in observe::documents(&revision.record)? {
            let stated = document.object.clone();
            let served = serve(run, &mut document)?;
            listings.push(Listing {
                revision,
                unchanged: document.object == stated,
                served,
                document,
            });
        }
    }
    let objects = listings.iter().map(|listing| &listing.document.object);
    let live = live::fetch_in(run.cluster, &target.namespace, objects)?;
    let chosen = choose(target, base, &listings, &live);
    let of_base = |listing: &&Listing| listing.revision.record.revision == base.record.revision;
    if chosen.len() == listings.iter().filter(of_base).count()
        && chosen
            .iter()
            .all(|listing| of_base(listing) && listing.unchanged)
    {
        return Ok(None);
    }
    // A user who cannot change the record gets by if it lists the right objects.
    let id = |listing: &Listing| manifest::locate(&listing.document.object, &target.namespace);
    let listed: BTreeSet<_> = listings.iter().filter(of_base).map(id).collect();
    if seen.store.is_none() && listed == chosen.iter().map(|listing| id(listing)).collect() {
        return Ok(None);
    }
    let text = |listing: &&Listing| {
        let source = listing
            .document
            .source
            .as_ref()
            .map(|path| format!("# Source: {path}\n"));
        format!(
            "---\n{}{}\n",
            source.unwrap_or_default(),
            values::to_yaml(&listing.document.object).trim_end()
        )
    };
    records::edit(
        run,
        seen,
        base,
        &Edit {
            manifest: Some(chosen.iter().map(text).collect::<String>() + observe::ADJUSTED + "\n"),
            ..Edit::default()
        },
    )?;
    Ok(Some(base))
}

/// One revision's word on one object.
struct Listing<'a> {
    revision: &'a Stored,
    document: Document,
    served: bool,
    /// Its API version did not have to be changed.
    unchanged: bool,
}

/// Moves the document to an API that is served, since Helm stops at one that is not.
fn serve(run: &Run, document: &mut Document) -> Result<bool> {
    let Some(id) = ObjectId::of(&document.object) else {
        return Ok(true);
    };
    if run
        .cluster
        .discover(object::text(&document.object, "/apiVersion"), &id.kind)?
        .is_some()
    {
        return Ok(true);
    }
    let text = values::to_yaml(&document.object);
    let rewritten = run
        .cluster
        .asking_what_is_served(|served| removed_apis::rewrite(&text, served))?;
    let Some(converted) = manifest::parse(&rewritten)?.pop() else {
        return Ok(false);
    };
    if converted.object != document.object {
        document.object = converted.object;
        return Ok(true);
    }
    let (Some(resource), Some(fields)) = (
        run.cluster.discover_in_group(&id.group, &id.kind)?,
        document.object.as_object_mut(),
    ) else {
        return Ok(false);
    };
    fields.insert("apiVersion".into(), resource.api_version.as_ref().into());
    Ok(true)
}

/// For each own object, the listing that is nearest to what is live. Pure.
fn choose<'a>(
    target: &Target,
    base: &Stored,
    listings: &'a [Listing<'a>],
    live: &[Live],
) -> Vec<&'a Listing<'a>> {
    let mut found: BTreeMap<ObjectId, (usize, &Resource, &Value, Vec<&Listing>)> = BTreeMap::new();
    let mut chosen = Vec::new();
    for (at, (listing, live)) in listings
        .iter()
        .zip(live)
        .enumerate()
        .filter(|(_, (listing, _))| listing.served)
    {
        let record = &listing.revision.record;
        match (
            live,
            manifest::locate(&listing.document.object, &target.namespace),
        ) {
            (Live::Found(resource, live), Some(id)) => {
                let (.., all) = found.entry(id).or_insert((at, resource, live, Vec::new()));
                all.push(listing);
            }
            // Tiller may delete what this user may not even see.
            (Live::Forbidden, _)
                if record.format == Format::Helm2
                    && record.status != Status::Deployed
                    && tiller_traces::tripped_over_something(&record.description)
                    && !is_deployed(target, listing, listings) => {}
            _ if record.revision == base.record.revision => chosen.push((at, listing)),
            _ => {}
        }
    }
    for (at, resource, live, all) in found.into_values() {
        // What a revision added shows as a longer text, and must be listed to be pruned.
        let distance = |listing: &&&Listing| {
            let object = &listing.document.object;
            (
                compare(object, live).len(),
                Reverse(object.to_string().len()),
            )
        };
        if all
            .iter()
            .any(|listing| is_own(target, listing, &all, resource, live))
        {
            chosen.extend(
                all.iter()
                    .min_by_key(distance)
                    .map(|listing| (at, *listing)),
            );
        }
    }
    chosen.sort_by_key(|(at, _)| *at);
    chosen.into_iter().map(|(_, listing)| listing).collect()
}

/// Whether the deployed revision lists the same object.
fn is_deployed(target: &Target, listing: &Listing, listings: &[Listing]) -> bool {
    let id = |listing: &Listing| manifest::locate(&listing.document.object, &target.namespace);
    listings
        .iter()
        .any(|other| other.revision.record.status == Status::Deployed && id(other) == id(listing))
}

/// Whether Helm 3 or 4 has marked the object as this release's. `None` if it bears no mark.
pub fn is_marked_as(target: &Target, live: &Value) -> Option<bool> {
    ownership::is_of(live, &target.name, &target.namespace)
}

/// Whether `listing`'s revision has a claim to the live object. `all` are the listings of that object.
fn is_own(
    target: &Target,
    listing: &Listing,
    all: &[&Listing],
    resource: &Resource,
    live: &Value,
) -> bool {
    let record = &listing.revision.record;
    is_marked_as(target, live).unwrap_or_else(|| match record.status {
        _ if record.format == Format::Helm2 && record.namespace != target.namespace => false,
        Status::Deployed | Status::Uninstalling => true,
        Status::Uninstalled => is_kept(&listing.document.object),
        _ if record.description.starts_with(records::WAS_UNINSTALLING) => true,
        _ if record.format != Format::Helm2 => false,
        _ if record.deleted.is_some() => is_kept(&listing.document.object),
        _ if tiller_traces::was_deployed(record) => true,
        _ => is_tillers_work(listing, all, resource, live),
    })
}

/// It is as old as the revision, was not in its way, and is what some attempt made it.
fn is_tillers_work(listing: &Listing, all: &[&Listing], resource: &Resource, live: &Value) -> bool {
    let record = &listing.revision.record;
    let tripped = |listing: &Listing| {
        let description = &listing.revision.record.description;
        tiller_traces::tripped_over(description, resource, object::name(live))
    };
    let describes = |listing: &&Listing| compare(&listing.document.object, live).is_empty();
    // Superseding a revision overwrites the time at which it ended, so later attempts get a say.
    let in_the_way = tripped(listing)
        || (record.status == Status::Superseded && all.iter().any(|other| tripped(other)));
    tiller_traces::is_of_its_time(live, listing.revision)
        && !in_the_way
        && (tiller_traces::placed_every_object(record) || all.iter().any(describes))
}
