//! Tiller is starting, dies, or is broken.

use super::*;

const GOODBYE: &str = "\
apiVersion: batch/v1
kind: Job
metadata:
  name: goodbye
  annotations: {helm.sh/hook: pre-delete}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: goodbye, image: goodbye}]
";

live! {
    fn a_release_waits_for_a_tiller_that_is_starting_or_restarting() {
        let t = Sandbox::new();
        t.pause_node(&t.namespace);
        t.run("tiller", "apply", json!({"namespace": t.namespace, "wait": false})).ok();
        let base = json!({
            "helm": Helm::V2.path(), "name": "web", "chart": t.cm_chart(), "timeout": 60,
            "namespace": t.namespace, "tiller_namespace": t.namespace,
        });
        let web = Web { t: &t, base };
        web.with(json!({"timeout": 2})).apply().fails().says("waiting for Tiller").says("not ready after 2s");

        let apply = t.command("release", "apply", &web.base).spawn();
        let _node = t.node(&[&t.namespace]);
        apply.wait().ok().has("status", "deployed");

        t.kubectl(["rollout", "restart", "deployment/tiller-deploy"]);
        web.values(json!({"a": 2})).converges_by("upgrade");
        t.crash_tiller();
        web.values(json!({"a": 3})).converges_by("upgrade");
    }

    fn what_a_dead_tiller_left_is_recovered_at_once() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.dep_chart());
        let lose_pod = || drop(t.kubectl(["delete", "pods", "-l", "name=tiller"]));
        let deaths: [(&str, &dyn Fn()); 2] = [("never-ready", &|| t.crash_tiller()), ("never-ready-2", &lose_pod)];
        for (image, die) in deaths {
            let apply = t.command("release", "apply", &web.values(json!({"image": image})).base).spawn();
            eventually("the Deployment", || {
                let found = t.find_in(&t.namespace, "deployment", "web");
                found.is_some_and(|found| found["spec"]["template"]["spec"]["containers"][0]["image"] == image)
            });
            let good = web.values(json!({"image": "good"}));
            // Not `plan()`, which would take the running apply's renewal of its lease for a write.
            good.run("plan").ok().has("action", "unknown");
            // A container's start is known only to the second.
            std::thread::sleep(std::time::Duration::from_secs(1));
            die();
            apply.wait().fails();
            let uid = t.uid("deployment", "web");
            good.converges_by("recover");
            assert_eq!(t.uid("deployment", "web"), uid);
        }
    }

    fn one_apply_removes_a_release_and_fixes_tillers_image() {
        let t = Sandbox::new();
        let _node = t.node(&[&t.namespace]);
        let terraform = t.terraform(Flavour::Terraform);
        let declare = |image: &str, enabled: bool| {
            let tiller = json!({"source": "../../modules/tiller", "namespace": t.namespace, "image": image, "wait": false});
            let web = json!({
                "source": "../../modules/release", "helm": Helm::V2.path(), "enabled": enabled, "chart": t.cm_chart(),
                "name": "web", "namespace": t.namespace, "tiller_namespace": "${module.tiller.namespace}",
            });
            terraform.write_file("main.tf.json", json!({"module": {"tiller": tiller, "web": web}}).to_string())
        };
        declare("tiller", true).apply().succeeds();
        declare("pull-error", true).apply().succeeds();
        t.kubectl(["delete", "replicasets", "--all", "--cascade=foreground"]);

        declare("tiller", false).apply().succeeds().says("without Tiller");

        assert!(t.statuses(Helm::V2, "web").is_empty() && !t.exists("configmap", "web"));
        t.kubectl(["rollout", "status", "deployment/tiller-deploy"]);
    }

    fn a_release_is_removed_however_tiller_is_broken() {
        let binding = format!("clusterrolebinding/{}", crate::tiller::grant_name("NS"));
        for breakage in [
            vec!["delete", "deployment/tiller-deploy", "--cascade=foreground"],
            vec!["scale", "deployment/tiller-deploy", "--replicas=0"],
            vec!["delete", "serviceaccount/tiller"],
            vec!["delete", &binding],
        ] {
            let t = Sandbox::new();
            let kept = json!({
                "apiVersion": "v1", "kind": "ConfigMap",
                "metadata": {"name": "kept", "annotations": {"helm.sh/resource-policy": "keep"}},
            });
            let files = [("templates/kept.yaml", &*kept.to_string()), ("templates/goodbye.yaml", GOODBYE)];
            let web = Web::of_maps(&t, &files).values(json!({"maps": {"one": 1}}));
            web.apply().ok();
            let words = breakage.iter().map(|word| word.replace("NS", &t.namespace));
            t.kubectl_call([]).args(words).run().succeeds();
            let list = || t.helm_call(Helm::V2, ["list", "--tiller-connection-timeout=1"]).run();
            eventually("Tiller to fail", || list().stderr.contains("Error"));

            web.destroy().ok().has("action", "uninstall").outcome.says("without Tiller");

            assert!(web.statuses().is_empty() && !t.exists("configmap", "one"), "{breakage:?}");
            assert!(t.exists("configmap", "kept"));
            assert_eq!(t.get("job", "goodbye")["status"]["succeeded"], 1);
        }
    }
}
