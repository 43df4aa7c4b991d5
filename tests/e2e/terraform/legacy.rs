//! The modules for Terraform 0.11 and 0.12.

use super::{assert_in_order, installed};
use crate::support::*;

/// The address is unknown until the first apply, as a new cluster's is.
const CONFIGURATION: &str = r#"
variable "kubernetes" { default = {} }
variable "home" {}
variable "chart" {}
variable "helm" {}
variable "name" { default = "web" }
variable "a" { default = "1" }
variable "enabled" { default = true }
variable "named_late" { default = false }
variable "names_tiller" { default = true }

resource "null_resource" "cluster" {}

resource "null_resource" "late" {
  triggers = { on = "${var.named_late}" }
}

locals {
  host       = "${replace(null_resource.cluster.id, "/.+/", var.kubernetes["host"])}"
  kubernetes = "${merge(var.kubernetes, map("host", local.host))}"
}

module "tiller" {
  source      = "../../modules/legacy/tiller"
  kubernetes  = "${local.kubernetes}"
  namespace   = "${var.home}"
  enabled     = "${var.enabled}"
  max_history = "${var.a}"
  users       = [{ kind = "Group", name = "ci" }]
  after       = ["${null_resource.cluster.id}"]
}

module "web" {
  source           = "../../modules/legacy/release"
  kubernetes       = "${local.kubernetes}"
  helm             = "${var.helm}"
  name             = "${var.named_late ? null_resource.late.id : var.name}"
  namespace        = "${var.home}"
  tiller_namespace = "${var.names_tiller ? module.tiller.namespace : "elsewhere"}"
  chart            = "${var.chart}"
  enabled          = "${var.enabled}"
  wait             = false
  values           = ["a: ${var.a}"]
  values_from      = [{ kind = "ConfigMap", name = "absent", optional = true }]
  exports          = { a = { kind = "ConfigMap", name = "${var.name}", path = "data.a" } }
}

output "exports" { value = "${module.web.exports}" }
output "revision" { value = "${module.web.revision}" }
"#;

fn whole_life(flavour: Flavour, helm: Helm) {
    let t = Sandbox::new();
    let _node = (helm == Helm::V2).then(|| t.node(&[&t.namespace]));
    let key = t.administrator().key;
    let key = key.lines().nth(1).unwrap();
    let terraform = t.terraform(flavour);
    // To 0.11 a condition is unknown if either of its results is.
    terraform.write(CONFIGURATION.replace("var.named_late ? null_resource.late.id : ", ""));
    terraform.env("KUBECONFIG", "/nonexistent");
    terraform
        .var("kubernetes", t.inline())
        .var("home", &t.namespace);
    terraform
        .var("chart", t.cm_chart())
        .var("helm", helm.path());
    let apply = || terraform.apply().succeeds().hides(key);
    let tiller_first = [
        "tiller.null_resource.sync: Creation complete",
        "release.null_resource.sync: Creating",
    ];

    assert_in_order(&apply(), &tiller_first);
    terraform.assert_empty_plan();
    let uid = t.uid("configmap", "web");

    t.kubectl(["delete", "deployment", "tiller-deploy"]);
    terraform
        .var("a", "2")
        .save_plan()
        .exits(2)
        .hides(key)
        .says("upgrade: values differ at a");
    assert_in_order(
        &terraform.apply_saved().succeeds().says("revision = 2"),
        &tiller_first,
    );

    // Neither new credentials nor another `tiller_namespace` are a new identity.
    t.patch("configmap", "web", json!({"data": {"a": "by hand"}}));
    terraform.var("kubernetes", t.admin_account("new").inline);
    terraform.var("names_tiller", helm == Helm::V2);
    apply().says("revision = 2").says(r#"exports = {"a":"2"}"#);
    assert_eq!(t.get("configmap", "web")["data"]["a"], "2");
    assert_eq!(t.uid("configmap", "web"), uid);

    // Terraform removes the old release before it repairs Tiller.
    t.kubectl(["delete", "deployment", "tiller-deploy"]);
    terraform
        .var("names_tiller", true)
        .var("name", "other")
        .var("a", "3");
    apply();
    assert!(t.exists("configmap", "other") && !t.exists("configmap", "web"));

    terraform.write(CONFIGURATION).var("named_late", true);
    terraform.apply().fails().says("count");
    assert!(t.exists("configmap", "other"));

    terraform.var("named_late", false);
    let removed = match flavour {
        Flavour::Terraform0_11 => terraform.destroy(),
        _ => terraform.var("enabled", false).apply(),
    };
    let release_first = ["other: uninstalled", "deleted Deployment"];
    assert_in_order(&removed.succeeds().hides(key), &release_first);
    assert!(installed(&t).is_empty() && !t.exists("configmap", "other"));
    assert!(!t.exists("deployment", "tiller-deploy"));
}

#[test]
fn whole_life_on_terraform_0_11() {
    whole_life(Flavour::Terraform0_11, Helm::V3);
}

#[test]
fn whole_life_on_terraform_0_12() {
    whole_life(Flavour::Terraform0_12, Helm::V3);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_whole_life() {
    whole_life(Flavour::Terraform0_11, Helm::V2);
    whole_life(Flavour::Terraform0_12, Helm::V2);
}

/// The example, and then the steps of docs/guides/old-terraform.md.
fn on_to_todays_modules(flavour: Flavour, helm: Helm) {
    let t = Sandbox::new();
    let _node = (helm == Helm::V2).then(|| t.node(&[&t.namespace]));
    t.put_on_path("helm", &helm.path());
    let [old, new] = [flavour, Flavour::Terraform].map(|flavour| {
        let terraform = t.terraform(flavour);
        terraform
            .copy_example("legacy")
            .var("namespace", &t.namespace);
        terraform.var("chart", project_path("examples/quickstart/chart"));
        for (name, value) in t.inline().as_object().unwrap() {
            terraform.var(name, value);
        }
        terraform
    });
    old.apply().succeeds();
    let uids = || ["web", "tiller-deploy"].map(|name| t.uid("deployment", name));
    let before = uids();
    if flavour == Flavour::Terraform0_12 {
        let state = t.write("shown.json", old.call(["show", "-json"]).run().stdout);
        let doctor = t.tillerman(["doctor", "-n", &t.namespace, "--state"]);
        doctor.arg(state).run().refused().says("Terraform 0.12");
    }

    let blocks = std::fs::read_to_string(old.folder.join("main.tf")).unwrap();
    let (without_blocks, _) = blocks.split_once("module \"").unwrap();
    old.write(without_blocks).apply().succeeds();
    std::fs::copy(old.state_file(), new.state_file()).unwrap();
    new.write(blocks.replace("modules/legacy/", "modules/"));
    new.apply().succeeds().says("revision = 1");

    assert_eq!(uids(), before);
    new.destroy().succeeds();
    assert!(!t.exists("deployment", "web") && !t.exists("deployment", "tiller-deploy"));
}

#[test]
fn todays_modules_take_over_without_an_uninstall() {
    on_to_todays_modules(Flavour::Terraform0_12, Helm::V3);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_todays_modules_take_over_without_an_uninstall() {
    on_to_todays_modules(Flavour::Terraform0_11, Helm::V2);
}

#[test]
fn a_state_of_the_first_format_is_not_replaced() {
    let t = Sandbox::new();
    let terraform = t.terraform(Flavour::Terraform0_12);
    let state = std::fs::read_to_string(project_path("tests/data/terraform/legacy-state-1.json"));
    terraform.write_file(
        "terraform.tfstate",
        state.unwrap().replace("NAMESPACE", &t.namespace),
    );
    terraform
        .copy_example("legacy")
        .var("namespace", &t.namespace);
    terraform.var("chart", t.cm_chart());
    for (name, value) in t.inline().as_object().unwrap() {
        terraform.var(name, value);
    }

    let plan = terraform.assert_changes().says("sync will be created");
    plan.does_not_say("owner[0] will")
        .does_not_say("owner[0] must");
}

const FROM_ANOTHER_RESOURCE: &str = r#"
variable "home" {}
variable "chart" {}
variable "known" { default = "one" }
variable "own" { default = "1" }

resource "null_resource" "other" {
  triggers = { value = "${var.known}" }
}

module "tiller" {
  source          = "../../modules/legacy/tiller"
  namespace       = "${var.home}"
  service_account = "${null_resource.other.triggers["value"]}"
}

module "web" {
  source    = "../../modules/legacy/release"
  name      = "web"
  namespace = "${var.home}"
  chart     = "${var.chart}"
  wait      = false
  set       = { a = "${null_resource.other.triggers["value"]}", b = "${var.own}" }
}

module "late" {
  source    = "../../modules/legacy/release"
  name      = "late"
  namespace = "${var.home}"
  chart     = "${var.chart}"
  wait      = false
  set       = { a = "id-${null_resource.other.id}" }
}

output "id" { value = "id-${null_resource.other.id}" }
"#;

fn a_value_of_another_resource_is_applied_at_once(flavour: Flavour) {
    let t = Sandbox::new();
    let terraform = t.terraform(flavour);
    terraform.write(FROM_ANOTHER_RESOURCE);
    terraform
        .var("home", &t.namespace)
        .var("chart", t.cm_chart());
    terraform.apply().succeeds();

    let plan = terraform.var("known", "two").save_plan().exits(2);
    plan.says("this plan does not show").does_not_say("in sync");
    terraform.apply_saved().succeeds();
    let pod = t.get("deployment", "tiller-deploy")["spec"]["template"]["spec"].take();
    assert_eq!(pod["serviceAccountName"], "two");
    assert_eq!(t.get("configmap", "web")["data"]["a"], "two");
    assert_eq!(
        t.get("configmap", "late")["data"]["a"],
        terraform.outputs()["id"]
    );
    terraform.assert_empty_plan();

    // An ordinary plan shows its own lines, each on a line of its own, and none of the plan before.
    let plan = terraform.var("own", "2").assert_changes();
    let line_of = |text| {
        plan.stdout
            .lines()
            .position(|line| line.contains(text))
            .unwrap()
    };
    assert!(
        line_of("upgrade: values differ at b") < line_of("~ ConfigMap web"),
        "{plan}"
    );
    plan.does_not_say("this plan does not show")
        .does_not_say("in sync");
}

#[test]
fn a_value_of_another_resource_is_applied_at_once_on_terraform_0_11() {
    a_value_of_another_resource_is_applied_at_once(Flavour::Terraform0_11);
}

#[test]
fn a_value_of_another_resource_is_applied_at_once_on_terraform_0_12() {
    a_value_of_another_resource_is_applied_at_once(Flavour::Terraform0_12);
}

#[test]
fn the_examples_without_modules_apply_a_value_of_another_resource_at_once() {
    for (flavour, example) in [
        (Flavour::Terraform0_11, "null-resource-0.11"),
        (Flavour::Terraform0_12, "null-resource-0.12"),
    ] {
        let t = Sandbox::new();
        let text = std::fs::read_to_string(project_path(&format!("examples/{example}/main.tf")));
        let text = text
            .unwrap()
            .replace("var.greeting", r#"null_resource.other.triggers["value"]"#);
        let other =
            r#"resource "null_resource" "other" { triggers = { value = "${var.greeting}" } }"#;
        let terraform = t.terraform(flavour);
        terraform.write(text + other).var("namespace", &t.namespace);
        terraform.var("chart", t.cm_chart()).apply().succeeds();

        terraform.var("greeting", "Hi").apply().succeeds();
        assert_eq!(t.cm_values("web")["greeting"], "Hi");
        terraform.assert_empty_plan();
        terraform.destroy().succeeds();
        assert!(installed(&t).is_empty() && !t.exists("deployment", "tiller-deploy"));
    }
}

fn helmcmd_example(helm: Helm) {
    let t = Sandbox::new();
    let _node = (helm == Helm::V2).then(|| t.node(&[&t.namespace]));
    t.put_on_path("helm", &helm.path());
    let terraform = t.terraform(Flavour::Terraform0_11);
    terraform.copy_example("legacy-helmcmd");
    terraform
        .var("namespace", &t.namespace)
        .var("tiller_namespace", &t.namespace);
    let (chart, overrides) = ("charts/web", "--values=overrides.yaml");
    let by_helmcmd = match helm {
        Helm::V2 => {
            t.tiller();
            t.helm2_call(&t.namespace)
        }
        _ => t.helm_call(helm, []),
    };
    let install = [
        "upgrade",
        "--install",
        "web",
        chart,
        overrides,
        "--namespace",
        &t.namespace,
    ];
    by_helmcmd
        .args(install)
        .current_dir(&terraform.folder)
        .run()
        .succeeds();

    terraform.assert_changes().says("is in sync");
    terraform
        .write_file("overrides.yaml", "greeting: Hi")
        .apply()
        .succeeds();
    assert_eq!(t.get("configmap", "web")["data"]["greeting"], "Hi");

    let block =
        |name| format!("  set {{\n    name = \"{name}\"\n    value = \"set-canary\"\n  }}\n");
    let text = std::fs::read_to_string(terraform.folder.join("main.tf")).unwrap();
    terraform.write(text.replace(
        "  # The resource's arguments.\n",
        &(block("a") + &block("b")),
    ));
    terraform
        .apply()
        .fails()
        .says("write one map")
        .hides("set-canary");
}

#[test]
fn helmcmds_arguments_work_on_terraform_0_11_and_set_blocks_are_refused() {
    helmcmd_example(Helm::V3);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_helmcmds_arguments_work() {
    helmcmd_example(Helm::V2);
}
