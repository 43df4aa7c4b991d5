//! Renders a chart with decoys in place of its sensitive values. Whatever then comes out
//! differently depends on those values.

use crate::base::parallel;
use crate::chart::{self, Chart};
use crate::helm::records::Record;
use crate::helm::release::Inputs;
use crate::manifest::Document;
use crate::release::context::Run;
use crate::release::deployer::Offline;
use crate::release::secrecy::{self, Secrecy};
use crate::release::spec::{Spec, Target};
use crate::release::state::{Observation, State};
use crate::values::sensitive::{Decoy, Pointers, pointer};

/// Adds the renders that prove which fields a plan may show. A failed render is no error, and only
/// makes the plan hide more.
pub fn render_with_decoys(
    run: &Run,
    target: &Target,
    spec: Option<&Spec>,
    seen: &Observation,
    secrecy: &mut Secrecy,
) {
    let old = || {
        let record = &secrecy::old_revision(seen)?.stored.record;
        let is_same_chart = !matches!(&seen.state, State::OutOfSync(state) if !state.inputs.chart.is_empty() || state.inventory.deployed.is_none());
        let chart = seen.state.chart().map(|chart| (&**chart, is_same_chart));
        (secrecy.shows_text || !secrecy.stored.is_empty())
            .then(|| of_stored(run, target, spec, record, chart, &secrecy.stored))?
    };
    let (new, old) = parallel::both(|| of_wanted(run, spec?, seen, secrecy), old);
    secrecy.new_decoys = new;
    if let Some((documents, is_inexact)) = old {
        (secrecy.old_decoys, secrecy.old_decoys_are_inexact) = (Some(documents), is_inexact);
    }
}

fn of_wanted(
    run: &Run,
    spec: &Spec,
    seen: &Observation,
    secrecy: &Secrecy,
) -> Option<Vec<Document>> {
    let State::OutOfSync(state) = &seen.state else {
        return None;
    };
    (secrecy.shows_text || !secrecy.wanted.is_empty()).then_some(())?;
    let mut documents = with_decoys(&spec.inputs, &secrecy.wanted, |inputs| {
        match secrecy.shows_text {
            // A template may have read a Secret with `lookup`, so the render is offline, and text
            // that needs a `lookup` stays hidden.
            true => offline(run, &spec.target, inputs, &state.chart),
            false => Some(
                run.deployer
                    .render(spec, inputs, &state.chart, &seen.history)
                    .ok()?
                    .manifest()?
                    .all()
                    .cloned()
                    .collect(),
            ),
        }
    })?;
    // The files in `crds/` are not templates, so they cannot depend on a secret.
    let crds = state
        .crds
        .missing
        .iter()
        .chain(state.crds.outdated.iter().map(|(crd, _)| crd));
    documents.extend(crds.cloned().map(Document::from));
    Some(documents)
}

/// Renders the stored revision with decoys at `secrets`, and says whether the chart that it used
/// may differ from the installed one. `wanted` is the declared chart, and whether that is the
/// installed one.
pub fn of_stored(
    run: &Run,
    target: &Target,
    spec: Option<&Spec>,
    record: &Record,
    wanted: Option<(&Chart, bool)>,
    secrets: &Pointers,
) -> Option<(Vec<Document>, bool)> {
    let lacks_subcharts =
        !record.stores_subcharts() && record.chart.metadata.contains_key("dependencies");
    let loaded = spec
        .filter(|_| wanted.is_none() && lacks_subcharts)
        .and_then(|spec| run.chart(spec).ok());
    let rebuilt;
    let (chart, is_inexact) = match wanted.or(loaded
        .as_deref()
        .map(|chart| (chart, chart.version == record.chart.version)))
    {
        Some((chart, true)) => (chart, false),
        successor => {
            rebuilt =
                Chart::from_record(&record.chart, successor.map(|(chart, _)| chart), run.helm);
            (
                &rebuilt,
                lacks_subcharts || !record.stores_subcharts() && rebuilt.has_subcharts(),
            )
        }
    };
    let mut inputs = match spec {
        Some(spec) if spec.expected_values == record.values => spec.inputs.clone(),
        _ => Inputs {
            values: record.values.clone(),
            integers: Vec::new(),
            ..spec.map(|spec| spec.inputs.clone()).unwrap_or_default()
        },
    };
    inputs.additions = chart::stored_additions(&record.chart).ok()?;
    Some((
        with_decoys(&inputs, secrets, |inputs| {
            offline(run, target, inputs, chart)
        })?,
        is_inexact,
    ))
}

fn offline(run: &Run, target: &Target, inputs: &Inputs, chart: &Chart) -> Option<Vec<Document>> {
    let how = Offline {
        capabilities: &*run.capabilities().ok()?,
        as_upgrade: false,
        with_crds: false,
    };
    Some(
        run.deployer
            .render_offline(target, inputs, chart, how)
            .ok()?
            .ok()?
            .all()
            .cloned()
            .collect(),
    )
}

/// Calls `render` with decoys. If that fails, as for a chart that parses or validates a secret, it
/// tries decoys of the same shape.
pub fn with_decoys<T>(
    inputs: &Inputs,
    secrets: &Pointers,
    render: impl Fn(&Inputs) -> Option<T>,
) -> Option<T> {
    let attempt = |decoy: Decoy| {
        let mut integers = inputs.integers.clone();
        integers.retain(|(path, _)| !secrets.contains(&pointer(path)));
        render(&Inputs {
            values: decoy.replace(&inputs.values, secrets)?,
            integers,
            additions: inputs.additions.with_decoys(decoy, secrets)?,
            ..inputs.clone()
        })
    };
    attempt(Decoy::Unlike).or_else(|| attempt(Decoy::SameShape))
}
