//! Chart repositories, plain URLs and signatures.

use super::*;

on_helms!(helm_chooses_the_version: helm2_live V2, helm_4 V4);
fn helm_chooses_the_version(helm: Helm) {
    let t = Sandbox::new();
    let repository = t.repository(None);
    for version in ["1.0.0", "v1.1.0", "2.0.0-rc.1"] {
        repository.publish(&t.cm_chart(), version);
    }
    t.write("cm/Chart.yaml", "name: cm\nversion: 9.9.9");
    let chart = json!({"chart": "cm", "repository": repository.url});
    let version = |version| with(&chart, json!({"chart_version": version}));

    assert_eq!(planned(&t, helm, &chart), "v1.1.0");
    assert_eq!(planned(&t, helm, &version("~1.0")), "1.0.0");
    assert_eq!(
        planned(&t, helm, &with(&chart, json!({"devel": true}))),
        "2.0.0-rc.1"
    );
    plan(&t, helm, &version("3.0.0"))
        .fails()
        .says("hint: the repository has 2.0.0-rc.1, v1.1.0, 1.0.0");
    plan(&t, helm, &with(&chart, json!({"chart": "cn"})))
        .fails()
        .says("the nearest name in it is cm");
    let elsewhere = json!({"repository": format!("{}/elsewhere", repository.url)});
    plan(&t, helm, &with(&chart, elsewhere))
        .fails()
        .says("404")
        .says("the folder that holds index.yaml");
    assert!(
        files_under(&t.home())
            .keys()
            .all(|path| path.starts_with(".kube/cache"))
    );
}

on_helms!(a_private_repository_is_reached: helm2_live V2, helm_3_9 V3_9, helm_4 V4);
fn a_private_repository_is_reached(helm: Helm) {
    let t = Sandbox::new();
    let tls = t.certificates();
    let repository = t.repository(Some(&tls));
    let url = repository.publish(&t.cm_chart(), "1.0.0");
    repository.require_login("reader", PASSWORD);
    let chart = json!({"chart": "cm", "repository": repository.url});

    plan(&t, helm, &chart)
        .fails()
        .says("hint: set `repository_ca_file`");
    let trusting = with(
        &chart,
        json!({"repository_ca_file": tls.ca.certificate_file}),
    );
    plan(&t, helm, &trusting)
        .fails()
        .says("401")
        .says("hint: check `repository_username`");

    repository.require_client_certificate();
    let certificate = json!({
        "repository_cert_file": tls.client.certificate_file,
        "repository_key_file": tls.client.key_file,
    });
    let known = with(&with(&trusting, certificate), login());
    assert_eq!(planned(&t, helm, &known), "1.0.0");
    assert_eq!(
        planned(
            &t,
            helm,
            &with(&known, json!({"chart": url, "repository": null}))
        ),
        "1.0.0"
    );
}

on_helms!(helm_gets_secrets_only_by_an_unnamed_file: helm2_live V2, helm_3 V3);
fn helm_gets_secrets_only_by_an_unnamed_file(helm: Helm) {
    let t = Sandbox::new();
    let repository = t.repository(None);
    repository.publish(&t.cm_chart(), "1.0.0");
    let log = t.path("seen");
    let script = format!(
        "#!/bin/sh\n{{ echo \"$@\"; env; find \"$TMPDIR\" -type f -exec cat {{}} +; }} >>{} 2>/dev/null\nexec {} \"$@\"\n",
        log.display(),
        helm.path().display()
    );
    let base = json!({"helm": t.script("watched-helm", &script), "debug": true});
    let host = &repository.host;
    let signed_url = format!("http://reader:the-canary%21@{host}/cm-1.0.0.tgz?sig=the-canary");
    let by_variable = json!({
        "chart": "cm", "repository": repository.url,
        "repository_username": "reader", "repository_password_env": "CHART_PASSWORD",
    });
    let by_token = json!({"chart": "cm", "repository": format!("http://the-canary@{host}")});

    repository.require_login("reader", "the-canary!");
    let call = plan_call(&t, helm, &with(&base, by_variable));
    call.env("CHART_PASSWORD", "the-canary!")
        .run()
        .hides("the-canary")
        .ok();
    let by_url = with(&base, json!({"chart": signed_url}));
    let fetched = repository.requests_during(|| plan(&t, helm, &by_url).hides("the-canary").ok());
    assert_eq!(paths(fetched), ["/cm-1.0.0.tgz?sig=the-canary"]);

    repository.require_login("the-canary", "");
    plan(&t, helm, &by_url).fails().hides("the-canary");
    plan(&t, helm, &with(&base, by_token))
        .hides("the-canary")
        .ok();

    let seen = std::fs::read(log).unwrap();
    assert!(String::from_utf8_lossy(&seen).contains("--destination"));
    assert_hidden("the-canary", seen);
    files_under(&t.cache())
        .values()
        .for_each(|file| assert_hidden("the-canary", file));
}

on_helms!(an_alias_is_read_from_the_users_helm: helm2_live V2, helm_3 V3, helm_4 V4);
fn an_alias_is_read_from_the_users_helm(helm: Helm) {
    let t = Sandbox::new();
    let repository = t.repository(None);
    repository.publish(&t.cm_chart(), "1.0.0");
    repository.require_login("reader", PASSWORD);
    if helm == Helm::V2 {
        t.write(
            t.home().join(".helm/repository/repositories.yaml"),
            "apiVersion: v1",
        );
        std::fs::create_dir(t.home().join(".helm/repository/cache")).unwrap();
    }
    let add = [
        "repo",
        "add",
        "team",
        &repository.url,
        "--username",
        "reader",
        "--password",
        PASSWORD,
    ];
    t.call(helm.path()).args(add).run().succeeds();
    repository.publish(&t.cm_chart(), "1.1.0");
    t.write("team/cm/Chart.yaml", "name: cm\nversion: 9.9.9");
    let users_files = || {
        (
            files_under(&t.home().join(".config")),
            files_under(&t.cache().join("helm")),
        )
    };
    std::fs::create_dir_all(t.cache().join("helm")).unwrap();
    let before = users_files();

    let answer = plan(&t, helm, &json!({"chart": "team/cm"})).ok();
    answer
        .has("chart_version", "1.1.0")
        .mentions("warnings", "write ./team/cm");
    assert_eq!(
        planned(&t, helm, &json!({"chart": "team/cm", "repository": "team"})),
        "1.1.0"
    );
    let helmcmd = json!({"chart_name": "cm", "chart_source": repository.url, "chart_source_type": "repository"});
    assert_eq!(planned(&t, helm, &helmcmd), "1.1.0");
    plan(&t, helm, &json!({"chart": "tean/cm"}))
        .fails()
        .says("no repository named tean")
        .says("Helm knows team");
    assert_eq!(users_files(), before);

    if helm == Helm::V2 {
        std::fs::rename(t.home().join(".helm"), t.path("moved")).unwrap();
        assert_eq!(
            planned(&t, helm, &json!({"chart": "team/cm", "home": "moved"})),
            "1.1.0"
        );
    }
}

on_helms!(only_a_good_signature_passes_verify: helm2_live V2, helm_3 V3, helm_4 V4);
fn only_a_good_signature_passes_verify(helm: Helm) {
    let t = Sandbox::new();
    let signed = |name| project_path("tests/data/signed").join(name);
    let repository = t.repository(None);
    let url = repository.publish_archive(&signed("signed-1.0.0.tgz"));
    let chart = json!({"chart": "signed", "repository": repository.url, "chart_version": "1.0.0"});
    let trusting = |key| json!({"verify": true, "keyring": signed(key)});

    // The cache now holds it.
    plan(&t, helm, &chart).ok();
    plan(&t, helm, &with(&chart, trusting("signer.gpg")))
        .fails()
        .says(".prov file");

    let provenance = "signed-1.0.0.tgz.prov";
    std::fs::copy(signed(provenance), repository.folder.join(provenance)).unwrap();
    let local = repository.folder.join("signed-1.0.0.tgz");
    let sources = [chart, json!({"chart": url}), json!({"chart": local})];
    for source in &sources {
        plan(&t, helm, &with(source, trusting("signer.gpg"))).ok();
    }
    plan(&t, helm, &with(&sources[0], trusting("other.gpg")))
        .fails()
        .says("signer's public key");
    std::fs::copy(t.package(&t.chart("signed", &[]), "1.0.0"), &local).unwrap();
    for source in &sources[1..] {
        plan(&t, helm, &with(source, trusting("signer.gpg")))
            .fails()
            .says("sha256 sum does not match");
    }
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_refuses_what_it_cannot_install() {
    let t = Sandbox::new();
    let newer = t.chart(
        "web",
        &[(
            "charts/sub/Chart.yaml",
            "apiVersion: v2\nname: sub\nversion: 1.0.0",
        )],
    );
    plan(&t, Helm::V2, &json!({"chart": newer}))
        .refused()
        .says("sub has apiVersion v2");
    let in_registry = json!({"chart": format!("{}/cm", t.registry(None).url)});
    plan(&t, Helm::V2, &in_registry)
        .refused()
        .says("cannot pull from an OCI registry");
}

on_helms!(a_downloader_plugin_is_used: helm2_live V2, helm_4 V4);
fn a_downloader_plugin_is_used(helm: Helm) {
    let t = Sandbox::new();
    let entry = json!({"version": "1.0.0", "urls": ["bucket://store/cm.tgz"]});
    t.write(
        "store/index.yaml",
        json!({"apiVersion": "v1", "entries": {"cm": [entry]}}).to_string(),
    );
    std::fs::copy(t.package(&t.cm_chart(), "1.0.0"), t.path("store/cm.tgz")).unwrap();
    let downloader = json!({"command": "get", "protocols": ["bucket"]});
    let manifest = json!({"name": "bucket", "version": "1.0.0", "downloaders": [downloader]});
    t.write("plugin/plugin.yaml", manifest.to_string());
    t.script("plugin/get", "#!/bin/sh\ncat \"${4#bucket://}\"\n");
    let plugins = t.home().join(if helm == Helm::V2 {
        ".helm/plugins"
    } else {
        ".local/share/helm/plugins"
    });
    std::fs::create_dir_all(&plugins).unwrap();
    std::fs::rename(t.path("plugin"), plugins.join("bucket")).unwrap();

    assert_eq!(
        planned(
            &t,
            helm,
            &json!({"chart": "cm", "repository": "bucket://store"})
        ),
        "1.0.0"
    );
}

#[test]
fn another_git_ref_is_another_chart_at_the_same_version() {
    let t = Sandbox::new();
    for name in ["one", "two"] {
        let entry =
            json!({"version": "1.0.0", "urls": [format!("git+https://host/cm.tgz?ref={name}")]});
        let index = json!({"apiVersion": "v1", "entries": {"cm": [entry]}});
        t.write(format!("{name}/index.yaml"), index.to_string());
        t.write(t.cm_chart().join("ref.txt"), name);
        std::fs::copy(
            t.package(&t.path("charts/cm"), "1.0.0"),
            t.path(name).join("cm.tgz"),
        )
        .unwrap();
    }
    let downloader = json!({"command": "get", "protocols": ["git+https"]});
    let manifest = json!({"name": "git", "version": "1.0.0", "downloaders": [downloader]});
    t.write("plugins/git/plugin.yaml", manifest.to_string());
    t.script(
        "plugins/git/get",
        "#!/bin/sh\nfile=${4##*/}\ncat \"${4##*=}/${file%\\?*}\"\n",
    );
    let run = |verb, name| {
        let repository = format!("git+https://host/org/charts@stable?ref={name}");
        let fields = json!({"chart": "cm", "chart_version": "1.0.0", "repository": repository});
        let call = t.command("release", verb, request(&t, Helm::V3, &fields));
        call.env("HELM_PLUGINS", t.path("plugins")).run().ok()
    };
    run("apply", "one");
    run("plan", "one").has("action", "none");
    run("plan", "two").has("action", "upgrade");
}

#[test]
fn builds_pre_releases_and_archives_on_another_host() {
    let t = Sandbox::new();
    let (repository, store) = (t.repository(None), t.repository(None));
    let urls = [store.publish(&t.cm_chart(), "1.0.0+aaa")];
    let entries = json!({
        "cm": [{"version": "1.0.0+aaa", "urls": urls}],
        "early": [{"version": "1.0.0-rc.1", "urls": urls}],
    });
    t.write(
        repository.folder.join("index.yaml"),
        json!({"entries": entries}).to_string(),
    );
    store.require_login("reader", PASSWORD);
    let chart = with(
        &login(),
        json!({"chart": "cm", "repository": repository.url}),
    );
    let asking = |fields| plan(&t, Helm::V3, &with(&chart, fields));

    asking(json!({"chart_version": "1.0.0+zzz"}))
        .refused()
        .says("has 1.0.0+aaa");
    asking(json!({"chart": "early"})).fails().says("`devel`");
    asking(json!({})).fails().says("`pass_credentials`");
    let passing = asking(json!({"chart_version": "1.0.0+aaa", "pass_credentials": true}));
    passing.ok().has("chart_version", "1.0.0+aaa");
}

#[test]
fn an_alias_in_helm_2s_home_outlasts_the_migration() {
    let t = Sandbox::new();
    let repository = t.repository(None);
    repository.publish(&t.cm_chart(), "1.0.0");
    let file = json!({"repositories": [{"name": "old", "url": repository.url}]});
    t.write(
        t.home().join(".helm/repository/repositories.yaml"),
        file.to_string(),
    );
    plan(&t, Helm::V3, &json!({"chart": "old/cm"}))
        .ok()
        .has("chart_version", "1.0.0");
}
