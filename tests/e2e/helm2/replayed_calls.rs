//! The command lines that Helm 2 is sent, and what is made of its recorded errors.

use super::stand_in::{StandIn, recorded_call};
use crate::migrate::seed;
use crate::support::*;
use tillerman::helm::records::Status;

/// Fails unless the call had each of `wanted`, and none of the flags that can lose a release.
#[track_caller]
fn assert_called(helm: &StandIn, verb: &str, wanted: &[&str]) {
    let line = helm.given(verb, "arguments").unwrap();
    let words = Vec::from_iter(line.split_whitespace());
    for word in wanted {
        assert!(words.contains(word), "no {word} in {line}");
    }
    for word in ["--atomic", "--force", "--install", "--purge"] {
        assert!(!words.contains(&word), "{word} in {line}");
    }
}

#[test]
fn an_install_sends_its_values_on_stdin_and_reads_back_tillers_record() {
    let t = Sandbox::new();
    let helm = StandIn::new(&t);
    helm.replay("install", "install-first");
    helm.leave("install", "secret-deployed");
    let fields = json!({
        "name": "safe", "set_sensitive": {"greeting": "one"}, "atomic": true, "timeout": "2m",
        "tiller_host": "127.0.0.1:44134", "description": "first",
    });
    helm.run("apply", fields.clone())
        .ok()
        .has("action", "install")
        .has("revision", "1");
    let namespaces =
        ["--namespace", "--tiller-namespace"].map(|flag| format!("{flag}={}", t.namespace));
    assert_called(
        &helm,
        "install",
        &[
            "--name=safe",
            "--timeout=120",
            "--wait",
            "--values=-",
            "--description=first",
            "--host=127.0.0.1:44134",
            "--tiller-connection-timeout=5",
            &namespaces[0],
            &namespaces[1],
        ],
    );
    assert!(
        !helm
            .given("install", "arguments")
            .unwrap()
            .contains("greeting")
    );
    assert!(helm.given("install", "stdin").unwrap().contains("greeting"));
    t.assert_no_writes(|| helm.run("apply", fields))
        .ok()
        .has("action", "none");
}

#[test]
fn each_state_gets_the_command_that_tiller_takes() {
    for (state, name, verb, flag) in [
        ("deleted", "gone", "install", "--replace"),
        ("failed-install", "slow", "install", "--replace"),
        ("pending-install", "stuck", "install", "--replace"),
        ("failed-upgrade", "quick", "upgrade", "--reset-values"),
        ("pending-upgrade", "stuck2", "upgrade", "--reset-values"),
    ] {
        let t = Sandbox::new();
        let helm = StandIn::new(&t);
        seed::create(&t, seed::recorded(&t, state));
        helm.replay(verb, "unauthorized-upgrade");
        helm.run("apply", json!({"name": name, "stale_after": 0}))
            .fails()
            .says("Unauthorized");
        assert_called(&helm, verb, &[flag]);
        assert_eq!(helm.given("delete", "arguments"), None);
        let newest = t.statuses(Helm::V2, name).pop().unwrap();
        assert_eq!(
            newest,
            if state == "deleted" {
                "uninstalled"
            } else {
                "failed"
            }
        );
    }
}

#[test]
fn a_destroy_that_fails_keeps_the_records() {
    let t = Sandbox::new();
    let helm = StandIn::new(&t);
    seed::create(&t, seed::recorded(&t, "deployed"));
    helm.replay("delete", "forbidden-delete-purge");
    helm.run("destroy", json!({"no_hooks": true}))
        .fails()
        .says("Tiller's account lacks");
    assert_called(&helm, "delete", &["site", "--timeout=20", "--no-hooks"]);
    helm.replay("delete", "delete");
    helm.run("destroy", json!({}))
        .fails()
        .says("still installed");
    assert_eq!(t.statuses(Helm::V2, "site"), ["deployed"]);
}

#[test]
fn each_error_of_a_deploy_keeps_helms_words_and_gets_its_hint() {
    let t = Sandbox::new();
    let helm = StandIn::new(&t);
    for (recording, hint) in [
        ("unauthorized-install", "Tiller's token is dead"),
        ("forbidden-install", "Tiller's account lacks"),
        ("namespaced-install-elsewhere", "`namespaces`"),
        ("newer-client-upgrade", "refuses a newer client"),
        ("no-tiller-upgrade", "installs Tiller"),
        ("not-ready-upgrade", "repairs Tiller"),
        ("install-resource-exists", "was left alone"),
        ("upgrade-resource-exists", "was left alone"),
        ("install-name-taken", "check `tiller_namespace`"),
        ("upgrade-missing", "check `tiller_namespace`"),
        ("install-replace-pending", "another Helm is at work"),
        ("upgrade-over-pending-upgrade", "another Helm is at work"),
        ("install-tiller-killed", "Tiller went away"),
        ("install-wait-timeout", "raise `timeout`"),
        ("upgrade-immutable", "cannot change this field"),
        ("k8s-1.34-install-removed-apis", "does not serve this API"),
    ] {
        helm.replay("install", recording);
        let said = recorded_call(recording)["stderr"]
            .as_str()
            .unwrap()
            .to_owned();
        let opening = String::from_iter(said.chars().skip("Error: ".len()).take(40));
        helm.run("apply", json!({}))
            .fails()
            .says(&opening)
            .says(hint);
    }
}

#[test]
fn a_tiller_that_will_not_answer_is_diagnosed_before_anything_is_written() {
    let t = Sandbox::new();
    let helm = StandIn::new(&t);
    let fails_with = |text| {
        t.assert_no_writes(|| helm.run("apply", json!({})))
            .fails()
            .says(text)
    };
    for (recording, hint) in [
        ("tiller-unreachable", "whether it demands TLS"),
        ("tls-version-plain-client", "whether it demands TLS"),
        ("no-tiller-version", "installs Tiller"),
        ("not-ready-version", "repairs Tiller"),
    ] {
        helm.replay("version-server", recording);
        fails_with(hint);
    }
    let both = recorded_call("newer-client-version-short");
    helm.print(
        "version-server",
        both["stdout"].as_str().unwrap().lines().last().unwrap(),
    );
    fails_with("client 2.17.0 is newer than Tiller 2.16.12");
    assert_eq!(helm.given("install", "arguments"), None);
}

#[test]
fn what_helm_2_cannot_do_is_refused_by_name() {
    let t = Sandbox::offline();
    let helm = StandIn::new(&t);
    helm.print("version-client", "Client: v2.13.1+g618447c\n");
    for (field, value) in [
        ("cleanup_on_fail", json!(true)),
        ("crds", json!("upgrade")),
        ("driver", json!("secret")),
        ("force_update", json!(true)),
        ("max_history", json!(3)),
        ("post_renderer", json!("cat")),
        ("take_ownership", json!(true)),
        ("wait_for_jobs", json!(true)),
    ] {
        let refusal = helm.run("apply", json!({field: value})).refused();
        refusal
            .says(field)
            .says("does not work with Helm 2.13.1")
            .says("hint:");
    }
}

#[test]
fn a_dead_or_deleted_tiller_holds_no_release_up() {
    let t = Sandbox::new();
    let helm = StandIn::new(&t);
    t.run("tiller", "apply", json!({"namespace": t.namespace}))
        .ok();
    let mut revision = seed::Revision::new(&t, "site", 1, Status::PendingInstall);
    revision.time = jiff::Timestamp::now().as_second().unsigned_abs() - 120;
    revision.install(&t);
    let plan = helm.run("plan", json!({"adopt": true})).ok();
    plan.has("action", "recover")
        .mentions("reason", "the Tiller that began it is gone");
    let elsewhere = json!({"adopt": true, "tiller_host": "127.0.0.1:44134"});
    helm.run("plan", elsewhere).ok().has("action", "unknown");

    t.kubectl([
        "delete",
        "deployment",
        "tiller-deploy",
        "--cascade=foreground",
    ]);
    helm.replay("version-server", "no-tiller-version");
    helm.run("destroy", json!({}))
        .ok()
        .outcome
        .says("without Tiller");

    assert!(t.statuses(Helm::V2, "site").is_empty() && !t.exists("configmap", "site"));
}
