//! Releases that pass from one declarer to another, and owners that take the place of their earlier selves.

use super::{configure, installed, review};
use crate::support::*;

const MOVING: &str = r#"
variable "round" { default = 1 }

module "single" {
  source    = "../../modules/release"
  enabled   = var.round == 1
  name      = "joins"
  namespace = local.namespace
  chart     = local.chart
}

module "keyed" {
  source    = "../../modules/release"
  for_each  = toset(["key-${var.round}"])
  name      = "rekeyed"
  namespace = local.namespace
  chart     = local.chart
  set       = { a = var.round }
}

module "stack" {
  source    = "../../modules/stack"
  name      = "stack-${var.round}"
  namespace = local.namespace
  defaults  = { chart = local.chart }
  releases = { for name, member in {
    joins  = {}
    source = {}
    reader = { needs = ["source"], values_from = [{ kind = "ConfigMap", name = "source", key = "a", path = "read" }] }
  } : name => member if name != "joins" || var.round > 1 }
}
"#;

#[test]
fn what_is_declared_before_and_after_an_apply_is_installed_at_its_end() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, MOVING);
    terraform.apply().succeeds();

    review(&t, terraform.var("round", 2))
        .says("Releases: 4 to move.")
        .says("drop the old one in the next");
    terraform.apply_saved().succeeds();
    assert_eq!(installed(&t), ["joins", "reader", "rekeyed", "source"]);
    assert_eq!(t.get("configmap", "rekeyed")["data"]["a"], "2");
    terraform.assert_empty_plan().does_not_say("warns");

    terraform.destroy().succeeds();
    assert!(installed(&t).is_empty());
}

/// Terraform's own order cannot be chosen, so this plays the one in which the release is gone for a while.
#[test]
fn a_plan_to_upgrade_installs_if_the_former_declarer_went_first() {
    let t = Sandbox::new();
    let holding = |value| [map("db", value)];
    let module = |since, value| {
        let release = t.release(Helm::V3, "db").from("here", since);
        release.holding(&holding(value).each_ref())
    };
    let stack = t.stack(Helm::V3, "all").from("here", "3");
    let declarers = [
        module("1", "first"),
        module("2", "under a new key"),
        module("2", "with a replaced owner").with(json!({"owner": "new"})),
        stack.members(&[("db", &holding("in a stack").each_ref())]),
    ];
    declarers[0].converge();
    for pair in declarers.windows(2) {
        let plan = pair[1].plan().has("action", "upgrade");
        pair[0].run("destroy").ok().has("action", "uninstall");
        // This apply rightly does more than its plan, so it goes without the harness's check of that.
        let Declared {
            resource, request, ..
        } = pair[1].with(json!({"change": plan["change"]}));
        let apply = t.command(resource, "apply", request).run();
        apply.ok().has("action", "install");
    }
}

#[test]
fn a_destroy_does_not_succeed_by_yielding_to_a_module_that_may_be_gone() {
    let t = Sandbox::new();
    let web = t.release(Helm::V3, "web").holding(&[&map("web", "1")]);
    let [restored, lost] = ["1", "2"].map(|since| web.from("here", since));
    for declarer in [&restored, &lost, &restored] {
        declarer.converge();
    }

    let hasty = restored.with(json!({"timeout": 1}));
    hasty.run("destroy").fails().says("may still exist");
    lost.converge();
    hasty.run("destroy").ok().has("action", "none");
    lost.run("destroy").ok().has("action", "uninstall");
}

const INHERITING: &str = r#"
variable "namespace" {}
variable "fails" { default = false }

module "web" {
  source    = "../../modules/release"
  name      = "web"
  namespace = var.namespace
  chart     = local.chart
  set       = { role = local.namespace, fails = var.fails }
}

resource "terraform_data" "downstream" {
  triggers_replace = module.web.namespace
  lifecycle { create_before_destroy = true }
}
"#;

const ROLE: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: {{ .Values.role }} }}";
const REFUSED: &str =
    "{{ if .Values.fails }}{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_Valid}}{{ end }}";

#[test]
fn under_create_before_destroy_a_release_can_move_and_be_destroyed() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, INHERITING);
    t.chart(
        "cm",
        &[
            ("templates/role.yaml", ROLE),
            ("templates/refused.yaml", REFUSED),
        ],
    );
    terraform.var("namespace", t.name("old")).apply().succeeds();

    // A move fails after it has taken the role along, and is given up.
    let role = t.get("clusterrole", &t.namespace);
    terraform
        .var("namespace", t.name("other"))
        .var("fails", true)
        .apply()
        .fails();
    terraform
        .var("namespace", t.name("old"))
        .var("fails", false)
        .apply()
        .succeeds();
    assert_eq!(
        t.get("clusterrole", &t.namespace)["metadata"]["uid"],
        role["metadata"]["uid"]
    );
    terraform.assert_empty_plan().does_not_say("warns");

    terraform.var("namespace", &t.namespace).apply().succeeds();
    assert!(t.history_in(Helm::V3, &t.name("old"), "web").is_empty());
    assert!(t.exists("clusterrole", &t.namespace));

    let owner = format!("module.web.terraform_data.owner[\"{}/web\"]", t.namespace);
    let replace = terraform.call(["apply", "-auto-approve", "-replace", &owner]);
    replace.run().succeeds();
    terraform.assert_empty_plan().does_not_say("warns");
    terraform.destroy().succeeds();
    assert!(installed(&t).is_empty() && !t.exists("clusterrole", &t.namespace));
}

const ALTERNATIVES: &str = r#"
variable "second" { default = false }

module "first" {
  source    = "../../modules/release"
  enabled   = !var.second
  name      = "web"
  namespace = local.namespace
  chart     = local.chart
}

module "second" {
  source    = "../../modules/release"
  enabled   = var.second
  name      = "web"
  namespace = local.namespace
  chart     = local.chart
}
"#;

#[test]
fn two_blocks_of_one_first_plan_can_take_turns() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, ALTERNATIVES);
    terraform.apply().succeeds();
    for (second, newcomer) in [(true, "module.second"), (false, "module.first")] {
        // The target makes the newcomer apply before the other's destroy.
        let early =
            terraform
                .var("second", second)
                .call(["apply", "-auto-approve", "-target", newcomer]);
        early.run().succeeds();
        terraform.apply().succeeds();
        assert_eq!(t.statuses(Helm::V3, "web"), ["deployed"]);
    }
    terraform.destroy().succeeds();
    assert!(installed(&t).is_empty());
}

#[test]
fn a_member_takes_back_what_its_failed_move_took_along() {
    let t = Sandbox::new();
    let chart = t.chart(
        "role",
        &[
            ("templates/role.yaml", ROLE),
            ("templates/refused.yaml", REFUSED),
        ],
    );
    let stack = |namespace: &str| {
        let set = json!({"role": t.namespace, "fails": namespace != t.namespace});
        let web =
            json!({"chart": chart, "namespace": namespace, "take_ownership": true, "set": set});
        t.request(Helm::V3, json!({"name": "all", "releases": {"web": web}}))
    };
    let at_home = stack(&t.namespace);
    t.run("stack", "apply", &at_home).ok();
    t.run("stack", "apply", stack(&t.name("other"))).fails();

    t.run("stack", "apply", &at_home).ok();
    t.run("stack", "plan", &at_home).ok().has("warnings", "");
    t.run("stack", "destroy", &at_home).ok();
    assert!(!t.exists("clusterrole", &t.namespace));
}

#[test]
fn the_damaged_record_of_a_release_that_took_an_object_stops_no_plan_of_its_former_holder() {
    let t = Sandbox::new();
    let holding = |name| t.release(Helm::V3, name).holding(&[&map("shared", "1")]);
    holding("first").run("apply").ok();
    let second = holding("second").with(json!({"take_ownership": true}));
    second.run("apply").ok();
    let damage = json!({"data": {"release": "eHh4eA=="}});
    t.patch("secret", "sh.helm.release.v1.second.v1", damage);

    let plan = holding("first").plan().has("action", "none");
    plan.mentions("warnings", "is left alone");
}
