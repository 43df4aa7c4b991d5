//! A Tiller that someone else made.

use super::*;

#[test]
fn one_apply_fixes_what_helm_init_made_in_place() {
    for version in Kubernetes::ALL {
        for recording in ["default", "default-v2.16.12", "no-automount"] {
            let t = Sandbox::on(version);
            helm_init(&t, &t.namespace, recording);
            seed_release(&t, &t.namespace, "deployed");
            let (uid, records) = (
                t.uid("deployment", DEPLOYMENT),
                t.list("cm", "OWNER=TILLER"),
            );
            let request =
                json!({"service_account": "tiller", "rbac": "cluster-admin", "version": "2.17.0"});

            let plan = converge(&t, &request, "upgrade").mentions("reason", "taken over");

            let mut changes = plan.json("changes").as_array().unwrap().clone().into_iter();
            let paths = &changes.find(|it| it["kind"] == "Deployment").unwrap()["paths"];
            assert!(!paths.to_string().contains("serviceAccount\""), "{paths}");

            let pod = pod_spec(&t);
            assert_eq!(pod["serviceAccountName"], "tiller");
            assert_eq!(pod["automountServiceAccountToken"], true);
            assert_eq!(pod["containers"][0]["image"], "ghcr.io/helm/tiller:v2.17.0");
            eventually("the grant to hold", || may_work_in(&t, "tiller", "default"));
            assert_eq!(t.uid("deployment", DEPLOYMENT), uid);
            assert_eq!(t.list("cm", "OWNER=TILLER"), records);
            assert!(t.exists("service", DEPLOYMENT));
        }
    }
}

#[test]
fn fields_left_out_change_nothing_and_restart_nothing() {
    for (version, recording) in [
        (Kubernetes::V1_18, "net-host"),
        (Kubernetes::Current, "tls-verify"),
        (Kubernetes::Current, "image-replicas"),
        (Kubernetes::Current, "default-v2.16.12"),
    ] {
        let t = Sandbox::on(version);
        helm_init(&t, &t.namespace, recording);

        let writes = t.writes_during(|| tiller(&t, "apply", &json!({})).ok());

        let names = Vec::from_iter(writes.iter().map(|each| each.name.as_str()));
        assert!(
            names.iter().all(|name| *name == "tillerman.tiller"),
            "{recording}: {names:?}"
        );
        let plan = tiller(&t, "plan", &json!({})).ok().has("action", "none");
        assert_eq!(
            plan["warnings"].contains("ghcr.io"),
            recording == "default-v2.16.12"
        );
    }
}

#[test]
fn what_it_had_is_kept_for_good() {
    let t = Sandbox::new();
    helm_init(&t, &t.namespace, "secret-storage");
    seed_release(&t, &t.namespace, "secret-deployed");
    let before = pod_spec(&t);

    let changed = json!({"max_history": 9, "listen": "localhost", "service_account": "other"});
    converge(&t, &changed, "upgrade").mentions("warnings", "no rights");
    let command = json!(["/tiller", "--storage=secret", "--listen=localhost:44134"]);
    assert_eq!(pod_spec(&t)["containers"][0]["command"], command);
    assert!(!t.exists("service", DEPLOYMENT));

    converge(&t, &json!({}), "upgrade").has("service_account", "default");
    assert_eq!(pod_spec(&t), before);
    assert!(t.exists("service", DEPLOYMENT));

    t.kubectl(["delete", "deployment", DEPLOYMENT]);
    converge(&t, &json!({}), "install");
    assert_eq!(pod_spec(&t), before);
    assert!(!t.exists("clusterrolebinding", &grant_name(&t.namespace)));
}

#[test]
fn inherited_rights_are_restored_but_not_doubled() {
    let t = Sandbox::new();
    t.kubectl(["create", "serviceaccount", "tiller"]);
    let binding = bind_to_cluster_admin(&t, "tiller");
    helm_init(&t, &t.namespace, "service-account");
    converge(&t, &json!({}), "upgrade");
    assert!(!t.exists("clusterrolebinding", &grant_name(&t.namespace)));
    let narrower = tiller(&t, "plan", &json!({"rbac": "namespaced"})).ok();
    narrower.mentions("warnings", &binding);

    t.kubectl(["delete", "clusterrolebinding", &binding]);
    converge(&t, &json!({}), "repair");

    eventually("the grant to hold", || may_work_in(&t, "tiller", "default"));
}

#[test]
fn a_token_that_died_before_or_after_the_take_over_restarts_tiller() {
    for is_taken_over in [false, true] {
        let t = Sandbox::new();
        t.kubectl(["create", "serviceaccount", "tiller"]);
        helm_init(&t, &t.namespace, "service-account");
        let (pods, request) = (pod_names(&t), json!({"rbac": "cluster-admin"}));
        if is_taken_over {
            tiller(&t, "apply", &request).ok();
            assert_eq!(pod_names(&t), pods);
        }
        t.kubectl(["delete", "serviceaccount", "tiller"]);

        tiller(&t, "apply", &request)
            .ok()
            .mentions("reason", "Unauthorized");

        assert_ne!(pod_names(&t), pods);
    }
}

#[test]
fn an_old_deployments_selector_is_kept() {
    let t = Sandbox::on(Kubernetes::V1_18);
    let labels = json!({"app": "helm", "name": "tiller", "made": "long-ago"});
    let container = json!({"name": "server", "image": "gcr.io/kubernetes-helm/tiller:v2.9.1"});
    t.create(json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": DEPLOYMENT},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    }));
    let uid = t.uid("deployment", DEPLOYMENT);

    converge(&t, &json!({"version": "2.17.0"}), "upgrade");

    let live = t.get("deployment", DEPLOYMENT);
    assert_eq!(live["metadata"]["uid"], uid);
    assert_eq!(live["spec"]["selector"]["matchLabels"], labels);
    assert_eq!(
        pod_spec(&t)["containers"][0]["image"],
        "ghcr.io/helm/tiller:v2.17.0"
    );
}

#[test]
fn a_tiller_whose_releases_cannot_be_seen_is_not_put_at_risk() {
    let t = Sandbox::new();
    helm_init(&t, &t.namespace, "default");
    for (storage, verb, fields, words) in [
        (
            "memory",
            "apply",
            json!({"max_history": 3}),
            "a restart would lose them",
        ),
        (
            "sql",
            "apply",
            json!({"storage": "secret"}),
            "might hide releases",
        ),
        ("sql", "destroy", json!({}), "force_destroy"),
    ] {
        let container = json!({"name": "tiller", "args": ["--storage", storage]});
        let edit = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        t.kubectl(["patch", "deployment", DEPLOYMENT, "-p", &edit.to_string()]);
        t.assert_no_writes(|| tiller(&t, verb, &fields))
            .fails()
            .says(words);
    }
}

#[test]
fn the_bindings_of_an_account_that_tiller_leaves_are_named_until_they_go() {
    let t = Sandbox::new();
    let of_default = bind_to_cluster_admin(&t, "default");
    let second = format!("--serviceaccount={}:second", t.namespace);
    t.kubectl([
        "create",
        "rolebinding",
        "of-second",
        "--clusterrole=edit",
        &second,
    ]);
    helm_init(&t, &t.namespace, "default");
    let (first, second) = (
        format!("ClusterRoleBinding {of_default} stays, and gives the role cluster-admin"),
        format!(
            "RoleBinding of-second stays in {}, and gives the role edit",
            t.namespace
        ),
    );
    let doctor = || t.tillerman(["doctor", "-n", &t.namespace]).run();
    converge(&t, &json!({}), "upgrade")
        .outcome
        .does_not_say(&first);
    doctor().does_not_say(&first);

    let plan = converge(&t, &json!({"service_account": "second"}), "upgrade");
    plan.mentions("warnings", &first)
        .mentions("diff", &of_default);
    converge(&t, &json!({"service_account": "third"}), "upgrade").mentions("warnings", &second);
    doctor().says(&first).says(&second);
    let removal = tiller(&t, "plan", &json!({"plan_destroy": true})).ok();
    removal
        .mentions("warnings", &first)
        .mentions("warnings", &second);

    t.kubectl(["delete", "clusterrolebinding", &of_default]);
    doctor().does_not_say(&first).says(&second);
}
