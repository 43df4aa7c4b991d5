//! Plans the destroy of a release, or its removal from a stack. The records are deleted last, so
//! that a retry knows what is left to delete.

use super::objects::{ListedObject, ListedObjects};
use super::pruning::{Pruning, Staying};
use super::writes::is_empty_aggregate;
use super::{Planner, protection, records};
use crate::base::error::failure;
use crate::helm::records::Status;
use crate::kube::live::Live;
use crate::manifest::{Object, hook, kinds};
use crate::ownership::Ownership;
use crate::plan::{Effect, EffectKind};
use crate::protocol::Action;
use crate::release::history::History;
use crate::release::inventory::{Inventory, Revision};
use crate::release::plan::{Plan, Retry, Step, Uninstall};
use crate::release::spec::Target;
use crate::release::state::State;
use anyhow::{Result, bail};
use std::collections::BTreeSet;
use std::time::Duration;

/// The controller of aggregated ClusterRoles gets this long to finish the writes that it had begun.
const AGGREGATION_DELAY: Duration = Duration::from_secs(2);

pub const OTHER_DECLARER: &str = "its other declarer to show that it still exists";

/// Whether a removal will uninstall the release, unless something refuses that.
pub fn will_uninstall(target: &Target, history: &History, ownership: &Ownership) -> bool {
    history.elsewhere.is_none() && ownership.stays.is_none() && !target.keep_on_destroy
}

impl Planner<'_> {
    pub(super) fn removal(&self, state: &State) -> Result<Plan> {
        let inventory = match state {
            State::Elsewhere(elsewhere) => return Ok(self.left_alone(&elsewhere.cause, None)),
            State::Recorded(inventory) => inventory,
            _ => bail!("the release's objects were not read"),
        };
        if let Some(plan) = self
            .without_uninstall()?
            .filter(|_| !self.journal.has_begun())
        {
            return Ok(plan);
        }
        let is_busy = !self.journal.has_begun() && self.history.is_busy(self.target, self.now);
        let mut steps = Vec::from_iter(is_busy.then(|| Step::Await(self.history.pending())));
        steps.extend(self.uninstall(inventory, self.target.keep_history)?);
        steps.push(Step::Withdraw(None));
        Ok(Plan::new(
            Action::Uninstall,
            "the release is no longer wanted",
            steps,
        ))
    }

    /// Returns the plan for a release that is already gone or is to stay, and `None` for one that
    /// must be uninstalled.
    fn without_uninstall(&self) -> Result<Option<Plan>> {
        let (target, history, requester) = (self.target, self.history, self.goal.requester);
        let nothing = |reason: &str, step: Option<Step>| {
            Ok(Some(Plan::new(Action::None, reason, Vec::from_iter(step))))
        };
        // An earlier destroy deleted the objects and kept these records.
        let is_history = !history.is_installed()
            && history.marker.is_none()
            && (target.keep_history || !requester.is_anonymous());
        let is_anothers = history
            .record()
            .is_some_and(|record| record.namespace != target.namespace);
        if history.latest.is_none() || is_history || is_anothers {
            let marker = history
                .marker_location
                .stored
                .as_ref()
                .map(|stored| &stored.marker);
            let is_ours = marker.is_some_and(|marker| {
                marker.namespace == target.namespace
                    && (requester.is_anonymous() || marker.owner == requester.owner_word())
            });
            return nothing(
                "there is no such release",
                is_ours.then_some(Step::Withdraw(None)),
            );
        }
        if self.ownership.awaits_confirmation && !target.keep_on_destroy {
            let reason = format!("it is not uninstalled; apply waits for {OTHER_DECLARER}");
            let steps = vec![Step::Await(OTHER_DECLARER.into())];
            return Ok(Some(Plan::new(Action::Unknown, reason, steps)));
        }
        if let Some(why) = &self.ownership.stays {
            return Ok(Some(self.left_alone(
                why,
                self.withdrawal().filter(|_| self.ownership.is_known),
            )));
        }
        if target.keep_on_destroy {
            let step = self.withdrawal().filter(|_| self.is_protected());
            return nothing(
                "left installed, as `keep_on_destroy` asks",
                step.or(Some(Step::Withdraw(None))),
            );
        }
        if target.paused && history.is_installed() {
            return Err(failure(
                "it is paused, and so is not uninstalled",
                "set `paused` to false first",
            ));
        }
        if self.is_protected() && history.is_installed() {
            return Err(protection::refusal("so is not uninstalled"));
        }
        Ok(None)
    }

    fn left_alone(&self, why: &str, step: Option<Step>) -> Plan {
        Plan {
            warnings: vec![format!("{} is left alone: {why}", self.target)],
            ..Plan::new(
                Action::None,
                format!("left alone: {why}"),
                Vec::from_iter(step),
            )
        }
    }

    fn withdrawal(&self) -> Option<Step> {
        let marker = self
            .history
            .marker
            .as_ref()?
            .with_declarers(self.ownership.after_removal.clone());
        Some(Step::Withdraw(Some(Box::new(marker))))
    }

    pub(super) fn uninstall(&self, inventory: &Inventory, keep_history: bool) -> Result<Vec<Step>> {
        let Some(latest) = inventory.latest() else {
            return Ok(Vec::new());
        };
        let listed = self.classify_objects(latest.number(), &inventory.entries);
        let mut pruning = self.prune(inventory, &listed, &Staying::default(), true)?;
        let is_under_way = self.history.is_installed() || self.history.marker.is_some();
        pruning.deletes.retain(|_| is_under_way);
        // The release's own Namespace is deleted last, because the records are in it.
        let own_namespace =
            |each: &mut ListedObject| self.is_own_namespace(&each.document().object);
        let last = Pruning {
            deletes: pruning.deletes.extract_if(.., own_namespace).collect(),
            keeps: Vec::new(),
        };

        let mut steps = self.restore_manifests(inventory, true);
        let without_helm = self.journal.retries().find_map(|retry| match retry {
            Retry::WithoutHelm { has_run_hooks } => Some(has_run_hooks),
            _ => None,
        });
        let was_done_by_hand = self.journal.has_done(|step| matches!(step, Step::EditRecord(edit) if edit.edit.status == Some(Status::Uninstalled)));
        match without_helm {
            Some(has_run_hooks) if !was_done_by_hand => {
                steps.extend(self.without_helm(inventory, latest, &pruning, has_run_hooks)?)
            }
            _ if !self.history.is_installed() => {
                steps.extend(self.finish_uninstall(inventory, &pruning))
            }
            _ if self
                .journal
                .has_done(|step| matches!(step, Step::Uninstall(_))) =>
            {
                bail!("Helm reported success, and yet it is still installed")
            }
            _ => steps.extend(self.by_helm(inventory, latest, &listed, &pruning, &last)?),
        }

        let namespace = self.pruning_effects(inventory, &last);
        let awaited = self.await_gone(namespace.iter().map(|effect| &effect.object));
        steps.extend((!namespace.is_empty()).then_some(Step::Delete(namespace)));
        steps.extend((!keep_history).then_some(Step::DeleteRecords));
        steps.extend(awaited);
        Ok(steps)
    }

    fn by_helm(
        &self,
        inventory: &Inventory,
        latest: &Revision,
        listed: &ListedObjects,
        pruning: &Pruning,
        last: &Pruning,
    ) -> Result<Vec<Step>> {
        let [before, after] = self.delete_hooks(inventory, latest)?;
        let mut effects = self.pruning_effects(inventory, pruning);
        effects.extend(self.kept_after_uninstall(inventory));
        let spared = [
            pruning.unmarked_in_manifest(),
            Vec::from_iter(&last.deletes),
        ]
        .concat();
        let adjustment = self.adjustment(latest, listed, &spared)?;
        let since = inventory
            .revisions()
            .map(Revision::number)
            .min()
            .unwrap_or_default();
        let mut steps =
            self.delete_hook_leftovers(inventory, &[before.as_slice(), &after].concat());

        // Helm deletes all objects at once, so it could delete an operator before that has removed
        // its finalizers. Objects with such finalizers are deleted first, and tillerman must then
        // run the hooks too, to keep their order.
        let deletes_workload = pruning
            .deletes
            .iter()
            .any(|each| each.live().is_some_and(kinds::is_workload));
        let is_finalized = |effect: &mut Effect| {
            deletes_workload
                && effect.deletion().is_some()
                && effect.live.as_ref().is_some_and(needs_its_controller)
        };
        let first = Vec::from_iter(effects.extract_if(.., is_finalized));
        if first.is_empty() {
            let effects = [effects, before, after].concat();
            steps.push(Step::Uninstall(Uninstall {
                since,
                runs_hooks: true,
                effects,
                adjustment,
            }));
        } else {
            let objects = first.iter().map(|effect| effect.object.clone()).collect();
            steps.extend([
                Step::RunHooks(before),
                Step::Delete(first),
                Step::AwaitGone {
                    objects,
                    must_go: self.target.wait,
                },
                Step::Uninstall(Uninstall {
                    since,
                    runs_hooks: false,
                    effects,
                    adjustment,
                }),
                Step::RunHooks(after),
            ]);
        }
        steps.push(Step::LookAgain);
        Ok(steps)
    }

    /// Returns the pre-delete and the post-delete hooks, each in the order of their weights.
    fn delete_hooks(&self, inventory: &Inventory, latest: &Revision) -> Result<[Vec<Effect>; 2]> {
        let mut hooks = latest.hooks.to_vec();
        hooks.sort_by_key(|each| (hook::weight(&each.object), each.object.name().to_owned()));
        Ok([
            self.hook_effects(inventory, &hooks, &["pre-delete"])?,
            self.hook_effects(inventory, &hooks, &["post-delete"])?,
        ])
    }

    /// Lists what the release has made and an uninstall leaves: CRDs from `crds/`, and the objects
    /// of hooks.
    fn kept_after_uninstall(&self, inventory: &Inventory) -> Vec<Effect> {
        let keep = |why: &str, object: &Object, live| {
            self.effect(EffectKind::Keep(why.to_owned()), object, Some(live))
        };
        let mut effects = Vec::from_iter(inventory.related.crds.iter().map(|crd| {
            keep(
                "it is from the chart's crds/, which Helm never deletes",
                crd,
                crd,
            )
        }));
        let runs_now = |hook: &Object| {
            !self.target.no_hooks
                && ["pre-delete", "post-delete"]
                    .iter()
                    .any(|event| hook::runs_on(hook, event))
        };
        let hooks = inventory
            .revisions()
            .flat_map(|revision| revision.hooks.iter())
            .map(|each| &each.object);
        for hook in hooks.filter(|hook| !runs_now(hook)) {
            let left = inventory
                .live
                .found(hook)
                .filter(|live| hook::is_hook(live));
            effects.extend(
                left.map(|live| keep("a hook made it, and Helm does not delete those", hook, live)),
            );
        }
        let mut known = BTreeSet::new();
        effects.retain(|effect| known.insert(effect.id.clone()));
        effects
    }

    /// Does an uninstall's work through the API server.
    fn without_helm(
        &self,
        inventory: &Inventory,
        latest: &Revision,
        pruning: &Pruning,
        has_run_hooks: bool,
    ) -> Result<Vec<Step>> {
        if self.history.store.is_none()
            || pruning
                .deletes
                .iter()
                .any(|each| matches!(each.entry.live, Live::Unreadable(_)))
        {
            bail!("Helm cannot uninstall it, and this user cannot read all that is to be deleted");
        }
        let [before, after] = self.delete_hooks(inventory, latest)?;
        let before = if has_run_hooks { Vec::new() } else { before };
        let mut steps =
            self.delete_hook_leftovers(inventory, &[before.as_slice(), &after].concat());
        steps.extend([
            Step::RunHooks(before),
            records::set_status(&latest.stored, Status::Uninstalling, None),
            Step::Delete(self.still_there(inventory, pruning)),
            Step::RunHooks(after),
            records::set_status(
                &latest.stored,
                Status::Uninstalled,
                Some("Deletion complete".into()),
            ),
            Step::LookAgain,
        ]);
        Ok(steps)
    }

    /// Deletes the objects that Helm's uninstall left. Some Helm versions report success although
    /// the API server refused their deletes.
    fn finish_uninstall(&self, inventory: &Inventory, pruning: &Pruning) -> Vec<Step> {
        let mut left = self.still_there(inventory, pruning);
        let listed = || inventory.entries.iter();
        let returned = listed().filter_map(|entry| {
            let live = entry.live.found();
            live.filter(|live| is_empty_aggregate(&entry.document.object, live))
        });
        left.extend(returned.map(|live| self.deletion_of_aggregate(live)));
        let has_aggregate = listed().any(|entry| kinds::is_aggregate(&entry.document.object));
        let has_paused = self.journal.has_done(|step| matches!(step, Step::Pause(_)));

        let looks_again = has_aggregate && (!has_paused || !left.is_empty());
        let mut steps = Vec::from_iter((!left.is_empty()).then_some(Step::Delete(left)));
        let others = listed()
            .map(|entry| &entry.document.object)
            .filter(|object| !self.is_own_namespace(object));
        steps.extend(self.await_gone(others));
        if looks_again {
            steps.extend([Step::Pause(AGGREGATION_DELAY), Step::LookAgain]);
        }
        steps
    }

    fn still_there(&self, inventory: &Inventory, pruning: &Pruning) -> Vec<Effect> {
        let deletes = pruning
            .deletes
            .iter()
            .filter(|each| each.live().is_some_and(|live| !live.is_terminating()));
        self.pruning_effects(
            inventory,
            &Pruning {
                deletes: deletes.cloned().collect(),
                keeps: Vec::new(),
            },
        )
    }

    fn await_gone<'o>(&self, objects: impl Iterator<Item = &'o Object>) -> Option<Step> {
        let objects = Vec::from_iter(objects.cloned());
        (self.target.wait && !objects.is_empty()).then_some(Step::AwaitGone {
            objects,
            must_go: true,
        })
    }
}

/// Whether the object has a finalizer that is not one of Kubernetes' own.
fn needs_its_controller(live: &Object) -> bool {
    let is_kubernetes = |domain: &str| {
        domain == "kubernetes.io"
            || domain.ends_with(".kubernetes.io")
            || domain.ends_with("apiextensions.k8s.io")
    };
    let mut finalizers = live
        .finalizers()
        .filter(|name| !matches!(*name, "orphan" | "foregroundDeletion"));
    !kinds::is_workload(live)
        && finalizers.any(|name| !is_kubernetes(name.split('/').next().unwrap_or_default()))
}
