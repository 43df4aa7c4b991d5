//! modules/stack

use super::{assert_in_order, configure, installed};
use crate::support::*;

const STACK: &str = r#"
variable "helm" {}
variable "pin" { sensitive = true }
variable "without" { default = [] }

locals {
  releases = {
    bare   = {}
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
