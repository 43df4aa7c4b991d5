//! CRDs among the templates, which a plan knows by their generation while nobody edits them.

use super::*;

const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.{{ .Release.Namespace }}.example.com
  labels: {tier: web}
spec:
  group: {{ .Release.Namespace }}.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets, shortNames: [w{{ .Values.a }}{{ .Release.Namespace }}]}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
";

#[test]
fn a_crd_is_read_in_full_only_after_a_change_and_no_edit_is_missed() {
    let t = Sandbox::new();
    let name = format!("widgets.{}.example.com", t.namespace);
    let map = config_map("web", "b");
    let files = [("templates/crd.yaml", CRD), ("templates/map.yaml", &map)];
    let repository = t.repository(None);
    repository.publish(&t.chart("widgets", &files), "1.0.0");
    let source = json!({"repository": repository.url, "chart_version": "1.0.0", "set": {"a": 1}});
    let web = Web::new(&t, Helm::V3, "widgets").with(source);
    // The first read is of the metadata, and a second is of the whole.
    let reads_when_in_sync = || {
        let requests = t.requests_during(|| web.plans("none").has("warnings", ""));
        assert!(
            requests.iter().all(|each| !each.resource.is_empty()),
            "it needs no discovery"
        );
        requests.iter().filter(|each| each.name == name).count()
    };
    let edit = |patch| t.patch("crd", &name, patch);
    let rename = || edit(json!({"spec": {"names": {"shortNames": [format!("x{}", t.namespace)]}}}));
    let repairs = |what| {
        web.plans("repair").mentions("diff", what);
        web.applies("repair");
        assert_eq!(reads_when_in_sync(), 1);
    };

    web.applies("install");
    assert_eq!(reads_when_in_sync(), 1);
    edit(json!({"spec": {"names": {"categories": ["theirs"]}}}));
    assert_eq!(reads_when_in_sync(), 2);
    t.assert_no_writes(|| web.applies("none"));

    rename();
    repairs("spec.names.shortNames");
    edit(json!({"metadata": {"labels": {"tier": "edited"}}}));
    repairs("tier");
    let delete = || t.kubectl(["delete", "crd", &name, "--timeout=60s"]);
    delete();
    repairs("deleted outside Helm");

    // Another CRD of the same name, and at the same generation.
    let mut other = t.get("crd", &name);
    assert_eq!(other["metadata"]["generation"], 1);
    delete();
    other["metadata"]["resourceVersion"] = Value::Null;
    other["spec"]["names"]["shortNames"] = json!([]);
    t.create(other);
    repairs("spec.names.shortNames");

    // What an apply was told to ignore, it has not found in sync.
    rename();
    t.kubectl(["delete", "configmap", "web"]);
    let rule = json!({"kind": "CustomResourceDefinition", "paths": ["spec.names"]});
    web.with(json!({"drift_ignore": [rule]})).applies("repair");
    repairs("spec.names.shortNames");

    web.with(json!({"set": {"a": 2}}))
        .plans("upgrade")
        .mentions("diff", "spec.names.shortNames");
    web.destroys("uninstall");
}
