//! Observes releases. Nothing here writes to the cluster.

mod contained;
mod crds;
mod decoys;
mod inputs;
mod patches;
mod related;
mod rerender;
mod revisions;
mod unchanged_crds;

pub use decoys::{of_stored as stored_with_decoys, render_with_decoys, with_decoys};

use super::context::Run;
use super::fields::DriftPolicy;
use super::history::History;
use super::inventory::Revision;
use super::inventory::{Inventory, LiveObjects};
use super::journal::Journal;
use super::rules::GateView;
use super::spec::{Spec, Target};
use super::state::{InSync, Manifest, Namespace, Observation, OutOfSync, Render, State};
use crate::base::error;
use crate::base::parallel;
use crate::chart::{self, Chart};
use crate::kube::{Approval, Fault, live};
use crate::manifest::{self, Document, hook, removed_apis};
use crate::manifest::{ObjectId, kinds};
use crate::plan::token::Work;
use crate::release::history::Problem;
use anyhow::{Context, Result};
use revisions::{read_entries, read_live};
use std::sync::Arc;

/// This many releases are read at once, which is more than the cores because reading mostly waits
/// for the API server or for Helm.
const READERS: usize = 8;

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Each change is rendered, and no step will be taken.
    Plan,
    /// Each change is rendered, since the releases of a stack must know each other's new manifests.
    ApplyWithoutPlan,
    /// A change is not rendered beforehand if the gate will see enough of it.
    Apply {
        approval: Option<&'a Approval>,
        journal: &'a Journal,
        /// This is the loop's last observation, whose revisions need not be parsed again.
        earlier: Option<&'a Observation>,
    },
}

impl<'a> Purpose<'a> {
    fn journal(self) -> Option<&'a Journal> {
        match self {
            Self::Apply { journal, .. } => Some(journal),
            _ => None,
        }
    }

    fn earlier(self) -> Option<&'a Inventory> {
        match self {
            Self::Apply { earlier, .. } => earlier?.state.inventory(),
            _ => None,
        }
    }
}

pub fn wanted(run: &Run, spec: &Spec, history: &History, purpose: Purpose) -> Result<Observation> {
    all_wanted(run, &[(spec, history)], purpose)?
        .pop()
        .context("the release was not observed")?
}

/// Compares each release's records with its spec, and then reads the objects of all those that are
/// in sync together.
pub fn all_wanted(
    run: &Run,
    releases: &[(&Spec, &History)],
    purpose: Purpose,
) -> Result<Vec<Result<Observation>>> {
    if !matches!(purpose, Purpose::Plan) {
        return observe_once(run, releases, purpose, false);
    }
    // A plan first takes it that no CRD has changed and no API has appeared, and checks that meanwhile.
    let (have_new_apis, all) = parallel::both(
        || {
            Vec::from_iter(
                releases
                    .iter()
                    .map(|(_, history)| rerender::has_new_apis(run, history)),
            )
        },
        || observe_once(run, releases, purpose, true),
    );
    let mut all = all?;
    let (mut in_doubt, mut observations) = (Vec::new(), Vec::new());
    for ((release, observation), has_new_apis) in releases.iter().zip(&mut all).zip(have_new_apis) {
        let Ok(seen) = observation else { continue };
        let was_not_rendered = matches!(&seen.state, State::InSync(state) if state.chart.is_none());
        if was_not_rendered && has_new_apis? || unchanged_crds::need_full_read(seen) {
            in_doubt.push(*release);
            observations.push(observation);
        }
    }
    let in_full = observe_once(run, &in_doubt, purpose, false)?;
    for (observation, in_full) in observations.into_iter().zip(in_full) {
        *observation = in_full;
    }
    Ok(all)
}

fn observe_once(
    run: &Run,
    releases: &[(&Spec, &History)],
    purpose: Purpose,
    is_first_guess: bool,
) -> Result<Vec<Result<Observation>>> {
    let mut all = parallel::map(releases, READERS, |(spec, history)| {
        compare(run, spec, history, purpose, is_first_guess)
    });
    let mut in_sync = Vec::new();
    for (&(spec, history), seen) in releases.iter().zip(&mut all) {
        if let Ok(seen) = seen
            && let State::InSync(state) = &mut seen.state
        {
            in_sync.push((spec, history, &mut state.inventory));
        }
    }
    read_watched_objects(run, &mut in_sync)?;
    for (spec, history, inventory) in in_sync {
        if spec.drift == DriftPolicy::Ignore && inventory.entries.is_empty() {
            continue;
        }
        inventory.related.removed_by_patches = patches::removed_fields(run, inventory)?;
        let deployed = inventory.deployed_documents().to_vec();
        related::read(run, &spec.target, history, inventory, &deployed)?;
        match related::other_owners(run, &spec.target, inventory, &deployed) {
            // Another release's damaged record must not stop this one, which leaves it its objects.
            Err(error) if Fault::of(&error).is_none() => {}
            markers => inventory.related.other_owners = markers?,
        }
    }
    Ok(all)
}

/// Reads the objects that are checked for drift, for all releases in one round of requests.
fn read_watched_objects(
    run: &Run,
    releases: &mut [(&Spec, &History, &mut Inventory)],
) -> Result<()> {
    let mut watched = Vec::new();
    for (at, &(spec, _, ref inventory)) in releases.iter().enumerate() {
        let namespace = spec.target.namespace.as_str();
        for Document { object, .. } in inventory.deployed_documents() {
            let is_watched =
                manifest::locate(object, namespace).is_some_and(|id| spec.watches(&id));
            if is_watched && inventory.live.of(object).is_none() {
                watched.push((at, object.clone(), namespace));
            }
        }
    }
    let wanted = watched
        .iter()
        .map(|(_, object, namespace)| (object, *namespace));
    let found = live::fetch(run.cluster, &Vec::from_iter(wanted))?;
    for ((at, object, _), live) in watched.iter().zip(found) {
        if let Some((.., inventory)) = releases.get_mut(*at) {
            inventory.live.insert(object, live);
        }
    }
    Ok(())
}

/// Observes only the records and their objects, for an uninstall or after a failed step.
pub fn recorded(run: &Run, target: &Target, history: &History) -> Result<Observation> {
    let mut seen = Observation::new(history, run.cluster.now(), State::Locked);
    if let Some(elsewhere) = &history.elsewhere {
        seen.state = State::Elsewhere(elsewhere.clone());
        return Ok(seen);
    }
    let mut inventory = deployed_inventory(run, target, history, None, false)?;
    if history.latest.is_some() {
        // A resumed uninstall must use the same revisions as its start did.
        let since = history
            .marker
            .as_ref()
            .and_then(|marker| marker.untidy_since);
        if let Some(since) = since.filter(|_| !history.is_installed()) {
            inventory.others = revisions::earlier(run, target, history, since, None)?;
        }
        read_entries(run, target, history, &mut inventory)?;
        let revisions = Vec::from_iter(inventory.revisions().cloned());
        read_live(
            run,
            target,
            &mut inventory.live,
            revisions.iter().flat_map(|revision| revision.hooks.iter()),
        )?;
        related::read(run, target, history, &mut inventory, &[])?;
        inventory.related.stacks = run.stacks(&target.namespace)?;
        inventory.related.crds = crds::left_by_uninstall(run, history)?;
    }
    seen.state = State::Recorded(Box::new(inventory));
    Ok(seen)
}

/// Adds the manifest at the gate, and the live objects that it concerns, to what was `seen` before
/// Helm ran.
pub fn at_gate(
    run: &Run,
    spec: &Spec,
    seen: &Observation,
    manifest: Manifest,
) -> Result<Observation> {
    let mut seen = seen.clone();
    if let State::OutOfSync(state) = &mut seen.state {
        let is_unsure = matches!(state.render, Render::Unsure(..) | Render::MayFail(_));
        state.render = Render::Exact(manifest);
        if is_unsure {
            assume_earlier_hooks(run, state);
        }
        read_for_manifest(run, spec, &seen.history, state)?;
    }
    Ok(seen)
}

fn deployed_inventory(
    run: &Run,
    target: &Target,
    history: &History,
    earlier: Option<&Inventory>,
    skips_crd_specs: bool,
) -> Result<Inventory> {
    let deployed = history
        .deployed()
        .map(|stored| revisions::read(run, stored, earlier, skips_crd_specs));
    Ok(Inventory {
        deployed: deployed.transpose()?,
        live: LiveObjects::new(&target.namespace),
        ..Inventory::default()
    })
}

fn compare(
    run: &Run,
    spec: &Spec,
    history: &History,
    purpose: Purpose,
    is_first_guess: bool,
) -> Result<Observation> {
    let (target, now) = (&spec.target, run.cluster.now());
    let mut seen = Observation::new(history, now, State::Locked);
    seen.warnings.extend(spec.warnings.iter().cloned());
    if let Some(elsewhere) = &history.elsewhere {
        seen.state = State::Elsewhere(elsewhere.clone());
        return Ok(seen);
    }

    let has_just_deployed = purpose
        .journal()
        .is_some_and(|journal| journal.deploy().is_some());
    let is_settled = inputs::is_settled(spec, history)
        && (has_just_deployed
            || spec.inputs.post_renderer.is_none()
                && (is_first_guess || !rerender::has_new_apis(run, history)?));
    let chart = match (!is_settled)
        .then(|| load_chart(run, spec, history))
        .transpose()
    {
        // A paused release needs no chart, and must not stop the others.
        Err(cause) if target.paused => {
            seen.state = State::Elsewhere(Problem::new(error::cause(&cause), ""));
            return Ok(seen);
        }
        loaded => loaded?,
    };
    seen.warnings.extend(
        chart
            .iter()
            .flat_map(|chart| chart.warnings.iter().cloned()),
    );
    if history.is_busy(target, now) {
        return Ok(seen);
    }
    if let Some(source) = &spec.awaited_source {
        seen.state = State::AwaitingValues(source.clone());
        return Ok(seen);
    }

    let skips_crd_specs = is_first_guess && is_settled && unchanged_crds::may_skip_specs(history);
    let mut inventory =
        deployed_inventory(run, target, history, purpose.earlier(), skips_crd_specs)?;
    let Some(chart) = chart else {
        read_after_deploy(run, spec, history, purpose, &mut inventory)?;
        seen.state = State::InSync(Box::new(InSync {
            chart: None,
            crds: crds::as_noted(history),
            inventory,
        }));
        return Ok(seen);
    };
    let crds = crds::compare(run, spec, &chart)?;
    seen.awaited_apis = Some(rerender::awaited_apis(run, &chart)?);
    let (inputs, doubt) = inputs::compare(
        run,
        spec,
        history,
        &chart,
        inventory.deployed_documents(),
        has_just_deployed,
    )?;
    seen.warnings.extend(doubt);
    if history.is_deployed() && !inputs.any() {
        read_after_deploy(run, spec, history, purpose, &mut inventory)?;
        seen.state = State::InSync(Box::new(InSync {
            chart: Some(chart),
            crds,
            inventory,
        }));
        return Ok(seen);
    }

    let mut state = OutOfSync {
        chart,
        inputs,
        crds,
        namespace: Namespace::Present,
        render: Render::LeftToGate,
        unserved: Vec::new(),
        last_own: None,
        inventory,
    };
    read_before_deploy(run, spec, history, purpose, &mut state)?;
    seen.state = State::OutOfSync(Box::new(state));
    Ok(seen)
}

fn load_chart(run: &Run, spec: &Spec, history: &History) -> Result<Arc<Chart>> {
    let chart = run.chart(spec)?;
    let base = history
        .deployed()
        .or(history.latest.as_ref().filter(|_| history.is_installed()));
    Ok(
        match base.is_some_and(|base| chart::needs_tillers_heritage(&base.record, &chart)) {
            true => Arc::new(chart.with_tillers_heritage()),
            false => chart,
        },
    )
}

fn read_before_deploy(
    run: &Run,
    spec: &Spec,
    history: &History,
    purpose: Purpose,
    state: &mut OutOfSync,
) -> Result<()> {
    let (target, inventory) = (&spec.target, &mut state.inventory);
    let read_objects = || {
        // What an interrupted apply has not tidied away goes with this deploy, so its plan must name that.
        let since = history
            .marker
            .as_ref()
            .and_then(|marker| marker.untidy_since);
        if let Some((since, deployed)) = since
            .zip(inventory.deployed.as_ref().map(Revision::number))
            .filter(|(since, deployed)| since < deployed)
        {
            inventory.others = revisions::earlier(run, target, history, since, None)?;
            inventory
                .others
                .retain(|revision| revision.number() < deployed);
        }
        read_entries(run, target, history, inventory)?;
        revisions::last_own(run, target, history)
    };
    let (namespace, last_own) =
        parallel::both(|| related::namespace(run, &target.namespace), read_objects);
    (state.namespace, state.last_own) = (namespace?, last_own?);

    state.render = match purpose.journal().and_then(Journal::stopped_manifest) {
        Some(manifest) => Render::Exact(manifest.clone()),
        None if gate_is_enough(run, spec, history, purpose, state) => Render::LeftToGate,
        None => run
            .deployer
            .render(spec, &spec.inputs, &state.chart, history)?,
    };
    if matches!(state.render, Render::Unsure(..)) {
        assume_earlier_hooks(run, state);
    }
    if matches!(state.render, Render::Fails(_) | Render::MayFail(_)) {
        state.chart.check_values_files()?;
    }
    read_for_manifest(run, spec, history, state)
}

/// Whether an apply can do without its own render. It needs one if something must be decided before
/// Helm runs, or if the hooks matter and the gate will not see them.
fn gate_is_enough(
    run: &Run,
    spec: &Spec,
    history: &History,
    purpose: Purpose,
    state: &OutOfSync,
) -> bool {
    let Purpose::Apply { approval, .. } = purpose else {
        return false;
    };
    let writes_before_helm = match history.latest {
        Some(_) => !history.is_deployed() || state.crds.need_work(),
        None => {
            state.namespace == Namespace::Terminating
                || state.namespace == Namespace::Missing && !spec.create_namespace
        }
    };
    let planned = approval.and_then(|approval| approval.basis(&spec.target.id()));
    let runs_in_deploy = |each: &Document| {
        ["pre-upgrade", "post-upgrade"]
            .iter()
            .any(|event| hook::runs_on(&each.object, event))
    };
    let hooks_matter = history.is_protected()
        || spec.deletion_protection == Some(true)
        || planned.is_some_and(|basis| basis.work == Work::DeployWithHooks)
        || state
            .inventory
            .revisions()
            .any(|revision| revision.hooks.iter().any(runs_in_deploy));
    run.deployer.rules().gate_view() == GateView::WithoutHooks
        && !writes_before_helm
        && !spec.options.take_ownership
        && (spec.target.no_hooks || !hooks_matter)
}

/// An unsure render may lack a hook, and this gate will not see it either. So a hook of the deployed
/// revision that holds data is taken to run again.
fn assume_earlier_hooks(run: &Run, state: &mut OutOfSync) {
    let (Render::Exact(manifest) | Render::Unsure(manifest, _)) = &mut state.render else {
        return;
    };
    let earlier = state
        .inventory
        .deployed
        .iter()
        .flat_map(|deployed| deployed.hooks.iter());
    let is_unseen = |hook: &&Document| {
        run.deployer.rules().gate_view() == GateView::WithoutHooks
            && kinds::is_protected(hook.object.kind())
            && !manifest
                .all()
                .any(|each| ObjectId::of(&each.object) == ObjectId::of(&hook.object))
    };
    manifest.hooks = manifest
        .hooks
        .iter()
        .chain(earlier.filter(is_unseen))
        .cloned()
        .collect();
}

fn read_for_manifest(
    run: &Run,
    spec: &Spec,
    history: &History,
    state: &mut OutOfSync,
) -> Result<()> {
    let (target, Some(manifest)) = (&spec.target, state.render.manifest()) else {
        return Ok(());
    };
    let events = run.deployer.rules().deploy_mode(history).hook_events();
    let is_sent = |each: &&Document| {
        !target.no_hooks
            && events
                .iter()
                .any(|event| hook::runs_on(&each.object, event))
    };
    let sent = manifest
        .documents
        .iter()
        .chain(manifest.hooks.iter().filter(is_sent));
    state.unserved = run.cluster.asking_what_is_served(|served| {
        Ok(sent
            .filter_map(|each| removed_apis::check(&each.object, served))
            .collect())
    })?;

    let hooks = manifest
        .hooks
        .iter()
        .filter(|_| !target.no_hooks || spec.run_tests);
    read_live(
        run,
        target,
        &mut state.inventory.live,
        manifest.documents.iter().chain(hooks),
    )?;
    related::read(
        run,
        target,
        history,
        &mut state.inventory,
        &manifest.documents,
    )?;
    related::read_for_replaced_hooks(run, history, &mut state.inventory, &manifest.hooks)?;
    state.inventory.related.other_owners =
        related::other_owners(run, target, &state.inventory, &manifest.documents)?;
    Ok(())
}

/// Reads what earlier revisions may have left behind, the objects of earlier test runs, and the
/// hooks' objects, which show when the hooks began.
fn read_after_deploy(
    run: &Run,
    spec: &Spec,
    history: &History,
    purpose: Purpose,
    inventory: &mut Inventory,
) -> Result<()> {
    let (target, Some(marker), Some(deployed)) =
        (&spec.target, &history.marker, inventory.deployed.clone())
    else {
        return Ok(());
    };
    if let Some(since) = marker.untidy_since {
        inventory.others = revisions::earlier(run, target, history, since, purpose.earlier())?;
        let is_gone_or_changed = |each: &Document| !deployed.documents.contains(each);
        inventory.entries = revisions::entries(
            run,
            target,
            &mut inventory.live,
            &inventory.others,
            is_gone_or_changed,
        )?;
    }
    let has_just_deployed = purpose
        .journal()
        .is_some_and(|journal| journal.deploy().is_some());
    let lacks_times = deployed.stored.record.hooks.iter().any(|hook| {
        hook.last_run.started.is_some() && hook.last_run.started == hook.last_run.completed
    });
    let hooks = deployed
        .hooks
        .iter()
        .filter(|_| spec.run_tests && marker.untested || has_just_deployed && lacks_times);
    read_live(run, target, &mut inventory.live, hooks)
}
