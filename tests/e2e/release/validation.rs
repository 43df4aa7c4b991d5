//! Helm is spared its reading of the server's schemas only where it would check nothing.

use super::*;

const MISSPELT: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, dta: {}}";

fn with_template<'a>(t: &'a Sandbox, helm: Helm, template: &str) -> Web<'a> {
    let chart = t.chart("typed", &[("templates/object.yaml", template)]);
    Web::new(t, helm, chart).with(json!({"debug": true}))
}

#[test]
fn a_misspelt_field_ends_as_it_does_with_helm_alone() {
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let web = with_template(&t, helm, MISSPELT);
        let ours = web.run("apply").says("--disable-openapi-validation");

        let other = Sandbox::new();
        let install = other.call(helm.path()).args(["install", "web"]);
        let alone = install
            .arg(t.path("charts/typed"))
            .args(["--namespace", &other.namespace])
            .run();
        assert_eq!(ours.code, alone.code, "{ours}\n{alone}");
        ours.says("dta");
        alone.says("dta");
    }
}

#[test]
fn helm_still_checks_what_the_server_cannot() {
    let list = format!("{{apiVersion: v1, kind: ConfigMapList, items: [{MISSPELT}]}}");
    let list_if_found =
        format!("{{{{ if lookup \"v1\" \"Namespace\" \"\" \"default\" }}}}{list}{{{{ end }}}}");
    for (version, template) in [
        (Kubernetes::V1_18, MISSPELT),
        (Kubernetes::Current, &list),
        (Kubernetes::Current, &list_if_found),
    ] {
        let t = Sandbox::on(version);
        with_template(&t, Helm::V3, template)
            .run("apply")
            .fails()
            .says("error validating")
            .says("dta");
    }
}
