//! Decides who owns a drifted field. What a person wrote is repaired, and what a controller wrote
//! is left.

use super::Planner;
use crate::base::digest::Digest;
use crate::helm::records::{Hook, HookRun};
use crate::manifest::managers::{self, Writer};
use crate::manifest::merge::{FieldChange, Operation};
use crate::manifest::{self, Document, Object, ObjectId, hook, kinds};
use crate::release::fields::DriftPolicy;
use crate::release::inventory::Inventory;
use crate::release::journal::Journal;
use crate::release::spec::Spec;
use crate::release::state::Observation;
use crate::values::PathStep;
use jiff::{SignedDuration, Timestamp};

/// What is to be done about a live field that is not as the manifest has it.
#[derive(PartialEq)]
pub enum Verdict {
    Repair,
    /// `drift_ignore` covers the field.
    Ignored,
    /// The chart leaves the field to others, as an empty placeholder or as an autoscaled replica
    /// count.
    LeftOpen,
    /// `tillerman patch` wrote or removed the field, and that command's plan reports it.
    Patched,
    /// The named controller wrote the field.
    Controlled(String),
    /// A repair could not change the field, or one of the chart's hooks wrote it.
    Tolerated,
    /// The field is a replica count, and the user may not list the autoscalers.
    MayBeScaled,
}

/// One object of a manifest, beside the live one.
#[derive(Clone, Copy)]
pub struct ComparedObject<'a> {
    pub id: &'a ObjectId,
    pub live: &'a Object,
    /// The whole manifest that the object is in.
    pub manifest: &'a [Document],
}

impl Planner<'_> {
    pub(super) fn verdict(
        &self,
        spec: &Spec,
        inventory: &Inventory,
        object: ComparedObject,
        field: &FieldChange,
    ) -> Verdict {
        let writer = managers::writer(object.live, &field.live_path);
        let is_scaled = field
            .is_replica_count()
            .then(|| self.is_autoscaled(inventory, object));
        let is_placeholder = field.empties_placeholder()
            && (writer.controller().is_some() || holds_credential(object.id, field));
        let mut rules = spec
            .drift_ignore
            .iter()
            .filter(|rule| rule.applies_to(object.id));
        let mut tolerated = self
            .history
            .marker
            .iter()
            .flat_map(|marker| &marker.tolerated);
        let place = (
            object.live.uid().unwrap_or_default().to_owned(),
            field.path.clone(),
        );
        let is_patched = writer.controller() == Some(managers::PATCH_MANAGER)
            || inventory.related.removed_by_patches.contains(&place);
        match writer {
            _ if is_placeholder || is_scaled == Some(Some(true)) => Verdict::LeftOpen,
            _ if rules.any(|rule| rule.covers_everything() || rule.covers(&field.path)) => {
                Verdict::Ignored
            }
            _ if is_patched => Verdict::Patched,
            Writer::Controller(name) if !field.live.is_null() => Verdict::Controlled(name),
            _ if is_scaled == Some(None) => Verdict::MayBeScaled,
            _ if tolerated.any(|known| *known == fingerprint(object.id, field)) => {
                Verdict::Tolerated
            }
            _ => Verdict::Repair,
        }
    }

    /// Whether an autoscaler that will remain scales the object. Returns `None` if that is not
    /// known.
    ///
    /// `managedFields` is not enough for this, since an API server before 1.22 does not record who
    /// scaled an object.
    fn is_autoscaled(&self, inventory: &Inventory, object: ComparedObject) -> Option<bool> {
        let release_namespace = &self.target.namespace;
        let scales = |autoscaler: &Object| kinds::scales(autoscaler, object.id, release_namespace);
        if object.manifest.iter().any(|each| scales(&each.object)) {
            return Some(true);
        }
        if inventory
            .deployed_documents()
            .iter()
            .any(|each| scales(&each.object))
        {
            return Some(false);
        }
        let listed = inventory
            .related
            .autoscalers
            .get(object.id.namespace.as_deref()?)?;
        Some(listed.as_ref()?.iter().any(scales))
    }
}

/// Whether the drifted field is a Secret's entry or a CA bundle, which charts leave empty for a
/// hook or a person to fill. An entry that is gone holds nothing, and a pod that names it cannot
/// start.
fn holds_credential(id: &ObjectId, field: &FieldChange) -> bool {
    match field.path.steps() {
        [PathStep::Key(map), PathStep::Key(_)] if map == "data" && id.kind == "Secret" => {
            field.is_drift && !field.live.is_null()
        }
        [.., PathStep::Key(key)] => key == "caBundle" && field.is_drift,
        _ => false,
    }
}

/// Markers store these fingerprints, so the method must not change.
fn fingerprint(id: &ObjectId, field: &FieldChange) -> String {
    fingerprint_of_all(id, std::slice::from_ref(field))
}

/// A marker of format 1 has one fingerprint for all the fields of an object.
pub fn fingerprint_of_all(id: &ObjectId, fields: &[FieldChange]) -> String {
    let mut digest = Digest::default();
    digest.add(&id.group).add(id.to_string());
    for field in fields {
        digest.add(field.path.to_string());
        digest
            .add(field.wanted.to_string())
            .add(field.live.to_string());
    }
    digest.finish()
}

/// Returns the fingerprints of the drift that later plans are to leave. That is the fields that
/// this run's repair could not change, and those that its hooks wrote with a tool such as kubectl.
pub fn tolerated_drift(
    spec: &Spec,
    seen: &Observation,
    journal: &Journal,
    clock_ahead: SignedDuration,
) -> Option<Vec<String>> {
    let inventory = seen
        .state
        .inventory()
        .filter(|_| seen.history.is_deployed() && spec.drift != DriftPolicy::Ignore)?;
    let (deployed, release_namespace) = (inventory.deployed.as_ref()?, &spec.target.namespace);
    let known = seen
        .history
        .marker
        .as_ref()
        .map_or(&[][..], |marker| &marker.tolerated);
    let deploy = journal.deploy();
    let record = &deployed.stored.record;
    let programs = record
        .hooks
        .iter()
        .filter(|each| deploy.is_some() && hook::runs_a_program(&each.kind));
    // Helm notes these times by its own clock. Tiller notes only the end, so there a run
    // begins when its object was made or, if that is gone, when the revision was.
    let by_server = |time: Timestamp| time.checked_add(clock_ahead).unwrap_or(time).as_second();
    let created = |run: &Hook| {
        let listed = deployed
            .hooks
            .iter()
            .find(|each| each.object.kind() == run.kind && each.object.name() == run.name)?;
        inventory.live.found(&listed.object)?.created()
    };
    let is_during_a_hook = |time: Timestamp| {
        programs.clone().any(|each| {
            let HookRun {
                started, completed, ..
            } = each.last_run;
            let start = match started == completed {
                true => created(each)
                    .map(Timestamp::as_second)
                    .or(record.last_deployed.map(by_server)),
                false => started.map(by_server),
            };
            start
                .zip(completed.map(by_server))
                .is_some_and(|(start, end)| (start..=end).contains(&time.as_second()))
        })
    };
    let mut fingerprints = Vec::new();
    for Document { object, .. } in deployed.documents.iter() {
        let (Some(id), Some(live)) = (
            manifest::locate(object, release_namespace),
            inventory.live.found(object),
        ) else {
            continue;
        };
        let is_also_a_hook = deploy.is_some()
            && deployed.hooks.iter().any(|each| {
                manifest::locate(&each.object, release_namespace).as_ref() == Some(&id)
            });
        let is_of_it = |effect: &&crate::plan::Effect| {
            effect
                .live
                .as_ref()
                .is_some_and(|before| before.uid() == live.uid())
        };
        let fields = manifest::merge::drift(object, live);
        let is_known_whole = known.contains(&fingerprint_of_all(&id, &fields));
        for field in fields
            .iter()
            .filter(|field| field.operation != Operation::Reorder)
        {
            let writer = managers::writer(live, &field.live_path);
            let mut repaired = journal
                .repairs()
                .filter(is_of_it)
                .flat_map(|effect| effect.fields());
            // The repair counts as refused unless someone has edited the field again since, which
            // would have made them its manager.
            let was_refused = repaired.any(|tried| {
                tried.path == field.path
                    && (writer == Writer::HelmOrNobody || tried.live == field.live)
            });
            let mut planned = deploy
                .iter()
                .flat_map(|deploy| &deploy.effects)
                .filter(is_of_it)
                .flat_map(|effect| effect.fields());
            let is_old_edit = planned.any(|old| old.path == field.path && old.live == field.live);
            let is_hooks_work = !is_old_edit
                && (is_also_a_hook
                    || writer == Writer::Person
                        && managers::written_at(live, &field.live_path)
                            .is_some_and(is_during_a_hook));
            let fingerprint = fingerprint(&id, field);
            if was_refused || is_hooks_work || is_known_whole || known.contains(&fingerprint) {
                fingerprints.push(fingerprint);
            }
        }
    }
    Some(fingerprints)
}
