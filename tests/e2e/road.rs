//! `examples/migrate`: the whole road off Tiller, one apply for each stage.

use crate::migrate::seed::Revision;
use crate::support::*;
use std::path::PathBuf;
use tillerman::helm::records::Status;

#[test]
fn the_road_leads_from_tillers_records_to_helm_4() {
    let t = Sandbox::new();
    let shop = t.name("shop");
    t.create_namespace(&shop);
    let mut revision = Revision::new(&t, "shop", 1, Status::Deployed);
    revision.namespace.clone_from(&shop);
    revision.values = "sale: true\n".to_owned();
    let chart = project_path("examples/migrate/chart");
    revision.rendering(&t, &chart).install(&t);

    let terraform = example(&t, Flavour::Terraform, Helm::V4);
    travel(&t, &terraform);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_road_leads_to_helm_3_and_4() {
    for (flavour, helm) in [
        (Flavour::Terraform1_5, Helm::V3),
        (Flavour::OpenTofu, Helm::V4),
    ] {
        let t = Sandbox::new();
        let terraform = example(&t, flavour, helm);
        terraform.var("old_helm", Helm::V2.path());
        let _node = t.node(&[&t.namespace]);
        terraform.apply().succeeds();
        terraform.assert_empty_plan();
        assert_eq!(t.statuses(Helm::V2, "shop"), ["deployed"]);
        travel(&t, &terraform);
    }
}

fn example(t: &Sandbox, flavour: Flavour, helm: Helm) -> Terraform<'_> {
    let terraform = t.terraform(flavour);
    terraform
        .copy_example("migrate")
        .var("new_helm", helm.path());
    terraform.var("tiller_namespace", &t.namespace);
    terraform.var("namespace", t.name("shop"));
    terraform
}

/// From a release that Tiller holds to the end of the road, and on to an upgrade and a destroy.
fn travel(t: &Sandbox, terraform: &Terraform) {
    let shop = t.name("shop");
    let uids = || {
        let objects = t
            .list_in(&shop, "configmaps,deployments,pods", "")
            .into_iter();
        let own = objects.filter(|each| each["metadata"]["name"] != "kube-root-ca.crt");
        Vec::from_iter(own.map(|each| each["metadata"]["uid"].clone()))
    };
    eventually("the pod", || uids().len() == 3);
    let before = uids();

    for (stage, records, has_tiller) in [
        ("migrated", 1, true),
        ("cleaned", 0, true),
        ("done", 0, false),
    ] {
        terraform.var("stage", stage).apply().succeeds();
        terraform.assert_empty_plan();
        assert_eq!(
            t.history_in(Helm::V3, &shop, "shop"),
            [(1, "deployed".to_owned())]
        );
        assert_eq!(t.statuses(Helm::V2, "shop").len(), records, "{stage}");
        assert_eq!(
            t.exists("deployment", "tiller-deploy"),
            has_tiller,
            "{stage}"
        );
        assert_eq!(uids(), before, "{stage}");
    }
    assert!(terraform.folder.join("helm2-backup.json").exists());

    terraform.var("sale", false).apply().succeeds();
    assert_eq!(
        t.get_in(&shop, "configmap", "shop")["data"],
        json!({"open": "yes"})
    );
    assert_eq!(uids(), before);

    terraform.destroy().succeeds();
    assert_eq!(t.history_in(Helm::V3, &shop, "shop"), []);
    assert_eq!(t.find_in(&shop, "deployment", "shop"), None);
}

/// As old charts are: `heritage` is in a selector, in a claim template, and under a checksum.
const DATABASE: &str = r#"
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  serviceName: db
  selector:
    matchLabels: {app: db, heritage: {{ .Release.Service }}}
  template:
    metadata:
      labels: {app: db, heritage: {{ .Release.Service }}}
      annotations:
        checksum: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum }}
    spec:
      containers: [{name: db, image: db}]
  volumeClaimTemplates:
    - metadata:
        name: data
        labels: {heritage: {{ .Release.Service }}}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
"#;

const SETTINGS: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels: {app.kubernetes.io/managed-by: {{ .Release.Service }}, spelt-out: 'Helm'}
";

/// `cm`, with a subchart that depends on `.Release.Service` staying the same.
fn old_chart(t: &Sandbox) -> PathBuf {
    t.cm_chart();
    t.chart(
        "cm",
        &[
            (
                "charts/db/Chart.yaml",
                "{apiVersion: v1, name: db, version: 1.0.0}",
            ),
            ("charts/db/templates/database.yaml", DATABASE),
            ("charts/db/templates/settings.yaml", SETTINGS),
        ],
    )
}

/// Of the objects of `old_chart`, once its pod and its claim are there.
fn uids_in(t: &Sandbox, namespace: &str) -> Vec<Value> {
    let uids = || {
        let objects = t
            .list_in(namespace, "configmaps,statefulsets,pods,pvc", "")
            .into_iter();
        let own = objects.filter(|each| each["metadata"]["name"] != "kube-root-ca.crt");
        Vec::from_iter(own.map(|each| each["metadata"]["uid"].clone()))
    };
    eventually("the pod and the claim", || uids().len() == 5);
    uids()
}

#[test]
fn tillers_labels_outlast_a_migration_and_every_upgrade() {
    let t = Sandbox::new();
    let chart = old_chart(&t);
    let revision = Revision::new(&t, "shop", 1, Status::Deployed);
    let mut revision = revision.rendering(&t, &chart);
    let as_helm = revision.manifest.clone();
    revision.manifest = as_helm.replace(": Helm", ": Tiller");
    revision.install(&t);
    t.run("migrate", "apply", json!({"tiller_namespace": t.namespace}))
        .ok();

    let mut generations = Vec::new();
    for (a, helm) in [(2, Helm::V3_9), (3, Helm::V3), (4, Helm::V4)] {
        let request = t.request(
            helm,
            json!({"name": "shop", "chart": chart, "set": {"a": a}}),
        );
        t.run("release", "apply", &request)
            .ok()
            .has("action", "upgrade");
        t.run("release", "plan", &request)
            .ok()
            .has("action", "none");
        let database = t.get("statefulset", "db");
        assert_eq!(
            database["spec"]["selector"]["matchLabels"]["heritage"],
            "Tiller"
        );
        generations.push(database["metadata"]["generation"].clone());
    }
    assert_eq!(generations[0], generations[2]);
}

#[test]
fn a_chart_that_spells_tiller_out_goes_on_as_helms() {
    let t = Sandbox::new();
    old_chart(&t);
    let database = DATABASE.replace("{{ .Release.Service }}", "Tiller");
    let chart = t.chart("cm", &[("charts/db/templates/database.yaml", &database)]);
    for a in [1, 2] {
        let fields = json!({"name": "shop", "chart": chart, "set": {"a": a}, "wait": false});
        t.run("release", "apply", t.request(Helm::V3, fields)).ok();
    }
    assert_eq!(t.get("statefulset", "db")["metadata"]["generation"], 1);
}

const HACK: &str = r#"
resource "null_resource" "helm_init" {
  provisioner "local-exec" {
    command = <<EOF
set -e
export TILLER_NAMESPACE=${var.home}
kubectl -n ${var.home} create serviceaccount tiller
kubectl create clusterrolebinding ${var.home} --clusterrole cluster-admin --serviceaccount ${var.home}:tiller
${var.helm} init --skip-repos
kubectl -n ${var.home} patch deploy tiller-deploy -p '{"spec":{"template":{"spec":{"serviceAccount":"tiller","serviceAccountName":"tiller"}}}}'
kubectl -n ${var.home} rollout status deploy tiller-deploy
until ${var.helm} list --tiller-connection-timeout 2; do sleep 1; done
${var.helm} install ${var.chart} --name shop --namespace ${var.shop} --set a=1
EOF
  }
}
"#;

const VARIABLES: &str = r#"
variable "home" {}
variable "shop" {}
variable "chart" {}
variable "helm" {}
variable "a" { default = "1" }
variable "kubernetes" { default = {} }
variable "has_tiller" { default = true }
"#;

const MODULES: &str = r#"
module "tiller" {
  source     = "../../modules/legacy/tiller"
  kubernetes = "${var.kubernetes}"
  namespace  = "${var.home}"
  enabled    = "${var.has_tiller}"
}

module "shop" {
  source           = "../../modules/legacy/release"
  kubernetes       = "${var.kubernetes}"
  name             = "shop"
  namespace        = "${var.shop}"
  chart            = "${var.chart}"
  helm             = "${var.helm}"
  set              = { a = "${var.a}" }
  tiller_namespace = "${module.tiller.namespace}"
}
"#;

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_road_from_the_hack_to_helm_4_replaces_no_object() {
    let t = Sandbox::new();
    let _node = t.node(&[&t.namespace]);
    let (shop, chart) = (t.name("shop"), old_chart(&t));
    let [old, new] = [Flavour::Terraform0_11, Flavour::Terraform].map(|flavour| {
        let terraform = t.terraform(flavour);
        terraform.write_file("variables.tf", VARIABLES);
        terraform
            .var("home", &t.namespace)
            .var("shop", &shop)
            .var("chart", &chart);
        terraform
            .var("helm", Helm::V2.path())
            .var("kubernetes", t.inline());
        terraform
    });
    old.write(HACK).apply().succeeds();
    let tillers_uids = || {
        let objects = t
            .list("deployments,services,pods", "name=tiller")
            .into_iter();
        Vec::from_iter(objects.map(|each| each["metadata"]["uid"].clone()))
    };
    let (before, tiller_before) = (uids_in(&t, &shop), tillers_uids());
    let arrives = |terraform: &Terraform, a: &str, helm: Helm, revision: u32| {
        terraform
            .var("a", a)
            .var("helm", helm.path())
            .apply()
            .succeeds();
        terraform.assert_empty_plan();
        let records = if helm == Helm::V2 {
            &t.namespace
        } else {
            &shop
        };
        let newest = t.history_in(helm, records, "shop").pop();
        assert_eq!(newest, Some((revision, "deployed".to_owned())));
        assert_eq!(t.get_in(&shop, "configmap", "shop")["data"]["a"], a);
        assert_eq!(
            t.get_in(&shop, "statefulset", "db")["metadata"]["generation"],
            1
        );
        assert_eq!(uids_in(&t, &shop), before);
    };

    old.write(MODULES).env("KUBECONFIG", "/nonexistent");
    arrives(&old, "1", Helm::V2, 1);
    arrives(&old, "2", Helm::V2, 2);

    old.write("").apply().succeeds();
    std::fs::copy(old.state_file(), new.state_file()).unwrap();
    let todays = MODULES.replace("legacy/", "");
    arrives(new.write(&todays), "2", Helm::V2, 2);

    let migrate = r#"
  depends_on = [module.migrate]
}

module "migrate" {
  source           = "../../modules/migrate"
  kubernetes       = var.kubernetes
  tiller_namespace = var.home
  cleanup          = true
}"#;
    new.write(todays.trim_end().trim_end_matches('}').to_owned() + migrate);
    arrives(&new, "2", Helm::V3, 2);
    arrives(&new, "3", Helm::V3, 3);
    arrives(&new, "4", Helm::V4, 4);
    assert_eq!(tillers_uids(), tiller_before);

    arrives(new.var("has_tiller", false), "4", Helm::V4, 4);
    assert!(!t.exists("deployment", "tiller-deploy") && !t.exists("service", "tiller-deploy"));
}
