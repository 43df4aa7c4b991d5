//! `examples/migrate`: the whole road off Tiller, one apply for each stage.

use crate::migrate::seed::Revision;
use crate::support::*;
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
