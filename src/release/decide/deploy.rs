//! The steps that make a new revision.

use super::Planner;
use super::hooks::delete_and_await;
use super::pruning::{Pruning, Staying};
use super::records::{self, WAS_UNINSTALLING};
use super::{crds, reason, warnings};
use crate::base::error::failure;
use crate::base::text;
use crate::helm::records::Status;
use crate::helm::release::{Attempt, Mode};
use crate::manifest::kinds::{NAMESPACE, lists};
use crate::manifest::merge::Operation;
use crate::manifest::{Document, Object};
use crate::plan::Effect;
use crate::plan::EffectKind;
use crate::release::fields::{CrdPolicy, ServerSide};
use crate::release::history::Problem;
use crate::release::inventory::{Inventory, ObjectSet, Revision};
use crate::release::plan::Adjustment;
use crate::release::plan::{Deploy, Plan, Retry, Rollback, Step, Write, WritePurpose};
use crate::release::post_render;
use crate::release::spec::Spec;
use crate::release::state::{Namespace, OutOfSync, Render};
use anyhow::{Context, Result};
use serde_json::json;
use std::collections::BTreeSet;
use std::sync::Arc;

impl Planner<'_> {
    pub(super) fn new_revision(&self, spec: &Spec, state: &OutOfSync) -> Result<Plan> {
        let (action, reason) = self.reason_for_deploy(state);
        if self.journal.deploy().is_some() {
            return Err(failure(
                format!("it is not in sync after the apply: {reason}"),
                "something else may be changing it; plan again",
            ));
        }
        let (inventory, manifest) = (&state.inventory, state.render.manifest());
        let mut warnings = crds::warnings(spec, &state.crds, true);
        warnings.extend(self.check_render(state)?);
        warnings.extend(self.check_refusal()?);
        self.rules
            .check_deploy(self.target, self.history, manifest)?;

        let mut steps = self.namespace(spec, state)?;
        steps.extend(self.prepare_records(spec, inventory)?);
        steps.extend(crds::write(self.crd_effects(spec, &state.crds)));
        let (mut deploy, before) = self.deploy(spec, state)?;
        deploy.effects = after(&steps, deploy.effects);
        if let Some(write) = self.crds_of_manifest(state) {
            deploy.effects.retain(|effect| {
                write
                    .effects()
                    .iter()
                    .all(|written| written.id != effect.id)
            });
            steps.extend([write, Step::LookAgain]);
        }
        steps.extend(before);
        steps.extend([Step::Deploy(Box::new(deploy)), Step::LookAgain]);
        if let Some(manifest) = manifest.filter(|_| spec.run_tests) {
            steps.push(Step::Test(self.hook_effects(
                inventory,
                &manifest.hooks,
                &["test"],
            )?));
        }

        let overwrites = self.outside_change(state);
        let reason = match &overwrites {
            Some(change) => format!("it undoes {change}; {reason}"),
            None => reason,
        };
        warnings.extend(reason::deprecation(self.history, &state.chart));
        warnings.extend(self.unpinned_take_over(spec, state));
        warnings.extend(warnings::grown_claims(state));
        Ok(Plan {
            warnings,
            overwrites,
            ..Plan::new(action, reason, steps)
        })
    }

    /// Fails for the history's refusal. A plan only warns, since the same Terraform apply may
    /// change Tiller before it reaches this release.
    fn check_refusal(&self) -> Result<Option<String>> {
        match &self.history.refusal {
            Some(Problem { cause, remedy }) if self.goal.is_forecast => Ok(Some(format!(
                "the apply fails unless it has put this right first: {cause}; {remedy}"
            ))),
            Some(Problem { cause, remedy }) => Err(failure(cause, remedy)),
            None => Ok(None),
        }
    }

    /// Refuses a deploy that is sure to fail, and returns a warning if the render is unsure.
    fn check_render(&self, state: &OutOfSync) -> Result<Option<String>> {
        let manifest = match &state.render {
            Render::Exact(manifest) => manifest,
            Render::LeftToGate => return Ok(None),
            Render::Unsure(_, why) => {
                return Ok(Some(format!(
                    "this plan is unsure of the objects, since {why}"
                )));
            }
            Render::MayFail(words) => {
                return Ok(Some(format!(
                    "this plan is unsure, and the objects cannot be shown, since the chart fails without something that it looks for in the cluster; this apply may yet bring it, or this Helm could not ask: {words}"
                )));
            }
            Render::Fails(words) => {
                let remedy = words
                    .remedy()
                    .unwrap_or("fix the template or the values; nothing was changed");
                return Err(failure(
                    format!("the chart does not render: {words}"),
                    remedy,
                ));
            }
        };
        let is_generated = |each: &&Document| {
            each.object.name().is_empty() && each.object.generate_name().is_some()
        };
        if let Some(each) = manifest.documents.iter().find(is_generated) {
            let (kind, template) = (
                each.object.kind(),
                each.source.as_deref().unwrap_or("the manifest"),
            );
            return Err(failure(
                format!(
                    "a {kind} in {template} has `generateName` and no name, so Helm could never upgrade or delete it"
                ),
                "give it a name, or make it a hook",
            ));
        }
        let Some(first) = state.unserved.first() else {
            return Ok(None);
        };
        let remedy = match first.successor {
            Some(successor) => format!("use a version of the chart that has {successor}"),
            None => "use a version of the chart without it, or turn it off in the values".into(),
        };
        Err(failure(
            format!(
                "the cluster would refuse the chart: {}",
                text::some_of(&state.unserved, 3)
            ),
            remedy,
        ))
    }

    pub(super) fn is_own_namespace(&self, object: &Object) -> bool {
        object.kind() == NAMESPACE && object.name() == self.target.namespace
    }

    fn namespace(&self, spec: &Spec, state: &OutOfSync) -> Result<Vec<Step>> {
        let (name, history) = (&self.target.namespace, self.history);
        let declared = state
            .render
            .documents()
            .iter()
            .map(|each| &each.object)
            .find(|object| self.is_own_namespace(object));
        let bare =
            json!({"apiVersion": "v1", "kind": NAMESPACE, "metadata": {"name": name}}).into();
        let create = Step::CreateNamespace {
            effect: Box::new(self.effect(EffectKind::Create, declared.unwrap_or(&bare), None)),
            marked: declared.is_some(),
        };
        let may_create = spec.create_namespace || declared.is_some();
        let holds_records = history.latest.is_some()
            && history
                .store
                .as_ref()
                .is_some_and(|store| store.namespace == *name);
        let trouble = match state.namespace {
            Namespace::Terminating if holds_records => {
                return Err(failure(
                    format!("the namespace {name} is being deleted, and the release with it"),
                    "plan again once its records are gone; the apply then waits, and installs it anew",
                ));
            }
            Namespace::Terminating if may_create => {
                return Ok(vec![Step::AwaitNamespaceGone, create]);
            }
            Namespace::Missing if may_create => return Ok(vec![create]),
            Namespace::Unowned if declared.is_some() => return Ok(vec![create]),
            Namespace::Present | Namespace::Unowned => return Ok(Vec::new()),
            Namespace::Missing => "does not exist",
            Namespace::Terminating => "is being deleted",
        };
        // Something else in the same Terraform apply may yet make the namespace, so only the apply refuses.
        match self.goal.is_forecast {
            true => Ok(Vec::new()),
            false => Err(failure(
                format!("the namespace {name} {trouble}"),
                "create it first, or leave `create_namespace` on",
            )),
        }
    }

    /// Returns the steps that bring the records into a state from which Helm can deploy.
    fn prepare_records(&self, spec: &Spec, inventory: &Inventory) -> Result<Vec<Step>> {
        let history = self.history;
        let stuck = history.latest.iter().filter(|_| history.is_stuck());
        let mut steps =
            Vec::from_iter(stuck.map(|latest| records::mark_failed(latest, "Abandoned")));
        steps.extend(self.restore_manifests(inventory, true));

        // The deploy waits for terminating objects, because Helm would adopt one just before it
        // vanishes.
        let was_uninstalling = |latest: &&Revision| {
            let record = &latest.stored.record;
            history.deployed().is_none()
                || record.status == Status::Uninstalling
                || record.description.starts_with(WAS_UNINSTALLING)
        };
        if let Some(latest) = inventory.latest().filter(was_uninstalling) {
            let objects = latest
                .documents
                .iter()
                .map(|each| each.object.clone())
                .collect();
            steps.push(Step::AwaitGone {
                objects,
                must_go: true,
            });
        }

        // This user cannot adjust the records, so only a rollback can undo a failed upgrade.
        if history.is_read_only && !history.is_deployed() && history.deployed().is_some() {
            steps.extend(self.rollback(spec, inventory)?);
            steps.push(Step::LookAgain);
        }

        // An uninstall after a failed upgrade leaves an older revision marked as deployed. It is
        // superseded now, or after a failure of this install it would be taken for the release to
        // upgrade or to roll back to.
        let is_ignored = !history.is_installed()
            && self
                .rules
                .base(Mode::Reinstall, inventory.latest())
                .is_none();
        let outdated = history.earlier_deployed.iter().filter(|_| is_ignored);
        steps.extend(outdated.map(|stored| records::set_status(stored, Status::Superseded, None)));
        Ok(steps)
    }

    /// Returns the deploy, and the steps that its manifest needs before it.
    fn deploy(&self, spec: &Spec, state: &OutOfSync) -> Result<(Deploy, Vec<Step>)> {
        let (inventory, history) = (&state.inventory, self.history);
        let mode = self.rules.deploy_mode(history);
        let current = inventory.deployed.as_ref().or(inventory.latest());
        let base = self.rules.base(mode, current);
        let manifest = state.render.manifest();
        // Server-side apply refuses a list with duplicates.
        let mut documents = state.render.documents().iter();
        let has_duplicates = documents.any(|each| lists::has_duplicate_apply_keys(&each.object));
        let mut deploy = Deploy {
            revision: history.next_revision(),
            attempt: Attempt {
                mode,
                skips_crd_hooks: mode != Mode::Upgrade
                    && (spec.crds == CrdPolicy::Skip || self.has_crd_of_hook(state)),
                client_side: is_client_side(
                    spec,
                    base,
                    has_duplicates || self.journal.has_retried(Retry::ClientSide),
                ),
            },
            chart: Arc::clone(&state.chart),
            inputs: state.inputs.clone(),
            effects: Vec::new(),
            unread: Vec::new(),
            kept: Vec::new(),
            old_secrets: inventory
                .deployed_documents()
                .iter()
                .map(|each| each.object.clone())
                .filter(|object| object.kind() == "Secret")
                .collect(),
            adjustment: None,
            tidy_since: None,
        };

        let listed = self.classify_objects(current.map_or(0, Revision::number), &inventory.entries);
        let (mut before, mut pruning) = (Vec::new(), Pruning::default());
        if let Some(manifest) = manifest {
            if history.is_installed() || base.is_some() {
                let staying = Staying {
                    objects: ObjectSet::of(&manifest.documents, &self.target.namespace),
                    crds: &state.crds.names,
                };
                pruning = self.prune(inventory, &listed, &staying, base.is_some())?;
            }
            let mut writes = self.writes_of_deploy(spec, state, manifest, &listed, deploy.attempt);
            let hooks = self.hook_effects(
                inventory,
                &manifest.hooks,
                self.rules.hook_events(deploy.attempt),
            )?;
            if deploy.attempt.skips_crd_hooks && spec.crds != CrdPolicy::Skip {
                before.extend(self.skipped_crd_hooks(state));
            }
            before.extend(self.without_additions_after_refusal(spec, state));
            before.extend(self.repair_of_merge_keys(&mut writes.effects, current));
            if !writes.inherited.is_empty() {
                let write = Write {
                    purpose: WritePurpose::Marks,
                    effects: writes.inherited,
                    marks: self.rules.marks(self.target),
                    server_side: false,
                };
                before.extend([Step::Write(write), Step::LookAgain]);
            }
            before.extend(delete_and_await(writes.in_the_way));
            before.extend(self.delete_hook_leftovers(inventory, &hooks));
            deploy.effects = [
                self.pruning_effects(inventory, &pruning),
                hooks,
                self.with_lost_claims(inventory, writes.effects),
            ]
            .concat();
            (deploy.unread, deploy.kept) = (writes.unread, writes.kept);
        }
        if let Some(base) = base {
            deploy.adjustment = self.adjustment(base, &listed, &pruning.unmarked_live())?;
        }

        // Helm does not always remove what it should, so anything that it is to remove is checked
        // afterwards.
        let removes = deploy.effects.iter().any(|effect| {
            effect.deletion().is_some()
                || effect
                    .fields()
                    .iter()
                    .any(|field| field.operation == Operation::Remove)
        });
        let has_repeats = || {
            inventory.revisions().any(|revision| {
                revision
                    .documents
                    .iter()
                    .any(|each| lists::has_duplicate_merge_keys(&each.object))
            })
        };
        if history.is_installed()
            && (removes || base.is_none() || deploy.adjustment.is_some() || has_repeats())
        {
            deploy.tidy_since = inventory.revisions().map(Revision::number).min();
        }
        Ok((deploy, before))
    }

    /// Returns the steps that roll back from the latest revision to the deployed one.
    pub(super) fn rollback(&self, spec: &Spec, inventory: &Inventory) -> Result<Vec<Step>> {
        let revisions = inventory.deployed.as_ref().zip(inventory.latest());
        let (to, failed) = revisions.context("there is no revision to roll back to")?;
        let listed = self.classify_objects(failed.number(), &inventory.entries);
        let staying = Staying {
            objects: ObjectSet::of(&to.documents, &self.target.namespace),
            crds: &[],
        };
        let pruning = self.prune(inventory, &listed, &staying, true)?;
        let hooks = self.hook_effects(inventory, &to.hooks, &["pre-rollback", "post-rollback"])?;
        let mut steps = self.delete_hook_leftovers(inventory, &hooks);
        let client_side = is_client_side(spec, Some(to), false);
        let writes = self.writes_toward(spec, &to.documents, &listed, inventory, client_side);
        let with_kept_fields =
            post_render::with_kept_fields(to.manifest.to_string(), &writes.kept)?;
        let kept = (!writes.kept.is_empty()).then(|| Adjustment {
            stored: Arc::clone(&to.stored),
            manifest: with_kept_fields,
            original: Arc::clone(&to.manifest),
        });
        let writes = self.with_lost_claims(inventory, writes.effects);
        steps.push(Step::Rollback(Rollback {
            to: to.number(),
            revision: self.history.next_revision(),
            client_side,
            kept,
            effects: [self.pruning_effects(inventory, &pruning), hooks, writes].concat(),
            adjustment: self.adjustment(failed, &listed, &pruning.unmarked_live())?,
        }));
        Ok(steps)
    }
}

/// Whether Helm 4 must patch on the client. A release that was last applied that way stays so,
/// because a server-side apply would never remove the fields of those patches.
fn is_client_side(spec: &Spec, base: Option<&Revision>, is_refused: bool) -> bool {
    match spec.server_side {
        ServerSide::Auto => is_refused || base.is_some_and(|base| !base.stored.record.server_side),
        chosen => chosen == ServerSide::False,
    }
}

/// `effects`, as they are once the `earlier` steps have been taken: an object that a rollback has
/// deleted is created again.
fn after(earlier: &[Step], mut effects: Vec<Effect>) -> Vec<Effect> {
    let deletions = earlier
        .iter()
        .flat_map(Step::effects)
        .filter(|effect| effect.deletion().is_some());
    let deleted = BTreeSet::from_iter(deletions.map(|effect| &effect.id));
    effects.retain(|effect| !(deleted.contains(&effect.id) && effect.deletion().is_some()));
    for effect in effects.iter_mut().filter(|effect| {
        deleted.contains(&effect.id) && matches!(effect.kind, EffectKind::Update(..))
    }) {
        (effect.kind, effect.live) = (EffectKind::Create, None);
    }
    effects
}
