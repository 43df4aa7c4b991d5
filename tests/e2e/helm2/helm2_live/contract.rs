//! The plan fails where the apply would, and the apply does and deletes no more than the plan said.

use super::*;

const OLD_API: &str = "{apiVersion: extensions/v1beta1, kind: Deployment, metadata: {name: old}}";

const KEPT_LATER: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: data
  {{- if .Values.bad }}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
";

live! {
    fn what_tiller_would_refuse_fails_the_plan() {
        let t = Sandbox::new();
        let web = Web::of_maps(&t, &[]);
        web.run("plan").fails().says("renders no objects");
        let old = Web::of(&t, t.chart("old", &[("templates/old.yaml", OLD_API)]));
        old.run("plan").fails().says("extensions/v1beta1").says("apps/v1");
        let own = "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Release.Namespace }}'}}";
        Web::of(&t, t.chart("own", &[("templates/own.yaml", own)])).run("plan").fails().says("its own Namespace");

        let one = web.values(json!({"maps": {"one": 1}}));
        one.converges_by("install");
        web.run("plan").fails().says("renders no objects");
        let older = json!({"namespace": t.namespace, "version": "2.16.1", "allow_downgrade": true});
        t.run("tiller", "apply", older).ok();
        one.plan().has("action", "none");
        // The same Terraform apply may upgrade Tiller first, so this plan only warns.
        let two = web.values(json!({"maps": {"one": 2}}));
        let plan = two.plan().mentions("warnings", "refuses this Helm 2.17.0");
        let two = two.with(json!({"change": plan["change"]}));
        t.assert_no_writes(|| two.apply()).fails().says("refuses this Helm 2.17.0");
        t.run("tiller", "apply", json!({"namespace": t.namespace, "version": "2.17.0"})).ok();
        two.apply().ok().has("revision", "2");
    }

    fn a_default_that_tillers_patch_leaves_does_not_block_a_new_strategy() {
        let t = Sandbox::new();
        let labels = json!({"app": "web"});
        let template = json!({"metadata": {"labels": labels}, "spec": pod_spec("web")});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        let rolling = object("apps/v1/Deployment", "web", json!({"spec": spec}));
        let recreating = merged(&rolling, json!({"spec": {"strategy": {"type": "Recreate"}}}));
        let web = t.release(Helm::V2, "web");
        web.holding(&[&rolling]).converge();
        let uid = t.uid("deployment", "web");

        web.holding(&[&recreating]).converge();

        assert_eq!(t.get("deployment", "web")["spec"]["strategy"], json!({"type": "Recreate"}));
        assert_eq!(t.uid("deployment", "web"), uid);
    }

    fn a_saved_plan_is_refused_after_a_hotfix() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart());
        web.apply().ok();
        let changed = web.values(json!({"a": 2}));
        let saved = changed.with(json!({"change": changed.plan()["change"]}));
        web.by_hand("upgrade", &["--set=a=hotfix"]).run().succeeds();

        t.assert_no_writes(|| saved.apply()).fails().says("plan");
        assert_eq!(a_of(&t, "web"), "hotfix");
        saved.with(json!({"if_stale": "apply"})).converges_by("upgrade");
    }

    fn a_destroy_names_what_goes_and_keeps_what_a_failed_revision_marked() {
        let t = Sandbox::new();
        let web = Web::of_maps(&t, &[("templates/data.yaml", KEPT_LATER)]);
        let good = web.values(json!({"maps": {"one": 1}}));
        good.with(json!({"deletion_protection": true})).apply().ok();
        t.assert_no_writes(|| web.destroy()).fails().says("deletion_protection");
        good.converges_by("repair");
        web.values(json!({"maps": {"one": 1}, "bad": true})).apply().fails();
        t.kubectl(["annotate", "configmap", "data", "helm.sh/resource-policy-"]);

        let plan = web.with(json!({"plan_destroy": true})).plan();
        web.destroy().ok();

        let mut changes = plan.changes();
        changes.retain(|line| line.contains("ConfigMap"));
        assert_eq!(changes, ["- ConfigMap one", "= ConfigMap data"]);
        assert!(t.exists("configmap", "data") && !t.exists("configmap", "one"));
    }

    fn an_object_that_another_member_now_holds_is_not_deleted() {
        let t = Sandbox::new();
        let chart = Web::of_maps(&t, &[]).base["chart"].take();
        let maps = |names: &[&str]| json!({"values": {"maps": Value::from_iter(names.iter().map(|name| (*name, 1)))}});
        let mut stack = json!({
            "name": "all", "namespace": t.namespace, "helm": Helm::V2.path(), "timeout": 60, "owner": "here",
            "defaults": {"chart": chart, "tiller_namespace": t.namespace},
            "releases": {"db": maps(&["db", "data"]), "web": maps(&["web"])},
        });
        t.run("stack", "apply", &stack).ok();
        let uid = t.uid("configmap", "data");

        // Tiller adopts nothing, so the move fails.
        stack["releases"] = json!({"db": maps(&["db"]), "web": maps(&["web", "data"])});
        t.run("stack", "apply", &stack).fails();
        assert_eq!(t.uid("configmap", "data"), uid);
    }

    fn a_delete_that_is_refused_is_no_success() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart());
        web.apply().ok();
        let (api, name) = ("admissionregistration.k8s.io/v1", t.name("no-deletes"));
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["configmaps"], "resourceNames": ["web"]});
        let here = json!({"matchLabels": {"kubernetes.io/metadata.name": t.namespace}});
        t.create(json!({
            "apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name},
            "spec": {"matchConstraints": {"resourceRules": [rule], "namespaceSelector": here}, "validations": [{"expression": "false"}]},
        }));
        t.create(json!({
            "apiVersion": api, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": name},
            "spec": {"policyName": name, "validationActions": ["Deny"]},
        }));
        let is_denied = || t.kubectl_call(["delete", "configmap", "web", "--dry-run=server"]).run().stderr.contains("denied");
        eventually("the policy to hold", is_denied);

        for _ in 0..2 {
            web.destroy().fails().says("denied");
        }
        t.kubectl(["delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", &name]);
        eventually("the policy to end", || !is_denied());
        web.destroy().ok();
        assert!(web.statuses().is_empty() && !t.exists("configmap", "web"));
    }
}
