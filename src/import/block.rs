//! The module blocks for releases. Pure.

use super::find::FoundRelease;
use super::hcl::{self, Paragraph, Syntax};
use super::provider;
use super::request::ImportRequest;
use crate::base::error::failure;
use crate::base::text::one_line;
use crate::helm::records::{Driver, Format, Status};
use crate::protocol::Common;
use crate::protocol::state::StateResource;
use crate::values;
use anyhow::Result;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

const HELM2: &str = "Tiller holds this release. Unless `helm` on PATH is Helm 2, add to the module: helm = \"/path/to/helm2\"";

pub struct ImportedRelease<'a> {
    found: &'a FoundRelease,
    /// The module's label, which is unique among the blocks.
    pub label: String,
    /// The start of the name of its values file: the release's name, with the namespace if two releases share it.
    file_stem: String,
    pub resource: Option<&'a StateResource>,
}

pub fn prepare<'a>(
    all: &'a [FoundRelease],
    state: &'a [StateResource],
) -> Vec<ImportedRelease<'a>> {
    let mut uses = BTreeMap::<String, usize>::new();
    for found in all {
        *uses.entry(hcl::label(&found.record.name)).or_default() += 1;
    }
    let mut taken = BTreeSet::new();
    let release = |found: &'a FoundRelease| {
        let record = &found.record;
        let mut stem = match uses.get(&hcl::label(&record.name)) {
            Some(1) => record.name.clone(),
            _ => format!("{}_{}", record.namespace, record.name),
        };
        while !taken.insert(hcl::label(&stem)) {
            stem.push('_');
        }
        ImportedRelease {
            found,
            label: hcl::label(&stem),
            file_stem: stem,
            resource: provider::resource_of(record, state),
        }
    };
    all.iter().map(release).collect()
}

pub fn module(release: &ImportedRelease, request: &ImportRequest) -> String {
    let identity = cautions(release.found, request).text("name", &release.found.record.name);
    let mut paragraphs = Vec::from(head("release", request));
    paragraphs.extend(fields(release, identity, request));
    hcl::module(&release.label, &paragraphs)
}

pub fn stack(name: &str, releases: &[ImportedRelease], request: &ImportRequest) -> Result<String> {
    const APART: &str = "import them as modules, or as several stacks with --namespace, --tiller-namespace or --driver";
    let mut names = BTreeSet::new();
    let mut records = releases.iter().map(|release| &release.found.record);
    if let Some(twice) = records.clone().find(|record| !names.insert(&record.name)) {
        let cause = format!(
            "two releases are called {}, and a stack's members need different names",
            twice.name
        );
        return Err(failure(cause, APART));
    }
    if records.clone().any(|it| it.format == Format::Helm2)
        && records.any(|it| it.format == Format::Helm3)
    {
        return Err(failure(
            "a stack has one Helm, and only some of these releases are Helm 2's",
            APART,
        ));
    }
    let members = releases.iter().map(|release| {
        let name = release.found.record.name.as_str();
        (
            name,
            fields(release, cautions(release.found, request), request),
        )
    });
    let mut paragraphs = Vec::from(head("stack", request));
    paragraphs.extend([
        Paragraph::new(request.syntax)
            .text("name", name)
            .text_if("namespace", request.namespace.as_deref()),
        Paragraph::new(request.syntax).expression("releases", hcl::objects(members)),
    ]);
    Ok(hcl::module(name, &paragraphs))
}

/// The source is where `tillerman modules modules/tillerman` puts it.
fn head(module: &str, request: &ImportRequest) -> [Paragraph; 2] {
    let common = &request.common;
    let folder = match request.syntax {
        Syntax::Modern => "./modules/tillerman",
        Syntax::Legacy => "./modules/tillerman/legacy",
    };
    [
        Paragraph::new(request.syntax).text("source", &format!("{folder}/{module}")),
        Paragraph::new(request.syntax)
            .text_if("kubeconfig", common.kubeconfig.as_deref())
            .text_if("kube_context", common.kube_context.as_deref())
            .text_if("kubectl", common.kubectl.as_deref()),
    ]
}

fn fields(
    release: &ImportedRelease,
    identity: Paragraph,
    request: &ImportRequest,
) -> Vec<Paragraph> {
    let record = &release.found.record;
    vec![
        identity.text("namespace", &record.namespace),
        helm(release.found, request),
        chart(release, request).text("chart_version", &record.chart.version),
        values(release, request),
    ]
}

fn chart(release: &ImportedRelease, request: &ImportRequest) -> Paragraph {
    let known = release
        .resource
        .and_then(|resource| Some((resource.text("repository"), resource.text("chart")?)));
    // An address with `@` or `?` may hold a login or a token, so it is not printed.
    let is_plain = |text: &str| !text.contains(['@', '?']);
    match known.filter(|(repository, chart)| repository.is_none_or(is_plain) && is_plain(chart)) {
        Some((repository, chart)) => Paragraph::new(request.syntax).text_if("repository", repository).text("chart", chart),
        None => Paragraph::new(request.syntax)
            .comment("Fill in, since Helm does not record it: a URL, oci://..., an alias or a folder of charts.")
            .comment("For a chart's own folder or archive, drop `repository` and give the path as `chart`.")
            .text("repository", "FILL-IN")
            .text("chart", &release.found.record.chart.name),
    }
}

/// What to know before the block is applied.
fn cautions(found: &FoundRelease, request: &ImportRequest) -> Paragraph {
    let mut paragraph = Paragraph::new(request.syntax);
    for declarer in &found.other_declarers {
        paragraph = paragraph.comment(format!(
            "This release is already declared by {}. Delete this block, unless it is to move here.",
            one_line(declarer)
        ));
    }
    let (revision, status) = (found.last_revision, found.last_status);
    if status == Status::Deployed {
        return paragraph;
    }
    paragraph.comment(format!(
        "Its last revision, {revision}, is {status}, so an apply adds one. This block is of revision {}.",
        found.record.revision
    ))
}

fn helm(found: &FoundRelease, request: &ImportRequest) -> Paragraph {
    let (hints, store) = (Paragraph::new(request.syntax), &found.store);
    if store.format == Format::Helm2 {
        return hints
            .comment(HELM2)
            .text("tiller_namespace", &store.namespace);
    }
    let hints = if found.record.server_side {
        hints.comment("Helm 4 made this revision. Unless `helm` on PATH is Helm 4, add to the module: helm = \"/path/to/helm4\"")
    } else {
        hints
    };
    let driver = Some(store.driver).filter(|driver| *driver != Driver::Secret);
    hints.text_if("driver", driver.map(Driver::word))
}

fn values(release: &ImportedRelease, request: &ImportRequest) -> Paragraph {
    let (found, common) = (release.found, &request.common);
    let record = &found.record;
    let mut paragraph = Paragraph::new(request.syntax);
    if record.values.is_empty() {
        return paragraph;
    }
    let all = Value::Object(record.values.clone());
    if record.format == Format::Helm3 && has_large_integer(&all) {
        paragraph = paragraph.comment(
            "A large whole number that was given with --set belongs in `set`: from YAML it renders as 1e+06.",
        );
    }
    if common.show_values {
        return paragraph
            .comment("Move secrets to `sensitive_values` or `set_from_env` before you commit this.")
            .expression(
                "values",
                hcl::yaml_list(&values::to_yaml(&all), request.syntax),
            );
    }
    let file = format!("{}.values.yaml", release.file_stem);
    let content = format!("file(\"${{path.module}}/{file}\")");
    let (guard, list) = match request.syntax {
        Syntax::Modern => ("coalesce", format!("[coalesce({content})]")),
        Syntax::Legacy => (
            "element",
            format!("[\"${{element(compact(list({content})), 0)}}\"]"),
        ),
    };
    paragraph
        .comment(
            "This release has values, and an apply without them would remove them. Save them here, and commit no secret:",
        )
        .comment(format!("  {} > {file}", get_values(found, common)))
        .comment(format!("Or import again with --show-values. {guard}() stops the plan if the file is empty."))
.expression("sensitive_values", list)
}

fn get_values(FoundRelease { store, record, .. }: &FoundRelease, common: &Common) -> String {
    let (name, revision, namespace) = (&record.name, record.revision, &store.namespace);
    let mut command = format!("helm get values {name} --revision {revision}");
    // Without these, Helm would read the release of that name in the current context.
    for (flag, given) in [
        ("--kubeconfig", &common.kubeconfig),
        ("--kube-context", &common.kube_context),
    ] {
        if let Some(text) = given {
            command += &format!(" {flag} {}", hcl::shell_word(text));
        }
    }
    match (store.format, store.driver) {
        (Format::Helm2, _) => format!("{command} --tiller-namespace {namespace}"),
        (Format::Helm3, Driver::Secret) => format!("{command} -n {namespace} -o yaml"),
        (Format::Helm3, Driver::ConfigMap) => {
            format!("HELM_DRIVER=configmap {command} -n {namespace} -o yaml")
        }
    }
}

fn has_large_integer(value: &Value) -> bool {
    let is_large =
        |number: f64| number.abs() >= values::PRINTED_AS_EXPONENT.into() && number.fract() == 0.0;
    values::any_leaf(value, &|leaf| leaf.as_f64().is_some_and(is_large))
}
