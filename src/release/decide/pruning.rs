//! Decides which objects that leave a release are deleted and which are kept, and adjusts the
//! stored manifest so that Helm does exactly that.

use super::Planner;
use super::objects::{ListedObject, ListedObjects};
use crate::base::error::failure;
use crate::base::text;
use crate::kube::live::Live;
use crate::manifest::kinds::{self, CRD, NAMESPACE};
use crate::manifest::{self, Document, Object, ObjectId, adjust, merge, ownership};
use crate::plan::{Deletion, Effect, EffectKind};
use crate::release::inventory::{ContainedObjects, Inventory, ObjectSet, Revision};
use crate::release::plan::Adjustment;
use anyhow::Result;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The objects that leave the release.
#[derive(Default)]
pub struct Pruning<'a> {
    pub deletes: Vec<ListedObject<'a>>,
    /// Each kept object comes with the reason.
    pub keeps: Vec<(ListedObject<'a>, String)>,
}

/// What stays in the release.
#[derive(Default)]
pub struct Staying<'a> {
    pub objects: ObjectSet,
    /// The names of the CRDs in the chart's `crds/`.
    pub crds: &'a [String],
}

impl Planner<'_> {
    /// Sorts the objects that leave the release into those to delete and those to keep. tillerman
    /// itself deletes no CRD, so a CRD is deleted only if `by_helm` is set.
    pub(super) fn prune<'a>(
        &self,
        inventory: &Inventory,
        listed: &ListedObjects<'a>,
        staying: &Staying,
        by_helm: bool,
    ) -> Result<Pruning<'a>> {
        let leaves = |each: &&ListedObject| {
            !matches!(each.entry.live, Live::Missing) && !staying.objects.has(&each.id)
        };
        let mut pruning = Pruning::default();
        for each in listed.own.iter().filter(leaves) {
            let is_crd = each.id.kind == CRD;
            let why = match self.adopting_member(each)? {
                Some(adopting_member) => format!("it moves to {adopting_member}"),
                None if each.is_marked_keep() => {
                    format!("it has {}: keep", ownership::RESOURCE_POLICY)
                }
                None if is_crd && staying.crds.contains(&each.id.name) => {
                    "the chart now has it in crds/".to_owned()
                }
                None if is_crd && !by_helm => "a CRD is never tidied away".to_owned(),
                None => {
                    pruning.deletes.push(each.clone());
                    continue;
                }
            };
            pruning.keeps.push((each.clone(), why));
        }
        for each in listed.foreign.iter().filter(leaves) {
            let why = match each.live().and_then(ownership::owner) {
                Some(owner) => format!("it belongs to release {owner}"),
                None => "it is not this release's".to_owned(),
            };
            pruning.keeps.push((each.clone(), why));
        }

        let kept = Vec::from_iter(pruning.keeps.iter().map(|(each, _)| each.id.clone()));
        let is_container =
            |each: &mut ListedObject| [NAMESPACE, CRD].contains(&each.id.kind.as_str());
        for container in Vec::from_iter(pruning.deletes.extract_if(.., is_container)) {
            match self.reason_to_keep(
                inventory,
                &container,
                kept.iter().chain(staying.objects.ids()),
            )? {
                Some(why) => pruning.keeps.push((container, why)),
                None => pruning.deletes.push(container),
            }
        }
        Ok(pruning)
    }

    pub(super) fn pruning_effects(&self, inventory: &Inventory, pruning: &Pruning) -> Vec<Effect> {
        let mut effects = Vec::new();
        for each in &pruning.deletes {
            let deletion = Deletion {
                made_by_revision: each.first_revision(),
                ..Deletion::default()
            };
            effects.push(self.effect(
                EffectKind::Delete(deletion),
                &each.document().object,
                each.live(),
            ));
        }
        for (each, why) in &pruning.keeps {
            effects.push(self.effect(
                EffectKind::Keep(why.clone()),
                &each.document().object,
                each.live(),
            ));
        }
        self.with_lost_claims(inventory, effects)
    }

    /// Adds the claims that a StatefulSet's controller will delete as a result of `effects`.
    pub(super) fn with_lost_claims(
        &self,
        inventory: &Inventory,
        mut effects: Vec<Effect>,
    ) -> Vec<Effect> {
        let sets = effects
            .iter()
            .filter(|effect| effect.id.kind == "StatefulSet");
        let mut lost = Vec::new();
        for (effect, before) in sets.filter_map(|effect| Some((effect, effect.live.as_ref()?))) {
            // One write can have two effects, the declared change and the repair of drift, so the
            // fields of both count.
            let fields = effects
                .iter()
                .filter(|other| other.id == effect.id)
                .flat_map(Effect::fields);
            let after = merge::apply(before, fields);
            for claim in inventory
                .related
                .claims
                .iter()
                .filter(|claim| !claim.is_terminating())
            {
                let Some(ordinal) = kinds::claim_ordinal(before, claim) else {
                    continue;
                };
                let loses_pod = kinds::ordinals(before).contains(&ordinal)
                    && !kinds::ordinals(&after).contains(&ordinal);
                let why = match effect.kind {
                    EffectKind::Delete(_) if kinds::deletes_claims(before, "whenDeleted") => {
                        "is deleted"
                    }
                    EffectKind::Update(..)
                        if loses_pod && kinds::deletes_claims(&after, "whenScaled") =>
                    {
                        "is scaled down"
                    }
                    _ => continue,
                };
                let deletion = Deletion {
                    why: Some(format!("it goes when its StatefulSet {why}")),
                    made_by_revision: revision_at_creation(inventory, claim),
                    is_by_controller: true,
                    ..Deletion::default()
                };
                lost.push(self.effect(EffectKind::Delete(deletion), claim, Some(claim)));
            }
        }
        let mut known = BTreeSet::new();
        effects.extend(
            lost.into_iter()
                .filter(|effect| known.insert(effect.id.clone())),
        );
        effects
    }

    /// Returns the other member of the stack that takes the object over, if there is one.
    fn adopting_member(&self, listed: &ListedObject) -> Result<Option<String>> {
        let label = manifest::label(&listed.id, &self.target.namespace);
        for (other, peer) in self.goal.staying_peers() {
            match &peer.will_hold {
                Some(objects) if !objects.has(&listed.id) => {}
                Some(_) if peer.takes_ownership || peer.holds.has(&listed.id) => {
                    return Ok(Some(other.clone()));
                }
                Some(_) => {
                    return Err(failure(
                        format!(
                            "{label} is this release's, and the new manifest of {other} holds it"
                        ),
                        format!(
                            "set `take_ownership` on {other}, which needs Helm 3.17 or later; the object then moves and is not deleted. If it holds no data, you can instead drop it here in an apply of its own"
                        ),
                    ));
                }
                None if peer.takes_ownership => {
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

    /// Says why a Namespace or a CRD must be kept. Deleting one deletes all its contents, so that
    /// is done only if those are known to be this release's.
    fn reason_to_keep<'i>(
        &self,
        inventory: &'i Inventory,
        container: &ListedObject,
        staying: impl Iterator<Item = &'i ObjectId>,
    ) -> Result<Option<String>> {
        let object = &container.document().object;
        let contents = container
            .live()
            .and_then(|live| inventory.related.contents.get(live.uid()?));
        self.refuse_if_used_by_others(object, contents)?;
        let Some(contents) = contents else {
            return Ok(Some("what is in it may not be read".to_owned()));
        };
        let requester = self.goal.requester;
        let has_own_list = contents
            .stacks
            .iter()
            .any(|stack| Some(stack.id()) == requester.stack);
        let kept = staying
            .chain(&contents.kept)
            .find(|id| kinds::deletion_cascades_to(object, id));
        Ok(match (kept, &contents.unlisted) {
            _ if has_own_list && !self.goal.peers.staying.is_empty() => {
                Some("the stack's list of members is in it".to_owned())
            }
            (Some(id), _) => Some(format!("deleting it would delete {id}")),
            (_, Some(kind)) => Some(format!(
                "its {kind} objects may not be listed, and may be someone else's"
            )),
            (None, None) => None,
        })
    }

    pub(super) fn refuse_if_used_by_others(
        &self,
        container: &Object,
        contents: Option<&ContainedObjects>,
    ) -> Result<()> {
        let declaring = self.goal.staying_peers().filter(|(_, peer)| {
            let mut ids = peer.will_hold.as_ref().unwrap_or(&peer.holds).ids();
            ids.any(|id| kinds::deletion_cascades_to(container, id))
        });
        let releases = contents.into_iter().flat_map(|contents| &contents.releases);
        let mut others = BTreeSet::from_iter(releases.chain(declaring.map(|(id, _)| id)).cloned());
        others.retain(|id| *id != self.target.id() && !self.goal.peers.leaving.contains(id));

        let requester = self.goal.requester;
        for stack in contents.into_iter().flat_map(|contents| &contents.stacks) {
            let is_ours = Some(stack.id()) == requester.stack
                && stack
                    .lists
                    .iter()
                    .all(|list| list.owner.is_none() || list.owner == requester.owner);
            others.extend((!is_ours).then(|| format!("the list of the stack {}", stack.id())));
        }
        if others.is_empty() {
            return Ok(());
        }
        Err(failure(
            format!(
                "deleting {} {} would destroy objects of other releases: {}",
                container.kind(),
                container.name(),
                text::some_of(others, 20)
            ),
            format!(
                "annotate it with {}=keep, and it stays; or remove those releases first",
                ownership::RESOURCE_POLICY
            ),
        ))
    }

    /// Adjusts `base` to list the release's own live objects, except the `spared` ones, which Helm
    /// must not delete.
    pub(super) fn adjustment(
        &self,
        base: &Revision,
        listed: &ListedObjects,
        spared: &[&ListedObject],
    ) -> Result<Option<Adjustment>> {
        let spared = BTreeSet::from_iter(spared.iter().map(|each| &each.id));
        let wanted = listed.own.iter().filter(|each| !spared.contains(&each.id));
        let wanted = Vec::from_iter(wanted.map(ListedObject::document));
        // A user who cannot edit the record needs no adjustment as long as it lists the right
        // objects.
        let id = |document: &Document| ObjectId::of(&document.object);
        if self.history.store.is_none()
            && BTreeSet::from_iter(wanted.iter().copied().map(id))
                == base.documents.iter().map(id).collect()
        {
            return Ok(None);
        }
        if wanted.iter().copied().eq(base.documents.iter()) {
            return Ok(None);
        }
        let adjusted = adjust::listing(&base.manifest, &wanted)?;
        Ok(adjusted.map(|manifest| Adjustment {
            stored: Arc::clone(&base.stored),
            manifest,
            original: Arc::clone(&base.manifest),
        }))
    }
}

impl<'a> Pruning<'a> {
    /// Returns the kept objects that Helm's upgrade or rollback would delete. Those commands read
    /// the resource policy only from the live object.
    pub fn unmarked_live(&self) -> Vec<&ListedObject<'a>> {
        let is_marked = |live: &Object| live.annotation(ownership::RESOURCE_POLICY) == Some("keep");
        let kept = self.keeps.iter().map(|(each, _)| each);
        kept.filter(|each| !each.live().is_some_and(is_marked))
            .collect()
    }

    /// Returns the kept objects that Helm's uninstall would delete. It reads the resource policy
    /// only from the manifest, and not from the items of a `List`.
    pub fn unmarked_in_manifest(&self) -> Vec<&ListedObject<'a>> {
        let is_marked =
            |document: &Document| document.list.is_none() && ownership::is_kept(&document.object);
        let kept = self.keeps.iter().map(|(each, _)| each);
        kept.filter(|each| !is_marked(each.document())).collect()
    }
}

/// Returns the latest revision, other than the deployed one, that had begun when the object was
/// created, or 0.
pub fn revision_at_creation(inventory: &Inventory, live: &Object) -> u32 {
    let had_begun = |revision: &&Revision| {
        revision
            .stored
            .object
            .created()
            .is_some_and(|begun| Some(begun) <= live.created())
    };
    let unfinished = inventory.others.iter().filter(had_begun);
    unfinished.map(Revision::number).max().unwrap_or(0)
}
