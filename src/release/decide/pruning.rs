//! What goes and what stays when objects leave a release, and the manifest that makes Helm do just that.

use super::case::Case;
use crate::base::error::failure;
use crate::base::text;
use crate::kube::live::Live;
use crate::manifest::{Document, ObjectId, adjust, object, ownership};
use crate::release::facts::Revision;
use crate::release::plan::{Adjustment, Pruning};
use crate::release::resources::{Holdings, Listed, Resources};
use anyhow::Result;
use std::collections::BTreeSet;
use std::sync::Arc;

pub const CRD: &str = "CustomResourceDefinition";
/// What `deletion_protection` guards in an upgrade.
const PROTECTED: [&str; 5] = [
    "PersistentVolumeClaim",
    "PersistentVolume",
    "Namespace",
    CRD,
    "StatefulSet",
];

/// Of the resources that `wanted` lacks. tillerman itself deletes no CRD, so only `by_helm` do they go.
pub fn prune(
    case: Case,
    resources: &Resources,
    wanted: &Holdings,
    by_helm: bool,
) -> Result<Pruning> {
    let home = &case.target.namespace;
    let leaves =
        |each: &&Listed| !matches!(each.live, Live::Missing(_)) && !wanted.has(each.id(home));
    let mut pruning = Pruning::default();
    for each in resources.own.iter().filter(leaves) {
        let why = match taker(case, each)? {
            Some(taker) => Some(format!("it moves to {taker}")),
            None if each.is_marked_keep => {
                Some(format!("it has {}: keep", ownership::RESOURCE_POLICY))
            }
            None if each.kind() == "Namespace"
                && case.neighbours.home.as_deref() == Some(each.document.object.name()) =>
            {
                refuse_if_inhabited(case, each)?;
                Some("the stack's list of members is in it".to_owned())
            }
            None => {
                (!by_helm && each.kind() == CRD).then(|| "a CRD is never tidied away".to_owned())
            }
        };
        match why {
            Some(why) => pruning.keeps.push((each.clone(), why)),
            None => pruning.deletes.push(each.clone()),
        }
    }
    for each in resources.foreign.iter().filter(leaves) {
        let why = match each.found().and_then(|(_, live)| ownership::owner(live)) {
            Some((name, namespace)) => format!("it belongs to release {namespace}/{name}"),
            None => "it is not this release's".to_owned(),
        };
        pruning.keeps.push((each.clone(), why));
    }
    // A Namespace or CRD would take with it what is to be kept.
    let staying = Vec::from_iter(pruning.keeps.iter().filter_map(|(kept, _)| kept.id(home)));
    for container in std::mem::take(&mut pruning.deletes) {
        refuse_if_inhabited(case, &container)?;
        match staying
            .iter()
            .chain(wanted.ids())
            .find(|id| takes_along(&container, id))
        {
            Some(id) => pruning
                .keeps
                .push((container, format!("deleting it would delete {id}"))),
            None => pruning.deletes.push(container),
        }
    }
    Ok(pruning)
}

/// The member whose new manifest holds the object.
fn taker(case: Case, listed: &Listed) -> Result<Option<String>> {
    let (id, label) = (
        listed.id(&case.target.namespace),
        listed.label(&case.target.namespace),
    );
    for (other, neighbour) in case.others() {
        match &neighbour.holds {
            Some(holds) if !holds.has(id.clone()) => {}
            Some(_) if neighbour.takes_ownership || neighbour.held.has(id.clone()) => {
                return Ok(Some(other.clone()));
            }
            Some(_) => {
                return Err(failure(
                    format!("{label} is this release's, and the new manifest of {other} holds it"),
                    format!(
                        "set `take_ownership` on {other}, which needs Helm 3.17 or later; the object then moves and is not deleted. If it holds no data, you can instead drop it here in an apply of its own"
                    ),
                ));
            }
            None if neighbour.takes_ownership => {
                return Err(failure(
                    format!(
                        "{label} would be deleted, and {other}, whose chart does not render, may be taking it over"
                    ),
                    format!("apply the change to {other} first, in an apply of its own"),
                ));
            }
            None => {}
        }
    }
    Ok(None)
}

fn takes_along(container: &Listed, id: &ObjectId) -> bool {
    let document = &container.document.object;
    match container.kind() {
        "Namespace" => id.namespace.as_deref() == Some(document.name()) && id.kind != "Namespace",
        CRD => {
            id.group == object::text(document, "/spec/group")
                && id.kind == object::text(document, "/spec/names/kind")
        }
        _ => false,
    }
}

fn refuse_if_inhabited(case: Case, container: &Listed) -> Result<()> {
    if !matches!(container.kind(), "Namespace" | CRD) {
        return Ok(());
    }
    let uid = container.found().and_then(|(_, live)| live.uid());
    let seen = case
        .facts
        .tenants
        .iter()
        .filter(|tenant| Some(tenant.of.as_str()) == uid);
    let declared = case.others().filter(|(_, other)| {
        let mut ids = other.holds.as_ref().unwrap_or(&other.held).ids();
        ids.any(|id| takes_along(container, id))
    });
    let mut tenants = BTreeSet::from_iter(
        seen.map(|tenant| &tenant.release)
            .chain(declared.map(|(id, _)| id)),
    );
    tenants.retain(|id| **id != case.target.id() && !case.neighbours.leaving.contains(*id));
    if tenants.is_empty() {
        return Ok(());
    }
    Err(failure(
        format!(
            "deleting {} would destroy objects of other releases: {}",
            container.label(&case.target.namespace),
            text::some_of(tenants, 20)
        ),
        format!(
            "annotate it with {}=keep, and it stays; or remove those releases first",
            ownership::RESOURCE_POLICY
        ),
    ))
}

pub fn refuse_if_protected<'a>(
    case: Case,
    going: impl Iterator<Item = &'a Listed>,
    verb: &str,
) -> Result<()> {
    let guarded = going.filter(|each| PROTECTED.contains(&each.kind()));
    match text::some_of(guarded.map(|each| each.label(&case.target.namespace)), 10) {
        none if none.is_empty() => Ok(()),
        labels => Err(protection_refusal(&format!("this apply {verb} {labels}"))),
    }
}

pub fn protection_refusal(what: &str) -> anyhow::Error {
    failure(
        format!("it has `deletion_protection`, and {what}"),
        "if that is meant, first set `deletion_protection` to false in an apply of its own",
    )
}

/// Makes `base` list what is live and the release's own, without what Helm would delete and must not.
pub fn adjustment(
    case: Case,
    base: &Revision,
    resources: &Resources,
    spared: &[&Listed],
) -> Result<Option<Adjustment>> {
    let spared = BTreeSet::from_iter(spared.iter().map(|each| &each.places));
    let listed = resources
        .own
        .iter()
        .filter(|each| !spared.contains(&each.places));
    let listed = Vec::from_iter(listed.map(|each| &each.document));
    // A user who cannot change the record gets by if it lists the right objects.
    let ids = |documents: &mut dyn Iterator<Item = &Document>| {
        BTreeSet::from_iter(documents.map(|each| ObjectId::of(&each.object)))
    };
    if case.facts.seen.store.is_none()
        && ids(&mut listed.iter().copied()) == ids(&mut base.documents.iter())
    {
        return Ok(None);
    }
    Ok(
        adjust::listing(&base.manifest, &listed)?.map(|manifest| Adjustment {
            stored: Arc::clone(&base.stored),
            manifest,
            original: base.manifest.clone(),
        }),
    )
}

/// Of those to keep, the ones that an upgrade or a rollback would delete: these go by the live object alone.
pub fn unmarked_live(pruning: &Pruning) -> Vec<&Listed> {
    let is_marked = |each: &Listed| {
        each.found()
            .is_some_and(|(_, live)| live.annotation(ownership::RESOURCE_POLICY) == Some("keep"))
    };
    pruning
        .keeps
        .iter()
        .map(|(each, _)| each)
        .filter(|each| !is_marked(each))
        .collect()
}
