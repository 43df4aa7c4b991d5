//! Renders with decoys in the place of the sensitive values. What comes out otherwise depends on them.

use super::render;
use crate::base::parallel;
use crate::chart::Chart;
use crate::helm::records::Format;
use crate::helm::release::Inputs;
use crate::manifest::Document;
use crate::release::context::Run;
use crate::release::facts::{Documents, Facts, Render};
use crate::release::secrecy::{self, Secrecy};
use crate::release::spec::{Spec, Target};
use crate::values::sensitive::{Decoy, Places, pointer};

/// A control that cannot be rendered hides more, and is no error.
pub fn secrecy(run: &Run, target: &Target, spec: Option<&Spec>, facts: &Facts) -> Secrecy {
    let mut secrecy = Secrecy::of(spec, facts);
    secrecy.looks_up = run.show_values
        && facts
            .chart
            .as_ref()
            .is_some_and(|chart| chart.uses_lookup());
    let (new, old) = parallel::both(
        || of_wanted(run, spec?, facts, &secrecy),
        || of_stored(run, target, spec, facts, &secrecy),
    );
    secrecy.new_control = new;
    if let Some((documents, is_inexact)) = old {
        (secrecy.old_control, secrecy.old_control_is_inexact) = (Some(documents), is_inexact);
    }
    secrecy
}

fn of_wanted(run: &Run, spec: &Spec, facts: &Facts, secrecy: &Secrecy) -> Option<Documents> {
    let is_needed = facts.needs_deploy() && (secrecy.looks_up || !secrecy.wanted.is_empty());
    let chart = facts.chart.as_ref().filter(|_| is_needed)?;
    let mut documents = with_decoys(&spec.inputs, &secrecy.wanted, |inputs| {
        if secrecy.looks_up {
            return render::replay(run, &spec.target, inputs, chart).ok()?.ok();
        }
        match render::for_deploy(run, spec, inputs, chart, facts) {
            Ok(Render::Done(rendered)) => Some([&*rendered.documents, &rendered.hooks].concat()),
            _ => None,
        }
    })?;
    // These are no templates.
    let crds = facts.crds.missing.iter().chain(&facts.crds.outdated);
    documents.extend(crds.map(|(_, crd)| Document {
        source: None,
        object: crd.clone(),
    }));
    Some(documents.into())
}

/// Also says whether the chart may differ from the one that was installed.
fn of_stored(
    run: &Run,
    target: &Target,
    spec: Option<&Spec>,
    facts: &Facts,
    secrecy: &Secrecy,
) -> Option<(Documents, bool)> {
    let places = &secrecy.stored;
    let record = &secrecy::old_revision(facts)
        .filter(|_| secrecy.looks_up || !places.is_empty())?
        .stored
        .record;
    let lacks_subcharts =
        record.format == Format::Helm3 && record.chart.metadata.contains_key("dependencies");
    let wanted = facts
        .chart
        .clone()
        .or_else(|| run.chart(spec.filter(|_| lacks_subcharts)?).ok());
    let is_the_same = facts.deployed.is_some() && facts.inputs.chart.is_empty();
    let rebuilt;
    let (chart, is_inexact) = match wanted.as_deref() {
        Some(chart) if is_the_same => (chart, false),
        successor => {
            rebuilt = Chart::from_record(&record.chart, successor, run.helm);
            (
                &rebuilt,
                lacks_subcharts || record.format == Format::Helm3 && rebuilt.has_subcharts(),
            )
        }
    };
    let inputs = Inputs {
        values: record.values.clone(),
        integers: Vec::new(),
        post_renderer: spec.and_then(|spec| spec.inputs.post_renderer.clone()),
    };
    let documents = with_decoys(&inputs, places, |inputs| {
        render::replay(run, target, inputs, chart).ok()?.ok()
    })?;
    Some((documents.into(), is_inexact))
}

fn with_decoys(
    inputs: &Inputs,
    places: &Places,
    render: impl Fn(&Inputs) -> Option<Vec<Document>>,
) -> Option<Vec<Document>> {
    let attempt = |decoy: Decoy| {
        let mut integers = inputs.integers.clone();
        integers.retain(|(path, _)| !places.contains(&pointer(path)));
        render(&Inputs {
            values: decoy.replace(&inputs.values, places)?,
            integers,
            post_renderer: inputs.post_renderer.clone(),
        })
    };
    attempt(Decoy::Unlike).or_else(|| attempt(Decoy::SameShape))
}
