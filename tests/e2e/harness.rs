//! What other tests take on trust from `support`.

use crate::support::*;
use std::io::Write;
use std::net::TcpStream;

#[test]
fn the_audit_log_shows_this_tests_writes_and_no_others() {
    for version in Kubernetes::ALL {
        let (t, other) = (Sandbox::on(version), Sandbox::on(version));
        let reader = t.account("reader", &[rule(&["get", "list"], &["configmaps"])]);
        let create = |sandbox: &Sandbox, name| {
            let args = ["create", "configmap", name, "-n", &t.namespace];
            sandbox.call("kubectl").args(args)
        };

        let writes = t.writes_during(|| {
            t.kubectl(["create", "configmap", "by-hand"]);
            create(&other, "theirs").run().succeeds();
            create(&t, "refused")
                .env("KUBECONFIG", &reader.kubeconfig)
                .run()
                .fails();
            create(&t, "ours").run().succeeds();
        });

        let seen = Vec::from_iter(writes.iter().map(|each| (&each.user, each.status)));
        assert_eq!(seen, [(&reader.user, Some(403)), (&t.namespace, Some(201))]);
        assert_eq!(writes[1].name, "ours");
    }
}

#[test]
fn the_stand_in_for_a_node_chooses_by_image() {
    for version in Kubernetes::ALL {
        let t = Sandbox::on(version);
        let cases = [
            ("nginx:1.27", "Always", "Running", Value::Null),
            ("busybox", "Never", "Succeeded", Value::Null),
            ("crash", "OnFailure", "Failed", Value::Null),
            ("crash", "Always", "Running", json!("CrashLoopBackOff")),
            (
                "never-ready",
                "Always",
                "Pending",
                json!("ContainerCreating"),
            ),
            ("pull-error", "Always", "Pending", json!("ImagePullBackOff")),
            ("Not::valid", "Always", "Pending", json!("InvalidImageName")),
        ];
        eventually("the default account", || {
            t.exists("serviceaccount", "default")
        });
        t.pause_node(&t.namespace);
        for (index, (image, restart, ..)) in cases.iter().enumerate() {
            let spec =
                json!({"restartPolicy": restart, "containers": [{"name": "main", "image": image}]});
            let pod = json!({"metadata": {"name": format!("pod-{index}")}, "spec": spec});
            t.post(&format!("/api/v1/namespaces/{}/pods", t.namespace), pod);
        }
        assert_eq!(t.get("pod", "pod-0")["status"]["phase"], "Pending");

        t.resume_node(&t.namespace);
        for (index, (image, _, phase, reason)) in cases.iter().enumerate() {
            eventually(&format!("the pod with {image}"), || {
                let status = &t.get("pod", &format!("pod-{index}"))["status"];
                status["phase"] == *phase
                    && status["containerStatuses"][0]["state"]["waiting"]["reason"] == *reason
            });
        }
        t.kubectl(["get", "events"]).says("Failed to pull image");
    }
}

#[test]
fn a_node_that_starts_late_still_sees_pods() {
    let t = Sandbox::private(Kubernetes::Current);
    let first = std::fs::read_to_string(t.cluster().file("node.pid")).unwrap();
    let stop = t.call("sh").args(["-c", r#"kill "$0""#, first.trim()]);
    stop.run().succeeds();
    eventually("the default account", || {
        t.exists("serviceaccount", "default")
    });
    t.kubectl(["run", "waiting", "--image=nginx"]);
    // Now etcd is ahead of the server's cache of pods.
    t.kubectl(["create", "configmap", "later"]);

    let node = t.call(tool("python3")).arg(project_path("scripts/node"));
    let _node = node.arg(t.cluster().file("")).spawn();
    eventually("the pod to run", || {
        t.get("pod", "waiting")["status"]["phase"] == "Running"
    });
}

#[test]
fn the_ready_made_charts_deploy_and_fail_on_request() {
    let t = Sandbox::new();
    let (cm, dep) = (t.cm_chart(), t.dep_chart());
    let (cm, dep) = (cm.to_str().unwrap(), dep.to_str().unwrap());

    t.helm(
        Helm::V3,
        ["install", "app", dep, "--set", "image=nginx", "--wait"],
    );
    t.helm(Helm::V4, ["install", "web", cm, "--set", "a=2"]);
    t.helm_call(Helm::V4, ["upgrade", "web", cm, "--set", "bad=true,a=2"])
        .run()
        .fails();

    assert_eq!(t.statuses(Helm::V4, "web"), ["deployed", "failed"]);
    assert_eq!(t.cm_values("web")["a"], 2);
}

#[test]
fn the_repository_and_the_registry_serve_real_helm() {
    let t = Sandbox::offline();
    let certificates = t.certificates();
    for (helm, tls) in [(Helm::V3, None), (Helm::V4, Some(&certificates))] {
        let (repository, registry) = (t.repository(tls), t.registry(tls));
        repository.require_login("ada", "current");
        registry.require_login("ada", "current");
        let archive = t.package(&t.cm_chart(), "1.2.3");
        repository.publish_archive(&archive);
        registry.publish_archive(&archive);

        let reference = format!("{}/cm", registry.url);
        for source in [vec!["cm", "--repo", &repository.url], vec![&reference]] {
            let pull = t.call(helm.path()).arg("pull").args(source);
            let pull = match tls {
                Some(tls) => pull.arg("--ca-file").arg(&tls.ca.certificate_file),
                None => pull.arg("--plain-http"),
            };
            let pull = pull.args(["--username", "ada", "--password"]);
            pull.clone().arg("stale").run().fails().says("401");
            pull.arg("current").run().succeeds();

            let pulled = t.path("cm-1.2.3.tgz");
            assert_eq!(
                std::fs::read(&pulled).unwrap(),
                std::fs::read(&archive).unwrap()
            );
            std::fs::remove_file(pulled).unwrap();
        }
    }
}

#[test]
fn the_proxy_spoils_only_the_chosen_requests() {
    let t = Sandbox::new();
    let proxy = t.proxy();
    let path = format!("/api/v1/namespaces/{}", t.namespace);
    let get = t
        .call("kubectl")
        .env("KUBECONFIG", &proxy.kubeconfig)
        .args(["get", "--raw", &path]);
    proxy.inject(Fault::Status(500), 1, "POST", "");
    proxy.inject(Fault::Status(429), 1, "GET", &path);
    proxy.inject(Fault::Reset, 1, "GET", &path);

    get.clone().run().fails().says("TooManyRequests");
    get.clone().run().fails().says("connection reset");
    assert_eq!(get.run().json()["metadata"]["name"], t.namespace);

    let statuses = Vec::from_iter(proxy.requests().iter().map(|each| each.status));
    assert_eq!(statuses, [429, 0, 200]);
}

#[test]
fn every_terraform_loads_its_providers_offline() {
    let t = Sandbox::offline();
    let old = [Flavour::Terraform0_11, Flavour::Terraform0_12];
    for flavour in Flavour::MODERN.into_iter().chain(old) {
        let terraform = t.terraform(flavour);
        terraform.var("word", "hello").write(
            r#"
            variable "word" {}
            data "external" "echo" {
              program = ["cat"]
              query   = { word = "${var.word}" }
            }
            resource "null_resource" "nothing" {}
            output "word" {
              value = "${data.external.echo.result["word"]}"
            }
            "#,
        );
        terraform.save_plan().exits(2);
        terraform.apply_saved().succeeds();
        assert_eq!(terraform.outputs()["word"], "hello", "{flavour:?}");
    }
}

#[test]
#[should_panic = "shows as"]
fn a_canary_is_found_within_base64() {
    // "pw: canary-secret\n"
    assert_hidden("canary-secret", "cHc6IGNhbmFyeS1zZWNyZXQK");
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_tiller_stores_a_release() {
    let t = Sandbox::new();
    let tiller = t.start_tiller(TillerOptions {
        secret_storage: true,
        tls: Some(t.certificates()),
        ..TillerOptions::default()
    });
    let chart = t.cm_chart();

    tiller.helm([
        "install",
        chart.to_str().unwrap(),
        "--name",
        "web",
        "--namespace",
        &t.namespace,
    ]);

    assert!(t.exists("secret", "web.v1"));
    assert_eq!(t.statuses(Helm::V2, "web"), ["deployed"]);
}

#[test]
fn the_node_runs_tillers_pod_and_carries_a_port_forward_to_it() {
    const ECHO: &str = r#"
import os, socket, sys
port = int([word for word in sys.argv if "listen=" in word][-1].rpartition(":")[2])
server = socket.create_server(("127.0.0.1", port))
while True:
    with server.accept()[0] as client:
        if asked := client.recv(100):
            client.sendall(os.environ[asked.decode()].encode())
"#;
    let t = Sandbox::new();
    let program = t.script("echo", &format!("#!{}{ECHO}", tool("python3").display()));
    let _node = t.node_running(&program, &[&t.namespace]);
    t.run("tiller", "apply", json!({"namespace": t.namespace}))
        .ok();
    t.crash_tiller();
    eventually("the restart", || {
        let status = &t.list("pods", "")[0]["status"]["containerStatuses"][0];
        status["restartCount"] == 1 && status["ready"] == true
    });

    let port = free_port();
    let ports = format!("{port}:44134");
    let _forward = t
        .kubectl_call(["port-forward", "deployment/tiller-deploy", &ports])
        .spawn();
    let address = ("127.0.0.1", port);
    eventually("kubectl to listen", || TcpStream::connect(address).is_ok());
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(b"TILLER_NAMESPACE").unwrap();
    assert_eq!(std::io::read_to_string(stream).unwrap(), t.namespace);
}
