//! The work that needs no new revision: repairs, leftovers, CRDs and tests.

use super::Planner;
use super::pruning::Staying;
use super::{crds, reason, records};
use crate::base::text;
use crate::plan::{Effect, EffectKind, Update};
use crate::protocol::Action;
use crate::release::inventory::{Inventory, ObjectSet, Revision};
use crate::release::plan::{Plan, Step, Write, WritePurpose};
use crate::release::spec::Spec;
use crate::release::state::InSync;
use anyhow::{Context, Result};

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
        let reason = format!("revision {revision} is in sync");
        let mut plan = Plan::new(Action::None, reason, Vec::new());
        let mut add = |action, reason: &str, steps: Vec<Step>| {
            if plan.steps.is_empty() && !steps.is_empty() {
                (plan.action, plan.reason) = (action, reason.to_owned());
            }
            plan.steps.extend(steps);
        };
        let mut left_out = 0;

        let reason = reason::removed_apis(deployed)
            .unwrap_or_else(|| "an earlier apply was interrupted".into());
        let steps = self.restore_manifests(inventory, false);
        add(Action::Recover, &reason, steps);

        let steps = Vec::from_iter(self.store_description(spec, deployed));
        add(Action::Recover, "the description is not stored yet", steps);

        let leftovers = self.allowed_part(self.leftover_objects(state, deployed)?, &mut left_out);
        if !leftovers.is_empty() {
            let reason = "earlier revisions left objects behind";
            let deletions = self.with_lost_claims(inventory, leftovers);
            add(Action::Recover, reason, vec![Step::Delete(deletions)]);
        }

        let upgrades_crds = crds::are_behind(spec, self.history, &state.crds)
            && !self
                .journal
                .has_done(|step| step.writes(WritePurpose::Crds));
        if upgrades_crds {
            let reason = "the cluster's CRDs differ from the chart's";
            let effects = self.allowed_part(self.crd_effects(spec, &state.crds), &mut left_out);
            add(Action::Repair, reason, Vec::from_iter(crds::write(effects)));
        }

        let drift = self.drift(spec, inventory, deployed);
        let inherited = self.allowed_part(drift.inherited, &mut left_out);
        if !inherited.is_empty() {
            let reason = "a move that was given up had taken objects along";
            let marks = self.write(WritePurpose::Marks, inherited, deployed);
            add(Action::Recover, reason, vec![marks, Step::LookAgain]);
        }

        let repairs = self.allowed_part(drift.effects, &mut left_out);
        if !repairs.is_empty() {
            let (action, reason) = reason_for_repair(&repairs);
            let effects = self.with_lost_claims(inventory, repairs);
            let repair = self.write(WritePurpose::Repair, effects, deployed);
            add(action, &reason, vec![repair, Step::LookAgain]);
        }

        if self.target.wait && self.has_repaired_since_last_wait() {
            let reason = "the repaired objects must become ready";
            let wait = Step::AwaitReady(deployed.documents.clone());
            add(Action::Repair, reason, vec![wait]);
        }

        let reason = format!("the tests of revision {revision} have not passed");
        let steps = self.pending_tests(spec, inventory, deployed)?;
        add(Action::Recover, &reason, steps);

        plan.warnings = crds::warnings(spec, &state.crds, upgrades_crds);
        plan.warnings.extend(drift.warnings);
        if left_out > 0 {
            note_postponed(&mut plan, left_out);
        }
        Ok(plan)
    }

    /// After this run's deploy, stores a description that was too sensitive for Helm's arguments.
    fn store_description(&self, spec: &Spec, deployed: &Revision) -> Option<Step> {
        let wanted = spec.sensitive_description.as_ref()?;
        let is_due =
            self.journal.deploy().is_some() && *wanted != deployed.stored.record.description;
        is_due.then(|| records::describe(&deployed.stored, wanted))
    }

    fn has_repaired_since_last_wait(&self) -> bool {
        let is_repair_or_wait =
            |step: &&Step| step.writes(WritePurpose::Repair) || matches!(step, Step::AwaitReady(_));
        let last = self.journal.steps_done().rfind(is_repair_or_wait);
        matches!(last, Some(Step::Write(_)))
    }

    fn pending_tests(
        &self,
        spec: &Spec,
        inventory: &Inventory,
        deployed: &Revision,
    ) -> Result<Vec<Step>> {
        let marker = self.history.marker.as_ref();
        if !spec.run_tests || !marker.is_some_and(|marker| marker.untested) {
            return Ok(Vec::new());
        }
        let tests = self.hook_effects(inventory, &deployed.hooks, &["test"])?;
        let mut steps = self.delete_hook_leftovers(inventory, &tests);
        steps.push(Step::Test(tests));
        Ok(steps)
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
}

fn reason_for_repair(repairs: &[Effect]) -> (Action, String) {
    let is_leftover =
        |effect: &Effect| matches!(effect.kind, EffectKind::Update(Update::Declared, _));
    match repairs.iter().filter(|effect| !is_leftover(effect)).count() {
        0 => (
            Action::Recover,
            "earlier revisions left fields behind".to_owned(),
        ),
        edited => {
            let objects = text::count(edited, "object");
            (
                Action::Repair,
                format!("{objects} changed or deleted outside Helm"),
            )
        }
    }
}

/// Says that the work on `count` objects waits, because the approved plan did not name it.
fn note_postponed(plan: &mut Plan, count: usize) {
    let objects = text::count(count, "object");
    plan.postpones = true;
    plan.warnings.push(format!(
        "left for the next plan, since this one did not name it: {objects}"
    ));
    if plan.steps.is_empty() {
        plan.reason = format!("left for the next plan: {objects} changed since this one");
    }
}
