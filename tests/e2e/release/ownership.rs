//! Whose release it is, and the `change` token.

use super::*;

#[test]
fn the_token_is_stored_and_stable_and_new_for_the_same_drift_twice() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart()).with(json!({"set": {"a": "1"}}));
    let mut tokens = Vec::new();
    let mut converge = |action| {
        let token = web.plans(action)["change"].clone();
        assert!(!tokens.contains(&token));
        web.with(json!({"change": token}))
            .applies(action)
            .has("change", &token);
        web.plans("none").has("change", &token);
        tokens.push(token);
    };
    converge("install");
    web.by_hand("upgrade", &["--reuse-values", "--set=a=2"]);
    converge("upgrade");
    t.helm(Helm::V3, ["rollback", "web", "2"]);
    converge("upgrade");
    assert_eq!(data(&t, "web"), "1");
}

#[test]
fn the_last_to_apply_is_the_owner_even_with_nothing_to_do() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart());
    let [old, new] = ["old", "new"].map(|owner| web.with(json!({"owner": owner, "change": owner})));
    web.by_hand("install", &[]);
    let derived = web.plans("none");
    web.reads("apply").has("change", &derived["change"]);
    old.reads("destroy").mentions("warnings", "no owner");

    old.applies("none");
    new.applies("none").has("revision", "1");
    new.reads("apply");
    web.plans("none").has("change", "new");
    old.reads("destroy")
        .has("changed", "false")
        .mentions("warnings", "another owner");
    new.destroys("uninstall");
}

#[test]
fn a_release_that_someone_reinstalled_is_not_ours_even_if_ours_had_failed() {
    for bad in [false, true] {
        let t = Sandbox::new();
        let web =
            Web::new(&t, Helm::V3, t.cm_chart()).with(json!({"owner": "us", "change": "ours"}));
        web.with(json!({"set": {"bad": bad}}))
            .run("apply")
            .exits(bad.into());
        t.helm(Helm::V3, ["uninstall", "web"]);
        web.by_hand("install", &[]);
        assert_ne!(web.plans("none")["change"], "ours");
        web.reads("destroy")
            .has("status", "deployed")
            .mentions("warnings", "no owner");
    }
}

#[test]
fn another_chart_is_refused_without_adopt_and_a_failed_take_over_changes_no_owner() {
    let t = Sandbox::new();
    let theirs = Web::new(&t, Helm::V3, t.cm_chart()).with(json!({"owner": "them"}));
    theirs.applies("install");
    let template = config_map("other", "{{ required \"give a\" .Values.a }}");
    let other = t.chart("other", &[("templates/map.yaml", &template)]);
    let ours = theirs.with(json!({"chart": other, "owner": "us"}));
    t.assert_no_writes(|| ours.run("apply"))
        .fails()
        .says("of the chart cm, not other")
        .says("`adopt`");

    let ours = ours.with(json!({"adopt": true}));
    ours.run("apply").fails().says("give a");
    ours.reads("destroy").mentions("warnings", "another owner");
    ours.with(json!({"set": {"a": "x"}}))
        .applies("upgrade")
        .has("chart", "other")
        .mentions("diff", "- ConfigMap web");

    // Nor does the owner lose the release by failing to move it to another chart.
    t.chart("cm", &[("templates/broken.yaml", "{{ fail \"broken\" }}")]);
    ours.with(json!({"chart": theirs.request["chart"]}))
        .run("apply")
        .fails()
        .says("broken");
    ours.destroys("uninstall");
}

#[test]
fn keep_on_destroy_leaves_the_release_and_gives_it_up() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart()).with(json!({"owner": "us"}));
    web.applies("install");
    web.with(json!({"keep_on_destroy": true}))
        .destroys("none")
        .has("status", "deployed");
    web.reads("destroy").mentions("warnings", "no owner");
    assert!(t.exists("configmap", "web"));
}
