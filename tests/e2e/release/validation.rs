//! Helm's check of a manifest against the server's schemas.

use super::*;

#[test]
fn a_misspelt_field_is_refused_unless_validation_is_disabled() {
    let misspelt = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, dta: {}}";
    let t = Sandbox::on(Kubernetes::V1_18);
    let chart = t.chart("typed", &[("templates/object.yaml", misspelt)]);
    let web = Web::new(&t, Helm::V3, chart);
    web.run("apply")
        .fails()
        .says("error validating")
        .says("dta");
    web.with(json!({"disable_openapi_validation": true}))
        .run("apply")
        .ok()
        .has("status", "deployed");
}
