//! Where the hand work after bare Helm is known, an apply does it.

use super::*;

fn crd(t: &Sandbox, required: &[&str]) -> Value {
    let group = format!("{}.test", t.namespace);
    let mut schema = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]);
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": versions});
    object(
        "apiextensions.k8s.io/v1/CustomResourceDefinition",
        &format!("widgets.{group}"),
        json!({"spec": spec}),
    )
}

#[test]
fn a_crd_moves_to_the_crds_folder_loses_a_rule_there_and_outlasts_the_release() {
    let t = Sandbox::new();
    let (web, name) = (
        t.release(Helm::V3, "web").holding(&[&map("web", "1")]),
        format!("widgets.{}.test", t.namespace),
    );
    web.holding(&[&map("web", "1"), &crd(&t, &["size"])])
        .run("apply")
        .ok();
    let uid = t.uid("crd", &name);
    t.chart(
        "objects",
        &[("crds/widget.yaml", &crd(&t, &[]).to_string())],
    );
    web.with(json!({"crds": "upgrade"}))
        .converge()
        .mentions("diff", "the chart now has it in crds/");
    let live = t.get("crd", &name);
    assert_eq!(live["metadata"]["uid"], uid);
    assert!(live["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["required"].is_null());
    assert_eq!(
        web.run("destroy").ok().changes(),
        [
            "- ConfigMap web".to_owned(),
            format!("= CustomResourceDefinition {name}")
        ]
    );
}

#[test]
fn a_key_that_is_dropped_from_string_data_goes() {
    for helm in [Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        let holding = |keys| {
            t.release(helm, "web").holding(&[&object(
                "v1/Secret",
                "web",
                json!({"stringData": keys}),
            )])
        };
        holding(json!({"KEEP": "1", "OLD": "1"})).run("apply").ok();
        t.patch("secret", "web", json!({"stringData": {"THEIRS": "1"}}));
        holding(json!({"KEEP": "1"})).converge();
        assert_eq!(
            t.get("secret", "web")["data"],
            json!({"KEEP": "MQ==", "THEIRS": "MQ=="})
        );
    }
}

#[test]
fn an_api_that_appears_and_a_file_that_a_post_renderer_reads_are_changes() {
    let t = Sandbox::new();
    let guarded = format!(
        r#"{{{{ if .Capabilities.APIVersions.Has "{}.test/v1" }}}}{}{{{{ end }}}}"#,
        t.namespace,
        map("monitor", "1")
    );
    let web = t.release(Helm::V3, "web").holding(&[&map("web", "WORD")]);
    t.chart("objects", &[("templates/guarded.yaml", &guarded)]);
    t.write("word", "one");
    let web = web.with(
        json!({"post_renderer": t.script("render", "#!/bin/sh\nsed \"s/WORD/$(cat word)/\"\n")}),
    );
    web.run("apply").ok();
    t.write("word", "two");
    assert_eq!(web.converge().changes(), ["~ ConfigMap web: data.a"]);
    t.create(crd(&t, &[]));
    eventually("the API", || web.plan()["action"] == "upgrade");
    assert_eq!(web.converge().changes(), ["+ ConfigMap monitor"]);
}

#[test]
fn a_schema_out_of_reach_names_the_field_that_skips_it() {
    let t = Sandbox::new();
    let web = t.release(Helm::V3, "web").holding(&[&map("web", "1")]);
    let schema = json!({"properties": {"objects": {"$ref": format!("http://127.0.0.1:{}/schema.json", free_port())}}});
    t.chart("objects", &[("values.schema.json", &schema.to_string())]);
    web.run("plan").fails().says("`skip_schema_validation`");
    web.with(json!({"skip_schema_validation": true})).converge();
}

#[test]
fn a_webhook_that_is_late_is_waited_for() {
    let t = Sandbox::new();
    let webhook = json!({
        "name": "late.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://127.0.0.1:{}/", free_port())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": t.namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["serviceaccounts"]}],
    });
    t.create(object(
        "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration",
        &t.namespace,
        json!({"webhooks": [webhook]}),
    ));
    eventually("the webhook", || {
        t.kubectl_call(["create", "serviceaccount", "probe", "--dry-run=server"])
            .run()
            .code
            != Some(0)
    });
    let web = t
        .release(Helm::V3, "web")
        .holding(&[&object("v1/ServiceAccount", "web", json!({}))]);
    let mut running = t.command("release", "apply", &web.request).spawn();
    running.wait_for_output("trying again");
    t.kubectl(["delete", "validatingwebhookconfiguration", &t.namespace]);
    running.wait().ok();
    assert!(t.exists("serviceaccount", "web"));
}

#[test]
fn what_a_person_added_does_not_block_an_upgrade_for_good() {
    for helm in [Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        let holding = |probe: Value| {
            let pod =
                json!({"containers": [{"name": "main", "image": "web", "livenessProbe": probe}]});
            t.release(helm, "web").holding(&[&deployment("web", pod)])
        };
        holding(Value::Null).run("apply").ok();
        let added = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "livenessProbe": {"tcpSocket": {"port": 80}}}]}}}});
        t.kubectl(["patch", "deployment/web", "-p", &added.to_string()]);
        holding(json!({"httpGet": {"port": 80}})).run("apply").ok();
        let probe = &t.get("deployment", "web")["spec"]["template"]["spec"]["containers"][0]["livenessProbe"];
        assert!(
            probe["tcpSocket"].is_null() && probe["httpGet"].is_object(),
            "{probe}"
        );
    }
}

#[test]
fn an_upgrade_puts_back_a_list_item_whose_key_was_edited() {
    let by = |manager| [(Helm::V3, manager), (Helm::V4, manager)];
    for (helm, manager) in [by("kubectl-edit"), by("some-operator")].concat() {
        let t = Sandbox::new();
        let holding = |image| {
            let mut pod = pod_spec(image);
            pod["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
            pod["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
            t.release(helm, "web").holding(&[&deployment("web", pod)])
        };
        holding("web:1").run("apply").ok();
        let mounts = "/spec/template/spec/containers/0/volumeMounts";
        let edit =
            json!([{"op": "replace", "path": format!("{mounts}/0/mountPath"), "value": "/other"}]);
        t.kubectl([
            "patch",
            "deployment/web",
            "--field-manager",
            manager,
            "--type=json",
            "-p",
            &edit.to_string(),
        ]);

        holding("web:2").converge().mentions("diff", "mountPath");
        assert_eq!(
            t.get("deployment", "web").pointer(mounts).unwrap(),
            &json!([{"name": "data", "mountPath": "/data"}])
        );
        holding("web:2").plan().has("revision", "2");
    }
}

#[test]
fn an_empty_entry_of_a_secret_may_be_filled_but_not_deleted() {
    for helm in [Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        let entries = json!({"stringData": {"filled": "", "deleted": ""}});
        let secret = object("v1/Secret", "login", entries);
        let holding = |value| t.release(helm, "web").holding(&[&secret, &map("a", value)]);
        holding("1").run("apply").ok();
        let edit = json!({"data": {"filled": "eA==", "deleted": null}});
        let expected = json!({"filled": "eA==", "deleted": ""});

        // First a repair puts it back, and then an upgrade does.
        for value in ["1", "2"] {
            t.patch("secret", "login", edit.clone());
            let changes = holding(value).converge().changes();
            assert!(changes.contains(&"~ Secret login: data.deleted".to_owned()));
            assert_eq!(t.get("secret", "login")["data"], expected);
        }
    }
}
