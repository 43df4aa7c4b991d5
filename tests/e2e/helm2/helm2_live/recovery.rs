//! Getting past failed, deleted and pending revisions, with nothing purged.

use super::*;
use crate::migrate::seed;
use tillerman::helm::records::Status;

live! {
    fn failed_installs_are_fixed_and_keep_their_objects() {
        for version in Kubernetes::ALL {
            let t = Sandbox::on(version);
            let web = Web::of_maps(&t, &[]);
            let first = web.values(json!({"maps": {"kept": 1, "dropped": 1}, "bad": true}));
            first.apply().fails().says("rejected");
            let uid = t.uid("configmap", "kept");
            // The second attempt must be of a later second than the objects.
            let made = jiff::Timestamp::now().as_second();
            eventually("the next second", || jiff::Timestamp::now().as_second() > made);
            web.values(json!({"maps": {"kept": 2, "dropped": 2}, "bad": true})).apply().fails().says("rejected");
            web.values(json!({"maps": {"kept": 3}})).converges_by("recover").has("revision", "3");
            assert_eq!((a_of(&t, "kept"), t.uid("configmap", "kept")), (json!("3"), uid));
            assert!(!t.exists("configmap", "dropped"));
        }
    }

    fn an_install_that_timed_out_is_explained_and_fixed_after_an_edit_by_hand() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.dep_chart());
        web.with(json!({"timeout": 3})).apply().fails().says("Deployment web");
        let uid = t.uid("deployment", "web");
        t.patch("deployment", "web", json!({"spec": {"replicas": 2}}));
        web.values(json!({"image": "good"})).converges_by("recover");
        assert_eq!(t.uid("deployment", "web"), uid);
    }

    fn what_a_failed_upgrade_made_and_changed_is_set_right() {
        for version in Kubernetes::ALL {
            let t = Sandbox::on(version);
            let good = Web::of_maps(&t, &[]).values(json!({"maps": {"one": 1}}));
            good.apply().ok();
            let uid = t.uid("configmap", "one");
            let bad = good.values(json!({"maps": {"one": 2, "two": 2}, "bad": true}));
            bad.apply().fails();
            assert_eq!(a_of(&t, "one"), "2");
            good.converges_by("recover");
            assert_eq!(a_of(&t, "one"), "1");
            assert!(!t.exists("configmap", "two"));

            bad.apply().fails();
            let second_uid = t.uid("configmap", "two");
            good.values(json!({"maps": {"one": 2, "two": 3}})).converges_by("recover");
            assert_eq!([t.uid("configmap", "one"), t.uid("configmap", "two")], [uid, second_uid]);
        }
    }

    fn a_failed_rollback_leaves_nothing_deployed_and_is_fixed() {
        let t = Sandbox::new();
        let web = Web::of_maps(&t, &[]);
        web.values(json!({"maps": {"one": 1}})).apply().ok();
        let uid = t.uid("configmap", "one");
        web.values(json!({"maps": {"one": 2}, "bad": true})).apply().fails();
        web.values(json!({"maps": {"one": 3}})).apply().ok();
        t.helm_call(Helm::V2, ["rollback", "web", "2"]).run().fails();
        t.patch("configmap", "one", json!({"data": {"a": "by hand"}}));
        web.values(json!({"maps": {"one": 4}})).converges_by("recover");
        assert_eq!((a_of(&t, "one"), t.uid("configmap", "one")), (json!("4"), uid));
    }

    fn a_deleted_release_is_installed_again_or_purged() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart());
        web.apply().ok();
        t.helm(Helm::V2, ["delete", "web"]);
        web.plan().has("status", "uninstalled");
        web.converges_by("install").has("revision", "2");
        t.helm(Helm::V2, ["delete", "web"]);
        web.destroy().ok();
        assert!(web.statuses().is_empty());
    }

    fn a_pending_revision_is_waited_for_until_it_is_stale() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.dep_chart());
        for (image, status) in [("never-ready", "pending-install"), ("never-ready-2", "pending-upgrade")] {
            let doomed = t.start_tiller(TillerOptions::default());
            let fields = json!({"tiller_host": doomed.host, "values": {"image": image}});
            let apply = t.command("release", "apply", &web.with(fields).base).spawn();
            eventually("the Deployment", || {
                let found = t.find_in(&t.namespace, "deployment", "web");
                found.is_some_and(|found| found["spec"]["template"]["spec"]["containers"][0]["image"] == image)
            });
            drop(doomed);
            apply.wait().fails();
            let uid = t.uid("deployment", "web");
            let good = web.values(json!({"image": "good"}));
            good.with(json!({"timeout": 1})).apply().fails().says("busy").says(status);
            good.with(json!({"stale_after": 1})).converges_by("recover");
            assert_eq!(t.uid("deployment", "web"), uid);
        }
    }

    fn atomic_rolls_an_upgrade_back_and_removes_a_first_install() {
        let t = Sandbox::new();
        let web = Web::of_maps(&t, &[]).with(json!({"atomic": true}));
        let bad = web.values(json!({"maps": {"one": 2, "two": 2}, "bad": true}));
        bad.apply().fails().says("was uninstalled");
        assert!(web.statuses().is_empty() && !t.exists("configmap", "one"));

        let good = web.values(json!({"maps": {"one": 1}}));
        good.apply().ok();
        let uid = t.uid("configmap", "one");
        bad.apply().fails().says("rolled back to revision 1");
        assert_eq!((a_of(&t, "one"), t.uid("configmap", "one")), (json!("1"), uid));
        assert!(!t.exists("configmap", "two"));
        good.plan().has("action", "none");
        bad.plan().has("action", "upgrade");
    }

    fn a_stored_manifest_with_a_removed_api_is_upgraded_and_destroyed() {
        let t = Sandbox::new();
        let budget = |api: &str, name: &str| json!({
            "apiVersion": api, "kind": "PodDisruptionBudget", "metadata": {"name": name},
            "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": name}}},
        });
        for name in ["web", "old"] {
            let revision = seed::Revision::new(&t, name, 1, Status::Deployed);
            seed::store(&t, [&revision.listing(&[budget("policy/v1beta1", name)])]);
            t.create(budget("policy/v1", name));
        }
        let uid = t.uid("pdb", "web");
        let template = budget("policy/v1", "web").to_string();
        let web = Web::of(&t, t.chart("cm", &[("templates/budget.yaml", &template)]));
        web.converges_by("recover");
        assert_eq!(t.uid("pdb", "web"), uid);
        web.with(json!({"name": "old"})).destroy().ok();
        assert!(!t.exists("pdb", "old"));
    }
}
