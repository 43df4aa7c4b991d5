//! The states that each version's modules wrote, from tests/data/terraform.

use std::fs;

use super::{configure, installed};
use crate::support::*;

fn opens_without_an_uninstall_and_can_be_destroyed(flavour: Flavour, state: &str, hcl: &str) {
    let t = Sandbox::new();
    let fixture =
        |name: &str| fs::read_to_string(project_path("tests/data/terraform").join(name)).unwrap();
    let terraform = configure(&t, flavour, &fixture(hcl));
    let cluster = &t.release(Helm::V3, "any").plan()["cluster_id"];
    let state = fixture(state)
        .replace("NAMESPACE", &t.namespace)
        .replace("CLUSTER", cluster);
    let restore = || fs::write(terraform.state_file(), &state).unwrap();
    let uids = || {
        let objects = t.list("configmaps,deployments,secrets", "");
        Vec::from_iter(objects.iter().map(|it| it["metadata"]["uid"].clone()))
    };

    // This gives the cluster what the state's owners stand for.
    restore();
    terraform.apply().succeeds();
    let before = uids();
    assert!(installed(&t).len() >= 2);

    restore();
    terraform.apply().succeeds().does_not_say("\"destroy\"");
    assert_eq!(uids(), before);
    terraform.assert_empty_plan();
    // Terraform 1.15 exits with 2 here for any configuration that has a data source.
    if flavour != Flavour::Terraform {
        let refresh = terraform.call(["plan", "-refresh-only", "-detailed-exitcode"]);
        refresh.run().succeeds();
    }

    restore();
    terraform.destroy().succeeds();
    assert!(installed(&t).is_empty());
    assert!(!t.exists("deployment", "tiller-deploy"));
}

#[test]
fn of_0_1_0_on_terraform_1_5() {
    let (state, hcl) = ("state-1.json", "state-1.tf");
    opens_without_an_uninstall_and_can_be_destroyed(Flavour::Terraform1_5, state, hcl);
}

#[test]
fn of_0_2_0_on_opentofu() {
    let (state, hcl) = ("state-0.2.0.json", "state-keyed.tf");
    opens_without_an_uninstall_and_can_be_destroyed(Flavour::OpenTofu, state, hcl);
}

#[test]
fn of_0_3_0_and_later_on_terraform() {
    for state in ["state-0.3.0.json", "state-0.4.0.json"] {
        let hcl = "state-keyed.tf";
        opens_without_an_uninstall_and_can_be_destroyed(Flavour::Terraform, state, hcl);
    }
}
