//! Users who may reach Tiller, and may write nothing themselves.

use super::*;

/// One may only forward a port, and the other has what `users` gives.
fn guests(t: &Sandbox) -> [Account; 2] {
    t.tiller();
    let forwarding = [
        rule(&["list"], &["pods"]),
        rule(&["create"], &["pods/portforward"]),
    ];
    let guests = [
        t.account("forwarder", &forwarding),
        t.account("reader", &[]),
    ];
    let users = json!([{"kind": "ServiceAccount", "name": "reader"}]);
    t.run(
        "tiller",
        "apply",
        json!({"namespace": t.namespace, "users": users}),
    )
    .ok();
    let listing = json!({"namespace": t.namespace, "verb": "list", "resource": "pods"});
    eventually("the grant to hold", || t.allows(&guests[1].user, &listing));
    guests
}

impl Web<'_> {
    /// As a module does it. The next plan must have the same token, or Terraform would apply again.
    #[track_caller]
    fn settles(&self, owner: &str, action: &str) {
        let token = self.plan().has("action", action)["change"].to_owned();
        let applying = self.with(json!({"owner": owner, "change": token}));
        applying.apply().ok().outcome.does_not_say("are not stored");
        self.plan().has("action", "none").has("change", &token);
    }
}

live! {
    fn a_guest_settles_in_one_apply_and_destroys_only_its_own() {
        let t = Sandbox::new();
        for guest in guests(&t) {
            let web = Web::of_maps(&t, &[("templates/NOTES.txt", "first")]);
            let web = web.with(json!({"kubeconfig": guest.kubeconfig}));
            let good = web.values(json!({"maps": {"one": 1}}));
            good.settles("first", "install");
            t.chart("maps", &[("templates/NOTES.txt", "edited")]);
            good.settles("first", "upgrade");
            assert_eq!(web.statuses().len(), 2);

            let bad = web.values(json!({"maps": {"one": 2, "two": 2}, "bad": true}));
            bad.with(json!({"owner": "first"})).apply().fails().says("rejected");
            let mended = web.values(json!({"maps": {"one": 3, "two": 3}}));
            mended.plan().mentions("warnings", "come from the manifests alone");
            mended.settles("first", "recover");
            good.settles("first", "upgrade");

            let revisions = web.statuses().len();
            good.settles("second", "none");
            good.settles("second", "none");
            assert_eq!(web.statuses().len(), revisions + 1);
            web.with(json!({"owner": "first"})).destroy().ok().mentions("warnings", "left alone");
            web.with(json!({"owner": "second"})).destroy().ok().has("action", "uninstall");
            assert!(web.statuses().is_empty() && !t.exists("configmap", "one"));
        }
    }

    fn a_guests_module_has_an_empty_plan_and_keeps_its_protection() {
        let t = Sandbox::new();
        let [guest, _] = guests(&t);
        let terraform = t.terraform(Flavour::Terraform);
        let module = json!({
            "source": "../../modules/release", "kubernetes": guest.inline, "helm": Helm::V2.path(),
            "name": "web", "namespace": t.namespace, "tiller_namespace": t.namespace,
            "chart": t.cm_chart(), "deletion_protection": "${var.protected}",
        });
        let blocks = json!({"module": {"web": module}, "variable": {"protected": {"default": true}}});
        terraform.write_file("main.tf.json", blocks.to_string());

        terraform.apply().succeeds();
        terraform.assert_empty_plan();
        assert_eq!(t.statuses(Helm::V2, "web"), ["deployed"]);
        Web::of(&t, t.cm_chart()).destroy().fails().says("deletion_protection");

        terraform.var("protected", false).apply().succeeds();
        terraform.assert_empty_plan();
        terraform.destroy().succeeds();
        assert!(t.statuses(Helm::V2, "web").is_empty() && !t.exists("configmap", "web"));
    }
}
