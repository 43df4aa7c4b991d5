//! modules/stack

use super::{assert_in_order, configure, installed};
use crate::support::*;

const STACK: &str = r#"
variable "helm" {}
variable "pin" { sensitive = true }
variable "without" { default = [] }

locals {
  releases = {
    bare   = { sensitive_values = "b: unmarked-canary", set_sensitive = [{ name = "c", value = "unmarked-canary" }] }
    text   = { values = "a: from-text", needs = ["bare"] }
    listed = { values = [{ a = [1, 2] }, "b: 2"], set = { pin = var.pin, c = "in-the-open-${length(var.without)}" }, max_history = 3 }
    apart  = { namespace = "${local.namespace}-apart" }
  }
}

module "stack" {
  source      = "../../modules/stack"
  name        = "all"
  namespace   = local.namespace
  helm        = var.helm
  show_values = true
  defaults    = { chart = local.chart, no_hooks = true }
  releases    = { for name, release in local.releases : name => release if !contains(var.without, name) }
}

output "releases" { value = module.stack.releases }
"#;

#[test]
fn members_of_any_shape_are_applied_and_a_dropped_one_is_named_first() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, STACK);
    terraform
        .var("helm", Helm::V4.path())
        .var("pin", "stack-canary");

    terraform
        .apply()
        .succeeds()
        .hides("stack-canary")
        .hides("unmarked-canary")
        .says("4/4");
    assert_eq!(
        t.cm_values("listed"),
        json!({"a": [1, 2], "b": 2, "c": "in-the-open-0", "pin": "stack-canary"})
    );
    let releases = &terraform.outputs()["releases"];
    assert_eq!(releases["apart"]["namespace"], t.name("apart"));
    assert_eq!(releases["text"]["revision"], 1);
    terraform.assert_empty_plan();

    terraform
        .var("without", ["text"])
        .var("pin", "other-canary");
    let apply = terraform
        .apply()
        .succeeds()
        .hides("stack-canary")
        .hides("other-canary");
    assert_in_order(
        &apply,
        &[
            &format!("uninstall {}/text:", t.namespace),
            "in-the-open-1",
            "Plan:",
        ],
    );
    assert_eq!(installed(&t), ["bare", "listed"]);

    terraform.destroy().succeeds();
    assert!(installed(&t).is_empty());
    assert!(t.history_in(Helm::V4, &t.name("apart"), "apart").is_empty());
}

const MOVING: &str = r#"
variable "namespace" {}
variable "enabled" { default = true }
variable "keep" { default = {} }

module "stack" {
  source    = "../../modules/stack"
  enabled   = var.enabled
  name      = "all"
  namespace = var.namespace
  defaults  = { chart = local.chart, keep_on_destroy = lookup(var.keep, "defaults", null) }
  releases = {
    pinned   = { namespace = local.namespace }
    other    = { namespace = local.namespace, keep_on_destroy = lookup(var.keep, "other", null) }
    follower = {}
  }
}
"#;

#[test]
fn a_new_namespace_and_a_late_keep_on_destroy_spare_the_members_they_should() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, MOVING);
    terraform.var("namespace", &t.namespace).apply().succeeds();
    let uid = t.uid("configmap", "pinned");

    terraform
        .var("namespace", t.name("moved"))
        .apply()
        .succeeds();
    assert_eq!(installed(&t), ["other", "pinned"]);
    assert_eq!(
        t.history_in(Helm::V3, &t.name("moved"), "follower").len(),
        1
    );

    terraform
        .var("enabled", false)
        .var("keep", json!({"defaults": true, "other": false}));
    terraform.apply().succeeds();
    assert_eq!(installed(&t), ["pinned"]);
    terraform.destroy().succeeds();
    assert_eq!(t.uid("configmap", "pinned"), uid);
    assert_eq!(
        t.history_in(Helm::V3, &t.name("moved"), "follower").len(),
        1
    );
}

const WITH_EXCEPTIONS: &str = r#"
variable "without" { default = "" }

module "stack" {
  source    = "../../modules/stack"
  name      = "all"
  namespace = local.namespace
  defaults  = { keep_on_destroy = true }
  releases = sensitive({ for name, member in {
    kept      = { chart = local.chart }
    dropped   = { chart = local.chart, keep_on_destroy = false }
    destroyed = { chart = local.chart, keep_on_destroy = false }
  } : name => member if name != var.without })
}
"#;

#[test]
fn a_member_can_turn_off_the_keep_on_destroy_of_the_defaults() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, WITH_EXCEPTIONS);
    // The mark on all members covers their charts in Terraform's own diff.
    let first = terraform.apply().succeeds();
    first.does_not_say("= \"cm\"");

    terraform.var("without", "dropped").apply().succeeds();
    assert_eq!(installed(&t), ["destroyed", "kept"]);
    terraform.destroy().succeeds();
    assert_eq!(installed(&t), ["kept"]);
}
