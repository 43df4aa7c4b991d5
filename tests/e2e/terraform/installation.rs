//! Where the modules and the binary come from, and what happens when they move or are upgraded.

use std::fs;

use super::{configure, installed};
use crate::support::*;

const PLACED: &str = r#"
variable "binary" { default = null }
variable "kubeconfig" { default = null }

module "web" {
  source     = "../../modules/release"
  binary     = var.binary
  kubeconfig = var.kubeconfig
  name       = "web"
  namespace  = local.namespace
  chart      = local.chart
}
"#;

/// Commits the modules, with `edit` made to each file, and returns `PLACED` with that source.
fn from_git(t: &Sandbox, edit: impl Fn(String) -> String) -> String {
    for (path, content) in files_under(&project_path("modules")) {
        t.write(
            t.path("repository/modules").join(path),
            edit(String::from_utf8(content).unwrap()),
        );
    }
    let commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm Modules";
    t.call("sh")
        .args(["-c", commit])
        .current_dir(t.path("repository"))
        .run()
        .succeeds();
    PLACED.replace(
        "../..",
        &format!("git::file://{}/", t.path("repository").display()),
    )
}

#[test]
fn a_missing_or_old_binary_says_what_to_do() {
    let t = Sandbox::offline();
    let terraform = configure(&t, Flavour::Terraform, PLACED);
    let missing = terraform.var("binary", "not-installed").plan().fails();
    missing
        .says("'not-installed' was not found")
        .says("hint: install tillerman");

    terraform.write(from_git(&t, |text| {
        text.replace("module_version = \"", "module_version = \"99")
    }));
    let old = terraform.var("binary", Value::Null).plan().fails();
    old.says("this module needs tillerman 99")
        .says("hint: install a newer tillerman");
}

#[test]
fn moving_the_checkout_the_modules_the_binary_and_the_kubeconfig_uninstalls_nothing() {
    let t = Sandbox::new();
    let place = |folder: &str| {
        let kubeconfig = t.write(
            format!("{folder}/kubeconfig"),
            fs::read(t.kubeconfig()).unwrap(),
        );
        let binary_link = t.path(folder).join("tiller man");
        std::os::unix::fs::symlink(binary(), &binary_link).unwrap();
        (binary_link, kubeconfig)
    };
    let written = t.path("before/modules");
    let modules = t.tillerman(["modules"]).arg(&written).run().succeeds();
    let fmt = t.call(Flavour::Terraform.path()).current_dir(&written);
    fmt.args(["fmt", "-check", "-recursive"]).run().succeeds();
    let source = modules.stdout.split('"').nth(1).unwrap();
    let hcl = PLACED.replace("../../modules/release", source);
    let before = configure(&t, Flavour::Terraform, &hcl);
    let (binary, kubeconfig) = place("before");
    before
        .var("binary", binary)
        .var("kubeconfig", kubeconfig)
        .apply()
        .succeeds();
    let uid = t.uid("configmap", "web");

    let after = configure(&t, Flavour::Terraform, &from_git(&t, |text| text));
    fs::rename(before.state_file(), after.state_file()).unwrap();
    fs::remove_dir_all(&before.folder).unwrap();
    fs::remove_dir_all(t.path("before")).unwrap();
    let (binary, kubeconfig) = place("after");
    after.var("binary", binary).var("kubeconfig", kubeconfig);

    after
        .apply()
        .succeeds()
        .says("0 added, 1 changed, 0 destroyed");
    assert_eq!(t.uid("configmap", "web"), uid);
    after.destroy().succeeds();
    assert!(installed(&t).is_empty());
}
