//! Whether the deployed revision was made from the wanted chart and values. The inputs are
//! compared with the record and never with a fresh render, so that random output settles.

use super::render;
use crate::chart::Chart;
use crate::helm::records::marker::Applied;
use crate::helm::records::{Format, Record};
use crate::manifest::adjust::is_adjusted;
use crate::manifest::diff::{ChangeAction, Diff};
use crate::manifest::{Document, ObjectId};
use crate::release::applied::{fingerprint, source_digest};
use crate::release::context::Run;
use crate::release::facts::Inputs;
use crate::release::fields::CrdPolicy;
use crate::release::seen::Seen;
use crate::release::spec::Spec;
use crate::values;
use anyhow::Result;

enum Noted<'a> {
    Nothing,
    /// A revision has been made by hand since.
    Outdated,
    Current(&'a Applied),
}

fn noted<'a>(seen: &'a Seen, record: &Record) -> Noted<'a> {
    match seen
        .marker
        .as_ref()
        .and_then(|marker| marker.applied.as_ref())
    {
        None => Noted::Nothing,
        Some(applied) if applied.record == fingerprint(record) => Noted::Current(applied),
        Some(_) => Noted::Outdated,
    }
}

/// An exact version in a repository is taken never to change.
pub fn is_settled_without_chart(spec: &Spec, seen: &Seen) -> bool {
    let Some(record) = seen.record().filter(|_| seen.is_deployed()) else {
        return false;
    };
    if !spec
        .source
        .is_exactly(&record.chart.name, &record.chart.version)
        || record.values != spec.expected_values
        || is_adjusted(&record.manifest)
    {
        return false;
    }
    let upgrades_crds = spec.crds == CrdPolicy::Upgrade;
    match noted(seen, record) {
        Noted::Nothing => !upgrades_crds && unstored_inputs(spec).next().is_none(),
        Noted::Outdated => false,
        Noted::Current(applied) => {
            applied.source == source_digest(spec)
                && applied.post_renderer == spec.post_renderer_digest
                && applied.long_integers == spec.long_integers_digest
                && (applied.crds_upgraded || !upgrades_crds)
        }
    }
}

pub fn compare(
    run: &Run,
    spec: &Spec,
    seen: &Seen,
    chart: Option<&Chart>,
    documents: &[Document],
) -> Result<Inputs> {
    let (Some(deployed), Some(chart)) = (seen.deployed(), chart) else {
        return Ok(Inputs::default());
    };
    let record = &deployed.record;
    let noted = noted(seen, record);
    let mut inputs = Inputs {
        values: values::differences(&record.values, &spec.expected_values),
        adjusted: is_adjusted(&record.manifest),
        ..Inputs::default()
    };
    let mut noted_digest = None;
    // What neither the record nor the marker can vouch for.
    let mut unknown = Vec::new();
    if let Noted::Current(applied) = noted {
        inputs.post_renderer = applied.post_renderer != spec.post_renderer_digest;
        inputs.long_integers = applied.long_integers != spec.long_integers_digest;
        inputs.crds_upgraded = applied.crds_upgraded;
        noted_digest = applied.chart.as_ref();
    } else {
        unknown.extend(unstored_inputs(spec));
    }
    if noted_digest == Some(&chart.digest) {
        return Ok(inputs);
    }
    let readable = seen.store.is_some();
    if readable {
        inputs.chart = chart.differences(&record.chart, record.format);
    } else if (&chart.name, &chart.version) != (&record.chart.name, &record.chart.version) {
        inputs.chart.push("Chart.yaml".into());
    }
    let stores_everything = readable && (record.format == Format::Helm2 || !chart.has_subcharts());
    let hides_an_edit = noted_digest.is_some() && !chart.defaults_are_stored_as_written();
    if stores_everything && hides_an_edit && inputs.chart.is_empty() {
        inputs.chart.push("values.yaml".into());
    }
    if !stores_everything && inputs.chart.is_empty() {
        let unstored = if readable { "subcharts" } else { "content" };
        match noted_digest {
            Some(_) => inputs.chart.push(unstored.into()),
            None => unknown.push(unstored),
        }
    }
    if unknown.is_empty() || inputs.differ() || !readable {
        return Ok(inputs);
    }
    let differs = match renders_otherwise(run, spec, chart, record, documents)? {
        Some(differs) => differs,
        None if matches!(noted, Noted::Outdated) => true,
        None => {
            inputs.doubt = Some(format!(
                "someone else made this revision, and Helm does not store its {}, so tillerman assumes that nothing differs there",
                unknown.join(" or ")
            ));
            false
        }
    };
    inputs.renders_otherwise = differs;
    Ok(inputs)
}

/// The wanted inputs that leave no trace in a record but the manifest.
fn unstored_inputs(spec: &Spec) -> impl Iterator<Item = &'static str> {
    let post_renderer = spec.post_renderer_digest.as_ref().map(|_| "post-renderer");
    let integers = spec.long_integers_digest.as_ref().map(|_| "integer types");
    post_renderer.into_iter().chain(integers)
}

/// A render is all that can be known of the unstored inputs of a revision that
/// someone else made. Only objects that come out the same twice count. `None` if it cannot tell.
fn renders_otherwise(
    run: &Run,
    spec: &Spec,
    chart: &Chart,
    record: &Record,
    stored: &[Document],
) -> Result<Option<bool>> {
    let pure = chart.templates_are_pure();
    let only_subcharts = unstored_inputs(spec).next().is_none();
    // A migrated manifest says `Tiller` where Helm 3 would say `Helm`.
    let migrated = record.format == Format::Helm3 && record.manifest.contains("Tiller");
    if migrated || !chart.subcharts_are_pure() || !(only_subcharts || pure) {
        return Ok(None);
    }
    let comparable = |documents: &[Document]| -> Vec<Document> {
        let counts = |document: &&Document| {
            let source = document.source.as_deref().unwrap_or_default();
            pure || source.contains("/charts/")
        };
        documents.iter().filter(counts).cloned().collect()
    };
    let render = |as_upgrade| -> Result<_> {
        let rendered = render::offline(run, spec, chart, as_upgrade)?;
        Ok(rendered
            .ok()
            .map(|rendered| comparable(&rendered.documents)))
    };
    let between =
        |old: &[Document], new: &[Document]| Diff::between(old, new, &record.namespace).actions();
    let stored = comparable(stored);
    let Some(first) = render(false)? else {
        return Ok(None);
    };
    let changed = between(&stored, &first);
    if changed.is_empty() {
        return Ok(Some(false));
    }
    let Some(second) = render(true)? else {
        return Ok(None);
    };
    let restless = between(&first, &second);
    // The stored object of a random name looks removed, however often it is rendered.
    let proves = |(id, action): (&ObjectId, &ChangeAction)| {
        !restless.contains_key(id) && (restless.is_empty() || *action != ChangeAction::Delete)
    };
    Ok(changed.iter().any(proves).then_some(true))
}
