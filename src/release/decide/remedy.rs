//! Decides what follows a failed step: a retry, an undo, or the end of the run.

use super::writes::additions;
use super::{Planner, records};
use crate::helm::failure::{self, Cause};
use crate::helm::records::Status;
use crate::helm::release::Mode;
use crate::manifest::{merge, ownership};
use crate::plan::{Effect, EffectKind};
use crate::release::fields::ServerSide;
use crate::release::inventory::{Inventory, ManifestEntry, Revision};
use crate::release::journal::FailedStep;
use crate::release::plan::{Deploy, Retry, Step, WritePurpose};
use crate::release::spec::Spec;
use anyhow::{Context, Result};
use std::time::Duration;

/// A conflict is retried this often. It occurs when someone edits an object between the observation
/// and the write.
const MOST_CONFLICTS: usize = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

impl Planner<'_> {
    pub(super) fn remedy(&self, inventory: &Inventory) -> Result<Vec<Step>> {
        let failed = self
            .journal
            .open_failures()
            .next()
            .context("no step has failed")?;
        match (&failed.step, self.goal.spec) {
            (Step::Deploy(deploy), Some(spec)) => {
                self.after_deploy(spec, inventory, deploy, failed.cause)
            }
            _ if failed.cause == Some(Cause::Conflict)
                && self.journal.retries().count() < MOST_CONFLICTS =>
            {
                Ok(vec![Step::Retry(Retry::Again)])
            }
            (_, None) => Ok(self.after_removal_step(failed)),
            _ => Ok(vec![Step::Fail(None)]),
        }
    }

    fn after_removal_step(&self, failed: &FailedStep) -> Vec<Step> {
        let retry = match (&failed.step, failed.cause) {
            (Step::Uninstall(_), Some(Cause::NothingToDelete)) => Retry::Again,
            // Helm does not say which delete was refused or why, so tillerman repeats the deletes
            // itself to find out.
            (Step::Uninstall(_), Some(Cause::DeleteRefused)) => Retry::WithoutHelm {
                has_run_hooks: true,
            },
            (Step::Uninstall(_), Some(Cause::HelmUnusable)) => Retry::WithoutHelm {
                has_run_hooks: !self.history.is_installed(),
            },
            (step, _) => {
                // Helm may have marked the release as uninstalled although objects remain. The
                // status is set back, or the next run would believe it.
                let was_deleting = matches!(step, Step::Uninstall(_) | Step::Delete(_));
                let is_first = self.journal.open_failures().count() == 1;
                let latest = self
                    .history
                    .latest
                    .iter()
                    .filter(|_| was_deleting && is_first && !self.history.is_installed());
                let reopened =
                    latest.map(|latest| records::set_status(latest, Status::Uninstalling, None));
                return reopened.chain([Step::Fail(None)]).collect();
            }
        };
        vec![if self.journal.has_retried(retry) {
            Step::Fail(None)
        } else {
            Step::Retry(retry)
        }]
    }

    /// Decides what follows a failed deploy. `cause` is `None` if the failure was not Helm's own.
    fn after_deploy(
        &self,
        spec: &Spec,
        inventory: &Inventory,
        deploy: &Deploy,
        cause: Option<Cause>,
    ) -> Result<Vec<Step>> {
        let history = self.history;
        let mut later_failures = self.journal.open_failures().skip(1);
        if let Some(second) = later_failures.find(|failed| !matches!(failed.step, Step::Write(_))) {
            return Ok(vec![Step::Fail(spec.atomic.then(|| {
                format!("atomic: undoing it failed too: {}", second.message)
            }))]);
        }
        if self
            .journal
            .done_since_failure()
            .any(|step| matches!(step, Step::Rollback(_) | Step::Uninstall(_)))
        {
            return self.undo(spec, inventory, deploy);
        }
        let made = inventory.revision(deploy.revision).filter(|made| {
            made.number() == history.revision() && cause != Some(Cause::AnotherOperation)
        });
        if let Some(made) =
            made.filter(|made| made.stored.record.status.is_pending() && history.store.is_some())
            && let Some(why) = self.rules.abandoned_because(history, cause)
        {
            return Ok(vec![records::mark_failed(&made.stored, why)]);
        }
        if let Some(steps) = self.another_way(spec, inventory, deploy, made, cause) {
            return Ok(steps);
        }
        match spec.atomic && made.is_some() && history.status() == Some(Status::Failed) {
            true => self.undo(spec, inventory, deploy),
            false => Ok(vec![Step::Fail(
                self.note_on_failure(spec, inventory, made, cause),
            )]),
        }
    }

    fn another_way(
        &self,
        spec: &Spec,
        inventory: &Inventory,
        deploy: &Deploy,
        made: Option<&Revision>,
        cause: Option<Cause>,
    ) -> Option<Vec<Step>> {
        let retry = |how| (!self.journal.has_retried(how)).then(|| vec![Step::Retry(how)]);
        let runs_crd_hooks = deploy
            .effects
            .iter()
            .any(|effect| matches!(effect.kind, EffectKind::Hook("crd-install")));
        match cause? {
            // A retry is safe, since the install stopped at that hook before it stored or made
            // anything else.
            Cause::CrdExists if runs_crd_hooks => retry(Retry::WithoutCrdHooks),
            Cause::BadPatch
                if spec.server_side == ServerSide::Auto && !deploy.attempt.client_side =>
            {
                retry(Retry::ClientSide)
            }
            Cause::BadPatch => Some(vec![
                self.write_in_helms_place(spec, inventory, made?)?,
                Step::Retry(Retry::Again),
            ]),
            Cause::HookInTheWay
                if !deploy
                    .effects
                    .iter()
                    .any(|effect| matches!(effect.kind, EffectKind::Hook(_))) =>
            {
                // The hooks were not known before Helm ran, but the failed revision's record has
                // them.
                let hooks = self
                    .hook_effects(
                        inventory,
                        &made?.hooks,
                        self.rules.hook_events(deploy.attempt),
                    )
                    .ok()?;
                retry(Retry::Again)
                    .filter(|_| !self.delete_hook_leftovers(inventory, &hooks).is_empty())
            }
            Cause::Transient => Some(vec![
                Step::Pause(self.pause_within_timeout()?),
                Step::Retry(Retry::Again),
            ]),
            _ => None,
        }
    }

    /// Returns the next pause, which is twice as long as the last, or `None` if it would pass the
    /// timeout.
    fn pause_within_timeout(&self) -> Option<Duration> {
        let (_, begun) = self.journal.start.as_ref()?;
        let pauses = self
            .journal
            .steps_done()
            .filter(|step| matches!(step, Step::Pause(_)))
            .count();
        let pause = Duration::from_secs(2 << pauses.min(8)).min(LONGEST_PAUSE);
        let elapsed = self.now.duration_since(*begun).unsigned_abs();
        (elapsed + pause < self.target.timeout).then_some(pause)
    }

    /// Writes the objects that Helm could not patch. The API server can refuse Helm's patch of a
    /// valid manifest if a merge key is duplicated, or if a live field excludes a new one. The
    /// first try writes the three-way merge, and the second also removes what people have added.
    fn write_in_helms_place(
        &self,
        spec: &Spec,
        inventory: &Inventory,
        made: &Revision,
    ) -> Option<Step> {
        let has_tried = |purpose| self.journal.has_tried(|step| step.writes(purpose));
        let listed = self.classify_objects(made.number(), &inventory.entries);
        let mut effects = self
            .writes_toward(spec, &made.documents, &listed, inventory, true)
            .effects;
        // An object with duplicate merge keys is written even if no field differs, since Helm
        // cannot patch it until its lists match exactly.
        for each in listed.own.iter().filter(|each| {
            each.entries.iter().any(|entry| {
                crate::manifest::kinds::lists::has_duplicate_merge_keys(&entry.document.object)
            })
        }) {
            let wanted = each
                .entries
                .iter()
                .find(|entry| entry.revision() == made.number());
            if let Some(wanted) =
                wanted.filter(|_| !effects.iter().any(|effect| effect.id == each.id))
            {
                effects.push(self.effect(
                    EffectKind::Update(crate::plan::Update::Declared, Vec::new()),
                    &wanted.document.object,
                    each.live(),
                ));
            }
        }
        if !has_tried(WritePurpose::InHelmsPlace) && !effects.is_empty() {
            return Some(self.write(
                WritePurpose::InHelmsPlace,
                self.with_lost_claims(inventory, effects),
                made,
            ));
        }
        let step = self
            .write_without_additions(spec, inventory, made)
            .filter(|_| !has_tried(WritePurpose::WithoutAdditions))?;
        let mut left_out = 0;
        self.allowed_part(step.effects().to_vec(), &mut left_out);
        (left_out == 0).then_some(step)
    }

    /// Returns a write that brings the objects named in the `refused` revision's error to its
    /// manifest, and removes what people have added to them.
    fn write_without_additions(
        &self,
        spec: &Spec,
        inventory: &Inventory,
        refused: &Revision,
    ) -> Option<Step> {
        let listed = self.classify_objects(refused.number(), &inventory.entries);
        let mut effects = Vec::new();
        let writes = self.writes_toward(spec, &refused.documents, &listed, inventory, true);
        for behind in writes.effects {
            let is_named = refused.stored.record.description.contains(&behind.id.name);
            let added = behind
                .live
                .as_ref()
                .map(|live| additions(&behind.object, live))
                .filter(|added| is_named && !added.is_empty());
            if let Some(added) = added {
                let mut fields = behind.fields().to_vec();
                merge::extend(&mut fields, added);
                effects.extend(Effect::updates(
                    &fields,
                    &behind.object,
                    behind.live.as_ref(),
                    &self.target.namespace,
                ));
            }
        }
        (!effects.is_empty()).then(|| self.write(WritePurpose::WithoutAdditions, effects, refused))
    }

    /// After a refused patch, adds the removal of people's additions to the next plan. The apply
    /// that failed could not remove them, since its plan had not named that.
    pub(super) fn without_additions_after_refusal(
        &self,
        spec: &Spec,
        state: &crate::release::state::OutOfSync,
    ) -> Option<Step> {
        let refused = state.inventory.latest().filter(|latest| {
            let record = &latest.stored.record;
            record.status == Status::Failed
                && record.values == spec.expected_values
                && record.chart.version == state.chart.version
                && failure::cause_of(&record.description) == Cause::BadPatch
        });
        self.write_without_additions(
            spec,
            &state.inventory,
            refused.filter(|_| self.journal.retries().next().is_none())?,
        )
    }

    fn note_on_failure(
        &self,
        spec: &Spec,
        inventory: &Inventory,
        made: Option<&Revision>,
        cause: Option<Cause>,
    ) -> Option<String> {
        if let Some(write) = self
            .journal
            .open_failures()
            .find(|failed| matches!(failed.step, Step::Write(_)))
        {
            return Some(format!(
                "writing it without Helm failed too: {}",
                write.message
            ));
        }
        let is_untried = cause == Some(Cause::BadPatch)
            && !self
                .journal
                .has_tried(|step| step.writes(WritePurpose::WithoutAdditions));
        self.write_without_additions(spec, inventory, made.filter(|_| is_untried)?)?;
        Some("fields that someone has added to that object may be the cause; the next plan offers to remove them".to_owned())
    }

    fn undo(&self, spec: &Spec, inventory: &Inventory, deploy: &Deploy) -> Result<Vec<Step>> {
        let fail = |note: &str| Step::Fail(Some(format!("atomic: {note}")));
        let rolled_back = self
            .journal
            .done_since_failure()
            .find_map(|step| match step {
                Step::Rollback(rollback) => Some(rollback.to),
                _ => None,
            });
        match (&inventory.deployed, rolled_back) {
            (Some(deployed), Some(to)) => {
                return Ok(vec![
                    Step::AwaitReady(deployed.documents.clone()),
                    fail(&format!("rolled back to revision {to}")),
                ]);
            }
            (Some(_), None) => return self.rollback(spec, inventory),
            (None, _) => {}
        }
        // Only a first install may be uninstalled, since only then did this apply create everything
        // that the revision lists.
        let (found, _) = self.journal.start.as_ref().context("nothing was begun")?;
        let is_fresh = !found.is_installed()
            && deploy.attempt.mode != Mode::Upgrade
            && !spec.options.take_ownership;
        if !is_fresh
            || inventory
                .entries
                .iter()
                .any(|entry| self.was_adopted(inventory, entry))
        {
            return Ok(vec![fail(
                "not uninstalled, since some of its objects may have been there before",
            )]);
        }
        let mut steps = self.uninstall(inventory, found.latest.is_some())?;
        steps.push(fail("the failed install was uninstalled"));
        Ok(steps)
    }

    /// Whether the install adopted the object from an earlier release of this name, as happens when
    /// only that release's records were lost.
    fn was_adopted(&self, inventory: &Inventory, entry: &ManifestEntry) -> bool {
        let first = inventory
            .others
            .first()
            .and_then(|first| first.stored.object.created());
        entry.live.found().is_some_and(|live| {
            self.is_marked_as_ours(live) == Some(true)
                && !ownership::is_kept(&entry.document.object)
                && live.created() < first
        })
    }
}
