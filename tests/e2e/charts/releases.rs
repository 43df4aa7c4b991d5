//! What becomes of a release as its chart and its chart's source change.

use std::fs;

use super::*;

fn apply(t: &Sandbox, helm: Helm, fields: &Value) -> Reply {
    t.run("release", "apply", request(t, helm, fields)).ok()
}

fn object(name: &str, text: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  a: {text}\n")
}

on_helms!(only_an_edit_of_content_upgrades: helm2_live V2, helm_4 V4);
fn only_an_edit_of_content_upgrades(helm: Helm) {
    let t = Sandbox::new();
    let [own, sub] = ["templates/a.yaml", "charts/sub/templates/a.yaml"];
    let folder = t.chart(
        "app",
        &[
            (".helmignore", "*.md"),
            (own, &object("own", "old")),
            ("charts/sub/Chart.yaml", "name: sub\nversion: 1.0.0"),
            (sub, &object("sub", "old")),
        ],
    );
    let chart = json!({"chart": folder});
    apply(&t, helm, &chart).has("action", "install");
    for (file, name) in [(own, "own"), (sub, "sub")] {
        t.write(folder.join(file), object(name, "new"));
        apply(&t, helm, &chart).has("action", "upgrade");
        assert_eq!(t.get("configmap", name)["data"]["a"], "new");
    }

    t.write(folder.join(own), object("own", "new"));
    t.write(folder.join("README.md"), "ignored");
    let moved = t.path("elsewhere");
    fs::rename(&folder, &moved).unwrap();
    for chart in [t.package(&moved, "1.0.0"), moved] {
        plan(&t, helm, &json!({"chart": chart}))
            .ok()
            .has("action", "none")
            .has("revision", "3");
    }
}

#[test]
fn the_version_that_was_planned_is_the_one_applied() {
    let t = Sandbox::new();
    let repository = t.repository(None);
    repository.publish(&t.cm_chart(), "1.0.0");
    let chart = json!({"chart": "cm", "repository": repository.url});
    let change = plan(&t, Helm::V3, &chart).ok()["change"].to_owned();

    repository.publish(&t.cm_chart(), "1.1.0");
    empty_the_cache(&t);
    apply(&t, Helm::V3, &with(&chart, json!({"change": change}))).has("chart_version", "1.0.0");
    plan(&t, Helm::V3, &chart)
        .ok()
        .has("action", "upgrade")
        .has("chart_version", "1.1.0");

    repository.stop();
    empty_the_cache(&t);
    let exact = with(&chart, json!({"chart_version": "1.0.0"}));
    plan(&t, Helm::V3, &exact).ok().has("action", "none");
}

#[test]
fn a_registrys_password_may_change_and_destroy_needs_none() {
    let t = Sandbox::new();
    let registry = t.registry(None);
    registry.publish(&t.cm_chart(), "1.0.0");
    let chart = json!({
        "chart": format!("{}/cm", registry.url), "plain_http": true,
        "repository_username": "reader", "repository_password_env": "TOKEN",
    });
    let run = |verb, fields: &Value, token| {
        registry.require_login("reader", token);
        empty_the_cache(&t);
        let call = t.command("release", verb, request(&t, Helm::V4, fields));
        call.env("TOKEN", token).run().hides(token).ok()
    };
    let change = run("plan", &chart, "first-token")["change"].to_owned();
    run(
        "apply",
        &with(&chart, json!({"change": change})),
        "second-token",
    )
    .has("action", "install");
    run("plan", &chart, "third-token").has("action", "none");

    registry.stop();
    t.run("release", "destroy", request(&t, Helm::V4, &chart))
        .ok();
    assert!(!t.exists("configmap", "web"));
}

#[test]
fn ten_applies_at_once_share_one_download_and_leave_the_folder_alone() {
    let t = Sandbox::new();
    let repository = t.repository(None);
    repository.publish(&t.cm_chart(), "1.0.0");
    let needing = |dependency| json!({"dependencies": [dependency]}).to_string();
    let remote = needing(json!({"name": "cm", "version": "1.0.0", "repository": repository.url}));
    t.chart("middle", &[("requirements.yaml", &remote)]);
    let local =
        needing(json!({"name": "middle", "version": "^1", "repository": "file://../middle"}));
    let folder = t.chart("app", &[("requirements.yaml", &local)]);
    let before = files_under(&t.path("charts"));

    let applies = (0..10).map(|number| {
        let fields = json!({"name": format!("web-{number}"), "chart": folder});
        t.command("release", "apply", request(&t, Helm::V3, &fields))
            .spawn()
    });
    for running in applies.collect::<Vec<_>>() {
        running.wait().ok().has("action", "install");
    }
    assert_eq!(
        t.list("configmaps", "")
            .iter()
            .filter(|one| one["data"]["a"] == "1")
            .count(),
        10
    );
    assert_eq!(
        paths(repository.requests()),
        ["/index.yaml", "/cm-1.0.0.tgz"]
    );
    assert_eq!(files_under(&t.path("charts")), before);
}

#[test]
fn an_edit_of_defaults_that_helm_stores_altered_upgrades() {
    let t = Sandbox::new();
    let folder = t.cm_chart();
    t.write(
        folder.join("templates/writer.yaml"),
        "{{ $_ := set .Values \"b\" 1 }}",
    );
    let chart = json!({"chart": folder});
    apply(&t, Helm::V3_9, &chart);
    t.write(folder.join("values.yaml"), "a: 2");
    apply(&t, Helm::V3_9, &chart).has("action", "upgrade");
    assert_eq!(t.cm_values("web")["a"], 2);
}
