//! Ordinary habits of charts and clusters.

use super::*;

#[test]
fn the_same_variable_twice_means_what_the_manifest_means() {
    for helm in [Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        for levels in [&["info", "debug"][..], &["info", "trace"], &["info"]] {
            let env = Vec::from_iter(
                levels
                    .iter()
                    .map(|level| json!({"name": "LEVEL", "value": level})),
            );
            let pod = json!({"containers": [{"name": "main", "image": "web", "env": env}]});
            t.release(helm, "web")
                .holding(&[&deployment("web", pod)])
                .converge();
            let live = environment(
                &t.get("deployment", "web")["spec"]["template"]["spec"]["containers"][0],
            );
            assert_eq!(live["LEVEL"]["value"], *levels.last().unwrap(), "{helm:?}");
        }
    }
}

#[test]
fn a_chart_may_hold_its_own_namespace_and_one_that_is_being_deleted_is_awaited() {
    for helm in [Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        let name = t.name("own");
        t.create_namespace(&name);
        t.create(merged(
            &map("held", "1"),
            json!({"metadata": {"namespace": name, "finalizers": ["example.com/hold"]}}),
        ));
        t.kubectl(["delete", "namespace", &name, "--wait=false"]);
        let web = t
            .release(helm, "web")
            .holding(&[&object("v1/Namespace", &name, json!({})), &map("web", "1")]);
        let web = web.with(json!({"namespace": name}));
        web.with(json!({"timeout": 1}))
            .run("apply")
            .fails()
            .says("is being deleted");
        t.kubectl([
            "patch",
            "configmap",
            "held",
            "-n",
            &name,
            "--type=merge",
            r#"-p={"metadata":{"finalizers":[]}}"#,
        ]);
        web.converge();
        web.run("destroy").ok().mentions("diff", "- Namespace");
        let left = t.find_in(&name, "namespace", &name);
        assert!(left.is_none_or(|left| left["status"]["phase"] == "Terminating"));
    }
}

#[test]
fn an_object_with_only_a_generated_name_must_be_a_hook() {
    let t = Sandbox::new();
    let generated =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "g-"}});
    let web = t.release(Helm::V3, "web");
    web.holding(&[&generated])
        .run("plan")
        .fails()
        .says("`generateName`")
        .says("templates/objects.yaml");
    // Helm deletes a hook by its name, so this is the one policy that it can follow.
    web.holding(&[
        &annotated(
            &annotated(&generated, "hook", "pre-install"),
            "hook-delete-policy",
            "hook-failed",
        ),
        &map("web", "1"),
    ])
    .converge();
}

#[test]
fn a_failed_hook_blocks_neither_the_next_upgrade_nor_a_destroy() {
    for helm in [Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        let (web, core) = (t.release(helm, "web"), map("web", "1"));
        let hooked =
            |image| web.holding(&[&core, &job("migrate", image, "pre-upgrade,pre-delete")]);
        web.holding(&[&core]).converge();
        hooked("crash").run("apply").fails().says("Job migrate");
        let plan = hooked("fine").converge();
        assert_eq!(plan.changes(), ["- Job migrate", "* Job migrate"]);
        // As a killed destroy leaves it.
        t.create(job("migrate", "crash", "pre-upgrade,pre-delete"));
        eventually("the Job to fail", || {
            t.get("job", "migrate")["status"]["conditions"]
                .to_string()
                .contains("\"Failed\"")
        });
        web.run("destroy").ok().has("status", "absent");
    }
}

#[test]
fn a_password_that_a_library_keeps_by_lookup_shows_no_change() {
    const HELPER: &str = r#"{{- define "password" }}{{ $old := lookup "v1" "Secret" .Release.Namespace "login" }}
{{- if $old }}{{ $old.data.password }}{{ else if .Release.IsInstall }}{{ randAlphaNum 12 | b64enc }}{{ end }}{{ end }}"#;
    const SECRET: &str = r#"{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {password: {{ include "password" . | required "give the password" }} } }"#;
    for helm in [Helm::V3_9, Helm::V3, Helm::V4] {
        let t = Sandbox::new();
        let web = t.release(helm, "web");
        let library = "apiVersion: v2\nname: common\nversion: 1.0.0\ntype: library\n";
        t.chart(
            "objects",
            &[
                ("charts/common/Chart.yaml", library),
                ("charts/common/templates/_password.tpl", HELPER),
                ("templates/secret.yaml", SECRET),
            ],
        );
        web.holding(&[&map("web", "1")]).run("apply").ok();
        let password = t.get("secret", "login")["data"].clone();
        let plan = web.holding(&[&map("web", "2")]).converge();
        match helm {
            Helm::V3_9 => drop(plan.mentions("warnings", "cannot be shown")),
            _ => assert_eq!(
                plan.has("warnings", "").changes(),
                ["~ ConfigMap web: data.a"]
            ),
        }
        assert_eq!(t.get("secret", "login")["data"], password);
    }
}

#[test]
fn what_a_hook_writes_stays_and_what_is_edited_or_deleted_during_the_wait_does_not() {
    let t = Sandbox::new();
    let [filled, edited, deleted] = ["filled", "edited", "deleted"].map(|name| map(name, "1"));
    let slow = merged(
        &deployment("slow", pod_spec("web")),
        json!({"spec": {"replicas": 1, "strategy": {"rollingUpdate": {"maxUnavailable": 0}}}}),
    );
    let hook = job("fill", "never-ready", "post-install");
    let web = t
        .release(Helm::V3, "web")
        .holding(&[&filled, &edited, &deleted, &slow, &hook])
        .with(json!({"wait": true}));
    t.pause_node(&t.namespace);
    let running = t.command("release", "apply", &web.request).spawn();
    eventually("Helm to wait", || t.exists("deployment", "slow"));
    t.patch("configmap", "edited", json!({"data": {"a": "by hand"}}));
    t.kubectl(["delete", "configmap", "deleted"]);
    // Kubernetes tells times to the second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    t.resume_node(&t.namespace);
    eventually("the hook", || !t.list("pods", "job-name=fill").is_empty());
    t.patch("configmap", "filled", json!({"data": {"a": "by the hook"}}));
    t.kubectl(["set", "image", "pods", "-l", "job-name=fill", "main=fine"]);
    running.wait().ok();
    let data = |name| t.get("configmap", name)["data"]["a"].clone();
    assert_eq!(
        ["filled", "edited", "deleted"].map(data),
        ["by the hook", "1", "1"]
    );
    web.plan()
        .has("action", "none")
        .mentions("warnings", "ConfigMap filled: data.a");
}

#[test]
fn neither_an_unreadable_resource_nor_a_refusal_holds_back_the_other_repairs() {
    let t = Sandbox::new();
    let group = format!("{}.test", t.namespace);
    let version = |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version("v1"), version("v2")]});
    let crd = object(
        "apiextensions.k8s.io/v1/CustomResourceDefinition",
        &format!("widgets.{group}"),
        json!({"spec": spec}),
    );
    let web = t.release(Helm::V3, "web").holding(&[
        &object(&format!("{group}/v2/Widget"), "w", json!({})),
        &map("free", "1"),
        &map("ruled", "1"),
    ]);
    t.chart("objects", &[("crds/widget.yaml", &crd.to_string())]);
    web.converge();
    // A Service that does not exist, so that the server calls nothing.
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": t.namespace, "name": "none"}}});
    t.patch(
        "crd",
        &format!("widgets.{group}"),
        json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}),
    );
    let (api, name) = (
        "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy",
        t.name("rule"),
    );
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"], "resourceNames": ["ruled"]});
    t.create(object(api, &name, json!({"spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "object.data.a != '1'"}]}})));
    let here =
        json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": t.namespace}}});
    t.create(object(&format!("{api}Binding"), &name, json!({"spec": {"policyName": name, "validationActions": ["Deny"], "matchResources": here}})));
    t.patch("configmap", "ruled", json!({"data": {"a": "2"}}));
    eventually("the policy to hold", || {
        t.kubectl_call([
            "patch",
            "configmap",
            "ruled",
            "--dry-run=server",
            r#"-p={"data":{"a":"1"}}"#,
        ])
        .run()
        .code
            == Some(1)
    });
    t.kubectl(["delete", "configmap", "free"]);
    web.plan()
        .has("action", "repair")
        .mentions("warnings", "conversion webhook");
    web.run("apply")
        .fails()
        .says("admission")
        .says("`drift_ignore`");
    assert!(t.exists("configmap", "free"));
    // Or the cluster's garbage collector would wait for it for ever.
    t.patch(
        "crd",
        &format!("widgets.{group}"),
        json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}),
    );
}
