//! Requests without an owner on a Tiller that has one, and plans that expose Tiller more.

use super::*;

#[test]
fn a_request_without_an_owner_repairs_and_resets_nothing() {
    let t = Sandbox::new();
    let apps = t.name("apps");
    let mut declared = json!({
        "rbac": "namespaced", "namespaces": [apps], "tls": tls_of(&t.certificates()),
        "listen": "cluster", "users": ["alice"], "patch": {"metadata": {"labels": {"team": "a"}}},
    });
    let mut owned = declared.clone();
    owned["owner"] = json!("module");
    tiller(&t, "apply", &owned).ok();
    let (bare, pod) = (json!({}), pod_spec(&t));
    assert_in_sync(&t, &bare);

    t.kubectl([
        "delete",
        "sa/tiller",
        "deployment/tiller-deploy",
        "rolebinding/tillerman-users",
    ]);
    converge(&t, &bare, "install").mentions("warnings", "has an owner");
    assert_eq!(pod_spec(&t), pod);
    t.kubectl([
        "delete",
        "rolebinding",
        &grant_name(&t.namespace),
        "-n",
        &apps,
    ]);
    converge(&t, &bare, "repair");
    assert_in_sync(&t, &owned);

    converge(&t, &json!({"max_history": 5}), "upgrade");
    assert_eq!(variable(&pod_spec(&t), "TILLER_TLS_VERIFY"), "1");
    assert!(!t.exists("clusterrolebinding", &grant_name(&t.namespace)));
    converge(&t, &owned, "upgrade");

    // A `null_resource` sends no owner with its plan, and goes by the token.
    let token = |fields: &Value| tiller(&t, "plan", fields).ok()["change"].to_owned();
    let settled = token(&declared);
    declared["users"].take();
    let dropped = token(&declared);
    assert!(dropped != settled && dropped == token(&declared));
    owned["users"].take();
    owned["change"] = json!(dropped);
    converge(&t, &owned, "upgrade").mentions("diff", "- RoleBinding");
    assert_eq!(token(&declared), dropped);

    t.kubectl(["delete", "secret", "tiller-secret"]);
    t.assert_no_writes(|| tiller(&t, "apply", &bare))
        .fails()
        .says("give `tls`");
}

#[test]
fn a_plan_says_first_how_it_exposes_tiller() {
    let t = Sandbox::new();
    let tls = tls_of(&t.certificates());
    let safe = json!({"owner": "module", "rbac": "namespaced", "tls": tls});
    tiller(&t, "apply", &safe).ok().has("warnings", "");
    let mut unverified = tls.clone();
    unverified["verify"] = json!(false);

    for (field, value, words) in [
        ("rbac", Value::Null, "Tiller becomes a cluster-admin"),
        (
            "namespaces",
            json!([t.name("apps")]),
            "Tiller gains every right in",
        ),
        ("tls", Value::Null, "Tiller drops TLS"),
        ("tls", unverified, "Tiller stops checking"),
        (
            "users",
            json!([{"kind": "Group", "name": "ci"}]),
            "Group ci will be able",
        ),
        ("max_history", json!(3), "Tiller's settings change"),
    ] {
        let mut request = safe.clone();
        request[field] = value;
        let plan = tiller(&t, "plan", &request).ok();
        assert!(plan["reason"].starts_with(words), "{}", plan.outcome);
    }
}

#[test]
fn two_modules_for_one_tiller_are_told_of_each_other_and_one_can_leave() {
    let t = Sandbox::new();
    let run = |verb: &str, module: u32| {
        let origin = json!({"place": "workspace default in /infra", "since": module.to_string()});
        let owner = (verb != "plan").then(|| format!("module-{module}"));
        let mut request = json!({"origin": origin, "owner": owner, "module_version": "0.4.0", "max_history": module});
        request["change"] = json!((verb == "apply").then_some("token"));
        tiller(&t, verb, &request).ok()
    };
    run("apply", 1).has("warnings", "");
    run("plan", 2).mentions("warnings", "taken over from the owner module-1");
    run("apply", 2);
    run("plan", 1).mentions("warnings", "also declared by the owner module-2");
    run("apply", 1);
    run("plan", 2).mentions("warnings", "also declared by the owner module-1");

    run("destroy", 1).mentions("warnings", "left alone");
    run("apply", 2).has("warnings", "");
    run("destroy", 2).has("action", "uninstall");
}
