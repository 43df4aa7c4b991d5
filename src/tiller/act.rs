//! Apply: carry out the steps, look again, and wait.

use super::checked::TillerSettings;
use super::current::CurrentTiller;
use super::decide::{self, TillerPlan, decide};
use super::merge::merge;
use super::objects::{ObjectKind, ObjectRef};
use super::observe::TillerObservation;
use super::state::{self, TillerState};
use super::steps::ObjectChange;
use super::{approval, report, wait};
use crate::base::error::failure;
use crate::base::progress;
use crate::kube::{Approval, Cluster, PatchMethod, Resource, unless_conflict};
use crate::protocol::{Action, Answer, Common};
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;

/// The most rounds of observing and writing. A round ends early on a conflict, as when the Deployment's status changes.
const ROUNDS: usize = 20;

pub fn apply(
    cluster: &Cluster,
    settings: &TillerSettings,
    common: &Common,
    approval: Option<&Approval>,
) -> Result<Answer> {
    let mut observed = TillerObservation::read(cluster, settings)?;
    let mut decision = decide(settings, &observed, common)?;
    refuse_obstacles(&observed)?;
    approval
        .map(|approval| approval::check(approval, &decision))
        .transpose()?;
    let mut answer = report::decision(&decision, common);
    for widening in &decision.widenings {
        progress::say(format!("warning: {widening}"));
    }
    let only_waits = decision.steps.is_empty() && observed.current.state.is_some();

    // Each object is written only once, or a webhook that undoes the write would make this loop endless.
    let mut written = BTreeSet::new();
    let mut rounds = 0;
    while round(cluster, &observed, &decision, common, &mut written)? {
        rounds += 1;
        if rounds == ROUNDS {
            bail!("Tiller's objects keep changing while they are written");
        }
        observed = TillerObservation::read(cluster, settings)?;
        decision = decide(settings, &observed, common)?;
    }
    answer
        .warnings
        .extend(decision.steps.iter().map(|ObjectChange { id, .. }| {
            format!("the cluster did not keep the change to {id}, so plans will show it again")
        }));

    if settings.wait {
        observed.current.tiller = Some(wait::until_ready(cluster, &settings.namespace)?);
    }
    if only_waits && answer.action != Action::None {
        answer.action = Action::None;
        answer.reason = format!("Tiller in {} has become ready", settings.namespace);
    }
    let mut state = state_during_apply(&observed, &decision, common);
    state.objects = observed.wanted.ids().cloned().collect();
    state.deployment = decision.deployment;
    state.digest = Some(observed.wanted.digest.clone());
    state.finished_once = true;
    state.change = common.change.clone().or(state.change);
    store(cluster, &observed.current, &state)?;

    observed.current.state = Some(state);
    answer.change = report::token(&observed.current);
    Ok(report::with_facts(answer, observed.current.tiller.as_ref()))
}

fn refuse_obstacles(observed: &TillerObservation) -> Result<()> {
    if let Some((id, cause)) = decide::unreadable(observed).next() {
        return Err(failure(
            format!("cannot manage {id}: {cause}"),
            "grant this user that permission, or choose an `rbac` that it may give",
        ));
    }
    if let Some(id) = decide::lost_secret(observed) {
        return Err(failure(
            format!("{id} is missing, and this request has no `tls` to make it from"),
            "apply the Terraform configuration that owns this Tiller, or give `tls`",
        ));
    }
    if let Some(id) = decide::terminating(observed).next() {
        return Err(failure(
            format!("{id} is being deleted"),
            "apply again once it is gone; its finalizers say what it waits for",
        ));
    }
    Ok(())
}

/// Makes the changes, up to the first conflict. Returns false if there was nothing to write.
fn round(
    cluster: &Cluster,
    observed: &TillerObservation,
    decision: &TillerPlan,
    common: &Common,
    written: &mut BTreeSet<ObjectRef>,
) -> Result<bool> {
    let steps = decision.steps.iter();
    let (namespaces, steps): (Vec<&ObjectChange>, Vec<&ObjectChange>) = steps
        .filter(|step| !written.contains(&step.id))
        .partition(|step| step.id.kind == ObjectKind::Namespace);
    for step in &namespaces {
        unless_conflict(perform(cluster, step))?;
    }
    // The state is stored first, so that a destroy finds whatever this apply makes, even if the apply fails.
    let Some(stored) = unless_conflict(store(
        cluster,
        &observed.current,
        &state_during_apply(observed, decision, common),
    ))?
    else {
        return Ok(true);
    };
    for step in &steps {
        if unless_conflict(perform(cluster, step))?.is_none() {
            break;
        }
        written.insert(step.id.clone());
        // The Deployment holds the new account's UID, so it must be planned again in the next round.
        if step.id.kind == ObjectKind::ServiceAccount && step.live.is_none() {
            break;
        }
    }
    Ok(stored || !namespaces.is_empty() || !steps.is_empty())
}

/// The state to store before the writes. While changes remain, it lists both the old and the new objects and fields, so
/// that an interrupted apply loses track of neither.
fn state_during_apply(
    observed: &TillerObservation,
    decision: &TillerPlan,
    common: &Common,
) -> TillerState {
    let mut state = observed.current.state.clone().unwrap_or_default();
    state.deployment = observed.owned_fields();
    if decision.steps.is_empty() {
        state.objects.clear();
        state.deployment.take();
    }
    state.users.clone_from(&observed.wanted.users);
    state.owner = common.owner.clone().or(state.owner);
    if common.owner.is_some() {
        state.declarers.clone_from(&decision.declarers);
    }
    state
        .former_accounts
        .extend(observed.current.present_account());
    state
        .former_accounts
        .remove(&observed.wanted.tiller.service_account);
    state.inherited.clone_from(&observed.wanted.inherited);
    state.objects.extend(observed.wanted.ids().cloned());
    state
        .digest
        .take_if(|digest| *digest != observed.wanted.digest);
    merge(&mut state.deployment, &decision.deployment);
    state
}

/// Returns false if this state is stored already.
pub fn store(cluster: &Cluster, current: &CurrentTiller, state: &TillerState) -> Result<bool> {
    let namespace = &current.namespace;
    let (resource, state_object) = (&Resource::CONFIG_MAP, state.config_map(namespace));
    match &current.state {
        Some(stored) if stored == state => return Ok(false),
        Some(_) => cluster.patch(
            resource,
            namespace,
            state::NAME,
            PatchMethod::Merge,
            &state_object,
        ),
        None => cluster.create(resource, namespace, &state_object),
    }
    .with_context(|| format!("cannot write the ConfigMap {namespace}/{}", state::NAME))?;
    Ok(true)
}

pub fn perform(cluster: &Cluster, step: &ObjectChange) -> Result<()> {
    let (id, resource) = (&step.id, &step.id.kind.resource());
    let (verb, done) = match (&step.live, &step.next) {
        (None, Some(next)) => (
            "create",
            cluster
                .create(resource, id.namespace_or_empty(), next)
                .map(drop),
        ),
        (Some(live), Some(next)) if step.recreates() => {
            let mut next = next.clone();
            let unborn = serde_json::json!({"metadata": {"uid": null, "resourceVersion": null}});
            merge(&mut next, &unborn);
            let deleted = cluster.delete(resource, live);
            let made =
                deleted.and_then(|_| cluster.create(resource, id.namespace_or_empty(), &next));
            ("recreate", made.map(drop))
        }
        (Some(_), Some(next)) => (
            "update",
            cluster
                .replace(resource, id.namespace_or_empty(), next)
                .map(drop),
        ),
        (Some(live), None) => ("delete", cluster.delete(resource, live).map(drop)),
        (None, None) => return Ok(()),
    };
    done.with_context(|| format!("cannot {verb} {id}"))?;
    progress::say(format!("{verb}d {id}"));
    Ok(())
}
