//! Each example that needs no cloud is applied. scripts/lint validates the others.

use super::{assert_in_order, installed};
use crate::support::*;

fn example<'a>(t: &'a Sandbox, flavour: Flavour, name: &str) -> Terraform<'a> {
    let terraform = t.terraform(flavour);
    terraform.copy_example(name).var("namespace", &t.namespace);
    if name != "quickstart" {
        std::os::unix::fs::symlink(
            project_path("examples/quickstart"),
            terraform.folder.with_file_name("quickstart"),
        )
        .unwrap();
    }
    terraform
}

#[test]
fn quickstart() {
    let t = Sandbox::new();
    let terraform = example(&t, Flavour::Terraform, "quickstart");

    terraform
        .apply()
        .succeeds()
        .says("hello 0.1.0, revision 1, deployed");
    assert_eq!(
        t.get("configmap", "hello")["data"]["index.html"],
        "Hello from Terraform"
    );
    terraform.assert_empty_plan();
}

#[test]
fn the_readme_shows_a_real_plan() {
    let t = Sandbox::new();
    let readme = std::fs::read_to_string(project_path("README.md")).unwrap();
    let block = |language: &str| {
        let rest = readme.split_once(&format!("```{language}\n")).unwrap().1;
        rest.split_once("```")
            .unwrap()
            .0
            .replace("shop", &t.namespace)
    };
    let module = block("hcl").replace("./modules/tillerman", "../../modules");
    let terraform = t.terraform(Flavour::Terraform);
    terraform.copy_example("quickstart");

    let cluster = format!("test ({})", t.inline()["host"].as_str().unwrap());
    terraform.write(module.replace("replicas = 3", "replicas = 2"));
    terraform.apply().succeeds();
    terraform
        .write(module)
        .assert_changes()
        .says(&block("text").replace("prod (https://10.0.0.1:6443)", &cluster));
}

/// Each `text` block is in the output of the `sh` block before it.
#[test]
fn the_first_guide_runs_and_prints_what_it_says() {
    let t = Sandbox::new();
    let guide = std::fs::read_to_string(project_path("docs/guides/first-release.md")).unwrap();
    let guide = guide.replace("first-steps", &t.name("first"));
    t.put_on_path("terraform", &Flavour::Terraform.path());
    let (mut last, mut checked) = (None, 0);
    for block in guide.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => {
                let shell = t
                    .call("sh")
                    .env("TF_CLI_CONFIG_FILE", project_path(".tools/terraformrc"));
                last = Some(
                    shell
                        .env("TF_CLI_ARGS", "-no-color")
                        .args(["-ec", commands])
                        .run()
                        .succeeds(),
                );
            }
            (_, lines) => {
                last.as_ref().unwrap().says(lines);
                checked += 1;
            }
        }
    }
    assert_eq!(checked, 5);
}

#[test]
fn stack() {
    let t = Sandbox::new();
    let terraform = example(&t, Flavour::OpenTofu, "stack");

    terraform.apply().succeeds();
    assert_eq!(
        terraform.outputs()["revisions"],
        json!({"basket": 1, "catalogue": 1, "front": 1})
    );
    terraform.assert_empty_plan();
}

#[test]
fn safe_tiller() {
    let t = Sandbox::new();
    let terraform = example(&t, Flavour::Terraform, "safe-tiller");

    terraform.apply().succeeds().does_not_say("PRIVATE KEY");
    terraform.assert_empty_plan();
    let doctor = t.tillerman(["doctor", "--namespace", &t.name("tiller")]);
    doctor.run().says("demands client certificates");
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_safe_tiller_takes_only_its_own_certificate() {
    let t = Sandbox::new();
    let _node = t.node(&[&t.name("tiller")]);
    t.put_on_path("helm", &Helm::V2.path());
    let terraform = example(&t, Flavour::Terraform, "safe-tiller");

    terraform.apply().succeeds().does_not_say("PRIVATE KEY");
    terraform.assert_empty_plan();
    assert!(t.exists("deployment", "web"));
    let without = t.helm2_call(&t.name("tiller"));
    without
        .args(["list", "--tiller-connection-timeout=1"])
        .run()
        .fails();
    terraform.destroy().succeeds();
    assert!(!t.exists("deployment", "web"));
}

#[test]
fn null_resource() {
    let t = Sandbox::new();
    let terraform = example(&t, Flavour::Terraform, "null-resource");

    terraform.apply().succeeds();
    terraform.assert_empty_plan();
    let uid = t.uid("configmap", "web");

    t.kubectl(["delete", "deployment", "tiller-deploy"]);
    let apply = terraform.env("TF_VAR_greeting", "Hi, {you}").apply();
    let order = ["tiller_apply: Creation complete", "web_apply: Creating"];
    assert_in_order(&apply.succeeds(), &order);
    assert_eq!(t.get("configmap", "web")["data"]["index.html"], "Hi, {you}");
    assert_eq!(t.uid("configmap", "web"), uid);

    terraform.destroy().succeeds();
    assert!(installed(&t).is_empty());
    assert!(!t.exists("deployment", "tiller-deploy"));
}
