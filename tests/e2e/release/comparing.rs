//! What counts as a change of the chart.

use super::*;

const RANDOM: &str = "\
apiVersion: v1
kind: Secret
metadata:
  name: random
stringData:
  password: {{ randAlphaNum 20 | quote }}
";

#[test]
fn a_chart_is_compared_by_content_with_its_subcharts() {
    let t = Sandbox::new();
    let chart = t.cm_chart();
    write_subchart(&t, "one");
    t.chart("cm", &[(".helmignore", "*.txt\n"), ("notes.txt", "one")]);
    let web = Web::new(&t, Helm::V3, &chart);
    web.applies("install");

    t.chart("cm", &[("templates/more.yaml", &config_map("more", "x"))]);
    web.applies("upgrade")
        .mentions("diff", "templates/more.yaml");
    write_subchart(&t, "two");
    web.applies("upgrade")
        .has("revision", "3")
        .mentions("diff", "~ ConfigMap sub: data.a");

    t.cm_chart();
    t.chart("cm", &[("notes.txt", "two")]);
    std::fs::rename(&chart, t.path("moved")).unwrap();
    web.with(json!({"chart": t.path("moved")}))
        .reads("apply")
        .has("action", "none");
}

#[test]
fn a_release_installed_by_hand_is_adopted_and_its_subcharts_are_still_compared() {
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let web = Web::new(&t, helm, t.cm_chart()).with(json!({"owner": "us", "set": {"a": "5"}}));
        write_subchart(&t, "one");
        web.by_hand("install", &["--set=a=5"]);
        write_subchart(&t, "two");
        web.plans("upgrade").mentions("diff", "~ ConfigMap sub");
        write_subchart(&t, "one");
        web.applies("none").has("revision", "1").has("warnings", "");
    }
}

#[test]
fn random_output_neither_forces_nor_hides_an_upgrade_of_a_release_installed_by_hand() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart());
    write_subchart(&t, "one");
    let named = config_map("x{{ randNumeric 12 }}", "x");
    t.chart(
        "cm",
        &[
            ("charts/sub/templates/random.yaml", RANDOM),
            ("templates/named.yaml", &named),
        ],
    );
    web.by_hand("install", &[]);
    web.plans("none").mentions("warnings", "subcharts");
    write_subchart(&t, "two");
    web.plans("upgrade").mentions("diff", "~ ConfigMap sub");
}

#[test]
fn a_chart_with_random_output_settles_and_keeps_its_secret() {
    let t = Sandbox::new();
    let more = "  ca: {{ (genCA \"ca\" 1).Cert | quote }}\n  made: {{ now | quote }}\n";
    let chart = t.chart(
        "random",
        &[("templates/secret.yaml", &format!("{RANDOM}{more}"))],
    );
    let web = Web::new(&t, Helm::V3, chart);
    web.applies("install");
    web.plans("none").has("warnings", "");
    web.reads("apply").has("revision", "1");
}

#[test]
fn a_subchart_that_asks_for_a_removed_api_is_adopted_without_an_upgrade() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart());
    write_subchart(
        &t,
        r#"x{{ .Capabilities.APIVersions.Has "policy/v1beta1" }}"#,
    );
    web.by_hand("install", &[]);
    assert_eq!(data(&t, "sub"), "xfalse");
    web.plans("none").has("warnings", "");
}
