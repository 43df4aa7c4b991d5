//! Clusters that are made in the same apply, replaced, or swapped for another.

use std::fs;

use super::lifecycle::ONE_RELEASE;
use super::{assert_in_order, configure, installed};
use crate::support::*;

/// As with a cloud's cluster, the address and the credentials are unknown until it is made.
const FROM_NOTHING: &str = r#"
variable "kubernetes" {}
variable "helm" {}

resource "terraform_data" "cluster" {}

locals {
  kubernetes = { for key, value in var.kubernetes : key => terraform_data.cluster.id == "" ? "" : value }
}

module "tiller" {
  source     = "../../modules/tiller"
  kubernetes = local.kubernetes
  namespace  = local.namespace
}

module "web" {
  source           = "../../modules/release"
  kubernetes       = local.kubernetes
  helm             = var.helm
  name             = "web"
  namespace        = local.namespace
  chart            = local.chart
  tiller_namespace = module.tiller.namespace
}
"#;

fn from_nothing_and_back(version: Kubernetes, helm: Helm) {
    let t = Sandbox::on(version);
    let key = t.administrator().key;
    let key = key.lines().nth(1).unwrap();
    let terraform = configure(&t, Flavour::Terraform, FROM_NOTHING);
    terraform
        .env("KUBECONFIG", "/nonexistent")
        .var("kubernetes", t.inline())
        .var("helm", helm.path());
    let _node = (helm == Helm::V2).then(|| t.node(&[&t.namespace]));
    let tiller = |event: &str| format!("owner[\"{}\"]: {event}", t.namespace);
    let web = |event: &str| format!("owner[\"{}/web\"]: {event}", t.namespace);

    let apply = terraform.apply().succeeds().hides(key);
    assert_in_order(
        &apply,
        &[
            "cluster: Creation complete",
            "tiller.terraform_data.sync[0]: Creation complete",
            "web.terraform_data.sync[0]: Creating",
        ],
    );
    assert_eq!(t.statuses(helm, "web"), ["deployed"]);
    terraform.assert_empty_plan();

    let destroy = terraform.destroy().succeeds().hides(key);
    let order = [
        &web("Destruction complete"),
        &tiller("Destroying"),
        &tiller("Destruction complete"),
        "cluster: Destroying",
    ];
    assert_in_order(&destroy, &order);
    assert!(t.statuses(helm, "web").is_empty());
    assert!(!t.exists("configmap", "web") && !t.exists("deployment", "tiller-deploy"));
}

#[test]
fn cluster_tiller_and_release_come_in_one_apply_and_go_in_reverse() {
    from_nothing_and_back(Kubernetes::Current, Helm::V4);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_cluster_tiller_and_release_come_in_one_apply_and_go_in_reverse() {
    for version in Kubernetes::ALL {
        from_nothing_and_back(version, Helm::V2);
    }
}

const TILLER: &str = r#"
variable "force" { default = null }

module "tiller" {
  source        = "../../modules/tiller"
  namespace     = local.namespace
  rbac          = "namespaced"
  force_destroy = var.force
}
"#;

#[test]
fn a_tiller_that_holds_a_release_goes_only_by_force() {
    let t = Sandbox::new();
    let terraform = configure(&t, Flavour::Terraform, TILLER);
    terraform.apply().succeeds();
    let recorded = fs::read(project_path("tests/data/helm2/storage/deployed.json")).unwrap();
    let record = &serde_json::from_slice::<Value>(&recorded).unwrap()["items"][0];
    let metadata =
        json!({"name": record["metadata"]["name"], "labels": record["metadata"]["labels"]});
    t.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": record["data"]}));

    terraform
        .destroy()
        .fails()
        .says("force_destroy")
        .says("apply it first");
    assert!(t.exists("deployment", "tiller-deploy"));

    terraform.var("force", true).apply().succeeds();
    terraform.destroy().succeeds();
    assert!(!t.exists("deployment", "tiller-deploy"));
}

const WRITTEN_KUBECONFIG: &str = r#"
variable "content" {}
variable "empty" { default = false }

resource "local_sensitive_file" "kubeconfig" {
  filename = "${path.root}/kubeconfig"
  content  = var.content
}

module "release" {
  source = "../../modules/release"
  for_each = {
    known   = var.empty ? "" : local_sensitive_file.kubeconfig.filename
    unknown = local_sensitive_file.kubeconfig.id == "" ? "" : local_sensitive_file.kubeconfig.filename
  }
  kubeconfig = each.value
  name       = each.key
  namespace  = local.namespace
  chart      = local.chart
}
"#;

#[test]
fn a_kubeconfig_written_in_the_same_apply_is_used_and_never_the_ambient_one() {
    let t = Sandbox::new();
    let account = t.admin_account("written");
    let terraform = configure(&t, Flavour::Terraform, WRITTEN_KUBECONFIG);
    terraform.var("content", fs::read_to_string(&account.kubeconfig).unwrap());

    let requests = t.requests_during(|| {
        terraform
            .var("empty", true)
            .plan()
            .fails()
            .says("`kubeconfig` is empty");
        terraform
            .var("empty", false)
            .apply()
            .succeeds()
            .says("apply will look again");
        terraform.assert_empty_plan();
    });

    assert_eq!(installed(&t), ["known", "unknown"]);
    assert!(
        requests.iter().all(|request| request.user == account.user),
        "{requests:#?}"
    );
}

#[test]
fn a_release_follows_its_cluster_and_another_clusters_is_left_alone() {
    let (shared, private) = (Sandbox::new(), Sandbox::private(Kubernetes::Current));
    let on_private = || private.history_in(Helm::V3, &shared.namespace, "web").len();
    let terraform = configure(&shared, Flavour::Terraform, ONE_RELEASE);
    terraform
        .var("kubernetes", private.inline())
        .apply()
        .succeeds();

    private.cluster().replace();
    terraform
        .apply()
        .succeeds()
        .says(&format!("install {}/web:", shared.namespace));
    assert_eq!(on_private(), 1);

    // The state still holds the first cluster's credentials, which must not be used.
    terraform
        .var("kubernetes", shared.inline())
        .apply()
        .succeeds();
    assert_eq!(installed(&shared), ["web"]);
    let blind = terraform
        .call(["destroy", "-auto-approve"])
        .env("TILLERMAN_HANDOFF", "off");
    blind.run().fails().says("for another connection");
    terraform.destroy().succeeds();
    assert!(installed(&shared).is_empty());
    assert_eq!(on_private(), 1);

    // A kubeconfig that has come to mean a cluster with someone else's release of that name.
    terraform
        .var("kubernetes", Value::Null)
        .save_plan()
        .exits(2);
    let elsewhere = |args: &[&str]| {
        let call = terraform.call(args.iter().copied());
        call.env("KUBECONFIG", private.kubeconfig())
    };
    let saved = elsewhere(&["apply", "saved.plan"]).run();
    saved.fails().says("made for another cluster");
    terraform.apply().succeeds();
    let destroy = || elsewhere(&["destroy", "-auto-approve"]);
    let refused = destroy().run().fails();
    refused.says("is not the cluster of the last apply");
    let told = destroy().env("TILLERMAN_IF_UNREACHABLE", "skip");
    told.run().succeeds();
    assert_eq!((installed(&shared).len(), on_private()), (1, 1));
}

const PARTLY_KEPT: &str = r#"
variable "enabled" { default = true }

module "stack" {
  source    = "../../modules/stack"
  enabled   = var.enabled
  name      = "all"
  namespace = local.namespace
  defaults  = { chart = local.chart }
  releases  = { web = {}, db = { keep_on_destroy = true } }
}
"#;

#[test]
fn a_module_whose_owner_stays_is_disabled_only_where_it_is_installed() {
    let (shared, private) = (Sandbox::new(), Sandbox::private(Kubernetes::Current));
    let terraform = configure(&shared, Flavour::Terraform, PARTLY_KEPT);
    let apply_elsewhere = || {
        let call = terraform.call(["apply", "-auto-approve"]);
        call.env("KUBECONFIG", private.kubeconfig()).run()
    };
    terraform.apply().succeeds();
    terraform.var("enabled", false);
    apply_elsewhere().fails().says("has nothing to remove");
    terraform.apply().succeeds();
    assert_eq!(installed(&shared), ["db"]);

    // The state remembers only the first cluster, which must not stop the removal from a later one.
    terraform.var("enabled", true);
    apply_elsewhere().succeeds();
    terraform.var("enabled", false);
    apply_elsewhere().succeeds();
    assert!(
        private
            .history_in(Helm::V3, &shared.namespace, "web")
            .is_empty()
    );
}

#[test]
fn a_cluster_under_a_new_address_is_the_same_cluster() {
    let t = Sandbox::new();
    let account = t.admin_account("runner");
    let terraform = configure(&t, Flavour::Terraform, ONE_RELEASE);
    terraform
        .env("CLUSTER_TOKEN", &account.token)
        .env("TILLERMAN_HANDOFF", "off");
    let mut kubernetes = t.inline_with(json!({"token_env": "CLUSTER_TOKEN"}));
    let host = kubernetes["host"].as_str().unwrap().to_owned();
    kubernetes["host"] = host.replace("127.0.0.1", "localhost").into();
    terraform.var("kubernetes", &kubernetes).apply().succeeds();

    kubernetes["host"] = host.into();
    let apply = terraform.var("kubernetes", &kubernetes).apply().succeeds();
    apply.says("0 added, 1 changed, 0 destroyed");
    terraform.destroy().succeeds();
    assert!(installed(&t).is_empty());
}
