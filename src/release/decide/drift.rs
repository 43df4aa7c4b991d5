//! Compares the live objects with the deployed manifest, and decides which differences to repair.

use super::Planner;
use super::fields::{ComparedObject, Verdict, fingerprint_of_all};
use crate::base::text;
use crate::helm::records::Status;
use crate::kube::live::Live;
use crate::manifest::managers::{self, Writer};
use crate::manifest::merge::{self, FieldChange};
use crate::manifest::{self, Object, ObjectId, kinds, ownership};
use crate::plan::{Effect, EffectKind};
use crate::release::fields::DriftPolicy;
use crate::release::inventory::{Inventory, Revision};
use crate::release::plan::{Step, WritePurpose};
use crate::release::spec::Spec;
use std::collections::{BTreeMap, BTreeSet};

/// How the live objects differ from the deployed manifest.
#[derive(Default)]
pub struct Drift {
    pub effects: Vec<Effect>,
    /// These take back the objects that a move took along before it was given up.
    pub inherited: Vec<Effect>,
    pub warnings: Vec<String>,
    /// These are the objects and the paths that are left to each controller.
    controlled: BTreeMap<String, BTreeMap<ObjectId, Vec<String>>>,
}

/// What the cluster has for one object of the deployed manifest.
enum Presence<'a> {
    Present(&'a Object),
    Deleted,
    /// The object cannot be compared. The text completes a sentence that starts with its name.
    Skipped(String),
}

impl Planner<'_> {
    pub(super) fn drift(&self, spec: &Spec, inventory: &Inventory, deployed: &Revision) -> Drift {
        let namespace = &self.target.namespace;
        let earlier = self.earlier_versions(inventory, deployed);
        let objects = super::objects::by_id(&deployed.documents, namespace);
        let mut drift = Drift::default();
        for (id, object) in &objects {
            let is_watched = spec.watches(id) && !kinds::runs_once(object);
            let label = || manifest::label(id, namespace);
            match self.presence(inventory, &objects, object) {
                Some(Presence::Present(live)) => {
                    if self.was_taken_along(inventory, live) {
                        drift.inherited.push(self.inheritance(object, live));
                    }
                    let compared = ComparedObject {
                        id,
                        live,
                        manifest: &deployed.documents,
                    };
                    let mut fields = match is_watched {
                        true => self.drifted_fields(spec, inventory, object, compared, &mut drift),
                        false => Vec::new(),
                    };
                    for earlier in earlier.get(id).into_iter().flatten() {
                        merge::extend(&mut fields, self.leftover_fields(earlier, object, live));
                    }
                    let updates = Effect::updates(&fields, object, Some(live), namespace);
                    drift.effects.extend(updates);
                }
                _ if !is_watched => {}
                Some(Presence::Deleted) if spec.drift == DriftPolicy::Warn => {
                    let warning = format!("drift: + {}: deleted", label());
                    drift.warnings.push(warning);
                }
                Some(Presence::Deleted) => {
                    let restore = self.effect(EffectKind::Restore, object, None);
                    drift.effects.push(restore);
                }
                Some(Presence::Skipped(why)) => drift.warnings.push(format!("{} {why}", label())),
                None => {}
            }
        }
        for (controller, objects) in &drift.controlled {
            drift.warnings.push(left_to(controller, objects, namespace));
        }
        drift
    }

    /// Takes from a deploy's `effects` the repair of each list item's key that a person or a controller
    /// has changed. It must come first, or Helm would add the chart's item beside the edited one.
    pub(super) fn repair_of_merge_keys(
        &self,
        effects: &mut Vec<Effect>,
        current: Option<&Revision>,
    ) -> Vec<Step> {
        let has_repaired = self.journal.repairs().next().is_some();
        let Some(current) = current.filter(|_| !has_repaired) else {
            return Vec::new();
        };
        let is_edited_key = |effect: &Effect, field: &FieldChange| {
            field.is_merge_key(&effect.object)
                && (field.is_drift || effect.controller_of(field).is_some())
        };
        let mut repairs = Vec::new();
        for effect in std::mem::take(effects) {
            let (keys, rest) = effect.split(is_edited_key);
            repairs.extend(keys);
            effects.extend(rest);
        }
        if repairs.is_empty() {
            return Vec::new();
        }
        let repair = self.write(WritePurpose::Repair, repairs, current);
        vec![repair, Step::LookAgain]
    }

    /// Whether a deployed object is marked for a release that this module or stack is about to
    /// uninstall, as after a move that failed and was given up.
    fn was_taken_along(&self, inventory: &Inventory, live: &Object) -> bool {
        let leaving = &self.goal.peers.leaving;
        self.is_inherited(inventory, live)
            || ownership::owner(live).is_some_and(|owner| leaving.contains(&owner))
    }

    /// Returns `None` if the object has not been read. `deployed` are all the objects of its manifest.
    fn presence<'i>(
        &self,
        inventory: &'i Inventory,
        deployed: &BTreeMap<ObjectId, &Object>,
        object: &Object,
    ) -> Option<Presence<'i>> {
        let is_its_deleted_crd = |crd: &&Object| {
            kinds::defines(crd, object) && matches!(inventory.live.of(crd), Some(Live::Missing))
        };
        let why = match inventory.live.of(object)? {
            Live::Found(_, live)
                if self.is_marked_as_ours(live) == Some(false)
                    && !self.was_taken_along(inventory, live) =>
            {
                let owner = ownership::owner(live).unwrap_or_default();
                format!("now belongs to release {owner}, and is left alone")
            }
            Live::Found(_, live) if live.is_terminating() => {
                "is being deleted; an apply makes it again once it is gone".to_owned()
            }
            Live::Found(_, live) => return Some(Presence::Present(live)),
            Live::Unreadable(why) => format!("is not checked for drift: {why}"),
            Live::Unserved if !deployed.values().any(is_its_deleted_crd) => {
                "is not checked for drift: its API is not served".to_owned()
            }
            Live::Unserved | Live::Missing => return Some(Presence::Deleted),
        };
        Some(Presence::Skipped(why))
    }

    /// Returns the fields to repair, and adds warnings about the others to `drift`.
    fn drifted_fields(
        &self,
        spec: &Spec,
        inventory: &Inventory,
        object: &Object,
        compared: ComparedObject,
        drift: &mut Drift,
    ) -> Vec<FieldChange> {
        let all = merge::drift(object, compared.live);
        let is_tolerated_whole = !all.is_empty()
            && self.history.marker.as_ref().is_some_and(|marker| {
                marker
                    .tolerated
                    .contains(&fingerprint_of_all(compared.id, &all))
            });
        let label = manifest::label(compared.id, &self.target.namespace);
        let (mut repairs, mut tolerated) = (Vec::new(), Vec::new());
        for mut field in all {
            match self.verdict(spec, inventory, compared, &field) {
                Verdict::Ignored | Verdict::LeftOpen | Verdict::Patched => {}
                Verdict::Controlled(name) => {
                    let objects = drift.controlled.entry(name).or_default();
                    let paths = objects.entry(compared.id.clone()).or_default();
                    paths.push(field.path.to_string());
                }
                Verdict::MayBeScaled => {
                    let why = "listing autoscalers is forbidden";
                    drift.warnings.push(format!(
                        "{label} has another replica count, which is left alone: {why}"
                    ));
                }
                Verdict::Repair if !is_tolerated_whole => {
                    // Straight after a deploy, a difference is drift only if a person wrote it.
                    // Any other is something that Helm's patch missed.
                    field.is_drift = self.journal.deploy().is_none()
                        || !field.live.is_null()
                            && managers::writer(compared.live, &field.live_path) == Writer::Person;
                    repairs.push(field);
                }
                Verdict::Repair | Verdict::Tolerated => tolerated.push(field),
            }
        }

        let line = |fields: &[FieldChange]| {
            let paths = text::some_of(fields.iter().map(|field| &field.path), 8);
            format!("~ {label}: {paths}")
        };
        if spec.drift == DriftPolicy::Warn {
            repairs.append(&mut tolerated);
            if !repairs.is_empty() {
                drift.warnings.push(format!("drift: {}", line(&repairs)));
            }
            return Vec::new();
        }
        if !tolerated.is_empty() {
            drift.warnings.push(format!(
                "drift that apply leaves, since a hook wrote it or a repair did not undo it: {}; `drift_ignore` silences it",
                line(&tolerated)
            ));
        }
        repairs
    }

    /// Returns the deployed objects as earlier revisions had them, since Helm may have left fields
    /// of those behind.
    fn earlier_versions<'i>(
        &self,
        inventory: &'i Inventory,
        deployed: &Revision,
    ) -> BTreeMap<ObjectId, Vec<&'i Object>> {
        let ignored_failed = self.rules.ignored_failed_revisions(&deployed.stored.record);
        let mut versions = BTreeMap::<_, Vec<_>>::new();
        for entry in &inventory.entries {
            let is_superseded_install =
                ignored_failed && entry.stored.record.status != Status::Failed;
            if let Some(id) = manifest::locate(&entry.document.object, &self.target.namespace)
                .filter(|_| !is_superseded_install)
            {
                versions.entry(id).or_default().push(&entry.document.object);
            }
        }
        versions
    }

    /// Returns removals for the fields that only `earlier` has. Each is tried once, since the API
    /// server may put a removed field back.
    fn leftover_fields(
        &self,
        earlier: &Object,
        object: &Object,
        live: &Object,
    ) -> Vec<FieldChange> {
        let tried = self.journal.repairs().filter(|effect| {
            effect
                .live
                .as_ref()
                .is_some_and(|before| before.uid() == live.uid())
        });
        let tried = BTreeSet::from_iter(tried.flat_map(Effect::fields).map(|field| &field.path));
        let mut fields = merge::leftovers(earlier, object, live);
        fields.retain(|field| {
            !tried.contains(&field.path)
                && managers::writer(live, &field.live_path)
                    .controller()
                    .is_none()
        });
        fields
    }
}

/// Returns the warning for one controller, with the `drift_ignore` rules that silence it.
fn left_to(
    controller: &str,
    objects: &BTreeMap<ObjectId, Vec<String>>,
    release_namespace: &str,
) -> String {
    let fields = objects.iter().map(|(id, paths)| {
        format!(
            "{} ({})",
            manifest::label(id, release_namespace),
            text::some_of(paths, 4)
        )
    });
    let rule = |(id, paths): (&ObjectId, &Vec<String>)| {
        let paths = Vec::from_iter(paths.iter().map(|path| format!("{path:?}")));
        format!(
            "{{ kind = {:?}, name = {:?}, paths = [{}] }}",
            id.kind,
            id.name,
            paths.join(", ")
        )
    };
    format!(
        "the controller {controller} has changed {}, which is left to it; to silence this, add to `drift_ignore`: {}",
        text::some_of(fields, 5),
        text::some_of(objects.iter().map(rule), 5)
    )
}
