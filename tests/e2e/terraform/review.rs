//! What a reviewer sees: Terraform's own plan, and `tillerman review` of it.

use super::{assert_in_order, configure, installed, review};
use crate::support::*;

const BLOCKS: &str = r#"
variable "round" { default = 1 }
variable "pin" { sensitive = true }

resource "terraform_data" "role" { input = "arn-${var.round}" }

module "web" {
  source      = "../../modules/release"
  name        = "web"
  namespace   = local.namespace
  chart       = local.chart
  show_values = true
  set         = { a = "round-${var.round}", pin = var.pin, extra = var.round == 1 ? "old" : "new" }
  after       = [terraform_data.role]
}

module "off" {
  source    = "../../modules/release"
  enabled   = var.round == 1
  name      = "gone"
  namespace = local.namespace
  chart     = local.chart
}

module "blind" {
  source    = "../../modules/stack"
  name      = "blind"
  namespace = local.namespace
  defaults  = { chart = local.chart }
  releases = { for name, member in {
    dropped = {}
    stays   = { set = { arn = terraform_data.role.output, same = "same" }, values = ["deep: {key: round-${var.round}}", "pin: ${var.pin}"] }
  } : name => member if name == "stays" || var.round == 1 }
}
"#;

const DELETED_BLOCK: &str = r#"
module "left" {
  source    = "../../modules/release"
  for_each  = toset(["*a* `b` @c"])
  name      = "left"
  namespace = local.namespace
  chart     = local.chart
}
"#;

const EXTRA: &str = "\
{{- with .Values.extra }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ . }}}, data: {pin: {{ $.Values.pin | upper | quote }}}}
{{- end }}";

#[test]
fn one_report_has_every_fate() {
    let t = Sandbox::new();
    let blocks = format!("{BLOCKS}{DELETED_BLOCK}");
    let terraform = configure(&t, Flavour::Terraform1_5, &blocks);
    t.chart("cm", &[("templates/extra.yaml", EXTRA)]);
    let first = terraform.var("pin", "first-canary").apply().succeeds();
    assert_in_order(
        &first,
        &[
            "role: Creation complete",
            "web.terraform_data.sync[0]: Creating",
        ],
    );

    terraform
        .write(BLOCKS)
        .var("round", 2)
        .var("pin", "second-canary");
    let hidden = |outcome: Outcome| {
        outcome
            .hides("first-canary")
            .hides("second-canary")
            .hides("-CANARY\"")
    };
    hidden(terraform.save_plan())
        .exits(2)
        .says(&format!("upgrade {}/web:", t.namespace))
        .says("cluster: test (https://")
        .says("- ConfigMap gone")
        .says("- dropped = {")
        .says("~ value a: round-1 -> round-2")
        .says("unless the module block was deleted");

    let json = terraform
        .call(["show", "-json", "saved.plan"])
        .run()
        .succeeds();
    json.says("second-canary").says(r#"\"action\":\"delete\""#);
    let review = |args: &[&str]| {
        let call = t
            .tillerman(["review"])
            .args(args)
            .env("KUBECONFIG", "/nonexistent");
        hidden(call.stdin(json.stdout.clone()).run())
    };
    insta::assert_snapshot!("text", t.steady(&review(&[]).succeeds().stdout));
    let markdown = review(&["--format", "markdown"]).succeeds();
    insta::assert_snapshot!("markdown", t.steady(&markdown.stdout));
    let failed = review(&["--fail-on", "delete,uninstall,abandon,unknown"]).fails();
    insta::assert_snapshot!("fail_on", t.steady(&failed.stderr));

    let plan_file = std::fs::read(terraform.folder.join("saved.plan")).unwrap();
    t.tillerman(["review"])
        .stdin(plan_file)
        .run()
        .refused()
        .says("terraform show -json");

    hidden(terraform.apply_saved()).succeeds();
    assert_eq!(installed(&t), ["left", "stays", "web"]);
    terraform.assert_empty_plan();
}

#[test]
fn the_block_that_review_prints_uninstalls_what_a_deleted_block_left() {
    for flavour in [Flavour::Terraform, Flavour::OpenTofu] {
        let t = Sandbox::new();
        let terraform = configure(&t, flavour, DELETED_BLOCK);
        terraform.apply().succeeds();

        let report = review(&t, terraform.write("")).says("1 to abandon").stdout;
        let block = &report[report.find("removed {").unwrap()..];
        review(&t, terraform.write(block)).says("Releases: 1 to uninstall.");
        terraform.apply_saved().succeeds();
        assert!(installed(&t).is_empty());
    }
}

const SHARING: &str = r#"
variable "single" { default = true }
variable "stack" { default = true }

module "single" {
  source    = "../../modules/release"
  enabled   = var.single
  name      = "web"
  namespace = local.namespace
  chart     = local.chart
}

module "stack" {
  source    = "../../modules/stack"
  enabled   = var.stack
  name      = "all"
  namespace = local.namespace
  releases  = { web = { chart = local.chart } }
}
"#;

#[test]
fn a_shared_release_is_kept_until_its_last_declarer_is_disabled() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, SHARING);
    terraform.var("stack", false).apply().succeeds();
    terraform.var("stack", true).apply().succeeds();
    // This apply shows that the first declarer still exists.
    terraform.apply().succeeds();

    review(&t, terraform.var("single", false)).says("Releases: 1 to keep");
    review(&t, terraform.var("stack", false))
        .says("uninstall release")
        .does_not_say("to keep");
    terraform.apply_saved().succeeds();
    assert!(installed(&t).is_empty());
}
