//! Which live objects are a release's own.
//!
//! Helm patches, prunes and deletes by one revision's manifest. After a failure that manifest is
//! untrue: it omits what the failed revision made, and may list an object that was in its way and
//! is someone else's. So the manifest is first set straight, and Helm then does the right thing.

use super::records;
use crate::cluster::live::{self, Live};
use crate::cluster::manifest::{self, Document, ObjectId};
use crate::cluster::{Resource, drift, object};
use crate::release::context::Run;
use crate::release::observe::{self, Seen};
use crate::release::spec::Target;
use crate::storage::store::Stored;
use crate::storage::{Edit, Format, HookEvent, Status};
use crate::values;
use anyhow::Result;
use serde_json::Value;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Each attempt repeats most of the one before, so the newest few tell nearly all.
const MOST_UNFINISHED: usize = 20;

/// The revisions after the last one that was deployed or uninstalled, oldest first.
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
        if !unfinished {
            break;
        }
        revisions.push(store.open(run.cluster, entry)?);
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
    let wanted: Vec<_> = listings
        .iter()
        .map(|listing| (&listing.document.object, target.namespace.as_str()))
        .collect();
    let live = live::fetch(run.cluster, &wanted)?;
    let chosen = choose(target, base, &listings, &live);
    let of_base = |listing: &&Listing| listing.revision.record.revision == base.record.revision;
    if chosen.len() == listings.iter().filter(of_base).count()
        && chosen
            .iter()
            .all(|listing| of_base(listing) && listing.unchanged)
    {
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
            manifest: Some(chosen.iter().map(text).collect()),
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
        .asking_what_is_served(|served| crate::cluster::removed_apis::rewrite(&text, served))?;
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
    let mut own = BTreeSet::new();
    let mut candidates: BTreeMap<ObjectId, Vec<(usize, &Listing, &Value)>> = BTreeMap::new();
    let mut chosen = Vec::new();
    for (at, (listing, live)) in listings
        .iter()
        .zip(live)
        .enumerate()
        .filter(|(_, (listing, _))| listing.served)
    {
        match (
            live,
            live::locate(&listing.document.object, &target.namespace),
        ) {
            (Live::Found(resource, live), Some(id)) => {
                if is_own(
                    target,
                    listing.revision,
                    &listing.document.object,
                    resource,
                    live,
                ) {
                    own.insert(id.clone());
                }
                candidates.entry(id).or_default().push((at, listing, live));
            }
            _ if listing.revision.record.revision == base.record.revision => {
                chosen.push((at, listing))
            }
            _ => {}
        }
    }
    for (_, candidates) in candidates.into_iter().filter(|(id, _)| own.contains(id)) {
        // What a revision added shows as a longer text, and must be listed to be pruned.
        let distance = |(_, listing, live): &&(usize, &Listing, &Value)| {
            let object = &listing.document.object;
            (
                drift::compare(object, live).len(),
                Reverse(object.to_string().len()),
            )
        };
        let position = candidates.first().map_or(0, |(at, ..)| *at);
        chosen.extend(
            candidates
                .iter()
                .min_by_key(distance)
                .map(|(_, listing, _)| (position, *listing)),
        );
    }
    chosen.sort_by_key(|(at, _)| *at);
    chosen.into_iter().map(|(_, listing)| listing).collect()
}

/// The release that Helm 3 or 4 has marked the object as belonging to: `Some(true)` if it is this one.
pub fn is_marked_as(target: &Target, live: &Value) -> Option<bool> {
    let name = object::annotation(live, crate::cluster::ownership::RELEASE_NAME)?;
    Some(
        name == target.name
            && object::annotation(live, crate::cluster::ownership::RELEASE_NAMESPACE)
                .is_none_or(|namespace| namespace == target.namespace),
    )
}

pub fn is_kept(object: &Value) -> bool {
    object::annotation(object, "helm.sh/resource-policy")
        .is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

fn is_own(
    target: &Target,
    revision: &Stored,
    listed: &Value,
    resource: &Resource,
    live: &Value,
) -> bool {
    let record = &revision.record;
    is_marked_as(target, live).unwrap_or_else(|| match record.status {
        Status::Deployed | Status::Uninstalling => true,
        Status::Uninstalled => is_kept(listed),
        _ if record.description.starts_with(records::WAS_UNINSTALLING) => true,
        // Tiller marks nothing. The object is its work if it is as young as the revision, is what
        // the revision says, and is not what the revision tripped over.
        _ if record.format == Format::Helm2 => {
            is_younger(live, revision)
                && drift::compare(listed, live).is_empty()
                && !tripped_over(&record.description, resource, object::name(live))
        }
        _ => false,
    })
}

fn is_younger(live: &Value, revision: &Stored) -> bool {
    let times = object::created(live).zip(revision.record.last_deployed);
    times.is_some_and(|(made, begun)| made.as_second() >= begun.as_second())
}

/// Reads `configmaps "a" already exists`, `deployments.apps "a" already exists` and
/// `kind ConfigMap with the name "a" in "b" already exists`.
fn tripped_over(description: &str, resource: &Resource, name: &str) -> bool {
    let quoted = format!(" {name:?}");
    let mut befores = description
        .match_indices(&quoted)
        .filter_map(|(at, _)| description.get(..at));
    description.contains("already exists")
        && befores.any(|before| {
            let last_word = before.rsplit(' ').next().unwrap_or_default();
            last_word.split('.').next() == Some(&resource.plural)
                || before.ends_with(&format!("{} with the name", resource.kind))
        })
}

/// Tiller cannot run a hook again while the object of its last run is there.
pub fn remove_leftover_hooks(run: &Run, target: &Target, seen: &Seen) -> Result<()> {
    for revision in unfinished(run, target, seen)? {
        let deploys = [
            HookEvent::PreInstall,
            HookEvent::PostInstall,
            HookEvent::PreUpgrade,
            HookEvent::PostUpgrade,
        ];
        let hooks = revision
            .record
            .hooks
            .iter()
            .filter(|hook| hook.events.iter().any(|event| deploys.contains(event)));
        let documents = hooks
            .map(|hook| manifest::parse(&hook.manifest))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let wanted: Vec<_> = documents
            .iter()
            .map(|document| (&document.object, target.namespace.as_str()))
            .collect();
        for (document, live) in documents.iter().zip(live::fetch(run.cluster, &wanted)?) {
            // These hold data, or take other things with them.
            let precious = [
                "PersistentVolumeClaim",
                "PersistentVolume",
                "Namespace",
                "CustomResourceDefinition",
            ];
            if let Live::Found(resource, live) = live
                && !precious.contains(&resource.kind.as_ref())
                && !is_kept(&live)
                && is_own(target, &revision, &document.object, &resource, &live)
            {
                run.cluster.delete(&resource, &live)?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_object_that_tiller_names_was_in_its_way() {
        let install = r#"Release "a" failed: configmaps "web" already exists"#;
        let upgrade = r#"Upgrade "a" failed: kind Deployment with the name "web" in "b" already exists in the cluster"#;
        assert!(tripped_over(install, &Resource::CONFIG_MAP, "web"));
        assert!(!tripped_over(install, &Resource::DEPLOYMENT, "web"));
        assert!(tripped_over(upgrade, &Resource::DEPLOYMENT, "web"));
        assert!(!tripped_over(upgrade, &Resource::CONFIG_MAP, "web"));
        assert!(tripped_over(
            r#"deployments.apps "web" already exists"#,
            &Resource::DEPLOYMENT,
            "web"
        ));
    }
}
