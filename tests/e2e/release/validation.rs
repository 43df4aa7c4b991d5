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
    let only_if = |condition: &str| format!("{{{{ if {condition} }}}}{list}{{{{ end }}}}");
    let if_found = only_if(r#"lookup "v1" "Namespace" "" "default""#);
    let if_unserved = only_if(r#"not (.Capabilities.APIVersions.Has "policy/v1beta1")"#);
    for (version, template, value) in [
        (Kubernetes::V1_18, MISSPELT, ""),
        (Kubernetes::Current, &list, ""),
        (Kubernetes::Current, &if_found, ""),
        (Kubernetes::Current, &if_unserved, ""),
        (Kubernetes::Current, "{{ tpl .Values.text . }}", &if_found),
    ] {
        let t = Sandbox::on(version);
        with_template(&t, Helm::V3, template)
            .with(json!({"values": {"text": value}}))
            .run("apply")
            .fails()
            .says("error validating")
            .says("dta");
    }
}
