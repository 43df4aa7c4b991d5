//! The hooks that will run, and what becomes of the objects of their earlier runs.

use super::Planner;
use super::pruning::revision_at_creation;
use crate::base::error::failure;
use crate::helm::records::{HookPhase, Status};
use crate::manifest::kinds::{self, CLAIM, CRD, NAMESPACE};
use crate::manifest::{self, Document, Object, hook, ownership};
use crate::plan::{Deletion, Effect, EffectKind};
use crate::release::inventory::{Inventory, Revision};
use crate::release::plan::Step;
use crate::release::spec::Spec;
use anyhow::Result;
use std::collections::BTreeSet;

impl Planner<'_> {
    /// Returns the effects of the hooks for `events`. A hook's run replaces the object of its last
    /// run. If that loses data, or the object is not a hook's, the deletion is a separate effect.
    pub(super) fn hook_effects(
        &self,
        inventory: &Inventory,
        hooks: &[Document],
        events: &[&'static str],
    ) -> Result<Vec<Effect>> {
        let (mut effects, mut replaced) = (Vec::new(), BTreeSet::new());
        for event in events
            .iter()
            .filter(|event| **event == "test" || !self.target.no_hooks)
        {
            for Document { object, .. } in hooks
                .iter()
                .filter(|each| hook::runs_on(&each.object, event))
            {
                let live = inventory.live.found(object);
                let effect = self.effect(EffectKind::Hook(event), object, live);
                let may_be_deleted = |live: &&Object| {
                    self.rules.replaces_hook(object)
                        || self.rules.overwrites_with_hook(object)
                            && !self.is_leftover(inventory, object, live)
                };
                if let Some(live) =
                    live.filter(|live| may_be_deleted(live) && replaced.insert(effect.id.clone()))
                {
                    effects.extend(self.loss_by_hook(inventory, &effect, live)?);
                }
                effects.push(effect);
            }
        }
        Ok(effects)
    }

    fn loss_by_hook(
        &self,
        inventory: &Inventory,
        run: &Effect,
        live: &Object,
    ) -> Result<Option<Effect>> {
        // Helm marks no hook, so only the chart's own label can tell whose it is.
        let labelled = release_label(live).filter(|release| {
            *release != self.target.name && Some(*release) != release_label(&run.object)
        });
        let is_in_use = is_running(live) || kinds::is_protected(live.kind());
        let marked = ownership::owner(live).filter(|_| self.is_marked_as_ours(live) == Some(false));
        if let Some(owner) = marked.or(labelled.filter(|_| is_in_use).map(String::from)) {
            let label = manifest::label(&run.id, &self.target.namespace);
            return Err(failure(
                format!(
                    "a hook would delete {label} and make it anew, and that object belongs to the release {owner}"
                ),
                "give one of the two another name, or set `no_hooks`",
            ));
        }
        if live.kind() == NAMESPACE {
            self.refuse_if_used_by_others(
                live,
                live.uid()
                    .and_then(|uid| inventory.related.contents.get(uid)),
            )?;
        }
        let deletion = Deletion {
            why: Some("it is a hook, which Helm deletes and makes anew".to_owned()),
            made_by_revision: revision_at_creation(inventory, live),
            ..Deletion::default()
        };
        let matters =
            kinds::is_protected(live.kind()) || !hook::is_hook(live) || labelled.is_some();
        Ok(matters.then(|| self.effect(EffectKind::Delete(deletion), &run.object, Some(live))))
    }

    /// Deletes the leftovers of earlier runs that would make these hooks fail, if they are sure to
    /// be unused.
    pub(super) fn delete_hook_leftovers(
        &self,
        inventory: &Inventory,
        effects: &[Effect],
    ) -> Vec<Step> {
        let runs = effects.iter().filter(|effect| {
            matches!(effect.kind, EffectKind::Hook(_)) && !self.rules.replaces_hook(&effect.object)
        });
        let (mut leftovers, mut known) = (Vec::new(), BTreeSet::new());
        for (run, live) in runs.filter_map(|run| Some((run, run.live.as_ref()?))) {
            if self.is_leftover(inventory, &run.object, live) && known.insert(&run.id) {
                let deletion = Deletion {
                    why: Some("an earlier run of the hook left it".to_owned()),
                    made_by_revision: revision_at_creation(inventory, live),
                    is_hook_leftover: true,
                    ..Deletion::default()
                };
                leftovers.push(self.effect(EffectKind::Delete(deletion), &run.object, Some(live)));
            }
        }
        delete_and_await(leftovers)
    }

    fn is_leftover(&self, inventory: &Inventory, hook: &Object, live: &Object) -> bool {
        let labelled = release_label(live);
        let made_by = |revision: &&Revision| {
            let mut hooks = revision.stored.record.hooks.iter();
            let listed = hooks.find(|hook| hook.kind == live.kind() && hook.name == live.name());
            // A running object cannot be from a revision that has ended, so it may be another
            // release's hook of the same name.
            let has_ended = revision.stored.record.status == Status::Deployed
                || listed.is_some_and(|hook| hook.last_run.phase == HookPhase::Succeeded);
            listed.is_some()
                && !(has_ended && is_running(live))
                && inventory
                    .live
                    .of(hook)
                    .is_some_and(|live| self.rules.may_have_made(revision, live))
        };
        let is_ours =
            labelled.is_some() || inventory.revisions().any(|revision| made_by(&revision));
        // With this policy, the chart asked for the object to be deleted once the hook had
        // succeeded.
        let is_disposable = hook::has_policy(live, "hook-succeeded");
        let first_attempt = self
            .history
            .marker_location
            .stored
            .as_ref()
            .and_then(|marker| marker.object.created());
        let of_failed_install = self.history.deployed().is_none()
            && first_attempt.is_some_and(|begun| live.created() >= Some(begun));
        let may_go = match live.kind() {
            NAMESPACE | CRD | "PersistentVolume" => false,
            CLAIM => is_ours && is_disposable && !self.is_protected(),
            // A Secret may hold the only copy of a password that has been in use.
            "Secret" => is_ours && (is_disposable || of_failed_install),
            kind if hook::runs_a_program(kind) => is_ours || !is_running(live),
            _ => is_ours || is_disposable || of_failed_install,
        };
        may_go
            && hook::is_hook(live)
            && labelled.is_none_or(|release| release == self.target.name)
            && self.is_marked_as_ours(live) != Some(false)
            && !ownership::is_kept(live)
    }
}

/// Returns the hooks that the deployed revision has run for `events`, and its tests.
pub fn hooks_run(spec: &Spec, events: &[&'static str], inventory: &Inventory) -> Vec<Effect> {
    let events = events
        .iter()
        .filter(|_| !spec.target.no_hooks)
        .chain(spec.run_tests.then_some(&"test"));
    let hooks = inventory
        .deployed
        .as_ref()
        .map_or(&[][..], |deployed| &deployed.hooks);
    let runs = |event: &&'static str| {
        let of_event = hooks
            .iter()
            .filter(|each| hook::runs_on(&each.object, event));
        Vec::from_iter(of_event.map(|each| {
            Effect::new(
                EffectKind::Hook(event),
                &each.object,
                None,
                &spec.target.namespace,
            )
        }))
    };
    events.flat_map(runs).collect()
}

pub fn delete_and_await(effects: Vec<Effect>) -> Vec<Step> {
    let objects = Vec::from_iter(effects.iter().filter_map(|effect| effect.live.clone()));
    match effects.is_empty() {
        true => Vec::new(),
        false => vec![
            Step::Delete(effects),
            Step::AwaitGone {
                objects,
                must_go: true,
            },
        ],
    }
}

/// A Job or Pod that has not ended counts as running, even if it has not started yet.
fn is_running(live: &Object) -> bool {
    hook::runs_a_program(live.kind()) && hook::outcome(live).is_none()
}

fn release_label(object: &Object) -> Option<&str> {
    ["release", "app.kubernetes.io/instance"]
        .into_iter()
        .find_map(|key| object.label(key))
}
