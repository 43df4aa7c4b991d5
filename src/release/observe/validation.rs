//! Whether Helm's own check of a manifest would look at anything.
//!
//! For each kind, Helm 3 and 4 read the server's OpenAPI document, and check the object only if the
//! server cannot. That reading is two thirds of a small install. Here it is done once for a run.

use super::render;
use crate::chart::Chart;
use crate::release::context::Run;
use crate::release::spec::Spec;
use anyhow::Result;

/// False in any doubt, so that Helm then checks as it always does.
pub fn is_left_to_server(run: &Run, spec: &Spec, chart: &Chart, as_upgrade: bool) -> bool {
    ask(run, spec, chart, as_upgrade).unwrap_or(false)
}

fn ask(run: &Run, spec: &Spec, chart: &Chart, as_upgrade: bool) -> Result<bool> {
    if run.helm.uses_tiller()
        || spec.inputs.post_renderer.is_some()
        || !chart.renders_alike_offline(&spec.inputs.values)
        || !run.server_validates("v1", "Namespace")?
    {
        return Ok(false);
    }
    let Some(kinds) = render::kinds(run, spec, chart, as_upgrade)? else {
        return Ok(false);
    };
    for (api_version, kind) in &kinds {
        if !run.server_validates(api_version, kind)? {
            return Ok(false);
        }
    }
    Ok(true)
}
