//! Tiller's account and what it may do.

use super::*;

#[test]
fn a_deleted_account_and_binding_are_restored_and_tiller_restarts() {
    for version in Kubernetes::ALL {
        let t = Sandbox::on(version);
        let request = json!({});
        tiller(&t, "apply", &request).ok();
        let pods = pod_names(&t);

        t.kubectl(["delete", "clusterrolebinding", &grant_name(&t.namespace)]);
        converge(&t, &request, "repair").mentions("reason", "is missing");
        assert_eq!(pod_names(&t), pods);

        t.kubectl(["delete", "clusterrolebinding", &grant_name(&t.namespace)]);
        t.kubectl(["delete", "serviceaccount", "tiller"]);
        tiller(&t, "status", &request)
            .ok()
            .mentions("warnings", "Unauthorized");
        converge(&t, &request, "repair")
            .mentions("reason", "Unauthorized")
            .mentions("reason", "Tiller restarts");

        eventually("the grant to hold", || may_work_in(&t, "tiller", "default"));
        assert_ne!(pod_names(&t), pods);
    }
}

#[test]
fn an_account_that_was_recreated_without_a_restart_is_noticed() {
    let t = Sandbox::new();
    tiller(&t, "apply", &json!({})).ok();
    let pods = pod_names(&t);
    t.kubectl(["delete", "serviceaccount", "tiller"]);
    let proxy = t.proxy();
    proxy.inject(Fault::Status(403), 1, "PUT", "/deployments");
    tiller(&t, "apply", &json!({"kubeconfig": proxy.kubeconfig})).fails();
    assert!(t.exists("serviceaccount", "tiller"));
    assert_eq!(pod_names(&t), pods);

    converge(&t, &json!({}), "repair").mentions("reason", "Unauthorized");

    assert_ne!(pod_names(&t), pods);
}

#[test]
fn each_teams_tiller_works_in_its_namespaces_and_nowhere_else() {
    for version in Kubernetes::ALL {
        let (t, other_team) = (Sandbox::on(version), Sandbox::on(version));
        let (own, shared) = (t.name("own"), t.name("shared"));
        let team = |namespaces: &[&str]| json!({"rbac": "namespaced", "namespaces": namespaces});
        tiller(&t, "apply", &json!({})).ok();
        converge(&t, &team(&[&own, &shared]), "upgrade").mentions("diff", "- ClusterRoleBinding");
        tiller(&other_team, "apply", &team(&[&shared])).ok();

        eventually("the grants to hold", || {
            [&t.namespace, &own, &shared]
                .iter()
                .all(|each| may_work_in(&t, "tiller", each))
                && may_work_in(&other_team, "tiller", &shared)
                && !may_work_in(&t, "tiller", "kube-system")
        });
        assert!(!may_work_in(&t, "tiller", &other_team.namespace));
        assert!(!may_work_in(&other_team, "tiller", &own));

        converge(&t, &team(&[&own]), "upgrade");

        eventually("the grant to end", || !may_work_in(&t, "tiller", &shared));
        assert!(
            t.find_in(&shared, "role", &grant_name(&t.namespace))
                .is_none()
        );
        assert!(may_work_in(&t, "tiller", &own));
        assert!(may_work_in(&other_team, "tiller", &shared));
    }
}

#[test]
fn a_binding_with_another_role_or_a_further_subject_is_put_right() {
    let t = Sandbox::new();
    let name = grant_name(&t.namespace);
    tiller(&t, "apply", &json!({})).ok();
    let made = t.get("clusterrolebinding", &name);
    let stranger = json!({"kind": "User", "name": t.name("stranger")});
    t.patch(
        "clusterrolebinding",
        &name,
        json!({"subjects": [made["subjects"][0], stranger]}),
    );
    converge(&t, &json!({}), "repair");
    assert_eq!(
        t.get("clusterrolebinding", &name)["subjects"],
        made["subjects"]
    );

    t.kubectl(["delete", "clusterrolebinding", &name]);
    t.kubectl(["create", "clusterrolebinding", &name, "--clusterrole=view"]);
    converge(&t, &json!({}), "repair").mentions("diff", "1 to create, 0 to change, 1 to delete");
    assert_eq!(
        t.get("clusterrolebinding", &name)["roleRef"],
        made["roleRef"]
    );
}

#[test]
fn rights_in_its_namespaces_are_enough_to_manage_a_namespaced_tiller() {
    let t = Sandbox::new();
    let everything = [rule(&["*"], &["*"])];
    let (lead, apps) = (t.account("lead", &everything), t.name("apps"));
    t.create_namespace(&apps);
    t.grant(&lead, Some(&apps), &everything);
    let with = |mut fields: Value| {
        fields["kubernetes"] = lead.inline.clone();
        fields
    };

    let too_wide = with(json!({}));
    tiller(&t, "plan", &too_wide)
        .ok()
        .mentions("warnings", "ClusterRoleBinding");
    t.assert_no_writes(|| tiller(&t, "apply", &too_wide))
        .fails()
        .says("forbidden");

    let both = with(json!({"rbac": "namespaced", "namespaces": [apps]}));
    converge(&t, &both, "install").has("warnings", "");
    converge(&t, &with(json!({"rbac": "namespaced"})), "upgrade");
    assert!(
        t.find_in(&apps, "rolebinding", &grant_name(&t.namespace))
            .is_none()
    );
    tiller(&t, "destroy", &both).ok().has("changed", "true");
}

#[test]
fn a_deployment_that_may_not_be_read_is_not_taken_for_absent() {
    let t = Sandbox::new();
    let reader = t.account("reader", &[rule(&["get", "list"], &["configmaps"])]);
    for verb in ["plan", "status", "destroy"] {
        tiller(&t, verb, &json!({"kubernetes": reader.inline}))
            .fails()
            .says("deployments");
    }
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_tiller_installs_with_a_namespaced_grant_and_only_there() {
    let t = Sandbox::new();
    let (apps, foreign) = (t.name("apps"), t.name("foreign"));
    t.create_namespace(&foreign);
    let _node = t.node(&[&t.namespace]);
    tiller(
        &t,
        "apply",
        &json!({"rbac": "namespaced", "namespaces": [apps]}),
    )
    .ok();
    eventually("the grants to hold", || {
        may_work_in(&t, "tiller", &apps) && may_work_in(&t, "tiller", &t.namespace)
    });
    let install = |name, namespace| {
        let call =
            t.helm2_call(&t.namespace)
                .args(["install", "--name", name, "--namespace", namespace]);
        call.arg(t.cm_chart()).run()
    };

    install("ours", &apps).succeeds();
    install("theirs", &foreign).fails().says("forbidden");
    tiller(&t, "destroy", &json!({})).fails().says("ours");
}

#[test]
fn users_get_just_the_rights_to_reach_tiller_and_read_its_records() {
    let t = Sandbox::new();
    let users = json!([
        "alice",
        {"kind": "Group", "name": "ci"},
        {"kind": "ServiceAccount", "name": "runner"},
    ]);
    let request = json!({"users": users});
    converge(&t, &request, "install");
    let runner = format!("system:serviceaccount:{}:runner", t.namespace);
    let may = |user: &str, verb, resource, subresource| {
        let what = json!({"namespace": t.namespace, "verb": verb, "resource": resource, "subresource": subresource});
        t.allows(user, &what)
    };
    eventually("the grant to hold", || may("alice", "list", "pods", ""));
    assert!(
        may(&runner, "create", "pods", "portforward") && may(&runner, "list", "configmaps", "")
    );
    assert!(!may("alice", "create", "pods", "") && !may("alice", "get", "secrets", ""));
    assert!(!may("alice", "update", "configmaps", "") && !may("bob", "list", "pods", ""));

    t.kubectl([
        "set",
        "subject",
        "rolebinding",
        "tillerman-users",
        "--user=bob",
    ]);
    converge(&t, &request, "repair");
    eventually("the edit to be undone", || !may("bob", "list", "pods", ""));

    let astray = json!({"users": [{"name": "alice", "namespace": "team"}]});
    tiller(&t, "plan", &astray).refused().says("ServiceAccount");
}
