//! Reaching Tiller, and doing without it.

use super::*;
use std::net::TcpListener;

fn client_tls(ca: &Certificates, client: &Certificates) -> Value {
    json!({"tiller_tls": {
        "ca_certificate": ca.ca.certificate, "certificate": client.client.certificate, "key": client.client.key,
    }})
}

live! {
    fn plan_and_status_need_no_tiller() {
        let t = Sandbox::new();
        let tiller = t.start_tiller(TillerOptions::default());
        let web = Web::at(&t, Some(&tiller), t.cm_chart());
        web.apply().ok();
        drop(tiller);
        let web = web.with(json!({"tiller_connection_timeout": 1}));
        web.run("status").ok().has("status", "deployed");
        web.converges_by("none");
        let changed = web.values(json!({"a": 2}));
        changed.plan().has("action", "upgrade");
        t.assert_no_writes(|| changed.apply()).fails().says("cannot reach Tiller");
        changed.destroy().fails().says("cannot reach Tiller");
        web.plan().has("action", "none");
    }

    fn a_wrong_tiller_namespace_is_not_taken_for_a_missing_release() {
        let t = Sandbox::new();
        let tiller = t.start_tiller(TillerOptions::default());
        let web = Web::at(&t, Some(&tiller), t.cm_chart());
        let empty = t.name("empty");
        t.create_namespace(&empty);
        let astray = web.with(json!({"tiller_namespace": empty}));
        let first = astray.apply();
        let [apply, destroy] = t.assert_no_writes(|| [astray.apply(), astray.destroy()]);
        for outcome in [first, apply, destroy] {
            outcome.fails().says("set `tiller_namespace`");
        }
        let certificates = t.certificates();
        let unheard = astray.with(client_tls(&certificates, &certificates));
        unheard.with(json!({"tiller_connection_timeout": 1})).destroy().ok().mentions("warnings", "could not be asked");
        assert_eq!(web.statuses(), ["deployed"]);
        web.destroy().ok().has("changed", "true");
        astray.destroy().ok().has("changed", "false");
    }

    fn an_unauthorized_tiller_stops_the_apply_and_not_the_plan() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart());
        web.apply().ok();
        let kubeconfig = Some(t.kubeconfig_for(json!({"token": "no-longer-valid"})));
        let tiller = t.start_tiller(TillerOptions { kubeconfig, ..TillerOptions::default() });
        let web = web.with(json!({"tiller_host": tiller.host, "values": {"a": 2}}));
        web.plan().has("action", "upgrade");
        web.apply().fails().says("Unauthorized").says("tillerman tiller apply");
        web.destroy().fails().says("tillerman tiller apply");
        assert_eq!(web.statuses(), ["deployed"]);
    }

    fn tls_works_and_every_mismatch_is_named() {
        let t = Sandbox::new();
        let (ours, other) = (t.certificates(), t.certificates());
        let tiller = t.start_tiller(TillerOptions { tls: Some(ours.clone()), ..TillerOptions::default() });
        let plain = Web::of(&t, t.cm_chart());
        let web = plain.with(json!({"tiller_host": tiller.host}));
        let mismatches = [
            web.with(json!({})),
            web.with(client_tls(&ours, &other)),
            web.with(client_tls(&other, &ours)),
            plain.with(client_tls(&ours, &ours)),
        ];
        for mismatch in mismatches {
            mismatch.with(json!({"tiller_connection_timeout": 1})).apply().fails().says("`tiller_tls`");
        }
        let mut misnamed = client_tls(&ours, &ours);
        misnamed["tiller_tls"]["server_name"] = json!("tiller.test");
        misnamed["tiller_connection_timeout"] = json!(1);
        web.with(misnamed).apply().fails().says("is for tiller.test").says("`server_name`");
        let web = web.with(client_tls(&ours, &ours)).with(json!({"debug": true}));
        web.converges_by("install").outcome.hides(ours.client.key.lines().nth(1).unwrap());
        web.destroy().ok().has("changed", "true");
    }

    fn a_setting_that_only_kubectl_knows_is_named() {
        let t = Sandbox::new();
        let web = Web::of(&t, t.cm_chart());
        // The same server, by an address that its certificate does not have.
        let relay = TcpListener::bind("127.0.0.2:0").unwrap();
        let mut inline = t.inline();
        inline["host"] = json!(format!("https://{}", relay.local_addr().unwrap()));
        inline["tls_server_name"] = json!("localhost");
        crate::connection::forward(&t, relay, false);
        web.with(json!({"kubernetes": inline})).apply().fails().says("Helm 2 ignores `tls_server_name`");

        let [proxy, closing] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let mut inline = t.inline();
        inline["host"] = json!(format!("https://{}", closing.local_addr().unwrap()));
        inline["proxy_url"] = json!(format!("http://{}", proxy.local_addr().unwrap()));
        std::thread::spawn(move || closing.incoming().for_each(drop));
        crate::connection::forward(&t, proxy, true);
        web.with(json!({"kubernetes": inline})).apply().fails().says("Helm 2 ignores `proxy_url`");
    }

    fn a_user_who_may_not_read_the_records_goes_through_tiller() {
        let t = Sandbox::new();
        let closed = t.name("tiller");
        t.create_namespace(&closed);
        let tiller = t.start_tiller(TillerOptions { namespace: Some(closed.clone()), ..TillerOptions::default() });
        let user = t.account("user", &[rule(&["*"], &["configmaps", "services"])]);
        let web = Web::of_maps(&t, &[]).with(json!({
            "tiller_host": tiller.host, "tiller_namespace": closed, "kubeconfig": user.kubeconfig, "owner": "here",
        }));
        web.values(json!({"maps": {"one": 1}})).plan().has("action", "install").mentions("warnings", "Tiller was asked");
        web.values(json!({"maps": {"one": 1}, "bad": true})).apply().fails().says("rejected");
        web.values(json!({"maps": {"one": 1}})).converges_by("recover");
        web.values(json!({"maps": {"one": 2}})).converges_by("upgrade");
        web.values(json!({"maps": {"one": 3, "two": 3}, "bad": true})).apply().fails().says("rejected");
        web.values(json!({"maps": {"one": 2}})).converges_by("recover");
        assert!(a_of(&t, "one") == "2" && !t.exists("configmap", "two"));
        web.destroy().ok().has("changed", "true");
        assert!(t.history_in(Helm::V2, &closed, "web").is_empty() && !t.exists("configmap", "one"));
    }
}
