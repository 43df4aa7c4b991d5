//! A Tiller that tillerman makes, and changes to it.

use super::*;
use base64::prelude::{BASE64_STANDARD, Engine};

#[test]
fn tiller_alone_gets_its_namespace_account_and_binding_first() {
    for version in Kubernetes::ALL {
        let t = Sandbox::on(version);
        let home = t.name("new");
        let request = json!({"namespace": home});
        tiller(&t, "status", &request).ok().has("ready", "false");
        let plan = t.assert_no_writes(|| tiller(&t, "plan", &request).ok());
        plan.has("action", "install")
            .mentions("diff", "+ Deployment");

        let writes = t.writes_during(|| {
            let applied = tiller(&t, "apply", &request).ok();
            applied.has("changed", "true").has("ready", "true");
        });

        let made = writes.iter().filter(|each| each.resource != "configmaps");
        let order = [
            "namespaces",
            "serviceaccounts",
            "clusterrolebindings",
            "deployments",
        ];
        assert_eq!(Vec::from_iter(made.map(|each| &each.resource)), order);
        let pod = t.get_in(&home, "deployment", DEPLOYMENT)["spec"]["template"]["spec"].take();
        assert_eq!(pod["serviceAccountName"], "tiller");
        assert_eq!(pod["automountServiceAccountToken"], true);
        assert_eq!(variable(&pod, "TILLER_NAMESPACE"), home);
        let command = json!(["/tiller", "--listen=localhost:44134"]);
        assert_eq!(pod["containers"][0]["command"], command);
        assert!(t.find_in(&home, "service", DEPLOYMENT).is_none());
        assert_in_sync(&t, &request);
        t.assert_no_writes(|| tiller(&t, "status", &request).ok())
            .has("namespace", &home)
            .has("service_account", "tiller")
            .has("image", "ghcr.io/helm/tiller:v2.17.0")
            .has("version", "2.17.0")
            .has("ready", "true");
    }
}

#[test]
fn every_field_is_set_and_is_gone_again_once_left_out() {
    for version in Kubernetes::ALL {
        let t = Sandbox::on(version);
        let sidecar = json!({"name": "logs", "image": "logs:1"});
        let proxy = json!({"name": "tiller", "env": [{"name": "HTTPS_PROXY", "value": "proxy"}]});
        // As Terraform sends them: strings only.
        let everything = json!({
            "tiller_image": "mirror.example/tiller:v2.17.0",
            "service_account": "deployer",
            "listen": "cluster",
            "storage": "secret",
            "max_history": "20",
            "node_selector": json!({"pool": "system"}).to_string(),
            "tolerations": json!([{"key": "a", "operator": "Exists"}, {"key": "b", "value": "c"}]).to_string(),
            "resources": json!({"requests": {"cpu": 0.5}, "limits": {"memory": "1024Mi"}}).to_string(),
            "image_pull_secrets": json!(["mirror"]).to_string(),
            "host_network": "true",
            "patch": json!({"spec": {"template": {"spec": {"containers": [sidecar, proxy]}}}}).to_string(),
        });
        converge(&t, &everything, "install").mentions("warnings", "any pod can use");
        let pod = pod_spec(&t);
        let container = &pod["containers"][0];
        assert_eq!(container["image"], "mirror.example/tiller:v2.17.0");
        assert_eq!(container["command"], json!(["/tiller", "--storage=secret"]));
        assert_eq!(container["resources"]["requests"]["cpu"], "500m");
        assert_eq!(variable(&pod, "TILLER_HISTORY_MAX"), "20");
        assert_eq!(variable(&pod, "HTTPS_PROXY"), "proxy");
        assert_eq!(pod["containers"][1]["name"], "logs");
        assert_eq!(pod["nodeSelector"], json!({"pool": "system"}));
        assert_eq!(pod["tolerations"][1]["value"], "c");
        assert_eq!(pod["imagePullSecrets"], json!([{"name": "mirror"}]));
        assert_eq!(pod["hostNetwork"], true);
        assert_eq!(
            t.get("service", DEPLOYMENT)["spec"]["ports"][0]["port"],
            44134
        );

        converge(&t, &json!({}), "upgrade")
            .mentions("diff", "containers[0].image")
            .mentions("diff", "- Service");

        let plain = t.name("plain");
        tiller(&t, "apply", &json!({"namespace": plain})).ok();
        let fresh = t.get_in(&plain, "deployment", DEPLOYMENT)["spec"]["template"]["spec"].take();
        assert_eq!(
            pod_spec(&t).to_string(),
            fresh.to_string().replace(&plain, &t.namespace)
        );
        assert!(!t.exists("service", DEPLOYMENT));
        assert!(!t.exists("serviceaccount", "deployer"));
    }
}

#[test]
fn edits_by_hand_are_repaired_and_harmless_additions_stay() {
    let t = Sandbox::new();
    let request = json!({});
    tiller(&t, "apply", &request).ok();
    let restarted = json!({"annotations": {"kubectl.kubernetes.io/restartedAt": "today"}});
    t.patch(
        "deployment",
        DEPLOYMENT,
        json!({"spec": {"template": {"metadata": restarted}}}),
    );
    assert_in_sync(&t, &request);

    let open = json!({"name": "tiller", "args": ["--listen=:44134"]});
    let edit = json!({"spec": {"replicas": 0, "template": {"spec": {"containers": [open]}}}});
    t.kubectl(["patch", "deployment", DEPLOYMENT, "-p", &edit.to_string()]);
    converge(&t, &request, "repair")
        .mentions("diff", "spec.replicas")
        .mentions("diff", "args");

    let template = t.get("deployment", DEPLOYMENT)["spec"]["template"].take();
    assert_eq!(template["spec"]["containers"][0]["args"], Value::Null);
    assert_eq!(
        template["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"],
        "today"
    );
}

#[test]
fn an_old_version_installs_and_a_downgrade_must_be_asked_for() {
    let t = Sandbox::new();
    let old = json!({"version": "2.14.3"});
    converge(&t, &old, "install").has("image", "ghcr.io/helm/tiller:v2.14.3");
    let newer = json!({"tiller_version": "v2.16.1", "max_history": 5, "show_values": true});
    converge(&t, &newer, "upgrade").mentions("diff", "tiller:v2.16.1");

    for verb in ["plan", "apply"] {
        let refused = t.assert_no_writes(|| tiller(&t, verb, &old));
        refused
            .fails()
            .says("downgrade")
            .says("hint: set `allow_downgrade`");
    }
    let allowed = json!({"version": "2.14.3", "allow_downgrade": true});
    tiller(&t, "apply", &allowed).ok().has("version", "2.14.3");
}

#[test]
fn a_storage_that_would_hide_releases_is_refused() {
    let t = Sandbox::new();
    seed_release(&t, &t.namespace, "secret-deployed");
    let refuses = |request: Value| {
        let outcome = t.assert_no_writes(|| tiller(&t, "apply", &request));
        outcome
            .fails()
            .says("would hide 1 release")
            .says("set `storage` to `secret`");
    };
    refuses(json!({}));
    tiller(&t, "apply", &json!({"storage": "secret"})).ok();
    refuses(json!({"storage": "configmap"}));

    t.kubectl(["delete", "secrets", "-l", "OWNER=TILLER"]);
    converge(&t, &json!({"storage": "configmap"}), "upgrade");
}

#[test]
fn a_tiller_can_demand_client_certificates_and_a_new_one_restarts_it() {
    for version in Kubernetes::ALL {
        let t = Sandbox::on(version);
        let stored = |key| {
            let secret = t.get("secret", "tiller-secret");
            let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap());
            String::from_utf8(bytes.unwrap()).unwrap()
        };
        let mut pods = Vec::new();
        for action in ["install", "upgrade"] {
            let certificates = t.certificates();
            let tls = tls_of(&certificates);
            let request =
                json!({"listen": "cluster", "tls": tls, "debug": true, "show_values": true});
            for verb in ["plan", "apply"] {
                let reply = tiller(&t, verb, &request).ok().has("action", action);
                let line = certificates.server.key.lines().nth(1).unwrap();
                reply.has("warnings", "").outcome.hides(line);
                assert_hidden(
                    line,
                    t.kubectl(["get", "deployments,configmaps", "-ojson"])
                        .stdout,
                );
            }
            assert_in_sync(&t, &request);
            assert_eq!(stored("tls.key"), certificates.server.key);
            assert_eq!(stored("ca.crt"), certificates.ca.certificate);
            assert_ne!(pod_names(&t), pods);
            pods = pod_names(&t);
        }
        let pod = pod_spec(&t);
        assert_eq!(variable(&pod, "TILLER_TLS_VERIFY"), "1");
        assert_eq!(pod["volumes"][0]["secret"]["secretName"], "tiller-secret");

        converge(&t, &json!({}), "upgrade");
        assert_eq!(variable(&pod_spec(&t), "TILLER_TLS_ENABLE"), Value::Null);
        assert!(!t.exists("secret", "tiller-secret"));
    }
}

#[test]
fn an_apply_that_stopped_after_the_secret_is_finished_by_the_next() {
    let t = Sandbox::new();
    let proxy = t.proxy();
    let mut pods = Vec::new();
    for (method, action) in [("POST", "install"), ("PUT", "upgrade")] {
        let certificates = t.certificates();
        let mut tls = tls_of(&certificates);
        tls["key"] = Value::Null;
        tls["key_env"] = json!("TILLER_KEY");
        let request = json!({"namespace": t.namespace, "kubeconfig": proxy.kubeconfig, "tls": tls});
        let apply = t.command("tiller", "apply", request);
        let apply = apply.env("TILLER_KEY", &certificates.server.key);
        proxy.inject(Fault::Status(403), 1, method, "/deployments");
        apply.clone().run().fails();
        let secret = t.get("secret", "tiller-secret");
        assert_eq!(
            secret["data"]["ca.crt"],
            BASE64_STANDARD.encode(&certificates.ca.certificate)
        );

        apply.run().ok().has("action", action).has("ready", "true");

        assert_eq!(t.get("secret", "tiller-secret"), secret);
        assert_ne!(pod_names(&t), pods);
        pods = pod_names(&t);
    }
}

#[test]
fn a_patch_for_a_misspelt_container_touches_nothing() {
    let t = Sandbox::new();
    let pod = json!({"containers": [{"name": "tiler", "args": ["--trace"]}]});
    let request = json!({"patch": {"spec": {"template": {"spec": pod}}}});
    t.assert_no_writes(|| tiller(&t, "apply", &request))
        .refused()
        .says("merge by name");
}

#[test]
fn the_change_token_is_new_only_when_there_is_work() {
    let t = Sandbox::new();
    let token = |fields: &Value| tiller(&t, "plan", fields).ok()["change"].clone();
    tiller(&t, "apply", &json!({})).ok();
    let derived = token(&json!({}));
    assert_eq!(token(&json!({})), derived);

    let planned = token(&json!({"max_history": 3}));
    assert_ne!(planned, derived);
    let sent = json!({"max_history": 3, "change": planned, "owner": "module"});
    tiller(&t, "apply", &sent).ok().has("change", &planned);
    assert_eq!(token(&json!({"max_history": 3})), planned);
    assert_in_sync(&t, &sent);
}

#[test]
fn a_request_that_makes_no_sense_is_refused_before_any_cluster_is_asked() {
    let t = Sandbox::offline();
    let pem = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----";
    for (fields, words) in [
        (json!({"namespace": "Kube System"}), "namespace"),
        (json!({"service_account": "../x"}), "service_account"),
        (json!({"version": "3.1.0"}), "need no Tiller"),
        (
            json!({"version": "2.16.1", "image": "tiller:v2.17.0"}),
            "only one",
        ),
        (json!({"image": ""}), "empty"),
        (json!({"namespaces": ["a"]}), "namespaced"),
        (json!({"rbac": "admin"}), "cluster-admin"),
        (json!({"resources": {"limits": {"memory": "1GB"}}}), "256Mi"),
        (
            json!({"patch": {"spec": {"selector": {}}}}),
            "spec.selector",
        ),
        (
            json!({"tls": {"certificate": pem, "key": "/secret/tiller.key"}}),
            "not its path",
        ),
        (
            json!({"tls": {"certificate": pem, "key_env": "UNSET"}}),
            "UNSET",
        ),
        (
            json!({"tls": {"certificate": pem, "key": "k", "verify": true}}),
            "ca_certificate",
        ),
    ] {
        tiller(&t, "apply", &fields)
            .refused()
            .says(words)
            .hides("/secret/tiller.key");
    }
}
