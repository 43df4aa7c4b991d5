//! Hooks, whose objects Tiller leaves behind and then trips over.

use super::*;

/// A pod with no delete policy, whose image is the value `image`.
fn with_hook<'a>(t: &'a Sandbox, events: &str) -> Web<'a> {
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "{{ .Release.Name }}-hook", "annotations": {"helm.sh/hook": events}},
        "spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "{{ .Values.image }}"}]},
    });
    let values = "image: good\nmaps: {one: 1}\n";
    Web::of_maps(
        t,
        &[
            ("templates/hook.yaml", &pod.to_string()),
            ("values.yaml", values),
        ],
    )
}

/// Tiller waits only for hooks that are Jobs.
fn with_job<'a>(t: &'a Sandbox, events: &str) -> Web<'a> {
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": "{{ .Release.Name }}-hook", "annotations": {"helm.sh/hook": events}},
        "spec": {"backoffLimit": 0, "template": {"spec": {
            "restartPolicy": "Never", "containers": [{"name": "main", "image": "{{ .Values.image }}"}],
        }}},
    });
    let values = "image: good\nmaps: {one: 1}\n";
    Web::of_maps(
        t,
        &[
            ("templates/hook.yaml", &job.to_string()),
            ("values.yaml", values),
        ],
    )
}

live! {
    fn a_failed_pre_upgrade_hook_leaves_no_pending_revision() {
        let t = Sandbox::new();
        let web = with_job(&t, "pre-upgrade");
        web.apply().ok();
        web.values(json!({"image": "crash"})).apply().fails();
        assert_eq!(web.statuses(), ["deployed", "failed"]);
        web.values(json!({"image": "fixed"})).converges_by("recover");
        web.values(json!({"image": "newer"})).converges_by("upgrade");
    }

    fn a_failed_hook_blocks_no_later_run_whatever_its_event_and_policy() {
        let t = Sandbox::new();
        for policy in ["hook-succeeded", "hook-failed", "before-hook-creation"] {
            let events = format!("post-upgrade,pre-delete\",\"helm.sh/hook-delete-policy\":\"{policy}");
            let web = with_job(&t, "EVENTS");
            let path = t.path("charts/maps/templates/hook.yaml");
            t.write(&path, std::fs::read_to_string(&path).unwrap().replace("EVENTS", &events));
            let crashing = web.values(json!({"image": "crash"}));
            web.apply().ok();
            crashing.apply().fails().says("BackoffLimitExceeded");
            for _ in 0..2 {
                web.destroy().fails().says("BackoffLimitExceeded");
            }
            web.values(json!({"image": "fixed"})).converges_by("recover");
            web.destroy().ok();
        }
    }

    fn what_a_hook_writes_stays_and_an_edit_from_before_it_does_not() {
        let t = Sandbox::new();
        let slow = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "slow"}, "spec": pod_spec("never-ready")});
        t.chart("maps", &[("templates/slow.yaml", &slow.to_string())]);
        let web = with_job(&t, "post-install").with(json!({"drift_ignore": [{"kind": "Pod"}]}));
        let web = web.values(json!({"image": "never-ready", "maps": {"edited": 1, "filled": 1}}));
        let apply = t.command("release", "apply", &web.base).spawn();
        eventually("Tiller to wait", || t.exists("pod", "slow"));
        t.patch("configmap", "edited", json!({"data": {"a": "by hand"}}));
        // Kubernetes tells times to the second.
        std::thread::sleep(std::time::Duration::from_secs(1));
        t.kubectl(["set", "image", "pod/slow", "main=fine"]);
        eventually("the hook", || !t.list("pods", "job-name=web-hook").is_empty());
        t.patch("configmap", "filled", json!({"data": {"a": "by the hook"}}));
        std::thread::sleep(std::time::Duration::from_secs(1));
        t.kubectl(["set", "image", "pods", "-l", "job-name=web-hook", "main=fine"]);

        apply.wait().ok();
        assert_eq!([a_of(&t, "filled"), a_of(&t, "edited")], ["by the hook", "1"]);
        web.plan().has("action", "none");
    }

    fn a_hook_that_only_an_upgrade_renders_is_run_again() {
        let t = Sandbox::new();
        let web = with_hook(&t, "pre-upgrade");
        let path = t.path("charts/maps/templates/hook.yaml");
        let hook = std::fs::read_to_string(&path).unwrap();
        t.write(path, format!("{{{{ if .Release.IsUpgrade }}}}{hook}{{{{ end }}}}"));
        for (image, action) in [("a", "install"), ("b", "upgrade"), ("c", "upgrade")] {
            web.values(json!({"image": image})).converges_by(action);
        }
    }

    fn a_failed_install_hook_is_run_again() {
        for event in ["pre-install", "post-install"] {
            let t = Sandbox::new();
            let web = with_job(&t, event);
            web.values(json!({"image": "crash"})).apply().fails();
            let failed = t.uid("job", "web-hook");
            web.apply().ok().has("status", "deployed");
            assert_ne!(t.uid("job", "web-hook"), failed);
        }
    }

    fn a_hook_that_outlived_a_destroy_does_not_block_the_next_install() {
        let t = Sandbox::new();
        let web = with_job(&t, "pre-install");
        web.apply().ok();
        web.destroy().ok();
        web.converges_by("install");
    }

    fn anothers_object_with_a_hooks_name_is_left_alone() {
        let t = Sandbox::new();
        let web = with_hook(&t, "pre-install");
        t.kubectl(["run", "web-hook", "--image=good", "--restart=Never"]);
        let uid = t.uid("pod", "web-hook");
        for _ in 0..2 {
            web.apply().fails().says("already exists");
        }
        assert_eq!(t.uid("pod", "web-hook"), uid);
    }

    fn the_crd_of_a_hook_outlives_a_destroy_and_does_not_block_the_next_install() {
        let t = Sandbox::on(Kubernetes::V1_18);
        let group = format!("{}.example.com", t.namespace);
        let name = format!("buoys.{group}");
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1beta1", "kind": "CustomResourceDefinition",
            "metadata": {"name": name, "annotations": {"helm.sh/hook": "crd-install"}},
            "spec": {"group": group, "version": "v1", "scope": "Namespaced", "names": {"kind": "Buoy", "plural": "buoys"}},
        });
        let buoy = json!({"apiVersion": format!("{group}/v1"), "kind": "Buoy", "metadata": {"name": "red"}});
        let web = Web::of_maps(&t, &[("templates/crd.yaml", &crd.to_string()), ("templates/buoy.yaml", &buoy.to_string())]);
        web.plan().has("action", "install");
        web.converges_by("install");
        let uid = t.uid("crd", &name);
        web.destroy().ok();
        web.converges_by("install");
        assert_eq!(t.uid("crd", &name), uid);
    }

    fn the_release_is_not_in_sync_until_its_tests_pass() {
        let t = Sandbox::new();
        let web = with_hook(&t, "test-success").with(json!({"run_tests": true}));
        let failing = web.values(json!({"image": "crash"}));
        failing.apply().fails().says("tests failed");
        failing.plan().has("action", "recover");
        web.converges_by("upgrade");
    }
}
