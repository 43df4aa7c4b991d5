//! A plan that is applied later.

use super::*;

#[test]
fn what_moved_since_the_plan_stops_the_apply_before_any_write() {
    let t = Sandbox::new();
    let web = t.release(Helm::V3, "web").from("a", "1");
    let old = map("old", "1");
    let kept = annotated(&old, "resource-policy", "keep");
    web.holding(&[&map("web", "1"), &old]).converge();
    let web = web.holding(&[&map("web", "2")]);
    let refuses = |plan: &Reply, words| {
        t.assert_no_writes(|| web.apply(plan))
            .fails()
            .says("stale")
            .says(words)
            .says("new plan")
    };

    t.apply(kept);
    let plan = web.plan();
    assert_eq!(
        plan.changes(),
        ["= ConfigMap old", "~ ConfigMap web: data.a"]
    );
    t.kubectl(["annotate", "configmap", "old", "helm.sh/resource-policy-"]);
    refuses(&plan, "the deletion of ConfigMap old");

    let plan = web.plan();
    t.chart(
        "objects",
        &[("templates/more.yaml", &map("more", "1").to_string())],
    );
    refuses(&plan, "the content of the chart");

    let plan = web.plan();
    hotfix(&t, Helm::V3, "web", &map("web", "hotfix"));
    refuses(&plan, "it saw revision 1, and now there is revision 2");
    web.with(json!({"if_stale": "apply"})).apply(&plan).ok();
    assert_eq!(data(&t, "web"), "2");

    hotfix(&t, Helm::V3, "web", &map("web", "hotfix"));
    web.with(json!({"change": "5f0c1f6e@web=1.0.0"}))
        .run("apply")
        .ok()
        .has("action", "upgrade");
}

#[test]
fn the_same_apply_runs_again_after_its_failure_and_after_its_success() {
    let t = Sandbox::new();
    let web = t.release(Helm::V4, "web").from("a", "1");
    web.holding(&[&map("old", "1")]).converge();
    let away = t.name("away");
    let web = web.holding(&[
        &map("web", "1"),
        &merged(&map("far", "1"), json!({"metadata": {"namespace": away}})),
    ]);
    let plan = web.plan();
    web.with(json!({"atomic": true, "wait": true}))
        .apply(&plan)
        .fails()
        .says("rolled back");
    web.apply(&plan).fails().says("not found");
    t.create_namespace(&away);
    web.apply(&plan).ok();
    assert!(!t.exists("configmap", "old"));
    t.assert_no_writes(|| web.apply(&plan))
        .ok()
        .has("action", "none");
    hotfix(&t, Helm::V4, "web", &map("web", "hotfix"));
    web.apply(&plan).fails().says("stale");
}

#[test]
fn only_the_members_and_objects_that_the_plan_named_are_touched() {
    let t = Sandbox::new();
    let [a, b, c] = ["a", "b", "c"].map(|name| map(name, "1"));
    let stack = t
        .stack(Helm::V3, "s")
        .from("a", "1")
        .members(&[("one", &[&a, &b]), ("two", &[&c])]);
    stack.converge();
    let edit = |name| t.patch("configmap", name, json!({"data": {"a": "edited"}}));
    edit("a");
    let plan = stack.plan();
    edit("b");
    hotfix(&t, Helm::V3, "two", &map("c", "hotfix"));
    stack
        .apply(&plan)
        .ok()
        .mentions("warnings", "left for the next plan");
    assert_eq!(
        ["a", "b", "c"].map(|name| data(&t, name)),
        ["1", "edited", "hotfix"]
    );
    stack.converge();
    assert_eq!(["b", "c"].map(|name| data(&t, name)), ["1", "1"]);
}
