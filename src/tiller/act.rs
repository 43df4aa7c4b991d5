//! Apply: carry out the steps, look again, and wait.

use super::checked::Choices;
use super::decide::{self, Decision, decide};
use super::found::Found;
use super::merge::merge;
use super::objects::{Id, Kind};
use super::observe::Observed;
use super::state::{self, State};
use super::steps::Step;
use super::{report, wait};
use crate::base::error::failure;
use crate::base::progress;
use crate::kube::{Cluster, Patch, Resource, unless_conflict};
use crate::protocol::{Action, Answer, Common};
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;

/// A round ends early when an object has changed since it was read, as a Deployment's status does.
const ROUNDS: usize = 20;

pub fn apply(cluster: &Cluster, choices: &Choices, common: &Common) -> Result<Answer> {
    let mut observed = Observed::read(cluster, choices)?;
    let mut decision = decide(choices, &observed, common)?;
    refuse_obstacles(&observed)?;
    let mut answer = report::decision(&decision, common);
    for widening in &decision.widenings {
        progress::say(format!("warning: {widening}"));
    }
    let only_waits = decision.steps.is_empty() && observed.found.state.is_some();

    // Each object is written once, so that a webhook which undoes the write cannot keep us here.
    let mut written = BTreeSet::new();
    let mut rounds = 0;
    while round(cluster, &observed, &decision, common, &mut written)? {
        rounds += 1;
        if rounds == ROUNDS {
            bail!("Tiller's objects keep changing while they are written");
        }
        observed = Observed::read(cluster, choices)?;
        decision = decide(choices, &observed, common)?;
    }
    answer
        .warnings
        .extend(decision.steps.iter().map(|Step { id, .. }| {
            format!("the cluster did not keep the change to {id}, so plans will show it again")
        }));

    if choices.wait {
        observed.found.tiller = Some(wait::until_ready(cluster, &choices.namespace)?);
    }
    if only_waits && answer.action != Action::None {
        answer.action = Action::None;
        answer.reason = format!("Tiller in {} has become ready", choices.namespace);
    }
    let mut state = claim(&observed, &decision, common);
    state.objects = observed.wanted.ids().cloned().collect();
    state.deployment = decision.deployment;
    state.digest = Some(observed.wanted.digest.clone());
    state.finished_once = true;
    state.change = common.change.clone().or(state.change);
    store(cluster, &observed.found, &state)?;

    observed.found.state = Some(state);
    answer.change = report::token(&observed.found);
    Ok(report::with_facts(answer, observed.found.tiller.as_ref()))
}

fn refuse_obstacles(observed: &Observed) -> Result<()> {
    if let Some((id, cause)) = decide::hidden(observed).next() {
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
    if let Some(id) = decide::vanishing(observed).next() {
        return Err(failure(
            format!("{id} is being deleted"),
            "apply again once it is gone; its finalizers say what it waits for",
        ));
    }
    Ok(())
}

/// False if there was nothing to write.
fn round(
    cluster: &Cluster,
    observed: &Observed,
    decision: &Decision,
    common: &Common,
    written: &mut BTreeSet<Id>,
) -> Result<bool> {
    let steps = decision.steps.iter();
    let (namespaces, steps): (Vec<&Step>, Vec<&Step>) = steps
        .filter(|step| !written.contains(&step.id))
        .partition(|step| step.id.kind == Kind::Namespace);
    for step in &namespaces {
        unless_conflict(perform(cluster, step))?;
    }
    // The claim comes first, so that destroy finds whatever an apply that then fails has made.
    let Some(stored) = unless_conflict(store(
        cluster,
        &observed.found,
        &claim(observed, decision, common),
    ))?
    else {
        return Ok(true);
    };
    for step in &steps {
        if unless_conflict(perform(cluster, step))?.is_none() {
            break;
        }
        written.insert(step.id.clone());
        // The Deployment names the account's UID, which is only known now.
        if step.id.kind == Kind::ServiceAccount && step.live.is_none() {
            break;
        }
    }
    Ok(stored || !namespaces.is_empty() || !steps.is_empty())
}

/// The stored state, with all that this apply may write. Once nothing is left to write, no more.
fn claim(observed: &Observed, decision: &Decision, common: &Common) -> State {
    let mut state = observed.found.state.clone().unwrap_or_default();
    state.deployment = observed.claimed();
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
        .extend(observed.found.present_account());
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

/// False if it is stored already.
pub fn store(cluster: &Cluster, found: &Found, state: &State) -> Result<bool> {
    let home = &found.namespace;
    let (resource, note) = (&Resource::CONFIG_MAP, state.config_map(home));
    match &found.state {
        Some(stored) if stored == state => return Ok(false),
        Some(_) => cluster.patch(resource, home, state::NAME, Patch::Merge, &note),
        None => cluster.create(resource, home, &note),
    }
    .with_context(|| format!("cannot write the ConfigMap {home}/{}", state::NAME))?;
    Ok(true)
}

pub fn perform(cluster: &Cluster, step: &Step) -> Result<()> {
    let (id, resource) = (&step.id, &step.id.kind.resource());
    let (verb, done) = match (&step.live, &step.next) {
        (None, Some(next)) => (
            "create",
            cluster.create(resource, id.home(), next).map(drop),
        ),
        // A binding's role cannot be changed.
        (Some(live), Some(next)) if live["roleRef"] != next["roleRef"] => {
            let mut next = next.clone();
            let unborn = serde_json::json!({"metadata": {"uid": null, "resourceVersion": null}});
            merge(&mut next, &unborn);
            let deleted = cluster.delete(resource, live);
            let made = deleted.and_then(|_| cluster.create(resource, id.home(), &next));
            ("recreate", made.map(drop))
        }
        (Some(_), Some(next)) => (
            "update",
            cluster.replace(resource, id.home(), next).map(drop),
        ),
        (Some(live), None) => ("delete", cluster.delete(resource, live).map(drop)),
        (None, None) => return Ok(()),
    };
    done.with_context(|| format!("cannot {verb} {id}"))?;
    progress::say(format!("{verb}d {id}"));
    Ok(())
}
