//! What stands in for hashicorp/helm: its argument names, and `helm_template`.

use super::*;

#[test]
fn the_providers_arguments_work_or_say_what_to_do() {
    let t = Sandbox::new();
    let hook = "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}}";
    t.cm_chart();
    let files = [
        ("templates/hook.yaml", hook),
        (
            "crds/bad.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: crd}}",
        ),
    ];
    let web = Web::new(&t, Helm::V3, t.chart("cm", &files));
    for (fields, remedy) in [
        (json!({"reuse_values": true}), "helm get values"),
        (json!({"recreate_pods": true}), "checksum"),
        (json!({"lint": true}), "helm lint"),
        (json!({"disable_crd_hooks": true}), "`crds`"),
        (
            json!({"set_wo": [{"name": "a", "value": "b"}]}),
            "values_from",
        ),
        (json!({"timeouts": {"create": "5m"}}), "`timeout`"),
        (
            json!({"skip_crds": true, "crds": "upgrade"}),
            "give only `crds`",
        ),
    ] {
        web.with(fields).run("apply").refused().says(remedy);
    }
    web.with(json!({
        "atomic": true, "wait": false, "wait_for_jobs": true, "disable_webhooks": true, "skip_crds": true,
        "postrender": {"binary_path": "sed", "args": ["s/a: \"1\"/a: edited/"]},
        "replace": true, "upgrade_install": true, "reset_values": true, "reuse_values": true,
        "lint": false, "render_subchart_notes": true,
    }))
    .applies("install");
    assert_eq!(data(&t, "web"), "edited");
    assert!(!t.exists("configmap", "hook") && !t.exists("configmap", "crd"));
}

#[test]
fn a_template_needs_no_cluster_and_prints_a_secret_only_when_asked() {
    templates(&[Helm::V3, Helm::V4]);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_template() {
    templates(&[Helm::V2]);
}

fn templates(helms: &[Helm]) {
    let t = Sandbox::offline();
    t.cm_chart();
    let version = config_map("version", "{{ .Capabilities.KubeVersion.Minor | quote }}");
    let hook = |event: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: on-{event}, annotations: {{helm.sh/hook: {event}}}}}}}\n"
        )
    };
    let hooks = hook("pre-install") + &hook("test-success");
    let files = [
        ("templates/version.yaml", &*version),
        ("templates/hooks.yaml", &hooks),
    ];
    let chart = t.chart("cm", &files);
    for helm in helms {
        let mut request = json!({
            "name": "web", "chart": chart, "helm": helm.path(), "kube_version": "1.29.0", "set_sensitive": {"a": "a-canary"},
        });
        let hidden = t
            .run("release", "template", &request)
            .hides("a-canary")
            .ok();
        hidden
            .mentions("manifest", "a: \"29\"")
            .mentions("manifest", "on-test")
            .mentions("warnings", "show_secrets");
        for (field, stays, goes) in [
            ("skip_tests", "on-pre-install", "on-test"),
            ("no_hooks", "version.yaml", "name: on-"),
        ] {
            request[field] = true.into();
            let fewer = t.run("release", "template", &request).does_not_say(goes);
            fewer.ok().mentions("manifest", stays);
        }
        request["show_secrets"] = true.into();
        request["show_only"] = json!(["templates/configmap.yaml"]);
        t.run("release", "template", &request)
            .does_not_say("version.yaml")
            .ok()
            .mentions("manifest", "a-canary");
    }
}
