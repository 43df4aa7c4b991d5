//! Looking at releases. Nothing here writes.

mod controls;
mod crds;
mod inputs;
mod outlines;
mod render;
mod revisions;
mod surroundings;

pub use controls::secrecy;

use super::context::Run;
use super::facts::{Facts, Listing, Namespace, Revision};
use super::fields::{DriftPolicy, ServerSide};
use super::resources::Holdings;
use super::seen::Seen;
use super::spec::{Spec, Target};
use crate::base::parallel;
use crate::chart::{self, Chart};
use crate::drift;
use crate::helm::records::Status;
use crate::helm::records::store::Stored;
use crate::helm::release::Mode;
use crate::manifest::{Document, hook, lists, removed_apis};
use anyhow::{Context, Result};
use std::sync::Arc;

/// Reading and decoding mostly wait on the server or on Helm.
const READERS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// All that deciding needs. A plain first install is not rendered.
    Brief,
    /// All that a plan shows.
    Full,
    /// The same, but no step will be taken. So a release in sync may have outlines for its CRDs.
    PlanOnly,
}

pub fn examine_one(run: &Run, spec: &Spec, seen: Seen, depth: Depth) -> Result<Facts> {
    examine(run, &[spec], vec![seen], depth)?
        .pop()
        .context("the release was not observed")?
}

/// Compares each release's records with its spec, and then all live objects in one go.
pub fn examine(
    run: &Run,
    specs: &[&Spec],
    seen: Vec<Seen>,
    depth: Depth,
) -> Result<Vec<Result<Facts>>> {
    let releases = Vec::from_iter(specs.iter().copied().zip(&seen));
    let mut all = examine_once(run, &releases, depth)?;
    let (doubted, places): (Vec<_>, Vec<_>) = releases
        .into_iter()
        .zip(&mut all)
        .filter(|(_, facts)| facts.as_ref().is_ok_and(outlines::leave_doubt))
        .unzip();
    for (place, facts) in places
        .into_iter()
        .zip(examine_once(run, &doubted, Depth::Full)?)
    {
        *place = facts;
    }
    Ok(all)
}

fn examine_once(
    run: &Run,
    releases: &[(&Spec, &Seen)],
    depth: Depth,
) -> Result<Vec<Result<Facts>>> {
    let mut all = parallel::map(releases, READERS, |(spec, seen)| {
        compare(run, spec, seen, depth)
    });
    let subjects = releases.iter().zip(&all).map(|((spec, _), facts)| {
        let deployed = facts
            .as_ref()
            .ok()
            .and_then(|facts| facts.deployed.as_ref());
        let watched = deployed.filter(|_| spec.drift != DriftPolicy::Ignore);
        spec.subject(watched.map_or(&[], |deployed| &deployed.documents))
    });
    let reports = drift::check(run.cluster, &Vec::from_iter(subjects), &listed(&all))?;
    for (facts, report) in all.iter_mut().zip(reports) {
        if let Ok(facts) = facts {
            facts.drifts = report.drifts;
            facts.crds_in_sync = report.crds_in_sync;
            facts.warnings.extend(report.warnings);
        }
    }
    Ok(all)
}

/// What the listings have read of the deployed revisions, in the versions that those name.
fn listed(all: &[Result<Facts>]) -> drift::Known<'_> {
    let mut known = drift::Known::new();
    for (at, facts) in all.iter().enumerate() {
        let Ok(Facts {
            deployed: Some(deployed),
            listings,
            ..
        }) = facts
        else {
            continue;
        };
        for Listing {
            place,
            document,
            live,
            ..
        } in listings
        {
            if place.revision == deployed.number()
                && deployed.documents.get(place.document) == Some(document)
            {
                known.insert((at, place.document), live);
            }
        }
    }
    known
}

/// For an uninstall or a rollback, which need no chart.
pub fn examine_revisions(run: &Run, target: &Target, seen: Seen) -> Result<Facts> {
    let mut facts = of_records(run, seen, revisions::read)?;
    if facts.seen.latest.is_none() || facts.seen.elsewhere.is_some() {
        return Ok(facts);
    }
    facts.others = revisions::unfinished(run, target, &facts.seen)?;
    facts.listings = revisions::listings(run, target, facts.revisions(), |_, _| true)?;
    facts.tenants = surroundings::tenants(run, &facts, |_| true)?;
    let hooks = facts.revisions().flat_map(|revision| revision.hooks.iter());
    facts.hook_objects =
        surroundings::hook_objects(run, target, hooks.filter(|_| !target.no_hooks))?;
    facts.stacks = run.stacks(&target.namespace)?;
    Ok(facts)
}

/// Who wrote the drifted fields, which tells what the hooks of a deploy did.
pub fn note_writers(run: &Run, spec: &Spec, facts: &mut Facts) -> Result<()> {
    if let Some(deployed) = facts.deployed.as_ref().filter(|_| !facts.drifts.is_empty()) {
        facts.hook_objects = surroundings::hook_objects(run, &spec.target, deployed.hooks.iter())?;
    }
    drift::note_writers(
        run.cluster,
        &spec.subject(&facts.documents()),
        &mut facts.drifts,
    )
}

fn of_records(
    run: &Run,
    seen: Seen,
    read: fn(&Run, &Arc<Stored>) -> Result<Revision>,
) -> Result<Facts> {
    Ok(Facts {
        deployed: seen
            .deployed()
            .map(|stored| read(run, stored))
            .transpose()?,
        now: run.cluster.now(),
        habits: run.backend.habits(),
        warnings: seen.warnings.clone(),
        seen,
        ..Facts::default()
    })
}

fn compare(run: &Run, spec: &Spec, seen: &Seen, depth: Depth) -> Result<Facts> {
    let is_settled = inputs::is_settled_without_chart(spec, seen);
    let read = match depth == Depth::PlanOnly && is_settled && outlines::may_do(seen) {
        true => revisions::read_outline,
        false => revisions::read,
    };
    let mut facts = of_records(run, seen.clone(), read)?;
    facts.warnings.extend(spec.warnings.iter().cloned());
    if !is_settled {
        let mut chart = run.chart(spec)?;
        let base = seen
            .deployed()
            .or(seen.latest.as_ref().filter(|_| seen.is_installed()));
        if base.is_some_and(|base| chart::needs_tillers_heritage(&base.record, &chart)) {
            chart = Arc::new(chart.with_tillers_heritage());
        }
        facts.crds = crds::observe(run, spec, &chart)?;
        facts.warnings.extend(chart.warnings.iter().cloned());
        facts.chart = Some(chart);
    }
    if spec.awaited_source.is_some() {
        return Ok(facts);
    }
    facts.inputs = inputs::compare(run, spec, seen, facts.chart.as_deref(), &facts.documents())?;
    facts.warnings.extend(facts.inputs.doubt.clone());
    if seen.elsewhere.is_some() || seen.is_busy(&spec.target, facts.now) {
        return Ok(facts);
    }
    match facts.chart.clone().filter(|_| facts.needs_deploy()) {
        Some(chart) => before_deploy(run, spec, &chart, &mut facts, depth)?,
        None => after_deploy(run, spec, &mut facts)?,
    }
    Ok(facts)
}

fn before_deploy(
    run: &Run,
    spec: &Spec,
    chart: &Chart,
    facts: &mut Facts,
    depth: Depth,
) -> Result<()> {
    let target = &spec.target;
    facts.namespace = surroundings::namespace(run, &target.namespace)?;
    if depth >= Depth::Full
        || facts.seen.latest.is_some()
        || install_needs_render(spec, chart, facts)
    {
        facts.render = render::for_deploy(run, spec, &spec.inputs, chart, facts)?;
    }
    facts.others = revisions::unfinished(run, target, &facts.seen)?;
    facts.listings = revisions::listings(run, target, facts.revisions(), |_, _| true)?;
    let Some(rendered) = facts.rendered().cloned() else {
        return Ok(());
    };
    let is_run = |each: &&Document| {
        let events = match facts.seen.deploy_mode() {
            Mode::Upgrade => ["pre-upgrade", "post-upgrade"],
            Mode::Install | Mode::Reinstall => ["pre-install", "post-install"],
        };
        !target.no_hooks
            && events
                .iter()
                .any(|event| hook::runs_on(&each.object, event))
    };
    let sent = rendered
        .documents
        .iter()
        .chain(rendered.hooks.iter().filter(is_run));
    facts.unserved = run.cluster.asking_what_is_served(|served| {
        Ok(sent
            .filter_map(|each| removed_apis::check(&each.object, served))
            .collect())
    })?;
    let wanted = Holdings::of(&rendered.documents, &target.namespace);
    facts.tenants = surroundings::tenants(run, facts, |live| !wanted.has_live(live))?;
    if !target.no_hooks {
        facts.hook_objects = surroundings::hook_objects(run, target, rendered.hooks.iter())?;
    }
    let hooks = rendered.hooks.iter().map(|hook| &hook.object);
    let crd_hooks = hooks.filter(|each| hook::runs_on(each, "crd-install"));
    facts.crd_hooks = crds::compare(run, spec, crd_hooks.collect())?;
    Ok(())
}

/// Whether anything in the render could change what a first install does.
fn install_needs_render(spec: &Spec, chart: &Chart, facts: &Facts) -> bool {
    let has_hooks = !spec.target.no_hooks;
    let matters = |line: &str| {
        line.contains("generateName")
            || has_hooks && line.contains(hook::DELETE_POLICY)
            || facts.namespace != Namespace::Present
                && line.contains("kind")
                && line
                    .split(|c: char| !c.is_alphanumeric())
                    .any(|word| matches!(word, "Namespace" | "NamespaceList"))
    };
    spec.inputs.post_renderer.is_some()
        || spec.server_side == ServerSide::Auto
        || has_hooks && facts.habits.leaves_hooks
        || matters(&serde_json::json!(spec.inputs.values).to_string())
        || chart.has_line(matters)
}

/// What earlier revisions may have left, and what is in the way of the tests.
fn after_deploy(run: &Run, spec: &Spec, facts: &mut Facts) -> Result<()> {
    let (target, Some(marker)) = (&spec.target, facts.seen.marker.clone()) else {
        return Ok(());
    };
    if let Some(since) = marker.untidy_since {
        let wanted = Holdings::of(&facts.documents(), &target.namespace);
        let may_be_stale = |revision: &Revision, document: &Document| {
            !wanted.has_document(document, &target.namespace)
                || revision.stored.record.status == Status::Failed
                || lists::holds_repeats(&document.object)
        };
        facts.others = revisions::earlier(run, target, &facts.seen, since)?;
        facts.listings = revisions::listings(run, target, facts.others.iter(), may_be_stale)?;
        facts.tenants = surroundings::tenants(run, facts, |live| !wanted.has_live(live))?;
    }
    if let Some(deployed) = facts
        .deployed
        .as_ref()
        .filter(|_| spec.run_tests && marker.untested)
    {
        facts.hook_objects = surroundings::hook_objects(run, target, deployed.hooks.iter())?;
    }
    Ok(())
}
