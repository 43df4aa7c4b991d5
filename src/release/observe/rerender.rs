//! Renders again to see whether unchanged inputs now give other objects. That happens when a
//! post-renderer's files change, or when the cluster starts to serve an API that the chart asks
//! about. A field counts only if it is the same in two fresh renders, so random output is ignored.

use crate::base::{digest, folders, text};
use crate::chart::Chart;
use crate::helm::respelling::differ_only_in_line_ends;
use crate::kube::Capabilities;
use crate::manifest::merge::{self, FieldChange};
use crate::manifest::{Document, ObjectId};
use crate::release::context::Run;
use crate::release::deployer::Offline;
use crate::release::history::History;
use crate::release::spec::Spec;
use crate::release::state::{Manifest, Render};
use crate::values::ValuePath;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// Each differing object with a differing path, or with `None` if only one side has the object.
type Differences = BTreeSet<(ObjectId, Option<ValuePath>)>;

/// The APIs that the chart asks about and the cluster does not serve.
pub fn awaited_apis(run: &Run, chart: &Chart) -> Result<Vec<String>> {
    let mut apis = chart.custom_apis_asked_about();
    if !apis.is_empty() {
        let served = run.cluster.api_versions()?;
        apis.retain(|api| !served.contains(api));
    }
    Ok(apis)
}

/// Whether the cluster has begun to serve an API that the deployed chart asks about.
pub fn has_new_apis(run: &Run, history: &History) -> Result<bool> {
    Ok(!new_apis(run, history)?.is_empty())
}

/// Says why a revision that tillerman made from these same inputs would now render differently, if
/// it would.
pub fn difference_from_noted(
    run: &Run,
    spec: &Spec,
    history: &History,
    chart: &Chart,
    stored: &[Document],
) -> Result<Option<String>> {
    let apis = new_apis(run, history)?;
    if !apis.is_empty() {
        if depends_on(run, spec, chart, stored, &apis)? {
            return Ok(Some(format!(
                "the cluster now serves {}, which the chart asks about",
                text::some_of(&apis, 3)
            )));
        }
        note_path(history, &apis).and_then(|path| std::fs::create_dir_all(path).ok());
    }
    let is_post_rendered = spec.inputs.post_renderer.is_some();
    let differs =
        is_post_rendered && differs(run, spec, history, chart, stored, false)? == Some(true);
    Ok(differs.then(|| "the post-renderer's output differs".to_owned()))
}

/// Whether the wanted inputs give other objects than the `stored` ones. Returns `None` if renders
/// cannot tell.
pub fn differs(
    run: &Run,
    spec: &Spec,
    history: &History,
    chart: &Chart,
    stored: &[Document],
    only_subcharts: bool,
) -> Result<Option<bool>> {
    let first = match run.deployer.render(spec, &spec.inputs, chart, history)? {
        Render::Exact(manifest) | Render::Unsure(manifest, _) => manifest,
        // This counts as a difference, so that the plan goes on to report why the chart fails.
        Render::Fails(_) if !only_subcharts => return Ok(Some(true)),
        _ => return Ok(None),
    };
    let counts = |each: &&Document| {
        !only_subcharts
            || each
                .source
                .as_ref()
                .is_some_and(|source| source.contains("/charts/"))
    };
    let comparable =
        |documents: &[Document]| Vec::from_iter(documents.iter().filter(counts).cloned());
    let changed = between(&comparable(stored), &comparable(&first.documents), spec);
    if changed.is_empty() {
        return Ok(Some(false));
    }
    // The second render is offline, with another revision and no `lookup`, so fields that depend on
    // those count as unstable too.
    let Some(second) = offline(run, spec, chart, &*run.capabilities()?)? else {
        return Ok(None);
    };
    Ok(has_stable(
        &changed,
        &between(&first.documents, &second.documents, spec),
    )
    .then_some(true))
}

/// Returns the awaited APIs that the cluster now serves, unless they are known to change nothing.
fn new_apis(run: &Run, history: &History) -> Result<Vec<String>> {
    let mut apis = history
        .applied()
        .map(|applied| applied.awaited_apis.clone())
        .unwrap_or_default();
    if !apis.is_empty() {
        let served = run.cluster.api_versions()?;
        apis.retain(|api| served.contains(api));
    }
    let is_known = note_path(history, &apis).is_some_and(|path| path.exists());
    Ok(if is_known { Vec::new() } else { apis })
}

/// Returns the cache entry that says that these APIs change nothing in this revision. It only saves
/// a render.
fn note_path(history: &History, apis: &[String]) -> Option<PathBuf> {
    let record = history
        .deployed()?
        .object
        .uid()
        .filter(|_| !apis.is_empty())?;
    Some(
        folders::cache()?
            .join("same-renders-1")
            .join(digest::sha256(format!("{record} {apis:?}"))),
    )
}

fn depends_on(
    run: &Run,
    spec: &Spec,
    chart: &Chart,
    stored: &[Document],
    apis: &[String],
) -> Result<bool> {
    let now = run.capabilities()?;
    let api_versions = now
        .api_versions
        .iter()
        .filter(|api| !apis.contains(api))
        .cloned()
        .collect();
    let before = Capabilities {
        kubernetes: now.kubernetes.clone(),
        api_versions,
    };
    let Some((with, without)) =
        offline(run, spec, chart, &now)?.zip(offline(run, spec, chart, &before)?)
    else {
        return Ok(false);
    };
    let changed = &between(&without.documents, &with.documents, spec)
        & &between(stored, &with.documents, spec);
    if changed.is_empty() {
        return Ok(false);
    }
    let again = offline(run, spec, chart, &now)?;
    Ok(again.is_some_and(|again| {
        has_stable(&changed, &between(&with.documents, &again.documents, spec))
    }))
}

fn offline(
    run: &Run,
    spec: &Spec,
    chart: &Chart,
    capabilities: &Capabilities,
) -> Result<Option<Manifest>> {
    let how = Offline {
        capabilities,
        as_upgrade: false,
        with_crds: false,
    };
    Ok(run
        .deployer
        .render_offline(&spec.target, &spec.inputs, chart, how)?
        .ok())
}

/// Whether something has `changed` that does not also differ between two fresh renders.
fn has_stable(changed: &Differences, unstable: &Differences) -> bool {
    // An object with a random name looks removed in every render, so added and removed objects of
    // its kind do not count.
    let comes_and_goes = |kind: &str| {
        unstable
            .iter()
            .any(|(id, path)| path.is_none() && id.kind == kind)
    };
    changed.iter().any(|difference @ (id, path)| match path {
        Some(_) => !unstable.contains(difference) && !unstable.contains(&(id.clone(), None)),
        None => !comes_and_goes(&id.kind),
    })
}

fn between(old: &[Document], new: &[Document], spec: &Spec) -> Differences {
    let by_id = |documents: &[Document]| {
        BTreeMap::from_iter(documents.iter().map(|each| {
            (
                ObjectId::for_display(&each.object, &spec.target.namespace),
                each.object.clone(),
            )
        }))
    };
    // Helm 4 changes line ends on the way through a post-renderer.
    let counts = |field: &FieldChange| {
        !field
            .live
            .as_str()
            .zip(field.wanted.as_str())
            .is_some_and(|(old, new)| differ_only_in_line_ends(old, new))
    };
    let (mut old, mut found) = (by_id(old), Differences::new());
    for (id, object) in by_id(new) {
        match old.remove(&id) {
            Some(old) => found.extend(
                merge::two_way(&old, &object)
                    .into_iter()
                    .filter(counts)
                    .map(|field| (id.clone(), Some(field.path))),
            ),
            None => drop(found.insert((id, None))),
        }
    }
    found.extend(old.into_keys().map(|id| (id, None)));
    found
}
