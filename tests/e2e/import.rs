//! `tillerman import`, and its block under the real Terraform.

use crate::migrate::seed::{self, Revision};
use crate::support::*;
use std::path::Path;
use tillerman::helm::records::Status::*;

const CANARY: &str = "import-canary-9041";

fn import<'a>(t: &Sandbox, args: impl IntoIterator<Item = &'a str>) -> Outcome {
    t.assert_no_writes(|| t.tillerman(["import"]).args(args).run())
}

fn install(t: &Sandbox, helm: Helm, name: &str, values: &Value) -> Call {
    let call = t.helm_call(helm, ["install", name]).arg(t.cm_chart());
    call.arg("-f-").stdin(values.to_string())
}

/// A work folder with the block, its repository filled in, after a check of its layout.
fn filled_in<'a>(t: &'a Sandbox, flavour: Flavour, block: &str, chart: &Path) -> Terraform<'a> {
    let formatted = t.call(flavour.path()).args(["fmt", "-"]).stdin(block).run();
    assert_eq!(formatted.succeeds().stdout, block);
    let charts = chart.parent().unwrap().to_str().unwrap();
    let block = block.replace("./modules/tillerman/", "../../modules/");
    let terraform = t.terraform(flavour);
    terraform.write(block.replace("FILL-IN", charts));
    terraform
}

fn awkward_values() -> Value {
    json!({
        "templates": ["${var.a}", "%{ if b }", "$${c}", "%%{d}", "$$${e}", "$", "\\${f}", "${"],
        "${key}": {"YAML": "YAML", "lines": "one\nYAML\n  two\r\n", "quote": "\"\\"},
        "unicode": ["é", "e\u{301}", "\u{2126}🙂e\u{301}", "日本語", "\u{a0}"],
        "types": ["yes", "010", "1.10", true, 1.5, 12_345_678, null, {}, [], ""],
        "shell": "a$$b",
    })
}

#[test]
fn legacy_blocks_add_no_revision_on_terraform_0_11_and_0_12() {
    let t = Sandbox::new();
    install(&t, Helm::V3, "shown", &awkward_values())
        .run()
        .succeeds();
    install(&t, Helm::V3, "hidden", &json!({"password": CANARY}))
        .run()
        .succeeds();
    let legacy = |more: &[&str]| {
        let flags = ["--legacy", "-n", &t.namespace].into_iter();
        import(&t, flags.chain(more.iter().copied())).succeeds()
    };
    legacy(&["--all"])
        .says("terraform state rm helm_release.shown")
        .does_not_say("removed {");
    let blocks = legacy(&["shown", "--show-values"]).stdout + &legacy(&["hidden"]).stdout;
    let blocks = blocks.replace("./modules/tillerman/", "../../modules/");
    let charts = t.cm_chart().with_file_name("");

    for flavour in [Flavour::Terraform0_11, Flavour::Terraform0_12] {
        let terraform = t.terraform(flavour);
        terraform.write(blocks.replace("FILL-IN", charts.to_str().unwrap()));
        terraform
            .write_file("hidden.values.yaml", "")
            .plan()
            .fails()
            .says("element");
        terraform.write_file("hidden.values.yaml", format!("password: {CANARY}"));
        terraform.apply().succeeds().hides(CANARY);
        for name in ["shown", "hidden"] {
            assert_eq!(t.statuses(Helm::V3, name), ["deployed"]);
        }
    }
}

#[test]
fn a_release_that_another_workspace_declares_is_named() {
    let t = Sandbox::new();
    install(&t, Helm::V3, "free", &json!({})).run().succeeds();
    let origin = json!({"place": "workspace blue in /infra", "since": "1"});
    let fields = json!({"name": "taken", "chart": t.cm_chart(), "owner": "7", "origin": origin});
    t.run("release", "apply", t.request(Helm::V3, fields)).ok();

    let printed = import(&t, ["--all", "-n", &t.namespace]).succeeds();
    let declared = "is already declared by the owner 7 in workspace blue in /infra";
    assert!(
        printed.stderr.contains(&format!("/taken {declared}")),
        "{printed}"
    );
    let (free, taken) = printed.stdout.split_once("module \"taken\"").unwrap();
    assert!(
        taken.contains(declared) && !free.contains("declared"),
        "{printed}"
    );
}

#[test]
fn a_block_with_awkward_values_adds_no_revision() {
    let t = Sandbox::new();
    let values = awkward_values();
    let pairs = [
        (Helm::V4, Flavour::Terraform, "1.web"),
        (Helm::V3, Flavour::OpenTofu, "web"),
    ];
    for (helm, flavour, name) in pairs {
        t.put_on_path("helm", &helm.path());
        install(&t, helm, name, &values).run().succeeds();
        let block = import(&t, [name, "-n", &t.namespace, "--show-values"]).succeeds();
        block
            .says("$${var.a}")
            .says("日本語")
            .says("belongs in `set`");
        assert_eq!(block.stdout.contains("Helm 4"), helm == Helm::V4);

        let terraform = filled_in(&t, flavour, &block.stdout, &t.cm_chart());
        terraform.apply().succeeds();
        assert_eq!(t.statuses(helm, name), ["deployed"]);
    }
}

#[test]
fn hidden_values_stop_terraform_until_they_are_saved() {
    let t = Sandbox::new();
    let name = t.name("web");
    let values = json!({"password": CANARY});
    let installed = install(&t, Helm::V3, &name, &values).env("HELM_DRIVER", "configmap");
    installed.run().succeeds();
    let printed = import(&t, [&*name, "--kube-context", "test"]).succeeds();
    let block = printed.says("--kube-context 'test'").hides(CANARY).stdout;
    let terraform = filled_in(&t, Flavour::Terraform1_5, &block, &t.cm_chart());

    let file = format!("{name}.values.yaml");
    terraform.apply().fails().says(&file);
    terraform.write_file(&file, "");
    terraform.apply().fails().says("coalesce");

    let advice = block.lines().find(|line| line.contains("helm get values"));
    let command = advice.unwrap().trim_start_matches([' ', '#']);
    let save = t.call("sh").args(["-c", command]);
    save.current_dir(&terraform.folder).run().succeeds();
    terraform.apply().succeeds().hides(CANARY);
    terraform.assert_empty_plan();
    assert_eq!(t.statuses(Helm::V3, &name), ["deployed"]);
    assert_eq!(t.cm_values(&name)["password"], CANARY);
}

#[test]
fn a_release_of_tillers_is_found_without_any_helm_and_follows_its_migration() {
    let t = Sandbox::new();
    t.put_on_path("helm", Path::new("/nonexistent"));
    let states = ["failed-upgrade", "secret-deployed", "deleted"];
    seed::create(
        &t,
        states.iter().flat_map(|state| seed::recorded(&t, state)),
    );
    let of_tiller = |name| import(&t, [name, "--tiller-namespace", &t.namespace]);
    let tiller = format!("tiller_namespace = \"{}\"", t.namespace);

    of_tiller("safe")
        .succeeds()
        .says(&tiller)
        .says("chart_version = \"0.1.0\"");
    let failed = of_tiller("quick").succeeds();
    failed
        .says("2, is failed")
        .says("This block is of revision 1");
    of_tiller("gone").fails().says("has been uninstalled");
    of_tiller("never").fails().says("there is no release never");

    let migration = json!({"tiller_namespace": t.namespace});
    t.run("migrate", "apply", migration).ok();
    of_tiller("safe")
        .succeeds()
        .does_not_say("tiller_namespace");
    let flags = ["--tiller-namespace", &t.namespace, "--driver=configmap"];
    import(&t, flags.into_iter().chain(["quick"]))
        .succeeds()
        .does_not_say("driver");
}

#[test]
fn an_ambiguous_name_lists_the_flags_that_pick_each_release() {
    let t = Sandbox::new();
    let (name, other) = (t.name("web"), t.name("other"));
    install(&t, Helm::V3, &name, &json!({})).run().succeeds();
    let second = install(&t, Helm::V3, &name, &json!({}));
    second
        .args(["-n", &other, "--create-namespace"])
        .run()
        .succeeds();
    seed::store(&t, [&Revision::new(&t, &name, 1, Deployed)]);

    let ambiguous = import(&t, [&*name])
        .fails()
        .says("3 releases have that name");
    assert_eq!(ambiguous.stdout, "");
    let choices = ambiguous
        .stderr
        .lines()
        .filter(|line| line.contains(" by Helm "));
    let mut blocks = Vec::from_iter(choices.map(|line| {
        let flags = line.rsplit(": ").next().unwrap().split(' ');
        import(&t, flags.chain([&*name])).succeeds().stdout
    }));
    blocks.dedup();
    assert_eq!(blocks.len(), 3);
    import(&t, [&*name, "-n", &other])
        .succeeds()
        .does_not_say("values");
}

#[test]
fn a_user_of_one_namespace_can_import_and_is_told_where_it_could_not_look() {
    let t = Sandbox::new();
    install(&t, Helm::V3, "web", &json!({})).run().succeeds();
    let reader = t.account("reader", &[rule(&["get", "list"], &["secrets"])]);
    let flags = ["web", "--kubeconfig", reader.kubeconfig.to_str().unwrap()];

    import(&t, flags)
        .fails()
        .says("may not list")
        .says("hint: give --namespace");
    let placed = flags
        .into_iter()
        .chain(["-n", &t.namespace, "--kube-context", "test"]);
    let block = import(&t, placed).succeeds();
    block.says("kube_context = \"test\"").says(flags[2]);
}

#[test]
fn a_record_that_is_deleted_meanwhile_stops_no_import_but_a_torn_one_does() {
    let t = Sandbox::new();
    for name in ["stays", "leaves"] {
        install(&t, Helm::V3, name, &json!({})).run().succeeds();
    }
    let proxy = t.proxy();
    let record = "secrets/sh.helm.release.v1.leaves.v1";
    proxy.inject(Fault::DeletedBefore, 1, "GET", record);
    let all = ["--all", "-n", &t.namespace];
    let through_proxy = ["import", "--kubeconfig", proxy.kubeconfig.to_str().unwrap()];

    let blocks = t.tillerman(through_proxy).args(all).run().succeeds();
    blocks.says("module \"stays\"").does_not_say("leaves");

    let torn = json!({"data": {"release": "AAAA"}});
    t.patch("secret", "sh.helm.release.v1.stays.v1", torn);
    let refused = import(&t, all).fails();
    refused.says("cannot decode").says("narrow the search");
}

#[test]
fn bad_arguments_are_refused() {
    let t = Sandbox::offline();
    let cases: [&[&str]; 4] = [
        &["a,b"],
        &["web", "-n", ""],
        &["web", "--kubeconfig", ""],
        &[],
    ];
    for args in cases {
        t.tillerman(["import"]).args(args).run().refused();
    }
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_block_adds_no_revision() {
    let t = Sandbox::new();
    t.put_on_path("helm", &Helm::V2.path());
    let chart = t.cm_chart();
    let install = t.helm_call(
        Helm::V2,
        ["install", "--name=web", "--namespace", &t.namespace],
    );
    install
        .arg(&chart)
        .args(["--set", "a=x${y},n=12345678"])
        .run()
        .succeeds();

    let flags = ["web", "--tiller-namespace", &t.namespace, "--show-values"];
    let block = import(&t, flags).succeeds().stdout;
    let terraform = filled_in(&t, Flavour::Terraform, &block, &chart);
    terraform.apply().succeeds();
    terraform.assert_empty_plan();
    assert_eq!(t.statuses(Helm::V2, "web"), ["deployed"]);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_all_of_a_tillers_releases_become_a_stack_with_no_revision() {
    let t = Sandbox::new();
    t.put_on_path("helm", &Helm::V2.path());
    let (chart, names) = (t.cm_chart(), ["web", "api"]);
    for name in names {
        let flags = [
            "--name",
            name,
            "--namespace",
            &t.name(name),
            "--set=n=12345678",
        ];
        let install = t.helm_call(Helm::V2, ["install"]).arg(&chart);
        install.args(flags).run().succeeds();
    }

    let flags = [
        "--all",
        "--stack",
        &t.namespace,
        "--tiller-namespace",
        &t.namespace,
    ];
    let blocks = import(&t, flags).succeeds().hides("12345678").stdout;
    let terraform = filled_in(&t, Flavour::Terraform, &blocks, &chart);
    for advice in blocks
        .lines()
        .filter(|line| line.contains("helm get values"))
    {
        let save = t
            .call("sh")
            .args(["-c", advice.trim_start_matches([' ', '#'])]);
        save.current_dir(&terraform.folder).run().succeeds();
    }
    terraform.apply().succeeds();
    terraform.assert_empty_plan();
    for name in names {
        assert_eq!(t.statuses(Helm::V2, name), ["deployed"]);
    }
}

#[test]
fn all_releases_leave_the_provider_as_one_stack_with_no_revision() {
    let t = Sandbox::new();
    let terraform = t.terraform(Flavour::Terraform);
    let (chart, namespace, kubeconfig) = (t.cm_chart(), &t.namespace, t.kubeconfig());
    let provider =
        format!("provider \"helm\" {{\n kubernetes = {{ config_path = {kubeconfig:?} }}\n}}\n");
    terraform.write(format!(
        r#"{provider}resource "helm_release" "old" {{
          for_each  = toset(["web", "1.api"])
          name      = each.key
          namespace = "{namespace}"
          chart     = {chart:?}
          set       = [{{ name = "a", value = "{{x,${{each.key}}}}" }}]
        }}"#
    ));
    terraform.apply().succeeds();
    let state = t.write(
        "state.json",
        terraform.call(["show", "-json"]).run().succeeds().stdout,
    );
    let all = ["--all", "-n", namespace, "--show-values"];
    let modules = import(&t, all).succeeds();
    modules
        .says("module \"web\"")
        .says("module \"release_1_api\"")
        .says("from = helm_release.web");

    let more = ["--stack", "shop", "--state", state.to_str().unwrap()];
    let blocks = import(&t, all.into_iter().chain(more))
        .succeeds()
        .does_not_say("FILL-IN")
        .stdout;
    let formatted = t
        .call(Flavour::Terraform.path())
        .args(["fmt", "-"])
        .stdin(&*blocks)
        .run();
    assert_eq!(formatted.succeeds().stdout, blocks);
    terraform.write(provider + &blocks.replace("./modules/tillerman/", "../../modules/"));
    terraform.apply().succeeds().says("no longer be managed");
    for name in ["web", "1.api"] {
        assert_eq!(t.statuses(Helm::V3, name), ["deployed"]);
    }

    // A second import offers the members only to the stack that has them.
    t.helm(Helm::V3, ["install", "late", chart.to_str().unwrap()]);
    t.write(
        &state,
        terraform.call(["show", "-json"]).run().succeeds().stdout,
    );
    let as_modules = import(&t, all.into_iter().chain(more[2..].iter().copied())).succeeds();
    as_modules
        .says("module \"late\"")
        .does_not_say("module \"web\"")
        .says("has a module for it: 1.api, web");
    import(&t, all.into_iter().chain(more))
        .succeeds()
        .says("1.api")
        .does_not_say("left out");
}
