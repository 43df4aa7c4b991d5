//! The chart rendered without the cluster, to show what would change.

use crate::base::error;
use crate::chart::Chart;
use crate::helm::errors;
use crate::manifest::{self, Document, object};
use crate::release::context::Run;
use crate::release::spec::Spec;
use anyhow::Result;
use std::time::Duration;

pub const HOOK: &str = "helm.sh/hook";

/// The documents, or Helm's words for why the templates failed.
pub type Rendered = Result<Vec<Document>, String>;

/// What the release's manifest would hold.
pub fn objects(run: &Run, spec: &Spec, chart: &Chart, as_upgrade: bool) -> Result<Rendered> {
    let keep = |document: &Document| object::annotation(&document.object, HOOK).is_none();
    Ok(render(run, spec, chart, as_upgrade, false)?
        .map(|documents| documents.into_iter().filter(keep).collect()))
}

/// With the hooks, and with the CRDs of the subcharts that the values leave on.
pub fn everything(run: &Run, spec: &Spec, chart: &Chart, as_upgrade: bool) -> Result<Rendered> {
    render(run, spec, chart, as_upgrade, true)
}

pub fn is_crd_hook(document: &Document) -> bool {
    object::annotation(&document.object, HOOK).is_some_and(|events| events.contains("crd-install"))
}

fn render(
    run: &Run,
    spec: &Spec,
    chart: &Chart,
    as_upgrade: bool,
    with_crds: bool,
) -> Result<Rendered> {
    let parse = |text: String| manifest::parse(&text).map_err(|error| error::cause(&error));
    Ok(text(run, spec, chart, as_upgrade, with_crds)?.and_then(parse))
}

fn text(
    run: &Run,
    spec: &Spec,
    chart: &Chart,
    as_upgrade: bool,
    with_crds: bool,
) -> Result<Result<String, String>> {
    let command = run.client(&spec.target).render(
        &chart.path()?,
        &spec.inputs,
        &*run.capabilities()?,
        as_upgrade,
        with_crds,
    )?;
    let output = command.run(spec.target.timeout.max(Duration::from_secs(60)))?;
    if !output.success {
        return Ok(Err(errors::words(&output)));
    }
    Ok(Ok(output.stdout))
}
