//! `tillerman doctor`. Most tests look only at their own namespace, since the cluster is shared.

use crate::support::*;
use crate::tiller::{grant_name, helm_init, seed_release, tiller, tls_of};
use std::process::Stdio;
use tillerman::helm::records::{self, Driver, Record, Status, store};
use tillerman::ownership::marker::Marker;

fn doctor(t: &Sandbox) -> Outcome {
    t.assert_no_writes(|| t.tillerman(["doctor", "--namespace", &t.namespace]).run())
}

fn doctor_json(t: &Sandbox, request: Value) -> Reply {
    let reply = t
        .tillerman(["doctor", "--json"])
        .stdin(request.to_string())
        .run()
        .ok();
    for finding in reply.json("findings").as_array().unwrap() {
        assert_eq!(
            finding["severity"] == "info",
            finding["remedy"] == "",
            "{finding}"
        );
    }
    reply
}

/// Stores a Helm 3 revision that began now.
fn seed_revision(t: &Sandbox, name: &str, revision: u32, status: Status, manifest: &str) {
    let record = Record {
        name: name.into(),
        namespace: t.namespace.clone(),
        revision,
        status,
        manifest: manifest.into(),
        last_deployed: Some(jiff::Timestamp::now()),
        ..Record::default()
    };
    t.create(
        records::to_helm3(&record, &Default::default())
            .unwrap()
            .into_json(),
    );
}

#[test]
fn a_sound_cluster_shows_its_tools_and_what_tillerman_manages() {
    for version in Kubernetes::ALL {
        let t = Sandbox::on(version);
        let tls = tls_of(&t.certificates());
        tiller(
            &t,
            "apply",
            &json!({"listen": "cluster", "tls": tls, "owner": "platform"}),
        )
        .ok();
        t.helm(Helm::V3, ["install", "web", t.cm_chart().to_str().unwrap()]);
        let marker = Marker {
            name: "web".into(),
            namespace: t.namespace.clone(),
            ..Marker::default()
        };
        t.create(marker.encode(Driver::Secret, None).unwrap().into_json());
        let labels = json!({"owner": "tillerman", "kind": "stack", "name": "shop"});
        let metadata = json!({"name": "tillerman.stack.shop", "labels": labels});
        let data = json!({"roster": r#"{"format": 1, "members": []}"#});
        t.create(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
        );

        doctor(&t)
            .succeeds()
            .says("kubectl v1.")
            .says("Helm v3.")
            .says("Kubernetes v1.")
            .says("demands client certificates")
            .says(&format!("Tiller in {} (owner platform)", t.namespace))
            .says(&format!("release {}/web", t.namespace))
            .says(&format!("stack {}/shop", t.namespace))
            .says("0 broken, 0 warnings");
        doctor_json(&t, json!({"namespace": t.namespace, "timeout": "60"}))
            .has("ok", "true")
            .has("tillers", "1")
            .has("releases", "1")
            .has("managed", "3");
    }
}

#[test]
fn the_faults_of_helm_init_are_named_with_their_remedies() {
    for version in Kubernetes::ALL {
        let t = Sandbox::on(version);
        helm_init(&t, &t.namespace, "default-v2.16.12");
        let unmounted = json!({"spec": {"automountServiceAccountToken": false}});
        t.patch(
            "deployment",
            "tiller-deploy",
            json!({"spec": {"template": unmounted}}),
        );
        seed_release(&t, &t.namespace, "secret-deployed");

        doctor(&t)
            .fails()
            .says("has no token mounted")
            .says("has no binding that lets it list configmaps")
            .says("runs as `default`")
            .says("any pod can reach Tiller")
            .says("can no longer be pulled")
            .says("ghcr.io/helm/tiller:v2.16.12")
            .says("older than the last release")
            .says("uses secret storage, which holds safe");
        let reply = doctor_json(&t, json!({"namespace": t.namespace}));
        reply
            .has("ok", "false")
            .has("broken", "2")
            .has("managed", "0");
    }
}

#[test]
fn a_lost_account_or_binding_is_broken_until_the_remedy_is_applied() {
    let t = Sandbox::new();
    tiller(&t, "apply", &json!({})).ok();
    t.kubectl(["delete", "serviceaccount", "tiller"]);
    doctor(&t)
        .fails()
        .says("is missing, so Helm says Unauthorized");
    t.kubectl(["create", "serviceaccount", "tiller"]);
    t.kubectl(["delete", "clusterrolebinding", &grant_name(&t.namespace)]);
    eventually("the grant to end", || {
        doctor(&t).output().contains("no binding")
    });
    doctor(&t).fails().says("is newer than its pod");

    tiller(&t, "apply", &json!({})).ok();

    eventually("the grant to hold", || doctor(&t).code == Some(0));
}

#[test]
fn stuck_releases_and_removed_apis_are_found_without_reading_old_revisions() {
    let t = Sandbox::new();
    for recording in ["removed-apis", "failed-install", "deleted", "revisions"] {
        seed_release(&t, &t.namespace, recording);
    }
    let old = "apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\nmetadata: {name: budget}\n---\n\
               apiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata: {name: strict}\n";
    seed_revision(&t, "old", 1, Status::Superseded, "");
    seed_revision(&t, "old", 2, Status::Deployed, old);
    seed_revision(&t, "old", 3, Status::Failed, "");
    seed_revision(&t, "busy", 1, Status::PendingInstall, "");
    seed_revision(&t, "torn", 1, Status::Deployed, "");
    t.patch(
        "secret",
        "sh.helm.release.v1.torn.v1",
        json!({"data": {"release": "AAAA"}}),
    );

    let requests = t.requests_during(|| {
        doctor(&t)
            .fails()
            .says(&format!(
                "release slow of Tiller in {} is failed",
                t.namespace
            ))
            .says("release legacy of Tiller")
            .says("/old is failed at revision 3")
            .says("PodDisruptionBudget budget uses policy/v1beta1")
            .says("a chart that uses policy/v1 ")
            .says("PodSecurityPolicy strict uses policy/v1beta1")
            .says("/busy is pending-install at revision 1, begun")
            .says("cannot decode the release record")
            .does_not_say("gone")
    });

    let fetched = requests
        .iter()
        .filter(|each| each.verb == "get" && !each.name.is_empty());
    assert_eq!(fetched.count(), 7, "{requests:#?}");
    let migrated = format!("{}=true", store::MIGRATED_LABEL);
    t.kubectl(["label", "configmaps", "-l", "NAME=slow", &migrated]);
    let reply = doctor_json(&t, json!({"namespace": t.namespace, "stale_after": "0"}));
    let reply = reply
        .mentions("report", "has been stuck for")
        .mentions("report", "1 migrated release");
    reply.outcome.does_not_say("slow");
}

#[test]
fn the_whole_cluster_is_searched_and_an_api_that_is_still_served_is_no_fault() {
    let t = Sandbox::on(Kubernetes::V1_18);
    let other = t.name("other");
    t.create_namespace(&other);
    helm_init(&t, &other, "tls");
    seed_release(&t, &other, "removed-apis");

    doctor_json(&t, json!({}))
        .mentions(
            "report",
            &format!("Tiller in {other} without a client certificate"),
        )
        .outcome
        .does_not_say(&format!("release legacy of Tiller in {other}"));
}

#[test]
fn what_a_user_may_not_do_is_named_and_is_not_taken_for_absent() {
    let t = Sandbox::new();
    helm_init(&t, &t.namespace, "listen-localhost");
    let reader = t.account(
        "reader",
        &[rule(&["get", "list"], &["deployments", "configmaps"])],
    );

    doctor_json(
        &t,
        json!({"kubernetes": reader.inline, "namespace": t.namespace}),
    )
    .has("tillers", "1")
    .mentions(
        "report",
        &format!("may not list secrets in {}", t.namespace),
    )
    .mentions("report", "may not create, update, delete secrets")
    .mentions("report", "may not list pods in")
    .mentions("report", "may not create pods/portforward")
    .mentions("report", "are not checked")
    .outcome
    .hides(&reader.token);
    let everywhere = t
        .tillerman(["doctor", "--kubeconfig"])
        .arg(&reader.kubeconfig);
    everywhere
        .run()
        .says("--namespace")
        .says("found 0 Tillers, as far as this user may look");
}

#[test]
fn a_missing_tool_or_a_cluster_out_of_reach_is_a_finding() {
    let t = Sandbox::new();
    let closed = json!({"host": format!("127.0.0.1:{}", free_port()), "token": "any-token"});
    for (request, words) in [
        (json!({"kubectl": t.path("no-kubectl")}), "no-kubectl"),
        (
            json!({"helm": t.path("no-helm"), "namespace": t.namespace}),
            "no-helm",
        ),
        (json!({"kubeconfig": t.path("nothing")}), "does not exist"),
        (json!({"kube_context": "other"}), "no context"),
        (json!({"kubernetes": closed}), "refused the connection"),
        (
            json!({"kubernetes": t.inline_with(json!({"token": "wrong"}))}),
            "unauthorized",
        ),
    ] {
        doctor_json(&t, request)
            .has("broken", "1")
            .mentions("report", words);
    }
    t.tillerman(["doctor", "--json"])
        .stdin(r#"{"namspace": "a"}"#)
        .run()
        .refused();
    t.tillerman(["doctor", "--namespace=a,b"]).run().refused();
}

#[test]
fn people_need_no_request_and_a_silent_stdin_is_not_awaited() {
    let t = Sandbox::offline();
    let mut command = t.tillerman(["doctor"]).to_command();
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let _open = child.stdin.take();
    eventually("doctor to end", || child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().code(), Some(1));

    t.tillerman(["doctor", "--json"])
        .run()
        .ok()
        .has("broken", "1");
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_client_newer_than_tiller_is_broken() {
    let t = Sandbox::new();
    tiller(&t, "apply", &json!({"version": "2.14.3"})).ok();
    doctor_json(
        &t,
        json!({"namespace": t.namespace, "helm": Helm::V2.path()}),
    )
    .mentions("report", "refuses this Helm 2.17.0");
}
