//! What a plan says of a change.

use super::*;

const OBJECTS: &str = "\
apiVersion: v1
kind: Secret
metadata:
  name: login
type: {{ .Values.type | default \"Opaque\" }}
stringData:
  password: {{ printf \"%s-%s\" \"chart-canary\" .Values.a | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Values.extra }}
";

#[test]
fn the_diff_names_paths_and_objects_and_shows_only_new_plain_values_on_request() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart());
    t.chart("cm", &[("templates/objects.yaml", OBJECTS)]);
    web.with(json!({"set": {"a": "stored-canary", "extra": "old", "dropped": "dropped-canary"}}))
        .applies("install");
    let web = web.with(json!({
        "set": {"a": "fresh-value", "extra": "new", "type": "example.com/other"},
        "set_sensitive": {"token": "token-canary"},
    }));
    let plan = web
        .plans("upgrade")
        .mentions("warnings", "Secret login: type is immutable");
    assert_eq!(
        Vec::from_iter(plan["diff"].lines()),
        [
            "~ value a",
            "- value dropped",
            "~ value extra",
            "+ value token",
            "+ value type",
            "+ ConfigMap new",
            "~ ConfigMap web: data.a, data.values",
            "~ Secret login: stringData.password, type",
            "- ConfigMap old",
        ]
    );
    let shown = web
        .with(json!({"show_values": true}))
        .plans("upgrade")
        .mentions("diff", "~ value a = \"fresh-value\"")
        .mentions("diff", "data.a = \"fresh-value\"");
    for canary in [
        "stored-canary",
        "dropped-canary",
        "token-canary",
        "chart-canary",
    ] {
        plan.outcome.hides(canary);
        shown.outcome.hides(canary);
    }
}

#[test]
fn a_long_diff_is_cut_with_a_count() {
    let t = Sandbox::new();
    let many = format!(
        "{{{{ range until 130 }}}}\n---\n{}{{{{ end }}}}",
        config_map("map-{{ . }}", "x")
    );
    let plan = Web::new(
        &t,
        Helm::V3,
        t.chart("many", &[("templates/many.yaml", &many)]),
    )
    .plans("install");
    assert_eq!(plan["diff"].lines().count(), 101);
    assert!(plan["diff"].ends_with("... and 30 more"));
}

#[test]
fn a_template_error_stops_the_plan_unless_the_cluster_may_yet_mend_it() {
    let needs_api = "{{ if not (.Capabilities.APIVersions.Has \"later.example.com/v1\") }}{{ fail \"no such API\" }}{{ end }}";
    let t = Sandbox::new();
    for helm in Helm::MODERN {
        let plan = |template: &str| {
            Web::new(
                &t,
                helm,
                t.chart("odd", &[("templates/odd.yaml", template)]),
            )
            .run("plan")
        };
        plan("{{ required \"give a\" .Values.a }}")
            .fails()
            .says("does not render")
            .says("give a");
        plan(&format!("{needs_api}{{{{ end }}}}"))
            .fails()
            .says("templates/odd.yaml");
        plan(needs_api)
            .ok()
            .has("action", "install")
            .mentions("warnings", "no such API");
    }
}

#[test]
fn the_warnings_of_helm_and_the_chart_come_back_in_the_result() {
    let endpoints = "apiVersion: v1\nkind: Endpoints\nmetadata:\n  name: web\n";
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let about = "apiVersion: v2\nname: old\nversion: 1.0.0\ndeprecated: true\n";
        let chart = t.chart(
            "old",
            &[("Chart.yaml", about), ("templates/old.yaml", endpoints)],
        );
        Web::new(&t, helm, chart)
            .applies("install")
            .mentions("warnings", "the chart old is deprecated")
            .mentions("warnings", "Endpoints is deprecated");
    }
}
