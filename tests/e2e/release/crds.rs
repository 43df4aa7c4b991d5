//! The chart's `crds/` folder.

use super::*;
use std::path::PathBuf;

fn crd_name(t: &Sandbox) -> String {
    format!("widgets.{}.example.com", t.namespace)
}

/// A CRD with one field, and unless `bare` a custom resource that says it is not ready.
fn widgets(t: &Sandbox, field: &str) -> PathBuf {
    let group = format!("{}.example.com", t.namespace);
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema =
        json!({"type": "object", "properties": {field: {"type": "string"}, "status": status}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": crd_name(t)},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    let widget = json!({
        "apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "web"},
        "status": {"conditions": [{"type": "Ready", "status": "False"}]},
    });
    let template = format!("{{{{ if not .Values.bare }}}}\n{widget:#}\n{{{{ end }}}}\n");
    t.chart(
        "widgets",
        &[
            ("crds/widget.yaml", &crd.to_string()),
            ("templates/widget.yaml", &template),
        ],
    )
}

fn has_field(t: &Sandbox, field: &str) -> bool {
    let crd = t.get("crd", &crd_name(t));
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][field].is_object()
}

fn delete_crd(t: &Sandbox) {
    t.kubectl(["delete", "crd", &crd_name(t), "--timeout=60s"]);
}

#[test]
fn crds_are_created_upgraded_on_request_and_kept_and_no_helm_waits_on_their_objects() {
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let web = Web::new(&t, helm, widgets(&t, "old"));
        web.applies("install")
            .mentions("diff", "+ CustomResourceDefinition")
            .has("warnings", "");
        widgets(&t, "new");
        web.applies("upgrade")
            .mentions("warnings", "crds = \"upgrade\"");
        assert!(!has_field(&t, "new"));

        let web = web.with(json!({"crds": "upgrade"}));
        web.applies("repair")
            .has("revision", "2")
            .mentions("diff", "~ CustomResourceDefinition")
            .has("warnings", "");
        web.destroys("uninstall");
        assert!(has_field(&t, "new"));
        delete_crd(&t);
    }
}

#[test]
fn a_missing_crd_is_skipped_reported_or_restored_as_the_policy_says() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V4, widgets(&t, "old")).with(json!({"set": {"bare": true}}));
    web.with(json!({"crds": "skip"}))
        .applies("install")
        .has("warnings", "");
    web.plans("none")
        .mentions("warnings", "lacks the chart's CRDs");
    let web = web.with(json!({"crds": "upgrade"}));
    for _ in 0..2 {
        web.applies("repair").has("revision", "1");
        delete_crd(&t);
    }
}
