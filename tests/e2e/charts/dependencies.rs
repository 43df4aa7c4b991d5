//! The dependencies that a chart's folder lacks.

use std::path::PathBuf;

use super::*;

fn depending_on(t: &Sandbox, name: &str, dependencies: Value) -> PathBuf {
    let requirements = json!({"dependencies": dependencies}).to_string();
    t.chart(name, &[("requirements.yaml", &requirements)])
}

on_helms!(a_lock_holds_a_dependency_within_its_range: helm2_live V2, helm_3 V3);
fn a_lock_holds_a_dependency_within_its_range(helm: Helm) {
    let t = Sandbox::new();
    let repository = t.repository(None);
    for version in ["1.0.0", "1.1.0"] {
        repository.publish(&t.cm_chart(), version);
    }
    let wanting =
        |version| json!([{"name": "cm", "version": version, "repository": repository.url}]);
    let folder = depending_on(&t, "app", wanting(">=1.0.0 <2.0.0"));
    let chart = json!({"chart": folder});
    let fetched = || paths(repository.requests_during(|| plan(&t, helm, &chart).ok()));

    plan(&t, helm, &chart)
        .ok()
        .mentions("warnings", "cm is not locked");
    assert_eq!(fetched(), ["/index.yaml"]);

    t.write(
        folder.join("requirements.lock"),
        json!({"dependencies": wanting("1.0.0")}).to_string(),
    );
    assert_eq!(fetched(), ["/index.yaml", "/cm-1.0.0.tgz"]);
    assert_eq!(fetched(), [""; 0]);

    depending_on(&t, "app", wanting("^1.1.0"));
    plan(&t, helm, &chart)
        .fails()
        .says("lock file is out of date");
    plan(&t, helm, &with(&chart, json!({"dependency_update": true})))
        .ok()
        .mentions("warnings", "it is now 1.1.0");
}

#[test]
fn only_helmcmds_filesystem_replaces_a_subchart_that_is_there() {
    let t = Sandbox::new();
    t.cm_chart();
    let folder = depending_on(
        &t,
        "app",
        json!([{"name": "cm", "version": "1.0.0", "repository": "file://../cm"}]),
    );
    t.write(
        folder.join("charts/cm/Chart.yaml"),
        "name: cm\nversion: 0.9.0",
    );

    let in_folder = json!({"chart": "app", "repository": "./charts"});
    plan(&t, Helm::V3, &in_folder)
        .ok()
        .mentions("warnings", "holds 0.9.0");
    let helmcmd = json!({
        "chart_name": "app", "chart_version": "1.0.0",
        "chart_source": "charts", "chart_source_type": "filesystem",
    });
    plan(&t, Helm::V3, &helmcmd).ok().has("warnings", "");
    plan(
        &t,
        Helm::V3,
        &with(&helmcmd, json!({"chart_version": "2.0.0"})),
    )
    .refused()
    .says("its version is 1.0.0");
}

#[test]
fn helmcmds_filesystem_speaks_of_a_lock_only_when_it_goes_past_it() {
    let t = Sandbox::new();
    let repository = t.repository(None);
    repository.publish(&t.cm_chart(), "1.0.0");
    let wanting =
        |version| json!([{"name": "cm", "version": version, "repository": repository.url}]);
    let folder = depending_on(&t, "app", wanting("^1.0.0"));
    let lock = json!({"dependencies": wanting("1.0.0")});
    t.write(folder.join("requirements.lock"), lock.to_string());
    let helmcmd =
        json!({"chart_name": "app", "chart_source": "charts", "chart_source_type": "filesystem"});
    plan(&t, Helm::V3, &helmcmd).ok().has("warnings", "");

    repository.publish(&t.cm_chart(), "1.1.0");
    plan(&t, Helm::V3, &helmcmd)
        .ok()
        .mentions("warnings", "locked at 1.0.0, but it is now 1.1.0");
    let locked = json!({"chart_name": "app", "chart_source": "./charts"});
    plan(&t, Helm::V3, &locked).ok().has("warnings", "");
}

#[test]
fn a_dependency_that_cannot_be_had_is_named() {
    let t = Sandbox::new();
    t.cm_chart();
    depending_on(
        &t,
        "loop",
        json!([{"name": "app", "repository": "file://../app"}]),
    );
    for (name, version, repository, words) in [
        ("loop", "*", "file://../loop", "depends on itself"),
        ("cm", "2.0.0", "file://../cm", "turned out to be cm 1.0.0"),
        ("cm", "1.0.0", "@team", "no repository named team"),
        ("cm", "1.0.0", "", "is not in its charts/ folder"),
    ] {
        let dependency = json!([{"name": name, "version": version, "repository": repository}]);
        let chart = json!({"chart": depending_on(&t, "app", dependency)});
        plan(&t, Helm::V3, &chart)
            .fails()
            .says(&format!("dependency {name}"))
            .says(words);
    }
}

#[test]
fn a_pasted_values_file_is_named_with_its_line() {
    let t = Sandbox::new();
    let with_values = |text| {
        let files = [
            ("charts/db/Chart.yaml", "name: db\nversion: 1.0.0"),
            ("charts/db/values.yaml", text),
        ];
        plan(&t, Helm::V3, &json!({"chart": t.chart("app", &files)}))
    };
    for (text, words) in [
        ("a: |\n  \tfine\nb:\n\tc: 1\n", "line 4 has a tab"),
        ("# one\na:\u{a0}1\n", "line 2 has a no-break space"),
        ("# one\n```yaml\na: 1\n```\n", "line 2 has a Markdown fence"),
        ("a: 1\n```\n", "line 2 has a Markdown fence"),
    ] {
        with_values(text)
            .fails()
            .says("charts/db/values.yaml")
            .says(words);
    }
}
