//! OCI registries.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

/// Of the chart that was published last.
fn manifest_digest(registry: &Registry) -> String {
    let mut requests = paths(registry.requests()).into_iter().rev();
    let digest =
        requests.find_map(|path| Some(path.split_once("/manifests/sha256:")?.1.to_owned()));
    format!("sha256:{}", digest.unwrap())
}

on_helms!(tags_ranges_and_digests_are_pulled: helm_3_9 V3_9, helm_3 V3, helm_4 V4);
fn tags_ranges_and_digests_are_pulled(helm: Helm) {
    let t = Sandbox::new();
    let registry = t.registry(None);
    for version in ["1.0.0+build", "2.0.0", "1.1.0"] {
        registry.publish(&t.cm_chart(), version);
    }
    registry.require_login("reader", PASSWORD);
    let reference = format!("{}/cm", registry.url);
    let base = with(&login(), json!({"plain_http": true}));
    let at = |ending: &str| with(&base, json!({"chart": format!("{reference}{ending}")}));

    assert_eq!(planned(&t, helm, &at(":1.0.0_build")), "1.0.0+build");
    let range = json!({"chart": "cm", "repository": registry.url, "chart_version": "^1"});
    assert_eq!(planned(&t, helm, &with(&base, range)), "1.1.0");
    let by_digest = plan(&t, helm, &at(&format!("@{}", manifest_digest(&registry))));
    if helm == Helm::V3_9 {
        by_digest.refused().says("Helm 3.17 or later");
    } else {
        by_digest.ok().has("chart_version", "1.1.0");
    }
    // Helm 3 tries plain HTTP by itself here.
    if helm == Helm::V4 {
        let over_tls = with(&at(""), json!({"plain_http": false}));
        plan(&t, helm, &over_tls).fails().says("set `plain_http`");
    }
    let wrong = with(&at(""), json!({"repository_password": "wrong-canary"}));
    plan(&t, helm, &wrong)
        .fails()
        .says("hint: check `repository_username`")
        .hides("wrong-canary");
}

on_helms!(a_private_ca_works_with_any_login: helm_3 V3, helm_4 V4);
fn a_private_ca_works_with_any_login(helm: Helm) {
    let t = Sandbox::new();
    let tls = t.certificates();
    let registry = t.registry(Some(&tls));
    registry.publish(&t.cm_chart(), "1.0.0");
    registry.require_login("reader", PASSWORD);
    let chart = json!({"chart": format!("{}/cm", registry.url)});
    plan(&t, helm, &chart)
        .fails()
        .says("hint: set `repository_ca_file`");

    registry.require_client_certificate();
    let chart = with(
        &chart,
        json!({
            "repository_ca_file": tls.ca.certificate_file,
            "repository_cert_file": tls.client.certificate_file,
            "repository_key_file": tls.client.key_file,
        }),
    );
    let host = registry.host.as_str();
    let stored = |password| json!({"auths": {host: {"auth": BASE64_STANDARD.encode(format!("reader:{password}"))}}});
    let answer = json!({"Username": "reader", "Secret": PASSWORD});
    let helper = t.script(
        "helper",
        &format!("#!/bin/sh\ncat >/dev/null\nprintf %s '{answer}'\n"),
    );
    t.put_on_path("docker-credential-test", &helper);
    for (config, fields) in [
        (stored("expired"), login()),
        (stored(PASSWORD), json!({})),
        (json!({"credHelpers": {host: "test"}}), json!({})),
    ] {
        t.write(
            t.home().join(".config/helm/registry/config.json"),
            config.to_string(),
        );
        let before = files_under(&t.home().join(".config"));
        assert_eq!(planned(&t, helm, &with(&chart, fields)), "1.0.0");
        assert_eq!(files_under(&t.home().join(".config")), before);
    }
}

on_helms!(a_locked_dependency_needs_no_list_of_tags: helm_3_9 V3_9, helm_4 V4);
fn a_locked_dependency_needs_no_list_of_tags(helm: Helm) {
    let t = Sandbox::new();
    let registry = t.registry(None);
    registry.publish(&t.cm_chart(), "1.2.0");
    let wanting = |version| json!({"dependencies": [{"name": "cm", "version": version, "repository": registry.url}]});
    let planned = |range| {
        let [wanted, lock] = [range, "1.2.0"].map(|version| wanting(version).to_string());
        let files = [
            ("requirements.yaml", &*wanted),
            ("requirements.lock", &*lock),
        ];
        plan(
            &t,
            helm,
            &json!({"chart": t.chart("app", &files), "plain_http": true}),
        )
    };
    let asked = paths(registry.requests_during(|| planned("1.x.x").ok()));
    assert!(asked.iter().any(|path| path.ends_with("/manifests/1.2.0")));
    assert!(
        !asked.iter().any(|path| path.contains("/tags")),
        "{asked:?}"
    );
    planned("2.x.x")
        .fails()
        .says("1.2.0 is not within 2.x.x")
        .says("lock file is out of date");
}
