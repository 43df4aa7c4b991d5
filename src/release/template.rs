//! `release template`: the rendered chart, without a cluster.

use super::fields::Fields;
use super::spec::{Spec, Target};
use super::{helm2, observe, post_render};
use crate::base::error::failure;
use crate::base::error::refusal;
use crate::chart::Charts;
use crate::helm::Helm;
use crate::helm::release::Inputs;
use crate::kube::Capabilities;
use crate::kube::kubectl::Kubeconfig;
use crate::plan;
use crate::protocol::{Action, Answer, Common, Verb};
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::Path;

/// A chart to render. It takes a release's request as it is, and ignores what concerns a cluster.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, title = "tillerman release template")]
pub struct TemplateRequest {
    /// Name of the release.
    name: String,
    #[serde(flatten)]
    fields: Fields,
    /// The Kubernetes version that templates see. Left out: Helm's default.
    #[schemars(length(min = 1))]
    kube_version: Option<String>,
    /// API versions that templates see besides Helm's built-in ones.
    api_versions: Option<Vec<String>>,
    /// Also print the chart's `crds` folder.
    include_crds: Option<bool>,
    /// Render an upgrade and not an install.
    is_upgrade: Option<bool>,
    /// Leave out the chart's tests.
    skip_tests: Option<bool>,
    /// Print only these templates, such as `templates/service.yaml`.
    show_only: Option<Vec<String>>,
    /// Print a manifest that was made from sensitive values as it is. Otherwise they are replaced, with a warning.
    show_secrets: Option<bool>,
    #[serde(flatten)]
    common: Common,
}

pub fn run(_: Verb, request: TemplateRequest) -> Result<Answer> {
    let target = Target::new(&request.name, &request.fields, request.common.timeout())?;
    let helm = Helm::find(request.common.helm.as_deref())?;
    let spec = Spec::new(target, &request.fields, &helm, None)?;
    if !spec.values_from.is_empty() {
        return Err(refusal(
            "`values_from` needs a cluster, and `release template` uses none",
            "give those values in `values`, or use `release diff`",
        ));
    }
    let target = &spec.target;
    let chart = Charts::default().load(&helm, &spec.source, target.timeout)?;
    let mut answer = Answer::new(
        Action::None,
        format!("rendered {} {}", chart.name, chart.version),
    );
    answer.warnings = [spec.warnings.as_slice(), &chart.warnings].concat();

    let render = |inputs: &Inputs| {
        render(
            &request,
            target,
            &helm,
            &chart.path(&inputs.additions)?,
            inputs,
        )
        .or_else(|error| chart.check_values_files().and(Err(error)))
    };
    let (mut manifest, secrets) = (render(&spec.inputs)?, &spec.sensitive);
    if request.show_secrets != Some(true) && !secrets.is_empty() {
        let decoys = observe::with_decoys(&spec.inputs, secrets, |inputs| render(inputs).ok());
        let decoys = decoys.ok_or_else(|| {
            failure(
                "the chart does not render with other sensitive values, \
                 so it is not known which parts of it are secret",
                "set `show_secrets` to print all of it",
            )
        })?;
        let hidden = plan::hide_what_differs(&manifest, &decoys)?;
        if hidden != manifest {
            answer = answer.warn("sensitive values are replaced in this manifest, so do not apply it; `show_secrets` prints them");
        }
        manifest = hidden;
    }
    Ok(answer
        .with("manifest", manifest)
        .with("name", &target.name)
        .with("namespace", &target.namespace)
        .with("chart", &chart.name)
        .with("chart_version", &chart.version)
        .with("app_version", &chart.app_version))
}

fn render(
    request: &TemplateRequest,
    target: &Target,
    helm: &Helm,
    chart: &Path,
    inputs: &Inputs,
) -> Result<String> {
    // This render reaches no cluster, so it is given no kubeconfig at all.
    let client = target.client_with(helm, &Kubeconfig::InCluster);
    let capabilities = Capabilities {
        kubernetes: request.kube_version.clone().unwrap_or_default(),
        api_versions: request.api_versions.clone().unwrap_or_default(),
    };
    let skips_tests = request.skip_tests == Some(true);
    let command = client.template(
        chart,
        inputs,
        &capabilities,
        request.is_upgrade == Some(true),
        request.include_crds == Some(true),
    )?;
    let command = client.selecting(
        command,
        skips_tests,
        request.show_only.as_deref().unwrap_or_default(),
    );
    let rendered = client.output(command)?.map_err(|words| {
        let remedy = "fix the template or the values. For a chart that asks about the cluster, give `kube_version` and `api_versions`";
        failure(format!("the chart does not render: {words}"), words.remedy().unwrap_or(remedy))
    })?;
    let selected = helm2::select_documents(helm, rendered, target.no_hooks, skips_tests)?;
    let mut inputs = inputs.clone();
    // Patches that match no object are dropped, because their objects may be among those that were
    // left out.
    if request.show_only.is_some() || skips_tests || target.no_hooks {
        let shown = crate::manifest::parse(&selected).unwrap_or_default();
        inputs
            .additions
            .patches
            .retain(|patch| shown.iter().any(|each| patch.matches(&each.object)));
    }
    post_render::post_rendered(&client, &inputs, &selected)
}
