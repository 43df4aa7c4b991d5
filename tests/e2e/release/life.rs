//! From install to uninstall, and the places where a release can hide.

use super::*;
use crate::migrate::seed;

#[test]
fn a_release_is_installed_upgraded_and_uninstalled_and_nothing_else_writes() {
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let web = Web::new(&t, helm, t.cm_chart()).with(json!({"set": {"a": "2"}, "owner": "us"}));
        web.plans("install")
            .has("changed", "true")
            .has("status", "absent")
            .mentions("diff", "\n+ ConfigMap web");
        web.applies("install")
            .has("status", "deployed")
            .has("revision", "1")
            .has("chart", "cm")
            .has("chart_version", "1.0.0")
            .has("app_version", "1.0")
            .has("warnings", "");
        web.reads("apply").has("changed", "false");
        let first = t.get("configmap", "web");
        assert_eq!(first["data"]["a"], "2");

        // Helm would keep the old values when it is given none.
        let web = web.with(json!({"set": null}));
        web.applies("upgrade")
            .has("revision", "2")
            .mentions("diff", "- value a");
        web.plans("none").has("diff", "");
        let second = t.get("configmap", "web");
        assert_eq!(second["data"]["a"], "1");
        assert_eq!(second["metadata"]["uid"], first["metadata"]["uid"]);

        web.destroys("uninstall").has("status", "absent");
        assert!(t.list("secrets", "").is_empty() && !t.exists("configmap", "web"));
    }
}

#[test]
fn status_and_destroy_need_neither_the_chart_nor_the_release() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart()).with(json!({"owner": "us"}));
    web.applies("install");
    std::fs::remove_dir_all(t.path("charts")).unwrap();
    web.reads("status")
        .has("status", "deployed")
        .has("chart", "cm");
    t.helm(Helm::V3, ["uninstall", "web"]);
    web.destroys("none").has("warnings", "");
    assert!(t.list("secrets", "").is_empty());
    web.reads("destroy").has("changed", "false");
    web.with(json!({"chart": null, "namespace": t.name("none")}))
        .reads("status")
        .has("status", "absent");
}

#[test]
fn plan_needs_only_to_read_the_records_and_credentials_are_no_change() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart());
    web.applies("install");
    let reader = t.account("reader", &[rule(&["get", "list"], &["secrets"])]);
    let web = web.with(json!({"kubernetes": reader.inline, "timeout": "2m"}));
    web.plans("none").mentions("warnings", "ConfigMap");
    web.with(json!({"set": {"a": 2}}))
        .plans("upgrade")
        .mentions("diff", "~ ConfigMap web");
    web.with(json!({"name": "new"})).plans("install");
}

#[test]
fn a_switch_of_driver_that_would_hide_the_release_is_refused() {
    let t = Sandbox::new();
    let in_secrets = Web::new(&t, Helm::V4, t.cm_chart()).with(json!({"owner": "us"}));
    let web = in_secrets.with(json!({"driver": "configmap"}));
    web.applies("install");
    assert!(t.list("secrets", "").is_empty());
    web.plans("none");
    t.assert_no_writes(|| {
        in_secrets
            .run("apply")
            .fails()
            .says("hint: set `driver` to configmap");
        in_secrets
            .destroys("none")
            .mentions("warnings", "driver configmap");
    });
    web.destroys("uninstall");
    assert!(t.list("configmaps", "name=web").is_empty());
}

#[test]
fn a_name_that_tiller_holds_is_refused_unless_tiller_has_deleted_it() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart()).with(json!({"tiller_namespace": t.namespace}));
    for (state, held) in [
        ("deployed", true),
        ("secret-deployed", true),
        ("deleted", false),
    ] {
        let records = seed::recorded(&t, state);
        let release = web.with(json!({"name": records[0]["metadata"]["labels"]["NAME"]}));
        seed::create(&t, records);
        if held {
            t.assert_no_writes(|| release.run("apply"))
                .fails()
                .says("still holds it")
                .says("tillerman migrate apply");
        } else {
            release.plans("install");
        }
        t.kubectl([
            "delete",
            "secrets,configmaps",
            "-lOWNER=TILLER",
            "--wait=false",
        ]);
    }
}

#[test]
fn the_namespace_is_created_unless_that_is_switched_off_and_is_never_deleted() {
    let t = Sandbox::new();
    let namespace = t.name("new");
    let web = Web::new(&t, Helm::V3, t.cm_chart()).with(json!({"namespace": namespace}));
    let strict = web.with(json!({"create_namespace": false}));
    t.assert_no_writes(|| strict.run("apply"))
        .fails()
        .says("does not exist");
    web.applies("install");
    web.destroys("uninstall");
    assert_eq!(t.get("namespace", &namespace)["status"]["phase"], "Active");
}

#[test]
fn the_planned_version_is_applied_and_a_new_password_is_no_change() {
    let t = Sandbox::new();
    let (chart, repository) = (t.cm_chart(), t.repository(None));
    repository.publish(&chart, "1.0.0");
    let login = json!({"repository": repository.url, "repository_username": "ci", "repository_password": "first-password"});
    let web = Web::new(&t, Helm::V3, "cm").with(login);
    let plan = web.plans("install").has("chart_version", "1.0.0");
    repository.publish(&chart, "1.1.0");
    web.with(json!({"change": plan["change"]}))
        .applies("install")
        .has("chart_version", "1.0.0");
    let web = web.with(json!({"repository_password": "second-password"}));
    web.plans("upgrade")
        .mentions("reason", "from version 1.0.0 to 1.1.0");
    web.with(json!({"chart_version": "~1.0"}))
        .plans("none")
        .has("change", &plan["change"]);
}
