//! Works out whether the deployed revision was made from the wanted chart and values. The inputs
//! are compared with the record, and not a fresh render with the manifest, so that a chart with
//! random output can be in sync.

use super::rerender;
use crate::base::text;
use crate::chart::Chart;
use crate::helm::records::Record;
use crate::manifest::Document;
use crate::manifest::adjust::is_adjusted;
use crate::release::additions;
use crate::release::applied::source_digest;
use crate::release::context::Run;
use crate::release::fields::CrdPolicy;
use crate::release::history::History;
use crate::release::spec::Spec;
use crate::release::state::InputChanges;
use crate::values;
use anyhow::Result;

/// Whether the records alone show that the inputs are the wanted ones. An exact version in a
/// repository is taken never to change.
pub fn is_settled(spec: &Spec, history: &History) -> bool {
    let Some(record) = history.record().filter(|_| history.is_deployed()) else {
        return false;
    };
    if !spec
        .source
        .is_exactly(&record.chart.name, &record.chart.version)
        || record.values != spec.expected_values
        || is_adjusted(&record.manifest)
        || !additions::differences(&spec.inputs.additions, record, history.store.is_some())
            .is_ok_and(|all| all.is_empty())
    {
        return false;
    }
    let upgrades_crds = spec.crds == CrdPolicy::Upgrade;
    match history.applied() {
        None => !was_changed_by_hand(history) && !upgrades_crds && unstored_inputs(spec).is_empty(),
        Some(applied) => {
            applied.source == source_digest(spec)
                && applied.post_renderer == spec.post_renderer_digest
                && applied.long_integers == spec.long_integers_digest
                && (applied.crds_upgraded || !upgrades_crds)
        }
    }
}

/// Returns how the inputs differ, and a warning if some could not be compared.
pub fn compare(
    run: &Run,
    spec: &Spec,
    history: &History,
    chart: &Chart,
    stored: &[Document],
    has_just_deployed: bool,
) -> Result<(InputChanges, Option<String>)> {
    let Some(record) = history.deployed().map(|deployed| &deployed.record) else {
        return Ok((InputChanges::default(), None));
    };
    let mut changes = InputChanges {
        values: values::differences(&record.values, &spec.expected_values),
        others: additions::differences(&spec.inputs.additions, record, history.store.is_some())?,
        ..InputChanges::default()
    };
    let mut differs =
        |is_so: bool, words: &str| changes.others.extend(is_so.then(|| words.to_owned()));
    differs(
        is_adjusted(&record.manifest),
        "an earlier apply was interrupted",
    );
    // These are the inputs that neither the record nor the marker has.
    let mut unknown = Vec::new();
    match history.applied() {
        Some(applied) => {
            differs(
                applied.post_renderer != spec.post_renderer_digest,
                "the post-renderer differs",
            );
            let is_same_numbers = record.values == spec.expected_values;
            differs(
                is_same_numbers && applied.long_integers != spec.long_integers_digest,
                "the long integers in `set` differ",
            );
        }
        None => unknown = unstored_inputs(spec),
    }
    changes.chart = chart_changes(history, record, chart, &mut unknown);
    if changes.any() || has_just_deployed || !history.is_deployed() {
        return Ok((changes, None));
    }

    let mut doubt = None;
    if history.applied().is_some() {
        changes.others.extend(rerender::difference_from_noted(
            run, spec, history, chart, stored,
        )?);
    } else if !unknown.is_empty() && history.store.is_some() {
        let only_subcharts = unstored_inputs(spec).is_empty();
        // A migrated manifest says `Tiller` where a later Helm says `Helm`, so it would differ from
        // any render.
        let differs = match record.may_be_migrated() {
            true => None,
            false => rerender::differs(run, spec, history, chart, stored, only_subcharts)?,
        };
        match differs.or(was_changed_by_hand(history).then_some(true)) {
            Some(true) => changes.others.push("someone else made this revision, and its subcharts, post-renderer or integer types differ".into()),
            Some(false) => {}
            None => {
                let unknown = text::some_of(unknown, 3).replace(", ", " or ");
                doubt = Some(format!("someone else made this revision, and Helm does not store its {unknown}, so tillerman assumes that nothing differs there"));
            }
        }
    }
    Ok((changes, doubt))
}

/// Lists the chart's files that differ from the record's. The parts of the chart that the record
/// lacks are added to `unknown`.
fn chart_changes(
    history: &History,
    record: &Record,
    chart: &Chart,
    unknown: &mut Vec<&str>,
) -> Vec<String> {
    let noted_digest = history.applied().and_then(|applied| applied.chart.as_ref());
    if noted_digest == Some(&chart.digest) {
        return Vec::new();
    }
    let is_readable = history.store.is_some();
    let files = match is_readable {
        true => chart.differences(&record.chart, record.format),
        false => Vec::from_iter(
            ((&chart.name, &chart.version) != (&record.chart.name, &record.chart.version))
                .then(|| "Chart.yaml".to_owned()),
        ),
    };
    let unstored = match is_readable {
        _ if !files.is_empty() => return files,
        false => "content",
        true if chart.has_subcharts() && !record.stores_subcharts() => "subcharts",
        true => {
            let hides_an_edit = noted_digest.is_some() && !chart.defaults_are_stored_as_written();
            return Vec::from_iter(hides_an_edit.then(|| "values.yaml".to_owned()));
        }
    };
    unknown.extend(noted_digest.is_none().then_some(unstored));
    Vec::from_iter(noted_digest.map(|_| unstored.to_owned()))
}

/// Whether the marker notes the inputs of an earlier revision than the deployed one.
fn was_changed_by_hand(history: &History) -> bool {
    history.applied().is_none()
        && history
            .marker
            .as_ref()
            .is_some_and(|marker| marker.applied.is_some())
}

/// Lists the wanted inputs that a record does not store, although they affect its manifest.
fn unstored_inputs(spec: &Spec) -> Vec<&'static str> {
    let post_renderer = spec.post_renderer_digest.as_ref().map(|_| "post-renderer");
    let integers = spec.long_integers_digest.as_ref().map(|_| "integer types");
    post_renderer.into_iter().chain(integers).collect()
}
