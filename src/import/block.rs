//! The module block for a release. Pure.

use super::find::Found;
use super::hcl::{self, Paragraph};
use crate::helm::records::{Backend, Format, Status};
use crate::protocol::Common;
use crate::values;
use serde_json::Value;

pub fn render(found: &Found, common: &Common) -> String {
    let record = &found.record;
    let source = Paragraph::default()
        .comment("Fill in: where your copy of tillerman's release module is.")
        .text("source", "./modules/release");
    let cluster = Paragraph::default()
        .text_if("kubeconfig", common.kubeconfig.as_deref())
        .text_if("kube_context", common.kube_context.as_deref())
        .text_if("kubectl", common.kubectl.as_deref());
    let identity = unsettled(found)
        .text("name", &record.name)
        .text("namespace", &record.namespace);
    let chart = Paragraph::default()
        .comment("Fill in, since Helm does not record it: a URL, oci://..., an alias or a folder of charts.")
        .comment("For a chart's own folder or archive, drop `repository` and give the path as `chart`.")
        .text("repository", "FILL-IN")
        .text("chart", &record.chart.name)
        .text("chart_version", &record.chart.version);
    let values = values(found, common.show_values);
    hcl::module(
        &record.name,
        &[source, cluster, identity, helm(found), chart, values],
    )
}

fn unsettled(found: &Found) -> Paragraph {
    let (revision, status) = (found.last_revision, found.last_status);
    if status == Status::Deployed {
        return Paragraph::default();
    }
    Paragraph::default().comment(format!(
        "Its last revision, {revision}, is {status}, so an apply adds one. This block is of revision {}.",
        found.record.revision
    ))
}

fn helm(found: &Found) -> Paragraph {
    let (hints, store) = (Paragraph::default(), &found.store);
    if store.format == Format::Helm2 {
        return hints
            .comment("Tiller holds this release. Unless `helm` on PATH is Helm 2, add: helm = \"/path/to/helm2\"")
            .text("tiller_namespace", &store.namespace);
    }
    let hints = if found.record.server_side {
        hints.comment("Helm 4 made this revision. Unless `helm` on PATH is Helm 4, add: helm = \"/path/to/helm4\"")
    } else {
        hints
    };
    let driver = Some(store.backend).filter(|backend| *backend != Backend::Secret);
    hints.text_if("driver", driver.map(Backend::word))
}

fn values(found: &Found, shown: bool) -> Paragraph {
    let record = &found.record;
    let mut paragraph = Paragraph::default();
    if record.values.is_empty() {
        return paragraph;
    }
    let all = Value::Object(record.values.clone());
    if record.format == Format::Helm3 && has_large_integer(&all) {
        paragraph = paragraph.comment(
            "A large whole number that was given with --set belongs in `set`: from YAML it renders as 1e+06.",
        );
    }
    if shown {
        return paragraph
            .comment("Move secrets to `sensitive_values` or `set_from_env` before you commit this.")
            .expression("values", hcl::yaml_list(&values::to_yaml(&all)));
    }
    let file = format!("{}.values.yaml", record.name);
    paragraph
        .comment(
            "This release has values, and an apply without them would remove them. Save them here:",
        )
        .comment(format!("  {} > {file}", get_values(found)))
        .comment(
            "Or import again with --show-values. coalesce() stops the plan if the file is empty.",
        )
        .expression(
            "sensitive_values",
            format!("[coalesce(file(\"${{path.module}}/{file}\"))]"),
        )
}

fn get_values(Found { store, record, .. }: &Found) -> String {
    let (name, revision, namespace) = (&record.name, record.revision, &store.namespace);
    let command = format!("helm get values {name} --revision {revision}");
    match (store.format, store.backend) {
        (Format::Helm2, _) => format!("{command} --tiller-namespace {namespace}"),
        (Format::Helm3, Backend::Secret) => format!("{command} -n {namespace} -o yaml"),
        (Format::Helm3, Backend::ConfigMap) => {
            format!("HELM_DRIVER=configmap {command} -n {namespace} -o yaml")
        }
    }
}

fn has_large_integer(value: &Value) -> bool {
    let is_large =
        |number: f64| number.abs() >= values::PRINTED_AS_EXPONENT.into() && number.fract() == 0.0;
    values::any_leaf(value, &|leaf| leaf.as_f64().is_some_and(is_large))
}
