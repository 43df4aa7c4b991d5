//! A plan that fails stops an apply before anything is touched, and does not stop a destroy.

use super::{configure, installed};
use crate::support::*;

const DOWNSTREAM: &str = r#"
variable "name" { default = "web" }
variable "tag" { default = 1 }

resource "terraform_data" "upstream" {
  input            = var.tag
  triggers_replace = "known"
}

module "web" {
  source    = "../../modules/release"
  name      = var.name
  namespace = local.namespace
  chart     = local.chart
  debug     = true
  set       = { a = terraform_data.upstream.triggers_replace }
}
"#;

#[test]
fn a_chart_that_is_gone_stops_a_rename_and_not_a_destroy() {
    for flavour in Flavour::MODERN {
        let t = Sandbox::new();
        let terraform = configure(&t, flavour, DOWNSTREAM);
        terraform.apply().succeeds();

        // A change upstream must not put the plan off: a rename would uninstall before it is made.
        let plan = terraform.var("tag", 2).assert_changes();
        plan.says("0 to add, 1 to change, 0 to destroy");
        std::fs::remove_dir_all(t.cm_chart()).unwrap();
        terraform.var("name", "renamed");
        let apply = t.assert_no_writes(|| terraform.apply()).fails();
        apply
            .says("tillerman cannot plan release")
            .says("debug: GET /api")
            .says("hint:");

        terraform.var("name", "web").destroy().succeeds();
        assert!(installed(&t).is_empty());
    }
}
