//! What makes a module feel like a resource.

use std::fs;

use super::{assert_in_order, configure, installed};
use crate::support::*;

const MAIN_JOB: &str = r#"
variable "binary" {}
variable "pin" { sensitive = true }
variable "name" { default = "web" }
variable "a" { default = "first" }
variable "generation" { default = 1 }
variable "enabled" { default = true }

resource "terraform_data" "upstream" {
  triggers_replace = var.generation
  input            = "the same"
}

module "tiller" {
  source    = "../../modules/tiller"
  binary    = var.binary
  namespace = local.namespace
  rbac      = "namespaced"
}

module "web" {
  source           = "../../modules/release"
  binary           = var.binary
  enabled          = var.enabled
  name             = var.name
  namespace        = local.namespace
  tiller_namespace = module.tiller.namespace
  chart            = local.chart
  show_values      = true
  set              = { a = var.a, pin = var.pin }
}

module "late" {
  source     = "../../modules/release"
  binary     = var.binary
  name       = "late"
  namespace  = local.namespace
  chart      = local.chart
  values     = [{ a = terraform_data.upstream.output }]
  depends_on = [terraform_data.upstream, module.tiller]
}

resource "terraform_data" "downstream" {
  triggers_replace = module.web.name
  lifecycle { create_before_destroy = true }
}

output "web" { value = module.web }
output "tiller" { value = module.tiller }
"#;

fn main_job(flavour: Flavour) {
    let t = Sandbox::new();
    let calls = t.path("calls");
    let counting = format!(
        "#!/bin/sh\necho \"$1 $2\" >>'{}'\nexec '{}' \"$@\"\n",
        calls.display(),
        binary().display()
    );
    let terraform = configure(&t, flavour, MAIN_JOB);
    terraform
        .var("binary", t.script("counting", &counting))
        .var("pin", "first-canary");

    let plan = t
        .assert_no_writes(|| terraform.save_plan())
        .exits(2)
        .hides("first-canary");
    plan.says(&format!("install {}/web:", t.namespace))
        .says("ConfigMap");
    let apply = terraform.apply_saved().succeeds().hides("first-canary");
    apply
        .says(&format!("Done: install {}/web", t.namespace))
        .does_not_say("output suppressed")
        .does_not_say("\"changed\"");
    let outputs = terraform.outputs();
    let expected = json!({
        "name": "web", "namespace": t.namespace, "status": "deployed", "revision": 1,
        "chart": "cm", "chart_version": "1.0.0", "app_version": "1.0",
        "exports": {}, "notes": null, "values": null,
    });
    assert_eq!(outputs["web"], expected);
    assert_eq!(outputs["tiller"]["service_account"], "tiller");
    assert_eq!(outputs["tiller"]["ready"], true);
    let uids = ["web", "late"].map(|name| t.uid("configmap", name));

    fs::remove_file(&calls).unwrap();
    t.assert_no_writes(|| terraform.assert_empty_plan());
    let mut calls: Vec<String> = fs::read_to_string(&calls)
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect();
    calls.sort();
    assert_eq!(calls, ["release plan", "release plan", "tiller plan"]);

    // New values upgrade in place. An unknown value and a changing dependency do nothing at all.
    terraform
        .var("a", "shown-in-the-plan")
        .var("pin", "second-canary")
        .var("generation", 2);
    let apply = terraform
        .apply()
        .succeeds()
        .hides("first-canary")
        .hides("second-canary");
    assert_in_order(
        &apply,
        &[
            &format!("upgrade {}/web:", t.namespace),
            "shown-in-the-plan",
            "Plan:",
        ],
    );
    assert_eq!(
        ["web", "late"].map(|name| t.revision(Helm::V3, name)),
        [2, 1]
    );
    assert_eq!(["web", "late"].map(|name| t.uid("configmap", name)), uids);
    assert_eq!(t.cm_values("web")["pin"], "second-canary");

    terraform
        .var("name", "renamed")
        .apply()
        .succeeds()
        .hides("second-canary");
    assert_eq!(installed(&t), ["late", "renamed"]);

    terraform
        .var("enabled", false)
        .apply()
        .succeeds()
        .hides("second-canary");
    assert_eq!(installed(&t), ["late"]);

    terraform.destroy().succeeds().hides("second-canary");
    assert!(installed(&t).is_empty());
    assert!(!t.exists("deployment", "tiller-deploy"));
}

#[test]
fn the_main_job_on_terraform() {
    main_job(Flavour::Terraform);
}

#[test]
fn the_main_job_on_opentofu() {
    main_job(Flavour::OpenTofu);
}

pub(super) const ONE_RELEASE: &str = r#"
variable "kubernetes" { default = null }
variable "values" { default = [] }
variable "drift" { default = null }
variable "enabled" { default = true }
variable "keep" { default = null }
variable "no_hooks" { default = null }

module "web" {
  source          = "../../modules/release"
  kubernetes      = var.kubernetes
  enabled         = var.enabled
  name            = "web"
  namespace       = local.namespace
  chart           = local.chart
  values          = var.values
  drift           = var.drift
  keep_on_destroy = var.keep
  no_hooks        = var.no_hooks
}
"#;

#[test]
fn drift_is_repaired_each_time_or_shown_as_a_warning() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, ONE_RELEASE);
    let edit = || t.patch("configmap", "web", json!({"data": {"a": "by hand"}}));
    terraform.apply().succeeds();

    for _ in 0..2 {
        edit();
        terraform
            .apply()
            .succeeds()
            .says(&format!("repair {}/web:", t.namespace))
            .says("data.a");
        assert_eq!(t.get("configmap", "web")["data"]["a"], "1");
    }

    edit();
    terraform
        .var("drift", "warn")
        .assert_empty_plan()
        .says("tillerman warns about release")
        .says("ConfigMap");
}

#[test]
fn a_failed_first_apply_is_tried_again_and_can_be_destroyed() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, ONE_RELEASE);

    terraform
        .var("values", ["bad: true"])
        .apply()
        .fails()
        .says("Not_Valid");
    assert!(t.exists("configmap", "web"));
    terraform.assert_changes();

    terraform.destroy().succeeds();
    assert!(installed(&t).is_empty());
    assert!(!t.exists("configmap", "web"));
}

#[test]
fn a_release_outlives_its_block_or_its_state_and_is_taken_back_as_it_is() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, ONE_RELEASE);
    terraform.apply().succeeds();

    terraform.write("").apply().succeeds();
    assert_eq!(installed(&t), ["web"]);

    terraform.write(ONE_RELEASE).apply().succeeds();
    assert_eq!(t.statuses(Helm::V3, "web"), ["deployed"]);

    // Both at once, though the destroy of a resource never sees its newest arguments.
    terraform
        .var("keep", true)
        .var("enabled", false)
        .apply()
        .succeeds();
    terraform.destroy().succeeds();
    assert_eq!(t.statuses(Helm::V3, "web"), ["deployed"]);
}

const REFUSING_HOOK: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: Not_Valid, annotations: {helm.sh/hook: pre-delete}}
"#;

#[test]
fn no_hooks_can_be_set_along_with_the_removal() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, ONE_RELEASE);
    t.chart("cm", &[("templates/hook.yaml", REFUSING_HOOK)]);
    terraform.apply().succeeds();

    terraform.var("enabled", false).apply().fails();
    assert!(t.exists("configmap", "web"));
    let apply = terraform.var("no_hooks", true).apply().succeeds();
    assert_in_order(&apply, &["- ConfigMap web", "Plan:"]);
    assert!(installed(&t).is_empty());
    terraform.assert_empty_plan();

    terraform.var("enabled", true).apply().succeeds();
    assert_eq!(installed(&t), ["web"]);
}

#[test]
fn a_release_and_its_chart_that_are_both_gone_can_be_destroyed() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, ONE_RELEASE);
    terraform.apply().succeeds();

    t.helm(Helm::V3, ["uninstall", "web"]);
    fs::remove_dir_all(t.path("charts/cm")).unwrap();

    let destroy = terraform
        .call(["destroy", "-auto-approve", "-refresh=false"])
        .run();
    destroy.succeeds().says("3 destroyed");
}

#[test]
fn a_name_that_is_unknown_stops_the_plan() {
    let t = Sandbox::new();
    let unknown = ONE_RELEASE.replace("\"web\"\n", "terraform_data.name.output\n");
    let terraform = configure(
        &t,
        Flavour::Terraform,
        &format!("{unknown}resource \"terraform_data\" \"name\" {{ input = \"web\" }}"),
    );

    terraform.plan().fails().says("must be known at plan time");
}

#[test]
fn three_hundred_kib_of_values_that_do_not_compress_arrive() {
    let t = Sandbox::new();
    let noise: String = (0..4800_u32)
        .map(|n| tillerman::base::digest::sha256(n.to_be_bytes()))
        .collect();
    let terraform = configure(&t, Flavour::Terraform, ONE_RELEASE);
    t.chart("cm", &[("templates/configmap.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {sum: \"{{ sha256sum .Values.a }}\"}}")]);

    terraform
        .var("values", [format!("a: x{noise}")])
        .apply()
        .succeeds();

    assert_eq!(
        t.get("configmap", "web")["data"]["sum"],
        tillerman::base::digest::sha256(format!("x{noise}"))
    );
    terraform.assert_empty_plan();
}
