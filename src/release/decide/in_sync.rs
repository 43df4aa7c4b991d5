//! The work that needs no new revision: repairs, leftovers, CRDs and tests.

use super::Planner;
use super::fields::{ComparedObject, Verdict, fingerprint_of_all};
use super::pruning::Staying;
use super::{crds, reason, records};
use crate::base::text;
use crate::helm::records::Status;
use crate::kube::live::Live;
use crate::manifest::managers::{self, Writer};
use crate::manifest::merge::{self, FieldChange};
use crate::manifest::{self, Object, ObjectId, kinds, ownership};
use crate::plan::{Effect, EffectKind};
use crate::protocol::Action;
use crate::release::fields::DriftPolicy;
use crate::release::inventory::{Inventory, ObjectSet, Revision};
use crate::release::plan::{Plan, Step, Write, WritePurpose};
use crate::release::spec::Spec;
use crate::release::state::InSync;
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};

/// How the live objects differ from the deployed manifest.
#[derive(Default)]
pub struct Drift {
    pub effects: Vec<Effect>,
    pub warnings: Vec<String>,
    /// These are the objects and the paths that are left to each controller.
    controlled: BTreeMap<String, BTreeMap<ObjectId, Vec<String>>>,
}

impl Planner<'_> {
    /// Plans the work on a release whose inputs are unchanged. The first kind of work that is
    /// needed gives the plan its action and reason.
    pub(super) fn same_revision(&self, spec: &Spec, state: &InSync) -> Result<Plan> {
        let inventory = &state.inventory;
        let deployed = inventory
            .deployed
            .as_ref()
            .context("no revision is deployed")?;
        let revision = deployed.number();
        let mut plan = Plan::new(
            Action::None,
            format!("revision {revision} is in sync"),
            Vec::new(),
        );
        let mut add = |action, reason: &str, steps: Vec<Step>| {
            if plan.steps.is_empty() && !steps.is_empty() {
                (plan.action, plan.reason) = (action, reason.to_owned());
            }
            plan.steps.extend(steps);
        };
        let mut left_out = 0;

        let edited = reason::removed_apis(deployed)
            .unwrap_or_else(|| "an earlier apply was interrupted".into());
        add(
            Action::Recover,
            &edited,
            self.restore_manifests(inventory, false),
        );

        let description = spec.sensitive_description.as_ref();
        let description = description.filter(|wanted| {
            self.journal.deploy().is_some() && **wanted != deployed.stored.record.description
        });
        let described = description.map(|text| records::describe(&deployed.stored, text));
        add(
            Action::Recover,
            "the description is not stored yet",
            Vec::from_iter(described),
        );

        let leftovers = self.allowed_part(self.leftover_objects(state, deployed)?, &mut left_out);
        let leftovers = self.with_lost_claims(inventory, leftovers);
        let deleted = (!leftovers.is_empty()).then_some(Step::Delete(leftovers));
        add(
            Action::Recover,
            "earlier revisions left objects behind",
            Vec::from_iter(deleted),
        );

        let are_behind = crds::are_behind(spec, self.history, &state.crds)
            && !self
                .journal
                .has_done(|step| step.writes(WritePurpose::Crds));
        let crds = self.allowed_part(
            if are_behind {
                self.crd_effects(spec, &state.crds)
            } else {
                Vec::new()
            },
            &mut left_out,
        );
        add(
            Action::Repair,
            "the cluster's CRDs differ from the chart's",
            Vec::from_iter(crds::write(crds)),
        );

        let drift = self.drift(spec, inventory, deployed);
        let repairs = self.allowed_part(drift.effects, &mut left_out);
        let edited = repairs.iter().filter(|effect| {
            !matches!(
                effect.kind,
                EffectKind::Update(crate::plan::Update::Declared, _)
            )
        });
        let (action, reason) = match edited.count() {
            0 => (
                Action::Recover,
                "earlier revisions left fields behind".to_owned(),
            ),
            count => (
                Action::Repair,
                format!(
                    "{} changed or deleted outside Helm",
                    text::count(count, "object")
                ),
            ),
        };
        if !repairs.is_empty() {
            let repair = self.write(
                WritePurpose::Repair,
                self.with_lost_claims(inventory, repairs),
                deployed,
            );
            add(action, &reason, vec![repair, Step::LookAgain]);
        }

        let last = self
            .journal
            .steps_done()
            .rfind(|step| step.writes(WritePurpose::Repair) || matches!(step, Step::AwaitReady(_)));
        if self.target.wait && matches!(last, Some(Step::Write(_))) {
            add(
                Action::Repair,
                "the repaired objects must become ready",
                vec![Step::AwaitReady(deployed.documents.clone())],
            );
        }
        if spec.run_tests
            && self
                .history
                .marker
                .as_ref()
                .is_some_and(|marker| marker.untested)
        {
            let tests = self.hook_effects(inventory, &deployed.hooks, &["test"])?;
            let steps = self
                .delete_hook_leftovers(inventory, &tests)
                .into_iter()
                .chain([Step::Test(tests)]);
            add(
                Action::Recover,
                &format!("the tests of revision {revision} have not passed"),
                steps.collect(),
            );
        }

        plan.warnings = [
            crds::warnings(spec, &state.crds, are_behind),
            drift.warnings,
        ]
        .concat();
        if left_out > 0 {
            plan.postpones = true;
            plan.warnings.push(format!(
                "left for the next plan, since this one did not name it: {}",
                text::count(left_out, "object")
            ));
            if plan.steps.is_empty() {
                plan.reason = format!(
                    "left for the next plan: {} changed since this one",
                    text::count(left_out, "object")
                );
            }
        }
        Ok(plan)
    }

    pub(super) fn write(
        &self,
        purpose: WritePurpose,
        effects: Vec<Effect>,
        revision: &Revision,
    ) -> Step {
        Step::Write(Write {
            purpose,
            effects,
            marks: self.rules.marks(self.target),
            server_side: revision.stored.record.server_side,
        })
    }

    /// Returns deletions for the objects that earlier revisions made and Helm did not delete, as
    /// after a reinstall or a refused delete.
    fn leftover_objects(&self, state: &InSync, deployed: &Revision) -> Result<Vec<Effect>> {
        let inventory = &state.inventory;
        if inventory.entries.is_empty() {
            return Ok(Vec::new());
        }
        let staying = Staying {
            objects: ObjectSet::of(&deployed.documents, &self.target.namespace),
            crds: &state.crds.names,
        };
        let mut pruning = self.prune(
            inventory,
            &self.classify_objects(deployed.number(), &inventory.entries),
            &staying,
            false,
        )?;
        pruning.keeps.clear();
        // An object that is already terminating needs no second delete.
        pruning
            .deletes
            .retain(|each| each.live().is_some_and(|live| !live.is_terminating()));
        let mut effects = self.pruning_effects(inventory, &pruning);
        effects.retain(|effect| {
            effect
                .deletion()
                .is_some_and(|deletion| !deletion.is_by_controller)
        });
        Ok(effects)
    }

    /// Compares the live objects with the deployed manifest. If that lists an object twice, the
    /// later document counts.
    pub(super) fn drift(&self, spec: &Spec, inventory: &Inventory, deployed: &Revision) -> Drift {
        let release_namespace = &self.target.namespace;
        let located = deployed.documents.iter().filter_map(|each| {
            Some((
                manifest::locate(&each.object, release_namespace)?,
                &each.object,
            ))
        });
        let objects = BTreeMap::from_iter(located);
        let earlier = self.earlier_versions(inventory, deployed);
        let mut drift = Drift::default();
        for (id, object) in &objects {
            let is_watched = spec.watches(id) && !kinds::runs_once(object);
            let is_defined_here = || {
                objects.values().any(|crd| {
                    kinds::defines(crd, object)
                        && matches!(inventory.live.of(crd), Some(Live::Missing))
                })
            };
            let trouble = match inventory.live.of(object) {
                Some(Live::Found(_, live)) => match self.is_marked_as_ours(live) {
                    Some(false) => format!(
                        "now belongs to release {}, and is left alone",
                        ownership::owner(live).unwrap_or_default()
                    ),
                    _ if live.is_terminating() => {
                        "is being deleted; an apply makes it again once it is gone".to_owned()
                    }
                    _ => {
                        let compared = ComparedObject {
                            id,
                            live,
                            manifest: &deployed.documents,
                        };
                        let mut fields = if is_watched {
                            self.drifted_fields(spec, inventory, object, compared, &mut drift)
                        } else {
                            Vec::new()
                        };
                        for earlier in earlier.get(id).into_iter().flatten() {
                            merge::extend(&mut fields, self.leftover_fields(earlier, object, live));
                        }
                        drift.effects.extend(Effect::updates(
                            &fields,
                            object,
                            Some(live),
                            release_namespace,
                        ));
                        continue;
                    }
                },
                Some(Live::Unreadable(why)) => format!("is not checked for drift: {why}"),
                Some(Live::Unserved) if !is_defined_here() => {
                    "is not checked for drift: its API is not served".to_owned()
                }
                Some(_) if is_watched && spec.drift == DriftPolicy::Warn => {
                    drift.warnings.push(format!(
                        "drift: + {}: deleted",
                        manifest::label(id, release_namespace)
                    ));
                    continue;
                }
                Some(_) if is_watched => {
                    drift
                        .effects
                        .push(self.effect(EffectKind::Restore, object, None));
                    continue;
                }
                _ => continue,
            };
            drift.warnings.extend(
                is_watched.then(|| format!("{} {trouble}", manifest::label(id, release_namespace))),
            );
        }
        let controlled = std::mem::take(&mut drift.controlled);
        drift.warnings.extend(
            controlled
                .iter()
                .map(|(controller, objects)| left_to(controller, objects, release_namespace)),
        );
        drift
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
        let mut known = self
            .history
            .marker
            .iter()
            .flat_map(|marker| &marker.tolerated);
        let is_tolerated_whole =
            !all.is_empty() && known.any(|known| *known == fingerprint_of_all(compared.id, &all));
        let label = manifest::label(compared.id, &self.target.namespace);
        let (mut repairs, mut tolerated) = (Vec::new(), Vec::new());
        for mut field in all {
            match self.verdict(spec, inventory, compared, &field) {
                Verdict::Ignored | Verdict::LeftOpen | Verdict::Patched => {}
                Verdict::Controlled(name) => {
                    let paths = drift.controlled.entry(name).or_default().entry(compared.id.clone()).or_default();
                    paths.push(field.path.to_string());
                }
                Verdict::MayBeScaled => drift.warnings.push(format!("{label} has another replica count, which is left alone: listing autoscalers is forbidden")),
                Verdict::Repair if !is_tolerated_whole => {
                    // Straight after a deploy, a difference is drift only if a person wrote it. Any
                    // other is something that Helm's patch missed.
                    field.is_drift = self.journal.deploy().is_none() || managers::writer(compared.live, &field.live_path) == Writer::Person;
                    repairs.push(field);
                }
                Verdict::Repair | Verdict::Tolerated => tolerated.push(field),
            }
        }
        let line = |fields: &[FieldChange]| {
            format!(
                "~ {label}: {}",
                text::some_of(fields.iter().map(|field| &field.path), 8)
            )
        };
        if spec.drift == DriftPolicy::Warn {
            repairs.append(&mut tolerated);
            drift
                .warnings
                .extend((!repairs.is_empty()).then(|| format!("drift: {}", line(&repairs))));
            return Vec::new();
        }
        drift.warnings.extend((!tolerated.is_empty()).then(|| {
            format!("drift that apply leaves, since a hook wrote it or a repair did not undo it: {}; `drift_ignore` silences it", line(&tolerated))
        }));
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
