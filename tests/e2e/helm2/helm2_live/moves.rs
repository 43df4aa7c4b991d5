//! A release, its namespace and its Tiller change places.

use super::*;

live! {
    fn a_release_and_a_member_change_their_namespace() {
        let (t, objects) = (Sandbox::new(), [&map("web", "1")]);
        let away = json!({"namespace": t.name("away")});
        let here = t.release(Helm::V2, "web").holding(&objects).from("a", "1");
        here.converge().mentions("reason", "Helm 2.17");
        let plan = here.with(away.clone()).plan().has("action", "install");
        t.assert_no_writes(|| here.with(away.clone()).apply(&plan)).fails().says("unique across namespaces");
        here.run("destroy").ok();
        here.with(away.clone()).apply(&plan).ok().has("status", "deployed");

        let stack = t.stack(Helm::V2, "all").members(&[("db", &[&map("db", "1")])]);
        stack.converge();
        stack.with(json!({"releases": {"db": away}})).converge();
        assert!(!t.exists("configmap", "db") && t.find_in(&t.name("away"), "configmap", "db").is_some());
    }

    fn a_confined_tiller_refuses_before_it_stores_a_record_and_hands_a_release_over_as_the_hint_says() {
        let t = Sandbox::new();
        let (team, other) = (t.name("team"), t.name("other"));
        let _node = t.node(&[&team]);
        let tiller = json!({"namespace": team, "rbac": "namespaced"});
        t.run("tiller", "apply", &tiller).ok();
        let web = t.release(Helm::V2, "web").holding(&[&map("web", "1")]);
        let confined = web.with(json!({"tiller_namespace": team}));
        let outside = confined.with(json!({"namespace": other}));
        outside.plan().mentions("warnings", "has no rights in the namespace");
        t.assert_no_writes(|| outside.run("apply")).fails().says("to Tiller's `namespaces`");

        let inside = json!({"namespace": team});
        web.with(inside.clone()).converge();
        let refused = confined.with(inside.clone()).run("plan").fails().says("a second time");
        let (_, commands) = refused.stderr.split_once("`storage`: ").unwrap();
        t.call("sh").args(["-c", commands]).run().succeeds();
        confined.with(inside.clone()).plan().has("action", "none").has("revision", "1");
        confined.with(inside).holding(&[&map("web", "2")]).converge();
    }
}
