//! What someone on call needs: the cause at once, a hint that works, and a plan that says what it undoes.

use super::*;

fn running(image: &str) -> Value {
    merged(
        &deployment("web", pod_spec(image)),
        json!({"spec": {"replicas": 1, "strategy": {"rollingUpdate": {"maxUnavailable": 0}}}}),
    )
}

#[test]
fn a_plan_says_that_it_undoes_a_rollback_and_a_paused_release_keeps_it() {
    let t = Sandbox::new();
    let holding = |value| {
        t.release(Helm::V3, "web")
            .holding(&[&map("web", value)])
            .from("here", "1")
    };
    holding("good").run("apply").ok();
    holding("bad").run("apply").ok();
    t.helm(Helm::V3, ["rollback", "web"]);
    let plan = holding("bad")
        .plan()
        .mentions("overwrites", "the rollback to revision 1");
    assert!(
        plan["reason"]
            .starts_with("it undoes the rollback to revision 1, made outside Terraform at 20"),
        "{plan:?}"
    );
    holding("good")
        .plan()
        .has("action", "none")
        .has("overwrites", "");

    let paused = holding("bad").with(json!({"paused": true}));
    paused
        .converge()
        .has("action", "none")
        .mentions("warnings", "an apply would upgrade");
    paused.run("destroy").fails().says("paused");
    assert_eq!(t.get("configmap", "web")["data"]["a"], "good");

    let stack = t
        .stack(Helm::V3, "all")
        .members(&[("db", &[&map("db", "1")])]);
    stack.run("apply").ok();
    stack
        .with(json!({"releases": {"db": {"paused": true, "chart": "./gone"}}}))
        .converge()
        .mentions("warnings", "would fail");
    stack.members(&[]).run("apply").fails().says("paused");
}

#[test]
fn a_wait_names_its_cause_and_ends_where_it_is_of_no_use() {
    let t = Sandbox::new();
    let web = t
        .release(Helm::V3, "web")
        .with(json!({"wait": true, "timeout": 300}));
    web.holding(&[&running("Not An Image")])
        .run("apply")
        .fails()
        .says("gave up waiting")
        .says("InvalidImageName")
        .says("will not help");
    web.holding(&[&running("web")]).run("apply").ok();
    let crashing = web
        .holding(&[&running("crash")])
        .with(json!({"fail_fast": true, "atomic": true}));
    let failed = crashing
        .run("apply")
        .fails()
        .says("0 of 1 updated and ready: container main: CrashLoopBackOff");
    failed
        .says(&format!("kubectl logs -n {} web-", t.namespace))
        .says("rolled back to revision 2");
}

#[test]
fn hooks_that_stand_in_the_way_get_a_hint_that_works() {
    let t = Sandbox::new();
    let hooks = [
        job("late", "fine", "post-install"),
        job("clean", "crash", "pre-delete"),
    ];
    let web = t
        .release(Helm::V3, "web")
        .holding(&[&running("never-ready"), &hooks[0], &hooks[1]]);
    web.with(json!({"wait": true, "timeout": 2}))
        .run("apply")
        .fails()
        .says("Job late runs only after this wait")
        .says("set `wait`");
    let variable = format!("{}/web", t.namespace);
    web.run("destroy")
        .fails()
        .says("exit code 1")
        .says(&format!("TILLERMAN_NO_HOOKS={variable}"));
    t.command("release", "destroy", &web.request)
        .env("TILLERMAN_NO_HOOKS", variable)
        .run()
        .ok();
    assert!(!t.exists("deployment", "web"));
}
