//! Renders the chart against the cluster, as the deploy will. Nothing here writes to the cluster.

use crate::base::parallel::lock;
use crate::chart::Chart;
use crate::helm::failure::{Cause, Failure};
use crate::helm::gate::{EMPTY_MANIFEST, Gate};
use crate::helm::release::{Client, DryRun, Inputs, Mode};
use crate::kube::Cluster;
use crate::release::deployer::{Offline, Rendered};
use crate::release::history::History;
use crate::release::post_render;
use crate::release::state::{Manifest, Render};
use anyhow::Result;
use serde::Deserialize;
use std::sync::Mutex;

pub struct Renderer<'a> {
    pub cluster: &'a Cluster,
    pub client: Client<'a>,
    pub inputs: &'a Inputs,
    pub chart: &'a Chart,
}

impl Renderer<'_> {
    pub fn for_deploy(
        &self,
        mode: Mode,
        history: &History,
        take_ownership: bool,
    ) -> Result<Render> {
        let helm = self.client.helm;
        let how = DryRun {
            mode,
            take_ownership,
            ignores_records: history.is_stuck(),
        };
        let rendered = match helm.respells_for_post_renderer() {
            true => self.before_respelling(how)?,
            false => self.through_gate(how, None)?,
        };
        let failure = match rendered {
            Ok(manifest) if helm.looks_up_in_dry_run() => return Ok(Render::Exact(manifest)),
            Ok(manifest) => {
                let why = format!(
                    "Helm {} answers no `lookup` before it deploys",
                    helm.version
                );
                return Ok(Render::Unsure(manifest, why));
            }
            Err(failure) => failure,
        };
        match failure.cause {
            Cause::Template if self.chart.asks_cluster_in(&failure) => {
                return Ok(Render::MayFail(failure));
            }
            Cause::Template if !helm.looks_up_in_dry_run() && self.chart.asks_cluster() => {
                return Ok(Render::MayFail(failure));
            }
            Cause::Template | Cause::Malformed => return Ok(Render::Fails(failure)),
            _ => {}
        }
        Ok(match self.offline(self.inputs, mode == Mode::Upgrade)? {
            Ok(manifest) => Render::Unsure(
                manifest,
                format!("the chart could not be rendered with the cluster: {failure}"),
            ),
            Err(offline) if offline.cause == Cause::Template => Render::MayFail(failure),
            Err(offline) => Render::Fails(offline),
        })
    }

    /// Runs a dry run in which the gate keeps the manifest and gives Helm an empty one. Helm then
    /// cannot fail on what the apply may still fix, such as a missing CRD or an existing object,
    /// and does not read each object.
    fn through_gate(&self, how: DryRun, exact: Option<&Manifest>) -> Rendered {
        let (gate, seen) = (Gate::open()?, Mutex::new(String::new()));
        let command = gate.attach(
            self.client.helm,
            self.client
                .dry_run(how, &self.chart.path(&self.inputs.additions)?, self.inputs)?,
        )?;
        let keep = |text: &str| {
            text.clone_into(&mut lock(&seen));
            Ok(EMPTY_MANIFEST.to_owned())
        };
        let printed = gate.serve(keep, || self.client.output(command))?;
        let hooks = match printed.and_then(|text| manifest_in(&text, how)) {
            Ok(text) => text,
            Err(failure) => return Ok(Err(failure)),
        };
        let text = format!("{}\n---\n{hooks}", lock(&seen));
        post_render::finish(&self.client, self.inputs, &text, exact)
    }

    /// Runs a dry run without a post-renderer, since on Helm 4 only that has the exact text of the
    /// chart. If Helm refuses it, this goes through the gate and restores the line ends from an
    /// offline render.
    fn before_respelling(&self, how: DryRun) -> Rendered {
        let printed = self.client.output(self.client.dry_run(
            how,
            &self.chart.path(&self.inputs.additions)?,
            self.inputs,
        )?)?;
        match printed.and_then(|text| manifest_in(&text, how)) {
            Ok(text) => post_render::finish(&self.client, self.inputs, &text, None),
            Err(failure)
                if matches!(
                    failure.cause,
                    Cause::Template | Cause::Malformed | Cause::Lookup
                ) =>
            {
                Ok(Err(failure))
            }
            Err(_) => {
                let exact = self.offline(&self.inputs.without_post_renderer(), false)?;
                self.through_gate(how, exact.ok().as_ref())
            }
        }
    }

    fn offline(&self, inputs: &Inputs, as_upgrade: bool) -> Rendered {
        let how = Offline {
            capabilities: &self.cluster.capabilities()?,
            as_upgrade,
            with_crds: false,
        };
        post_render::offline(&self.client, inputs, self.chart, how)
    }
}

/// Extracts the objects and the hooks from the output of a dry run.
fn manifest_in(printed: &str, how: DryRun) -> Result<String, Failure> {
    #[derive(Deserialize)]
    struct DryRunOutput {
        #[serde(default)]
        manifest: String,
        #[serde(default)]
        path: String,
        hooks: Option<Vec<DryRunOutput>>,
    }
    if how.ignores_records {
        return Ok(printed.to_owned());
    }
    let unreadable = |_| Failure::malformed("Helm's dry run printed no release".into());
    let release: DryRunOutput = serde_json::from_str(printed).map_err(unreadable)?;
    let hooks = release.hooks.iter().flatten();
    let hooks = hooks.map(|hook| format!("---\n# Source: {}\n{}\n", hook.path, hook.manifest));
    Ok(format!(
        "{}\n{}",
        release.manifest,
        String::from_iter(hooks)
    ))
}
