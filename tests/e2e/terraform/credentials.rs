//! Credentials that change, or expire, between one command and the next.

use std::fs;
use std::os::unix::fs::DirBuilderExt;

use super::{assert_no_file_holds, configure, installed};
use crate::support::*;

const INLINE: &str = r#"
variable "kubernetes" { sensitive = true }
variable "names" { default = { kept = "kept", dropped = "dropped", renamed = "old-name", disabled = "disabled" } }
variable "disabled" { default = [] }

module "release" {
  source     = "../../modules/release"
  for_each   = var.names
  enabled    = !contains(var.disabled, each.key)
  name       = each.value
  namespace  = local.namespace
  chart      = local.chart
  kubernetes = var.kubernetes
}
"#;

#[test]
fn every_way_to_uninstall_works_after_the_token_has_expired() {
    let t = Sandbox::new();
    let [old, new] = ["old", "new"].map(|name| t.admin_account(name));
    let terraform = configure(&t, Flavour::Terraform, INLINE);
    terraform.env("KUBECONFIG", "/nonexistent");
    let notes = t.path("runtime");
    fs::DirBuilder::new().mode(0o700).create(&notes).unwrap();
    terraform.env("XDG_RUNTIME_DIR", notes.to_str().unwrap());
    let hidden = |outcome: Outcome| outcome.hides(&old.token).hides(&new.token);
    hidden(terraform.var("kubernetes", &old.inline).apply()).succeeds();
    t.revoke(&old);

    // With no plan to hand it anything, a destroy has only the token in the state.
    terraform.var("kubernetes", &new.inline);
    let blind = terraform.call([
        "destroy",
        "-auto-approve",
        "-refresh=false",
        "-target=module.release[\"dropped\"]",
    ]);
    hidden(blind.run())
        .fails()
        .says("unauthorized")
        .says("gets fresh credentials from a plan");

    // A module whose key is gone has no plan, and is not given the credentials of another.
    let mut names = json!({"kept": "kept", "renamed": "new-name", "disabled": "disabled"});
    terraform.var("names", &names).var("disabled", ["disabled"]);
    hidden(terraform.apply()).fails().says("put it back");
    assert_eq!(installed(&t), ["dropped", "kept", "new-name"]);
    names["dropped"] = "dropped".into();
    terraform.var("names", &names);
    hidden(terraform.var("disabled", ["disabled", "dropped"]).apply()).succeeds();
    assert_eq!(installed(&t), ["kept", "new-name"]);

    // `kept` was applied with the old token, and has not been applied since.
    terraform.assert_empty_plan();
    assert!(!files_under(&notes).is_empty());
    assert_no_file_holds(&t, &terraform, &new.token);

    // As on a fresh runner.
    for note in files_under(&notes).keys() {
        fs::remove_file(notes.join(note)).unwrap();
    }
    hidden(terraform.destroy()).succeeds();
    assert!(installed(&t).is_empty());
    assert_no_file_holds(&t, &terraform, &new.token);
}

const EXEC: &str = r#"
variable "kubeconfig" {}
variable "kubernetes" {}

module "file" {
  source     = "../../modules/release"
  name       = "file"
  namespace  = local.namespace
  chart      = local.chart
  kubeconfig = var.kubeconfig
}

module "inline" {
  source     = "../../modules/release"
  name       = "inline"
  namespace  = local.namespace
  chart      = local.chart
  kubernetes = var.kubernetes
}
"#;

#[test]
fn an_exec_plugin_outlives_the_token_of_a_saved_plan() {
    const API: &str = "client.authentication.k8s.io/v1beta1";
    let t = Sandbox::new();
    let [old, new] = ["old", "new"].map(|name| t.admin_account(name));
    let issue = |account: &Account| {
        let credential = json!({"apiVersion": API, "kind": "ExecCredential", "status": {"token": account.token}});
        t.write("credential", credential.to_string())
    };
    let args = [issue(&old)];
    let terraform = configure(&t, Flavour::Terraform, EXEC);
    terraform.env("KUBECONFIG", "/nonexistent");
    terraform.var(
        "kubeconfig",
        t.kubeconfig_for(json!({"exec": {"apiVersion": API, "command": "cat", "args": args}})),
    );
    terraform.var(
        "kubernetes",
        t.inline_with(json!({"exec": {"command": "cat", "args": args}})),
    );

    terraform.save_plan().exits(2);
    t.revoke(&old);
    issue(&new);

    terraform.apply_saved().succeeds();
    assert_eq!(installed(&t), ["file", "inline"]);
    terraform.destroy().succeeds();
    assert!(installed(&t).is_empty());
}
