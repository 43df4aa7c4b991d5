//! `release template`: the rendered chart, without a cluster.

use super::fields::Fields;
use super::spec::{Spec, Target};
use crate::base::error::{Advice, refusal};
use crate::base::secret;
use crate::chart::Charts;
use crate::helm::Helm;
use crate::helm::failure::Failure;
use crate::helm::release::{Client, Rendering};
use crate::kube::Capabilities;
use crate::kube::kubectl::Kubeconfig;
use crate::manifest::Object;
use crate::manifest::{self, hook};
use crate::protocol::{Action, Answer, Common, Verb};
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use std::time::Duration;

/// A chart to render. It takes a release's request as it is, and ignores what concerns a cluster.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, title = "tillerman release template")]
pub struct Request {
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

pub fn run(_: Verb, request: Request) -> Result<Answer> {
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

    let mut manifest = render(&request, &spec, &helm, &chart.path()?)?;
    if request.show_secrets != Some(true) {
        let hidden = secret::hide(&manifest);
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

fn render(request: &Request, spec: &Spec, helm: &Helm, chart: &std::path::Path) -> Result<String> {
    let target = &spec.target;
    // A render without lookups is given no kubeconfig at all.
    let client: Client = target.client_with(helm, &Kubeconfig::InCluster);
    let capabilities = Capabilities {
        kubernetes: request.kube_version.clone().unwrap_or_default(),
        api_versions: request.api_versions.clone().unwrap_or_default(),
    };
    let how = Rendering {
        as_upgrade: request.is_upgrade == Some(true),
        with_crds: request.include_crds == Some(true),
        with_lookups: false,
    };
    let (two, skips_tests) = (helm.uses_tiller(), request.skip_tests == Some(true));
    let mut command = client
        .render(chart, &spec.inputs, &capabilities, how)?
        .flag_if("--no-hooks", target.no_hooks && !two)
        .flag_if("--skip-tests", skips_tests && !two);
    let only = if two { "--execute" } else { "--show-only" };
    for template in request.show_only.iter().flatten() {
        command = command.option(only, template);
    }
    let output = command.run(target.timeout.max(Duration::from_secs(60)))?;
    if !output.success {
        return Err(anyhow::anyhow!("the chart does not render: {}", Failure::of(&output))
            .hint("fix the template or the values. For a chart that asks about the cluster, give `kube_version` and `api_versions`"));
    }
    // Helm 2 has neither flag.
    match (two, target.no_hooks, skips_tests) {
        (true, true, _) => without(&output.stdout, hook::is_hook),
        (true, _, true) => without(&output.stdout, |object| {
            hook::runs_on(object, "test") || hook::runs_on(object, "test-failure")
        }),
        _ => Ok(output.stdout),
    }
}

fn without(rendered: &str, is_unwanted: impl Fn(&Object) -> bool) -> Result<String> {
    let sections = manifest::sections(rendered)?.into_iter();
    let wanted = sections.filter(|section| !section.objects.iter().any(&is_unwanted));
    Ok(wanted.map(|section| section.text).collect())
}
