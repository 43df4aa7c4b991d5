//! Works out what a new manifest does to its objects, by comparing each with its live object.

use super::Planner;
use super::fields::{ComparedObject, Verdict};
use super::objects::{ListedObject, ListedObjects, by_id};
use crate::helm::release::{Attempt, Mode};
use crate::kube::live::Live;
use crate::manifest::managers::{self, Writer};
use crate::manifest::merge::{self, FieldChange, Operation};
use crate::manifest::{Document, Object, ObjectId, kinds, ownership};
use crate::plan::{Deletion, Effect, EffectKind, Update};
use crate::release::fields::DriftPolicy;
use crate::release::inventory::Inventory;
use crate::release::plan::KeptFields;
use crate::release::rules::UpdateMethod;
use crate::release::spec::Spec;
use crate::release::state::{Manifest, Namespace, OutOfSync};

#[derive(Default)]
pub struct Writes {
    pub effects: Vec<Effect>,
    pub unread: Vec<ObjectId>,
    pub kept: Vec<KeptFields>,
    /// These delete the empty objects that a controller has made under the manifest's names.
    pub in_the_way: Vec<Effect>,
    /// These mark the objects that this module's release had under its former name or namespace, so
    /// that Helm adopts them.
    pub inherited: Vec<Effect>,
}

impl Planner<'_> {
    /// Returns Helm's own writes, and those of the repair that follows Helm.
    pub(super) fn writes_of_deploy(
        &self,
        spec: &Spec,
        state: &OutOfSync,
        manifest: &Manifest,
        listed: &ListedObjects,
        attempt: Attempt,
    ) -> Writes {
        let (namespace, inventory) = (&self.target.namespace, &state.inventory);
        let own = listed.by_id(namespace);
        let mut writes = Writes::default();
        for (id, object) in by_id(&manifest.documents, namespace) {
            let listed = own.get(&id).copied();
            let creation = || vec![self.effect(EffectKind::Create, object, None)];
            let effects = match inventory.live.of(object) {
                // The step that creates the namespace already has this effect.
                _ if self.is_own_namespace(object) && state.namespace != Namespace::Present => {
                    continue;
                }
                Some(Live::Found(_, live)) if is_empty_aggregate(object, live) => {
                    writes.in_the_way.push(self.deletion_of_aggregate(live));
                    creation()
                }
                Some(Live::Found(_, live))
                    if live.is_terminating() && attempt.mode != Mode::Upgrade =>
                {
                    creation()
                }
                Some(Live::Found(_, live))
                    if listed.is_some() || self.is_marked_as_ours(live) == Some(true) =>
                {
                    let compared = ComparedObject {
                        id: &id,
                        live,
                        manifest: &manifest.documents,
                    };
                    let method = self.rules.update_method(object, attempt.client_side);
                    let mut fields = changes(listed, object, live, spec.options.force_update);
                    // If Helm goes by no earlier manifest, tillerman removes the old fields, and only
                    // those that nobody has edited.
                    if self.rules.base(attempt.mode, inventory.latest()).is_none() {
                        fields.retain(|field| {
                            field.operation != Operation::Remove || field.stored_path.is_some()
                        });
                    }
                    let (written, kept) =
                        self.classify_fields(spec, inventory, compared, method, fields);
                    writes.kept.extend((!kept.is_empty()).then(|| KeptFields {
                        declared: object.clone(),
                        live: live.clone(),
                        fields: kept,
                    }));
                    Effect::updates(&written, object, Some(live), namespace)
                }
                Some(Live::Found(_, live))
                    if !self.target.keep_on_destroy && self.is_inherited(inventory, live) =>
                {
                    writes.inherited.push(self.inheritance(object, live));
                    let fields = changes(None, object, live, false);
                    Effect::updates(&fields, object, Some(live), namespace)
                }
                Some(Live::Found(_, live)) => vec![self.effect_on_foreign(spec, object, live)],
                Some(Live::Unreadable(_)) => {
                    writes.unread.push(id);
                    listed.map_or_else(creation, |old| {
                        let fields = merge::two_way(&old.document().object, object);
                        Effect::updates(&fields, object, None, namespace)
                    })
                }
                _ if listed.is_some()
                    && self.history.is_deployed()
                    && !kinds::runs_once(object) =>
                {
                    vec![self.effect(EffectKind::Restore, object, None)]
                }
                _ => creation(),
            };
            writes.effects.extend(effects);
        }
        writes
    }

    /// Returns the effect on an object that exists and is not this release's.
    fn effect_on_foreign(&self, spec: &Spec, object: &Object, live: &Object) -> Effect {
        let owner = ownership::owner(live);
        let kind = match spec.options.take_ownership {
            true => EffectKind::Update(Update::Adoption(owner), changes(None, object, live, false)),
            false => EffectKind::Update(Update::Obstacle(owner), Vec::new()),
        };
        self.effect(kind, object, Some(live))
    }

    /// Under `create_before_destroy`, Terraform installs a module's new release before it uninstalls
    /// the old one. An object that both have, such as a ClusterRole, must then pass to the new one.
    pub(super) fn is_inherited(&self, inventory: &Inventory, live: &Object) -> bool {
        let other_owners = &inventory.related.other_owners;
        let marker = ownership::owner(live).and_then(|owner| other_owners.get(&owner));
        marker.is_some_and(|marker| {
            !marker.deletion_protection && self.goal.requester.is_sole_module_of(marker)
        })
    }

    /// Returns the effect that marks an inherited object as this release's.
    pub(super) fn inheritance(&self, object: &Object, live: &Object) -> Effect {
        let adoption = Update::Adoption(ownership::owner(live));
        self.effect(EffectKind::Update(adoption, Vec::new()), object, Some(live))
    }

    /// Returns the fields that will be written, and those whose live value the gate is to keep.
    fn classify_fields(
        &self,
        spec: &Spec,
        inventory: &Inventory,
        object: ComparedObject,
        method: UpdateMethod,
        all: Vec<FieldChange>,
    ) -> (Vec<FieldChange>, Vec<FieldChange>) {
        let (mut written, mut kept) = (Vec::new(), Vec::new());
        let helm_undoes_drift = method != UpdateMethod::TwoWay || spec.options.force_update;
        let tillerman_does = spec.drift == DriftPolicy::Repair && !kinds::runs_once(object.live);
        for mut field in all {
            let verdict = self.verdict(spec, inventory, object, &field);
            let writer = managers::writer(object.live, &field.live_path);
            let is_removal = field.operation == Operation::Remove;
            let is_kept = match verdict {
                Verdict::LeftOpen => !is_removal || writer.controller().is_some(),
                Verdict::Controlled(_) => {
                    field.is_replica_count()
                        && field.is_drift
                        && !self.loses_autoscaler(inventory, object)
                }
                _ => false,
            };
            if is_kept && helm_undoes_drift {
                kept.push(field);
                continue;
            }
            let is_written = match verdict {
                _ if is_removal && method == UpdateMethod::ServerSide => {
                    writer == Writer::HelmOrNobody || field.stored_path.is_some()
                }
                _ if !field.is_drift => true,
                Verdict::Repair => helm_undoes_drift || tillerman_does,
                // A webhook would rewrite its field again, so that is no change. A hook's edit is
                // undone until the hook runs again.
                Verdict::Tolerated => helm_undoes_drift && writer != Writer::HelmOrNobody,
                _ => helm_undoes_drift,
            };
            // Only the undoing of a person's edit must be approved field by field, since a
            // controller may write at any time.
            field.is_drift &= writer.controller().is_none();
            written.extend(is_written.then_some(field));
        }
        (written, kept)
    }

    fn loses_autoscaler(&self, inventory: &Inventory, object: ComparedObject) -> bool {
        let scales =
            |each: &Document| kinds::scales(&each.object, object.id, &self.target.namespace);
        inventory.deployed_documents().iter().any(scales) && !object.manifest.iter().any(scales)
    }

    /// Returns the writes that bring the release's own objects to a stored revision's `documents`, and
    /// the fields that must be kept from them.
    pub(super) fn writes_toward(
        &self,
        spec: &Spec,
        documents: &[Document],
        listed: &ListedObjects,
        inventory: &Inventory,
        client_side: bool,
    ) -> Writes {
        let namespace = &self.target.namespace;
        let (own, mut writes) = (listed.by_id(namespace), Writes::default());
        for (id, object) in by_id(documents, namespace) {
            let Some((listed, live)) = own.get(&id).zip(inventory.live.found(object)) else {
                continue;
            };
            let compared = ComparedObject {
                id: &id,
                live,
                manifest: documents,
            };
            let method = self.rules.update_method(object, client_side);
            let (mut written, kept) = self.classify_fields(
                spec,
                inventory,
                compared,
                method,
                changes(Some(listed), object, live, false),
            );
            // These writes finish or undo an approved deploy, so none of them needs approval as drift.
            written.iter_mut().for_each(|field| field.is_drift = false);
            writes
                .effects
                .extend(Effect::updates(&written, object, Some(live), namespace));
            writes.kept.extend((!kept.is_empty()).then(|| KeptFields {
                declared: object.clone(),
                live: live.clone(),
                fields: kept,
            }));
        }
        writes
    }

    pub(super) fn deletion_of_aggregate(&self, live: &Object) -> Effect {
        let deletion = Deletion {
            why: Some("Kubernetes made it again, empty, after it had been deleted".to_owned()),
            made_by_revision: u32::MAX,
            ..Deletion::default()
        };
        self.effect(EffectKind::Delete(deletion), live, Some(live))
    }
}

/// Whether `declared` is an aggregated ClusterRole that Kubernetes' controller made again, by writing
/// its rules just after it was deleted.
pub fn is_empty_aggregate(declared: &Object, live: &Object) -> bool {
    kinds::is_aggregate(declared)
        && managers::is_only_by(live, "clusterrole-aggregation-controller")
}

/// Returns an object's field changes, including the removal of what any earlier revision has set.
/// With `replaces`, it also removes what people have added.
fn changes(
    listed: Option<&ListedObject>,
    new: &Object,
    live: &Object,
    replaces: bool,
) -> Vec<FieldChange> {
    let Some(listed) = listed else {
        return merge::three_way(&Object::default(), new, live);
    };
    let mut fields = merge::three_way(&listed.document().object, new, live);
    for other in listed
        .entries
        .iter()
        .filter(|other| other.revision() != listed.entry.revision())
    {
        merge::extend(
            &mut fields,
            merge::leftovers(&other.document.object, new, live),
        );
    }
    if replaces {
        merge::extend(&mut fields, additions(new, live));
    }
    let orphans = merge::mounts_of_removed_volumes(live, &fields);
    merge::extend(&mut fields, orphans);
    fields
}

/// Returns removals for the fields that people have added to `live`, outside its metadata.
pub fn additions(manifest: &Object, live: &Object) -> Vec<FieldChange> {
    let mut fields = Vec::new();
    for mut written in managers::written_by_people(live) {
        written
            .as_object_mut()
            .map(|parts| parts.remove("metadata"));
        merge::extend(&mut fields, merge::leftovers(&written, manifest, live));
    }
    for field in &mut fields {
        (field.is_drift, field.stored_path) = (true, None);
    }
    fields
}
