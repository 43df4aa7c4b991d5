//! Removing a Tiller, and no more than that.

use super::*;

#[test]
fn destroy_removes_what_was_made_and_can_be_repeated() {
    for version in Kubernetes::ALL {
        let t = Sandbox::on(version);
        let (home, apps) = (t.name("home"), t.name("apps"));
        let request = json!({
            "namespace": home,
            "rbac": "namespaced",
            "namespaces": [apps],
            "listen": "cluster",
            "tls": tls_of(&t.certificates()),
        });
        tiller(&t, "apply", &request).ok();

        let destroyed = tiller(&t, "destroy", &json!({"namespace": home})).ok();

        destroyed.has("action", "uninstall").has("changed", "true");
        for namespace in [&home, &apps] {
            let kinds = "deployments,services,sa,secrets,roles,rolebindings";
            assert_eq!(
                t.list_in(namespace, kinds, "tillerman.io/tiller"),
                [] as [Value; 0]
            );
            assert_eq!(t.get("namespace", namespace)["status"]["phase"], "Active");
        }
        assert!(t.find_in(&home, "deployment", DEPLOYMENT).is_none());
        assert!(t.find_in(&home, "configmap", "tillerman.tiller").is_none());
        let again = t.assert_no_writes(|| tiller(&t, "destroy", &request).ok());
        again.has("action", "none").has("changed", "false");
    }
}

#[test]
fn destroy_is_refused_while_releases_remain_and_never_takes_a_record() {
    let t = Sandbox::new();
    tiller(&t, "apply", &json!({})).ok();
    seed_release(&t, &t.namespace, "deployed");
    let records = t.list("cm", "OWNER=TILLER");

    let refused = t.assert_no_writes(|| tiller(&t, "destroy", &json!({})));
    refused.fails().says("1 release").says("force_destroy");

    tiller(&t, "destroy", &json!({"force_destroy": true})).ok();
    assert!(!t.exists("clusterrolebinding", &grant_name(&t.namespace)));
    assert_eq!(t.list("cm", "OWNER=TILLER"), records);
    tiller(&t, "destroy", &json!({}))
        .ok()
        .has("changed", "false");
}

#[test]
fn deleted_and_migrated_releases_do_not_count() {
    let t = Sandbox::new();
    tiller(&t, "apply", &json!({})).ok();
    seed_release(&t, &t.namespace, "revisions");
    let migrated = format!("{}=true", tillerman::helm::records::store::MIGRATED_LABEL);
    t.kubectl(["label", "configmaps", "-l", "OWNER=TILLER", &migrated]);
    seed_release(&t, &t.namespace, "deleted");

    tiller(&t, "destroy", &json!({}))
        .ok()
        .has("changed", "true");
}

#[test]
fn what_others_made_for_a_tiller_stays() {
    let t = Sandbox::new();
    t.kubectl(["create", "serviceaccount", "tiller"]);
    let binding = bind_to_cluster_admin(&t, "tiller");
    helm_init(&t, &t.namespace, "tls");
    let request = json!({"service_account": "tiller", "tls": tls_of(&t.certificates())});
    converge(&t, &request, "upgrade");

    seed_release(&t, &t.namespace, "deployed");

    let plan = json!({"plan_destroy": true});
    let plan = t.assert_no_writes(|| tiller(&t, "plan", &plan).ok());
    let destroyed = tiller(&t, "destroy", &json!({"force_destroy": true})).ok();

    plan.has("action", "uninstall")
        .mentions("warnings", "1 release")
        .mentions("warnings", &format!("{binding} stays"));
    assert_eq!(plan["changes"], destroyed["changes"]);
    let changes = plan.json("changes");
    let changes = changes.as_array().unwrap().iter();
    let mut fates = Vec::from_iter(
        changes.map(|it| format!("{} {}", it["action"], it["kind"]).replace('"', "")),
    );
    fates.sort();
    let expected = [
        "delete ConfigMap",
        "delete Deployment",
        "delete Service",
        "keep ClusterRoleBinding",
        "keep ConfigMap",
        "keep Namespace",
        "keep Secret",
        "keep ServiceAccount",
    ];
    assert_eq!(fates, expected);
    assert_eq!(pod_names(&t), [] as [Value; 0]);
    assert!(!t.exists("deployment", DEPLOYMENT) && !t.exists("service", DEPLOYMENT));
    assert!(t.exists("serviceaccount", "tiller") && t.exists("secret", "tiller-secret"));
    assert!(t.exists("clusterrolebinding", &binding));
}

#[test]
fn a_destroy_with_an_owner_leaves_a_tiller_with_another_or_none() {
    let t = Sandbox::new();
    let of = |owner: &str| json!({"owner": owner});
    let is_left_by = |owner: &str| {
        let left = t.assert_no_writes(|| tiller(&t, "destroy", &of(owner)).ok());
        left.has("changed", "false")
            .mentions("warnings", "left alone");
    };
    helm_init(&t, &t.namespace, "default");
    is_left_by("first");
    tiller(&t, "apply", &of("first")).ok();
    tiller(&t, "apply", &of("second"))
        .ok()
        .has("changed", "false");
    is_left_by("first");

    tiller(&t, "destroy", &of("second"))
        .ok()
        .has("changed", "true");
}

#[test]
fn a_failed_first_apply_and_a_deleted_namespace_leave_no_binding_behind() {
    let t = Sandbox::new();
    let proxy = t.proxy();
    let request = json!({"owner": "module", "kubeconfig": proxy.kubeconfig});
    for note_is_lost in [false, true] {
        proxy.inject(Fault::Status(403), 1, "POST", "/deployments");
        tiller(&t, "apply", &request).fails();
        assert!(t.exists("clusterrolebinding", &grant_name(&t.namespace)));
        if note_is_lost {
            t.kubectl([
                "delete",
                "configmap/tillerman.tiller",
                "serviceaccount/tiller",
            ]);
        }

        tiller(&t, "destroy", &request).ok().has("changed", "true");

        assert!(!t.exists("clusterrolebinding", &grant_name(&t.namespace)));
        assert!(!t.exists("serviceaccount", "tiller"));
    }
}

#[test]
fn a_finalizer_is_named_and_a_retry_is_no_false_success() {
    let t = Sandbox::new();
    tiller(&t, "apply", &json!({})).ok();
    let hold = |finalizers| json!({"metadata": {"finalizers": finalizers}});
    t.patch("deployment", DEPLOYMENT, hold(json!(["example.com/hold"])));
    for _ in 0..2 {
        tiller(&t, "destroy", &json!({"timeout": 2}))
            .fails()
            .says("example.com/hold");
    }
    tiller(&t, "apply", &json!({}))
        .fails()
        .says("being deleted");

    t.patch("deployment", DEPLOYMENT, hold(Value::Null));
    tiller(&t, "destroy", &json!({})).ok();
    assert!(!t.exists("configmap", "tillerman.tiller"));
}
