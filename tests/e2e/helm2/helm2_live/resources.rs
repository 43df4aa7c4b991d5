//! A destroy takes all that is the release's own, and nothing that is another's.

use super::*;

live! {
    fn an_object_in_the_way_survives_retries_atomic_and_destroy() {
        for version in Kubernetes::ALL {
            let t = Sandbox::on(version);
            // It is just what the chart would make.
            t.create(config_map("theirs", "1"));
            let theirs = t.get("configmap", "theirs");
            let web = Web::of_maps(&t, &[]).values(json!({"maps": {"theirs": 1}}));
            web.with(json!({"atomic": true})).apply().fails().says("left alone");
            for _ in 0..2 {
                web.apply().fails().says("already exists");
            }
            web.destroy().ok();
            assert!(web.statuses().is_empty());

            web.apply().fails();
            web.values(json!({"maps": {"ours": 1}})).converges_by("recover");
            web.values(json!({"maps": {"ours": 1, "theirs": 2}})).apply().fails();
            web.destroy().ok();
            assert!(!t.exists("configmap", "ours"));
            assert_eq!(t.get("configmap", "theirs"), theirs);
        }
    }

    fn an_object_made_after_the_failure_is_not_the_releases() {
        let t = Sandbox::new();
        let web = Web::of_maps(&t, &[]).values(json!({"maps": {"later": 1}, "bad": true}));
        web.apply().fails();
        t.kubectl(["delete", "configmap", "later"]);
        let failed = jiff::Timestamp::now().as_second();
        eventually("the failure to be past", || jiff::Timestamp::now().as_second() > failed + 6);
        t.create(config_map("later", "1"));
        web.destroy().ok();
        assert!(t.exists("configmap", "later"));
    }

    fn an_object_in_the_way_survives_a_user_who_may_not_see_it() {
        let t = Sandbox::new();
        let theirs = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "theirs"}});
        t.create(theirs.clone());
        let user = t.account("user", &[rule(&["*"], &["configmaps", "secrets"]), rule(&["list", "create"], &["pods", "pods/portforward"])]);
        let web = Web::of_maps(&t, &[("templates/account.yaml", &theirs.to_string())]);
        let web = web.with(json!({"kubeconfig": user.kubeconfig}));
        web.apply().fails().says("already exists");
        web.destroy().ok();
        assert!(t.exists("serviceaccount", "theirs"));
    }

    fn a_name_in_use_in_another_namespace_is_refused_and_left_alone() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart());
        web.apply().ok();
        let other = web.with(json!({"namespace": t.name("other"), "atomic": true}));
        t.assert_no_writes(|| {
            other.apply().fails().says("unique across namespaces");
            other.destroy().ok().has("changed", "false");
        });
        t.helm(Helm::V2, ["delete", "web"]);
        other.converges_by("install");
        assert!(t.find_in(&t.name("other"), "configmap", "web").is_some());
    }

    fn a_release_whose_records_are_sought_in_the_wrong_place_is_not_purged() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart());
        web.apply().ok();
        t.create_namespace(&t.name("wrong"));
        let astray = web.with(json!({"tiller_namespace": t.name("wrong"), "atomic": true}));
        astray.apply().fails().says("`tiller_namespace`");
        assert_eq!(web.statuses(), ["deployed"]);
    }

    fn a_migrated_release_is_refused_and_its_objects_stay() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart());
        web.apply().ok();
        t.run("migrate", "apply", json!({"tiller_namespace": t.namespace})).ok();
        t.assert_no_writes(|| {
            web.values(json!({"a": 2})).apply().fails().says("migrated");
            web.destroy().ok().mentions("warnings", "migrated");
        });
    }

    fn a_finalizer_holds_the_destroy_and_a_retry_is_no_false_success() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart());
        web.apply().ok();
        t.patch("configmap", "web", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
        for _ in 0..2 {
            web.with(json!({"timeout": 2})).destroy().fails().says("example.com/hold");
        }
        t.patch("configmap", "web", json!({"metadata": {"finalizers": null}}));
        web.destroy().ok();
        assert!(web.statuses().is_empty());
    }

    fn a_destroy_that_tiller_may_not_finish_is_no_success_on_a_retry() {
        let t = Sandbox::new();
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "ours"}});
        let web = Web::of_maps(&t, &[("templates/account.yaml", &account.to_string())]);
        web.apply().ok();
        let weak = t.account("weak", &[rule(&["*"], &["configmaps"])]);
        let weak = t.start_tiller(TillerOptions { kubeconfig: Some(weak.kubeconfig), ..TillerOptions::default() });
        for _ in 0..2 {
            web.with(json!({"tiller_host": weak.host})).destroy().fails().says("forbidden");
        }
        web.destroy().ok();
        assert!(!t.exists("serviceaccount", "ours") && web.statuses().is_empty());
    }

    fn a_template_of_comments_alone_does_not_fail_the_destroy() {
        let t = Sandbox::new();
        let web = Web::of_maps(&t, &[("templates/nothing.yaml", "# Nothing is wanted here.\n")]);
        web.values(json!({"maps": {"one": 1}})).converges_by("install");
        web.destroy().ok();
        assert!(!t.exists("configmap", "one") && web.statuses().is_empty());
    }
}
