//! Whether the deployed revision was made from the wanted chart and values. The inputs are
//! compared with the record and never with a fresh render, so that random output settles.

use super::{Seen, render};
use crate::base::digest::{self, Digest};
use crate::chart::Chart;
use crate::cluster::changes;
use crate::cluster::manifest::Document;
use crate::release::context::Run;
use crate::release::fields::CrdPolicy;
use crate::release::spec::Spec;
use crate::storage::marker::Applied;
use crate::storage::{Format, Record};
use crate::values::{self, Difference};
use anyhow::Result;

/// How the wanted inputs differ from the deployed revision's.
#[derive(Default)]
pub struct Inputs {
    /// Files of the chart.
    pub chart: Vec<String>,
    pub values: Vec<Difference>,
    pub post_renderer: bool,
    /// The CRDs were brought up to this very chart before.
    pub crds_upgraded: bool,
    /// What could not be compared.
    pub doubt: Option<String>,
}

impl Inputs {
    pub fn differ(&self) -> bool {
        !self.chart.is_empty() || !self.values.is_empty() || self.post_renderer
    }
}

/// What to note of a revision that is known to come from `spec`.
pub fn applied(
    spec: &Spec,
    record: &Record,
    chart: Option<&Chart>,
    before: Option<&Applied>,
) -> Applied {
    let fingerprint = fingerprint(record);
    let known = before
        .filter(|before| before.record == fingerprint)
        .and_then(|before| before.chart.clone());
    Applied {
        record: fingerprint,
        chart: chart.map(|chart| chart.digest.clone()).or(known),
        source: source_digest(spec),
        post_renderer: spec.post_renderer_digest.clone(),
        crds_upgraded: spec.crds == CrdPolicy::Upgrade,
    }
}

/// Markers hold these, so the method may not change.
fn fingerprint(record: &Record) -> String {
    let chart = &record.chart;
    let mut digest = Digest::default();
    digest
        .add(&chart.name)
        .add(&chart.version)
        .add(record.manifest.trim_end());
    for (path, content) in chart.templates.iter().chain(&chart.files) {
        digest.add(path).add(content);
    }
    digest.finish()
}

fn source_digest(spec: &Spec) -> String {
    digest::sha256(spec.source.identity())
}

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
    {
        return false;
    }
    let upgrades_crds = spec.crds == CrdPolicy::Upgrade;
    match noted(seen, record) {
        Noted::Nothing => !upgrades_crds,
        Noted::Outdated => false,
        Noted::Current(applied) => {
            applied.source == source_digest(spec)
                && applied.post_renderer == spec.post_renderer_digest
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
        ..Inputs::default()
    };
    let mut noted_digest = None;
    match noted {
        Noted::Nothing => {}
        Noted::Outdated => inputs.post_renderer = spec.post_renderer_digest.is_some(),
        Noted::Current(applied) => {
            inputs.post_renderer = applied.post_renderer != spec.post_renderer_digest;
            inputs.crds_upgraded = applied.crds_upgraded;
            noted_digest = applied.chart.as_ref();
        }
    }
    if noted_digest == Some(&chart.digest) {
        return Ok(inputs);
    }
    if seen.store.is_some() {
        inputs.chart = chart.differences(&record.chart, record.format);
    } else if (&chart.name, &chart.version) != (&record.chart.name, &record.chart.version) {
        inputs.chart.push("Chart.yaml".into());
    }
    let stores_everything =
        seen.store.is_some() && (record.format == Format::Helm2 || !chart.has_subcharts());
    let hides_an_edit = noted_digest.is_some() && !chart.defaults_are_stored_as_written();
    if stores_everything && hides_an_edit && inputs.chart.is_empty() {
        inputs.chart.push("values.yaml".into());
    }
    if stores_everything || !inputs.chart.is_empty() {
        return Ok(inputs);
    }
    let unstored = if seen.store.is_some() {
        "subcharts"
    } else {
        "content"
    };
    let differs = match (noted_digest, noted) {
        (Some(_), _) => true,
        _ if inputs.differ() || seen.store.is_none() => false,
        (None, noted) => match subcharts_render_otherwise(run, spec, chart, record, documents)? {
            Some(differs) => differs,
            None if matches!(noted, Noted::Outdated) => true,
            None => {
                inputs.doubt = Some("someone else installed this revision and Helm stores no subcharts, so they are taken to be equal".into());
                false
            }
        },
    };
    inputs.chart.extend(differs.then(|| unstored.to_owned()));
    Ok(inputs)
}

/// The one use of a render: it is all that can be known of the subcharts of a revision that
/// someone else made. `None` if the render cannot be trusted to repeat.
fn subcharts_render_otherwise(
    run: &Run,
    spec: &Spec,
    chart: &Chart,
    record: &Record,
    stored: &[Document],
) -> Result<Option<bool>> {
    // A migrated manifest says `Tiller` where Helm 3 would say `Helm`.
    if !chart.subcharts_are_pure()
        || spec.inputs.post_renderer.is_some()
        || record.manifest.contains("Tiller")
    {
        return Ok(None);
    }
    let of_subcharts = |documents: &[Document]| -> Vec<Document> {
        let is_of_subchart = |document: &&Document| {
            document
                .source
                .as_ref()
                .is_some_and(|path| path.contains("/charts/"))
        };
        documents.iter().filter(is_of_subchart).cloned().collect()
    };
    let differ = |one: &[Document], other: &[Document]| {
        !changes::between(&of_subcharts(one), &of_subcharts(other), &record.namespace).is_empty()
    };
    let Ok(first) = render::objects(run, spec, chart, false)? else {
        return Ok(None);
    };
    if !differ(stored, &first) {
        return Ok(Some(false));
    }
    let Ok(second) = render::objects(run, spec, chart, true)? else {
        return Ok(None);
    };
    Ok((!differ(&first, &second)).then_some(true))
}
