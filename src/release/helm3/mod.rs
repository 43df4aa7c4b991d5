//! Helm 3 and 4, which keep their records in the release's namespace.

mod records;
mod render;
mod rules;

pub use records::{histories, unfinished_revisions};
pub use rules::Helm3Rules;

use super::deployer::{Deployer, GateCheck, HelmJob, Offline, Rendered, Warnings};
use super::history::History;
use super::plan::{Deploy, Rollback};
use super::rules::Rules;
use super::spec::{Spec, Target};
use super::state::{Manifest, Render};
use super::{post_render, stores};
use crate::chart::Chart;
use crate::helm::Helm;
use crate::helm::gate::Gate;
use crate::helm::records::store::StoredRecord;
use crate::helm::release::{Client, Inputs};
use crate::kube::Cluster;
use crate::ownership::marker::ATTEMPT_LABEL;
use anyhow::Result;
use render::Renderer;

pub struct Helm3<'a> {
    cluster: &'a Cluster,
    helm: &'a Helm,
    rules: Helm3Rules,
}

impl<'a> Helm3<'a> {
    pub fn new(cluster: &'a Cluster, helm: &'a Helm) -> Self {
        Self {
            cluster,
            helm,
            rules: Helm3Rules(helm.generation),
        }
    }

    fn client<'t>(&'t self, target: &'t Target) -> Client<'t> {
        target.client(self.helm, self.cluster)
    }
}

impl Deployer for Helm3<'_> {
    fn rules(&self) -> &dyn Rules {
        &self.rules
    }

    fn histories(&self, targets: &[&Target]) -> Result<Vec<History>> {
        histories(self.cluster, targets)
    }

    fn unfinished_revisions(
        &self,
        target: &Target,
        history: &History,
    ) -> Result<Vec<StoredRecord>> {
        unfinished_revisions(self.cluster, target, history)
    }

    fn crd_files<'c>(&self, chart: &'c Chart) -> Vec<(&'c str, &'c [u8])> {
        chart.crds()
    }

    fn render(
        &self,
        spec: &Spec,
        inputs: &Inputs,
        chart: &Chart,
        history: &History,
    ) -> Result<Render> {
        let renderer = Renderer {
            cluster: self.cluster,
            client: self.client(&spec.target),
            inputs,
            chart,
        };
        renderer.for_deploy(
            self.rules.deploy_mode(history),
            history,
            spec.options.take_ownership,
        )
    }

    fn render_offline(
        &self,
        target: &Target,
        inputs: &Inputs,
        chart: &Chart,
        how: Offline,
    ) -> Rendered {
        post_render::offline(&self.client(target), inputs, chart, how)
    }

    fn create_namespace(&self, target: &Target) -> Result<()> {
        self.cluster.create_namespace(&target.namespace)
    }

    fn deploy(
        &self,
        spec: &Spec,
        deploy: &Deploy,
        rendered: Option<&Manifest>,
        check: &GateCheck,
        job: &HelmJob,
    ) -> Warnings {
        let (client, gate) = (self.client(&spec.target), Gate::open()?);
        let command = client.deploy(
            deploy.attempt,
            &deploy.chart.path(&spec.inputs.additions)?,
            &spec.inputs,
            &spec.options,
        )?;
        let label = job
            .attempt
            .map(|attempt| format!("{ATTEMPT_LABEL}={attempt}"));
        let command = gate.attach(self.helm, command.option_if("--labels", label))?;
        let judge = |text: &str| {
            let (text, mut manifest) = post_render::at_gate(&client, &spec.inputs, text, rendered)?;
            if let Some(rendered) = rendered.filter(|_| !self.helm.post_renders_hooks()) {
                manifest.hooks = rendered.hooks.clone();
            }
            post_render::with_kept_fields(text, &check(manifest)?)
        };
        gate.serve(judge, || client.run(command, job.check))
    }

    fn rollback(&self, target: &Target, rollback: &Rollback, job: &HelmJob) -> Warnings {
        let client = self.client(target);
        client.run(
            client.rollback(rollback.to, rollback.client_side)?,
            job.check,
        )
    }

    fn uninstall(&self, target: &Target, job: &HelmJob) -> Warnings {
        let client = self.client(target);
        client.run(client.uninstall()?, job.check)
    }

    fn test(&self, target: &Target, job: &HelmJob) -> Warnings {
        let client = self.client(target);
        client.run(client.test()?, job.check)
    }

    fn delete_records(&self, target: &Target, history: &History) -> Result<()> {
        stores::delete_records(self.cluster, &target.name, history)
    }
}
