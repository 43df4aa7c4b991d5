//! Which cluster is reached, as whom, and what is said when it is not.

use std::io::{BufRead, BufReader, Write, copy};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread::{sleep, spawn};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

fn release(t: &Sandbox, verb: &str, fields: Value) -> Call {
    let base = json!({"name": "web", "chart": t.cm_chart(), "timeout": 60});
    t.command("release", verb, t.request(Helm::V3, merged(base, fields)))
}

#[track_caller]
fn assert_reaches(call: Call) {
    call.run().ok().has("status", "absent");
}

/// The administrator's inline settings with `more`.
fn inline(t: &Sandbox, more: Value) -> Value {
    json!({"kubernetes": merged(t.inline(), more)})
}

fn request_head(client: &TcpStream) -> String {
    let lines = BufReader::new(client).lines().map_while(Result::ok);
    Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n")
}

/// The settings for an empty cluster, whose answers `instead` may replace. It is given the request
/// line. Each answer has `Retry-After`, which means something only to a request that is tried again.
fn scripted(mut instead: impl FnMut(&str) -> Option<Value> + Send + 'static) -> Value {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = format!("http://{}", listener.local_addr().unwrap());
    spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = request_head(&client);
            let line = head.lines().next().unwrap_or_default();
            let body = instead(line).unwrap_or_else(|| {
                if line.contains("?limit=") || line.starts_with("GET /api ") {
                    json!({"metadata": {}})
                } else {
                    json!({"code": 404, "message": "not found", "details": {"name": "it"}})
                }
            });
            let code = body["code"].as_u64().unwrap_or(200);
            let _ = write!(client, "HTTP/1.0 {code} X\r\nRetry-After: 0\r\n\r\n{body}");
            let _ = client.shutdown(Shutdown::Write);
            let _ = copy(&mut client, &mut std::io::sink());
        }
    });
    json!({"kubernetes": {"host": host}})
}

/// Passes connections on to the test's cluster. As an HTTP proxy, it reports each request line.
pub fn forward(t: &Sandbox, listener: TcpListener, as_proxy: bool) -> Receiver<String> {
    let cluster = t.cluster().server().replace("https://", "");
    let (report, reports) = channel();
    spawn(move || {
        for mut client in listener.incoming().flatten() {
            if as_proxy {
                let _ = report.send(request_head(&client));
                let _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            }
            let server = TcpStream::connect(&cluster).unwrap();
            for ends in [[&client, &server], [&server, &client]] {
                let [mut from, mut to] = ends.map(|end| end.try_clone().unwrap());
                spawn(move || (copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
        }
    });
    reports
}

/// A plugin that prints the token in the file that `TOKEN_FILE` names.
fn plugin(t: &Sandbox) -> Value {
    let script = r#"#!/bin/sh
token=$(cat "$TOKEN_FILE") || { echo "please log in" >&2; exit 1; }
echo '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "'$token'"}}'
"#;
    t.script("login", script);
    json!({"command": "./login", "env": {"TOKEN_FILE": t.path("token")}})
}

#[test]
fn every_kind_of_credential_works_with_the_oldest_and_the_current_kubectl() {
    let t = Sandbox::new();
    let account = t.admin_account("deployer");
    t.write("token", &account.token);
    let host = t.cluster().server().replace("https://", "");
    let ways = [
        t.inline(),
        account.inline.clone(),
        t.inline_with(json!({"token_env": "CLUSTER_TOKEN", "token": "", "client_key": ""})),
        t.inline_with(json!({"exec": plugin(&t)})),
        merged(t.inline(), json!({"tls_server_name": "localhost"})),
        json!({"host": host, "token": account.token, "insecure": true}),
    ];
    for version in Kubernetes::ALL {
        for way in &ways {
            let fields = json!({"kubectl": version.kubectl(), "kubernetes": way});
            let call = release(&t, "status", fields).env("KUBECONFIG", t.path("missing"));
            assert_reaches(call.env("CLUSTER_TOKEN", format!("{}\n", account.token)));
        }
    }
}

#[test]
fn basic_credentials_and_a_gateways_path_reach_the_server_from_helm_too() {
    let t = Sandbox::new();
    let gateway = t.proxy();
    gateway.serve_below("/k8s/c-1");
    let host = format!("https://{}/k8s/c-1/", gateway.host);
    let fields = inline(
        &t,
        json!({"host": host, "username": "ann", "password": "p:ss word"}),
    );
    let old = merged(
        fields.clone(),
        json!({"kubectl": Kubernetes::V1_18.kubectl()}),
    );
    assert_reaches(release(&t, "status", old));
    release(&t, "apply", fields)
        .run()
        .ok()
        .has("status", "deployed");
    let header = format!("Basic {}", BASE64_STANDARD.encode("ann:p:ss word"));
    for request in gateway.requests() {
        assert!(request.path.starts_with("/k8s/c-1/"), "{request:?}");
        assert_eq!(request.authorization.as_ref(), Some(&header));
    }
    let wrong = inline(&t, json!({"host": format!("{}/k8s/c-2", gateway.host)}));
    release(&t, "plan", wrong).run().fails().says("HTTP 404");
}

#[test]
fn a_proxy_url_is_used() {
    let t = Sandbox::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let seen = forward(&t, listener, true);
    assert_reaches(release(&t, "status", inline(&t, json!({"proxy_url": url}))));
    assert!(seen.try_recv().unwrap().starts_with("CONNECT 127.0.0.1:"));
}

#[test]
fn the_chosen_context_is_reached_and_never_the_ambient_one() {
    let t = Sandbox::new();
    let ambient = t.proxy();
    let own = t
        .kubeconfig_text(t.administrator().as_user())
        .replace("\"test\"", "\"own\"");
    let own = t.write(
        "own config",
        format!("\u{feff}{}", own.replace('\n', "\r\n")),
    );
    let list = std::env::join_paths([&t.path("missing"), &ambient.kubeconfig, &own]).unwrap();
    let call = |verb, fields| {
        let address = format!("https://{}", ambient.host);
        release(&t, verb, fields)
            .env("KUBECONFIG", &list)
            .env("HELM_KUBEAPISERVER", &address)
            .env("KUBERNETES_MASTER", &address)
            .env("HELM_KUBECONTEXT", "test")
            .env("HELM_KUBEASUSER", "nobody")
            .env("HELM_NAMESPACE", "elsewhere")
            .env("HELM_DRIVER", "memory")
    };
    call("apply", json!({"kube_context": "own"}))
        .run()
        .ok()
        .has("revision", "1");
    call("status", json!({"kubeconfig": own}))
        .run()
        .ok()
        .has("revision", "1");
    call(
        "destroy",
        json!({"kubernetes": t.inline(), "helm": Helm::V4.path()}),
    )
    .run()
    .ok()
    .has("action", "uninstall");
    assert_eq!(ambient.requests(), []);
    assert_reaches(call("status", json!({})));
    assert_ne!(ambient.requests(), []);
}

#[test]
fn a_variable_of_helms_or_the_providers_that_leads_elsewhere_is_refused() {
    let t = Sandbox::new();
    let server = t.cluster().server();
    let elsewhere = format!("https://127.0.0.1:{}", free_port());
    let own = t.kubeconfig_text(t.administrator().as_user());
    let staging = own.replace(&server, &elsewhere);
    let staging = t.write("staging", staging.replace("\"test\"", "\"staging\""));
    let both = std::env::join_paths([&t.kubeconfig(), &staging]).unwrap();
    let (staging, own) = (staging.to_str().unwrap(), t.write("own", own + "\n---\n"));
    let call = |verb, fields| release(&t, verb, fields).env("KUBECONFIG", &both);
    let sent = t.requests_during(|| {
        for (variable, value, field) in [
            ("KUBE_CTX", "staging", "`kube_context`"),
            ("KUBE_CTX", "unknown", "`kube_context`"),
            ("KUBE_CTX_CLUSTER", "staging", "`kube_context`"),
            ("HELM_KUBECONTEXT", "staging", "`kube_context`"),
            ("KUBE_CONFIG_PATH", staging, "`kubeconfig`"),
            ("KUBE_CONFIG_PATHS", staging, "`kubeconfig`"),
            ("KUBE_HOST", &elsewhere, "`kubernetes.host`"),
            ("HELM_KUBEAPISERVER", &elsewhere, "`kubernetes.host`"),
        ] {
            let apply = call("apply", json!({})).env(variable, value);
            apply.run().refused().says(variable).says(field);
        }
    });
    assert!(sent.is_empty(), "{sent:?}");
    let without_default = call("destroy", json!({"if_unreachable": "skip"}))
        .env("KUBECONFIG", t.path("missing"))
        .env("KUBE_CONFIG_PATH", &own);
    without_default.run().refused().says("KUBE_CONFIG_PATH");

    let same = call("status", json!({})).env("KUBE_CONFIG_PATH", &own);
    assert_reaches(same.env("KUBE_CTX", "test").env("HELM_KUBECONTEXT", ""));
    assert_reaches(call("status", json!({"kubeconfig": own})).env("KUBE_CTX", "staging"));
}

#[test]
fn a_plugin_keeps_the_users_kubeconfig_and_is_asked_again_after_a_401() {
    let t = Sandbox::new();
    let mut exec = plugin(&t);
    t.write("token", "expired");
    t.write("next", t.admin_account("deployer").token);
    let script = "#!/bin/sh\necho \"$KUBECONFIG\" >>seen\n./login\ncp next token\n";
    exec["command"] = json!(t.script("renewing", script));
    let fields = json!({"kubernetes": t.inline_with(json!({"exec": exec}))});
    let apply = release(&t, "apply", fields).env("KUBECONFIG", "users-own");
    apply.run().ok().has("status", "deployed");
    let seen = std::fs::read_to_string(t.path("seen")).unwrap();
    assert!(seen.lines().count() >= 3, "{seen}");
    assert!(seen.lines().all(|line| line == "users-own"), "{seen}");
}

#[test]
fn a_plugin_that_waits_for_a_login_is_quoted_and_never_skipped() {
    let t = Sandbox::new();
    let script = "#!/bin/sh\necho 'To sign in, enter the code AB-12' >&2\nsleep 100\n";
    let exec = json!({"command": t.script("login", script)});
    let connection = t.inline_with(json!({"exec": exec}));
    let fields = json!({"kubernetes": connection, "timeout": 1, "if_unreachable": "skip"});
    let failed = release(&t, "destroy", fields).run().fails();
    failed
        .says("waiting for the credential plugin, which says: To sign in")
        .says("the credential plugin failed")
        .says("and said: To sign in, enter the code AB-12")
        .does_not_say("cannot be reached");
}

#[test]
fn a_proxy_without_a_server_behind_it_is_never_skipped() {
    let t = Sandbox::new();
    for (code, text) in [
        (503, "upstream: connection refused"),
        (502, ""),
        (504, "<html>"),
    ] {
        let gateway = scripted(move |_| Some(json!({"code": code, "text": text})));
        let fields = merged(gateway, json!({"timeout": 1, "if_unreachable": "skip"}));
        let failed = release(&t, "destroy", fields).run().fails();
        failed.says(&format!("a proxy on the way to it answered HTTP {code}"));
    }
}

#[test]
fn a_killed_terraform_takes_the_run_and_its_kubectl_along() {
    let t = Sandbox::new();
    // It never answers, so that the run would last.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = format!("http://{}", server.local_addr().unwrap());
    let request = json!({"kubernetes": json!({"host": host}).to_string()});
    for hcl in [
        format!(
            "data \"external\" \"plan\" {{\n program = [\"tillerman\", \"tiller\", \"plan\"]\n query = {request}\n}}"
        ),
        format!(
            "resource \"terraform_data\" \"apply\" {{\n provisioner \"local-exec\" {{\n  command = \"tillerman tiller apply --from-env; true\"\n  environment = {{TILLERMAN_REQUEST = jsonencode({request})}}\n }}\n}}"
        ),
    ] {
        let terraform = t.terraform(Flavour::Terraform);
        let mut apply = terraform
            .write(hcl)
            .call(["apply", "-auto-approve"])
            .spawn();
        let (mut kubectl, _) = server.accept().unwrap();
        apply.signal(libc::SIGKILL);
        kubectl
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        copy(&mut kubectl, &mut std::io::sink()).expect("kubectl is still there");
        eventually("the temporary folder to go", || {
            let mut left = t.tmp().read_dir().unwrap().flatten();
            !left.any(|entry| entry.file_name().to_string_lossy().starts_with("tillerman"))
        });
        // The provider is left, in the group of the Terraform that is gone.
        // SAFETY: `kill` takes no pointers, and the unreaped leader keeps the id from reuse.
        unsafe { libc::kill(-apply.pid(), libc::SIGKILL) };
        server.set_nonblocking(true).unwrap();
        server.incoming().map_while(Result::ok).for_each(drop);
        server.set_nonblocking(false).unwrap();
    }
}

#[test]
fn one_round_of_discovery_serves_every_kind() {
    const KINDS: &str = "\
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: web}
---
apiVersion: v1
kind: LimitRange
metadata: {name: web}
";
    let t = Sandbox::new();
    let fields =
        json!({"chart": t.chart("kinds", &[("templates/all.yaml", KINDS)]), "debug": true});
    release(&t, "apply", fields.clone()).run().ok();
    let plan = release(&t, "plan", fields).run().ok().has("action", "none");
    let paths = plan
        .outcome
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix("debug: GET "));
    let mut discovery = Vec::from_iter(paths.filter(|path| path.matches('/').count() <= 3));
    discovery.sort_unstable();
    assert_eq!(discovery, ["/api", "/apis"]);
}

#[test]
fn an_empty_or_unusable_setting_starts_no_kubectl() {
    let t = Sandbox::new();
    let stand_in = t.script("stand-in", "#!/bin/sh\ntouch started\n");
    let call = |fields| release(&t, "apply", merged(fields, json!({"kubectl": stand_in})));
    for fields in [
        json!({"kubeconfig": ""}),
        json!({"kube_context": ""}),
        json!({"kubernetes": ""}),
        json!({"kubernetes": {}}),
        json!({"kubernetes": {"host": null, "token": "abcd"}}),
        json!({"kubernetes": {"host": "", "token": "abcd"}}),
        json!({"kubernetes": {"host": "https://", "token": "abcd"}}),
        json!({"kubernetes": t.inline_with(json!({"token": ""}))}),
        json!({"kubernetes": t.inline_with(json!({"token_env": "UNSET"}))}),
        json!({"kubernetes": t.inline(), "kubeconfig": t.kubeconfig()}),
    ] {
        call(fields).run().refused().says("hint: ");
    }
    let serverless = "current-context: a\ncontexts: [{name: a, context: {cluster: b}}]";
    for (text, words) in [
        ("", "no current context"),
        (
            "apiVersion: v1\nkind: Config\nclusters: null\n",
            "no current context",
        ),
        (serverless, "names no server"),
        ("users: [token: canary", "not valid at line"),
    ] {
        let outcome = call(json!({"kubeconfig": t.write("config", text)})).run();
        outcome.fails().says(words).does_not_say("canary");
    }
    call(json!({"kube_context": "other"}))
        .run()
        .fails()
        .says("one of: test");
    assert!(!t.path("started").exists());
    call(json!({})).run().fails().says("kubectl stopped");
    assert!(t.path("started").exists());
}

#[test]
fn a_kubeconfig_that_is_not_written_yet_is_unknown_to_plan() {
    let t = Sandbox::new();
    let call = |verb| release(&t, verb, json!({"kubeconfig": t.path("later")})).run();
    let sent = t.requests_during(|| {
        call("plan")
            .ok()
            .has("action", "unknown")
            .has("changed", "true");
        for verb in ["apply", "status", "destroy"] {
            call(verb).fails().says("does not exist");
        }
    });
    assert!(sent.is_empty(), "{sent:?}");
    std::fs::copy(t.kubeconfig(), t.path("later")).unwrap();
    call("plan").ok().has("action", "install");
}

#[test]
fn each_failure_has_its_own_message_and_only_the_network_may_be_skipped() {
    let t = Sandbox::new();
    release(&t, "apply", json!({})).run().ok();
    let stopped = t.proxy();
    stopped.stop();
    let other_ca = t.certificates().ca.certificate;
    let failures = [
        (
            json!({"kubeconfig": stopped.kubeconfig}),
            "refused the connection",
        ),
        (
            json!({"kubernetes": t.inline_with(json!({"token": "wrong-token"}))}),
            "unauthorized: ",
        ),
        (
            json!({"kubernetes": t.account("nobody", &[]).inline}),
            "forbidden: ",
        ),
        (
            inline(&t, json!({"cluster_ca_certificate": other_ca})),
            "bad certificate",
        ),
        (
            inline(&t, json!({"tls_server_name": "other.test"})),
            "bad certificate",
        ),
        (
            json!({"kubernetes": t.inline_with(json!({"exec": plugin(&t)}))}),
            "please log in",
        ),
        (json!({"kubectl": "no-kubectl"}), "was not found on PATH"),
        (json!({"helm": "no-helm"}), "was not found on PATH"),
    ];
    for (fields, words) in &failures {
        for version in Kubernetes::ALL {
            let fields = merged(json!({"kubectl": version.kubectl()}), fields.clone());
            let failed = release(&t, "plan", fields).run().fails();
            failed.says(words).says("hint: ");
            assert_eq!(failed.stdout, "");
            for (_, others) in failures.iter().filter(|(_, others)| others != words) {
                failed.does_not_say(others);
            }
        }
        let skipping = merged(fields.clone(), json!({"if_unreachable": "skip"}));
        let destroyed = release(&t, "destroy", skipping).run();
        if words.starts_with("refused") {
            destroyed
                .ok()
                .has("changed", "false")
                .mentions("warnings", words);
        } else {
            destroyed.fails().says(words);
        }
    }
    let gone = |verb| {
        release(
            &t,
            verb,
            json!({"kubeconfig": stopped.kubeconfig, "timeout": 1}),
        )
    };
    gone("destroy")
        .run()
        .fails()
        .says("TILLERMAN_IF_UNREACHABLE=skip");
    let skipping = |verb| gone(verb).env("TILLERMAN_IF_UNREACHABLE", "skip").run();
    skipping("plan").ok().has("action", "unknown");
    skipping("apply").fails().says("gave up after 1s");
    release(&t, "plan", json!({}))
        .run()
        .ok()
        .has("action", "none");
}

#[test]
fn a_token_that_is_replaced_between_plan_and_apply_is_no_obstacle() {
    let t = Sandbox::new();
    let (first, second) = (t.admin_account("first"), t.admin_account("second"));
    plugin(&t);
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": t.path("login"),
        "env": [{"name": "TOKEN_FILE", "value": t.path("token")}],
    });
    let fields = json!({"kubeconfig": t.kubeconfig_for(json!({"exec": exec}))});
    t.write("token", &first.token);
    let plan = release(&t, "plan", fields.clone()).run().ok();
    t.revoke(&first);
    t.write("token", &second.token);
    let planned = merged(fields.clone(), json!({"change": plan["change"]}));
    release(&t, "apply", planned)
        .run()
        .ok()
        .has("action", "install");
    release(&t, "destroy", fields.clone())
        .run()
        .ok()
        .has("action", "uninstall");
    std::fs::remove_dir_all(t.path("charts")).unwrap();
    let again = t.request(
        Helm::V3,
        merged(fields, json!({"name": "web", "chart": "charts/cm"})),
    );
    t.run("release", "destroy", again)
        .ok()
        .has("changed", "false");
}

#[test]
fn apply_waits_for_a_server_that_is_starting() {
    let t = Sandbox::new();
    let address = format!("127.0.0.1:{}", free_port());
    let mut apply = release(&t, "apply", inline(&t, json!({"host": address}))).spawn();
    apply.wait_for_output(&format!("waiting for the API server at {address} to start"));
    forward(&t, TcpListener::bind(address).unwrap(), false);
    apply.wait().ok().has("status", "deployed");
}

#[test]
fn a_passing_error_on_a_read_is_retried_within_the_timeout() {
    let t = Sandbox::new();
    let proxy = t.proxy();
    let status = |fields| {
        release(
            &t,
            "status",
            merged(fields, json!({"kubeconfig": proxy.kubeconfig})),
        )
    };
    for version in Kubernetes::ALL {
        for fault in [
            Fault::Status(429),
            Fault::Status(500),
            Fault::Status(503),
            Fault::Reset,
        ] {
            proxy.inject(fault, 2, "GET", "/secrets");
            let seen = proxy
                .requests_during(|| assert_reaches(status(json!({"kubectl": version.kubectl()}))));
            let spoilt = seen
                .iter()
                .filter(|request| ![200, 404].contains(&request.status));
            assert_eq!(spoilt.count(), 2, "{fault:?}: {seen:?}");
        }
    }
    proxy.inject(Fault::Status(503), 1000, "GET", "");
    let failed = status(json!({"timeout": 1, "if_unreachable": "skip"})).run();
    failed.fails().says("Service Unavailable");
}

#[test]
fn a_list_that_expires_midway_is_begun_again() {
    let t = Sandbox::new();
    let expiring = |mut times: u32| {
        scripted(move |line| {
            if line.contains("continue=") {
                times -= 1;
                return Some(json!({"code": 410, "message": "the continue parameter is too old"}));
            }
            (times > 0 && line.contains("?limit=")).then(|| json!({"metadata": {"continue": "a"}}))
        })
    };
    assert_reaches(release(&t, "status", expiring(1)));
    let failed = release(&t, "status", expiring(100)).run().fails();
    failed.says("too old").says("run it again");
}

#[test]
fn a_write_that_the_server_puts_off_is_tried_again() {
    let t = Sandbox::new();
    let mut writes = 0;
    let throttling = scripted(move |line| {
        (!line.starts_with("GET")).then(|| {
            writes += 1;
            match writes {
                ..=4 => json!({"code": 429, "message": "too many requests"}),
                _ => json!({"code": 403, "message": "the fifth try"}),
            }
        })
    });
    t.run("tiller", "apply", throttling)
        .fails()
        .says("the fifth try");
}

#[test]
fn a_slow_server_is_mentioned_once() {
    let t = Sandbox::new();
    let (release_answer, held) = channel::<()>();
    let mut held = Some(held);
    let slow = scripted(move |line| {
        if line.contains("continue=") {
            sleep(Duration::from_secs(7));
        }
        let _ = held.take_if(|_| line.contains("?limit="))?.recv();
        Some(json!({"metadata": {"continue": "a"}}))
    });
    let mut status = release(&t, "status", slow).spawn();
    status.wait_for_output("to answer");
    drop(release_answer);
    let output = status.wait().succeeds().output();
    assert_eq!(output.matches("to answer").count(), 1, "{output}");
}

#[test]
fn a_gateway_that_has_lost_the_cluster_makes_nothing_absent() {
    let t = Sandbox::new();
    let proxy = t.proxy();
    proxy.inject(Fault::Status(404), 1000, "GET", "");
    let request = json!({"namespace": t.namespace, "kubeconfig": proxy.kubeconfig, "timeout": 5});
    for verb in ["plan", "status", "destroy"] {
        t.run("tiller", verb, &request).fails().says("Not Found");
    }
}

#[test]
fn names_that_look_like_an_exec_into_a_pod_are_read_like_any_other() {
    let t = Sandbox::new();
    let request = json!({"namespace": "pods", "service_account": "executor"});
    t.run("tiller", "plan", request)
        .ok()
        .has("action", "install");
}
