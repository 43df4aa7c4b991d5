//! The fields that become Helm's flags.

use super::*;

fn pod_spec(image: &str) -> String {
    format!("{{restartPolicy: Never, containers: [{{name: main, image: \"{image}\"}}]}}")
}

#[test]
fn a_release_is_not_in_step_until_its_tests_pass() {
    let pod = format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: check, annotations: {{helm.sh/hook: test}}}}\nspec: {}\n",
        pod_spec("{{ .Values.image }}")
    );
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let web = Web::new(
            &t,
            helm,
            t.chart("tested", &[("templates/test.yaml", &pod)]),
        )
        .with(json!({"run_tests": true}));
        let failing = web.with(json!({"set": {"image": "crash"}}));
        failing
            .run("apply")
            .fails()
            .says("the chart's tests failed");
        failing
            .plans("recover")
            .mentions("reason", "have not passed");
        let passing = web.with(json!({"set": {"image": "fine"}}));
        passing.applies("upgrade");
        assert_eq!(t.get("pod", "check")["status"]["phase"], "Succeeded");
        passing.reads("apply").has("action", "none");
    }
}

const RENDERER: &str = "#!/bin/sh\nexec sed \"s/before/$1$2/\"\n";

#[test]
fn a_post_renderer_gets_its_arguments_and_counts_as_an_input() {
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let chart = t.chart(
            "plain",
            &[("templates/map.yaml", &config_map("web", "before"))],
        );
        let program = t.script("my tools/render", RENDERER);
        let plain = Web::new(&t, helm, chart);
        let web = plain.with(json!({"post_renderer": [program, "a, $HOME", "--b"]}));
        web.applies("install");
        assert_eq!(data(&t, "web"), "a, $HOME--b");
        web.plans("none");
        plain
            .with(json!({"post_renderer": [program, "c"], "show_values": true}))
            .plans("upgrade")
            .has("reason", "the post-renderer differs")
            .mentions("diff", "-> c");
    }
}

#[test]
fn a_post_renderer_is_checked_against_a_release_installed_by_hand() {
    let t = Sandbox::new();
    let chart = t.chart(
        "plain",
        &[("templates/map.yaml", &config_map("web", "before"))],
    );
    let program = t.script("render", RENDERER);
    let web = Web::new(&t, Helm::V3, chart);
    web.by_hand(
        "install",
        &[
            "--post-renderer",
            program.to_str().unwrap(),
            "--post-renderer-args=theirs",
        ],
    );
    web.with(json!({"post_renderer": [program, "theirs"]}))
        .plans("none")
        .has("warnings", "");
    web.with(json!({"post_renderer": [program, "ours"]}))
        .applies("upgrade");
    assert_eq!(data(&t, "web"), "ours");
    web.plans("upgrade")
        .has("reason", "the post-renderer differs");
}

#[test]
fn force_update_replaces_in_place_and_the_history_is_as_asked() {
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let web = Web::new(&t, helm, t.cm_chart())
            .with(json!({"force_update": true, "max_history": 2, "description": "-first, try"}));
        web.applies("install");
        t.patch("configmap", "web", json!({"data": {"foreign": "x"}}));
        let uid = t.uid("configmap", "web");
        web.with(json!({"set": {"a": 2}})).applies("upgrade");
        let replaced = t.get("configmap", "web");
        assert!(replaced["data"]["foreign"].is_null() && replaced["metadata"]["uid"] == uid);

        let web = web.with(json!({"force_update": false, "set": {"a": 3}}));
        web.applies("upgrade");
        let history = t.helm(helm, ["history", "web", "-ojson"]).json();
        assert_eq!(history.as_array().unwrap().len(), 2);
        assert_eq!(history[1]["description"], "-first, try");
        web.with(json!({"description": "other", "max_history": 5}))
            .plans("none");
    }
}

#[test]
fn an_atomic_rollback_does_not_cut_a_history_that_is_to_be_kept() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart()).with(json!({"max_history": 0}));
    web.applies("install");
    for _ in 0..8 {
        t.helm(Helm::V3, ["rollback", "web", "1"]);
    }
    web.with(json!({"atomic": true, "set": {"bad": true}}))
        .run("apply")
        .fails()
        .says("rolled back");
    assert_eq!(web.statuses().len(), 11);
}

#[test]
fn an_object_that_exists_is_taken_only_with_take_ownership() {
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let web = Web::new(&t, helm, t.cm_chart());
        let taking = web.with(json!({"take_ownership": true}));
        if helm == Helm::V3_9 {
            taking.run("plan").refused().says("Helm 3.17 or later");
            continue;
        }
        let theirs = t.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"a": "theirs"}}));
        web.run("apply").fails().says("ownership");
        assert_eq!(t.get("configmap", "web")["data"], theirs["data"]);
        taking.applies("install").has("warnings", "");
        let ours = t.get("configmap", "web");
        assert!(ours["data"]["a"] == "1" && ours["metadata"]["uid"] == theirs["metadata"]["uid"]);
    }
}

#[test]
fn a_job_is_waited_for_only_with_wait_for_jobs() {
    let job = format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: work}}\nspec:\n  template:\n    spec: {}\n",
        pod_spec("fine")
    );
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let web = Web::new(&t, helm, t.chart("job", &[("templates/job.yaml", &job)]));
        t.pause_node(&t.namespace);
        web.applies("install");
        let waiting = web.with(json!({"wait_for_jobs": true, "set": {"a": 2}}));
        let mut apply = t.command("release", "apply", &waiting.request).spawn();
        apply.wait_for_output("waiting for");
        t.resume_node(&t.namespace);
        apply.wait().ok().has("action", "upgrade");
        assert_eq!(t.get("job", "work")["status"]["succeeded"], 1);

        // As in Helm, it means nothing without `wait`.
        t.pause_node(&t.namespace);
        t.kubectl(["delete", "job", "work"]);
        waiting
            .with(json!({"wait": false, "set": {"a": 3}}))
            .applies("upgrade");
        assert!(t.get("job", "work")["status"]["succeeded"].is_null());
    }
}

#[test]
fn no_hooks_holds_for_destroy_too_and_kept_history_is_installed_over() {
    let hook = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: hook\n  annotations: {helm.sh/hook: \"pre-install,pre-delete\"}\n";
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let web =
            Web::new(&t, helm, t.cm_chart()).with(json!({"keep_history": true, "owner": "us"}));
        t.chart("cm", &[("templates/hook.yaml", hook)]);
        let quiet = web.with(json!({"no_hooks": true, "set": {"a": 2}}));
        quiet.applies("install");
        quiet.destroys("uninstall").has("status", "uninstalled");
        assert!(
            t.list("configmaps", "")
                .iter()
                .all(|map| map["metadata"]["name"] == "kube-root-ca.crt")
        );

        web.applies("install").has("revision", "2");
        assert!(t.exists("configmap", "hook") && data(&t, "web") == "1");
    }
}

#[test]
fn atomic_spares_an_object_that_outlived_its_records_even_if_someone_marked_it_as_kept() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart());
    web.by_hand("install", &[]);
    let uid = t.uid("configmap", "web");
    t.kubectl([
        "annotate",
        "configmap",
        "web",
        "helm.sh/resource-policy=keep",
    ]);
    t.kubectl(["delete", "secrets", "--selector=owner=helm"]);
    // Creation times have whole seconds, and the object must be the older.
    std::thread::sleep(std::time::Duration::from_millis(1100));

    let failing = web.with(json!({"atomic": true, "set": {"bad": true}}));
    failing.run("apply").fails().says("not uninstalled");
    assert_eq!(t.uid("configmap", "web"), uid);
}
