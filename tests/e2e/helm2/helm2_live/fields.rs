//! The fields whose meaning rests on Helm 2.

use super::*;

live! {
    fn helmcmds_names_work_and_the_home_is_not_changed() {
        let t = Sandbox::new();
        t.cm_chart();
        let requirements = "dependencies: [{name: cm, version: 1.0.0, repository: 'file://../cm'}]";
        t.chart("outer", &[("requirements.yaml", requirements)]);
        t.write("helm-home/repository/repositories.yaml", "apiVersion: v1\nrepositories: []\n");
        let tiller = t.start_tiller(TillerOptions::default());
        let before = files_under(&t.path(""));
        let base = json!({
            "helm": Helm::V2.path(), "name": "web", "namespace": t.namespace, "debug": true, "timeout": "60",
            "home": t.path("helm-home"), "host": tiller.host, "kubeconfig": t.kubeconfig(), "kube_context": "test",
            "tiller_namespace": t.namespace, "tiller_connection_timeout": "30",
            "chart_source_type": "filesystem", "chart_source": t.path("charts"),
            "chart_name": "outer", "chart_version": "1.0.0", "overrides": "cm: {a: 7}",
        });
        Web { t: &t, base }.converges_by("install");
        assert_eq!(a_of(&t, "web"), "7");
        assert_eq!(files_under(&t.path("")), before);
        assert!(!t.home().join(".helm").exists());
    }

    fn history_is_kept_on_request_even_after_a_failed_upgrade() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart()).with(json!({"keep_history": true, "description": "as agreed"}));
        web.apply().ok();
        t.helm(Helm::V2, ["history", "web"]).says("as agreed");
        web.values(json!({"bad": true})).apply().fails();
        web.destroy().ok().has("status", "uninstalled");
        assert!(web.statuses().len() == 2 && !t.exists("configmap", "web"));
        web.destroy().ok().has("changed", "false");
        web.converges_by("install").has("revision", "3");
        web.values(json!({"a": 2})).converges_by("upgrade");
        assert_eq!(a_of(&t, "web"), "2");
    }

    fn cleanup_on_fail_removes_what_the_upgrade_made() {
        let t = Sandbox::new();
        let web = Web::of_maps(&t, &[]).with(json!({"cleanup_on_fail": true}));
        web.values(json!({"maps": {"one": 1}})).apply().ok();
        web.values(json!({"maps": {"one": 1, "two": 2}, "bad": true})).apply().fails();
        assert!(t.exists("configmap", "one") && !t.exists("configmap", "two"));
    }
}
