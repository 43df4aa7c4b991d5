//! What a configuration brings along from hashicorp/helm.

use super::{configure, installed};
use crate::support::*;

/// The blocks of the guide's section on a wrapper module.
#[test]
fn the_guides_wrapper_module_works_with_the_providers_block() {
    let t = Sandbox::new();
    let guide = std::fs::read_to_string(project_path("docs/guides/leaving-the-provider.md"));
    let guide = guide.unwrap();
    let section = guide.split_once("## A wrapper module").unwrap().1;
    let blocks = section.split("```hcl\n").skip(1);
    let blocks = Vec::from_iter(blocks.map(|rest| rest.split_once("```").unwrap().0));
    let root = blocks[0]
        .replace("~/.kube/config", t.kubeconfig().to_str().unwrap())
        .replace("\"production\"", "\"test\"")
        .replace("\"shop\"", "local.namespace")
        .replace("\"./charts/web\"", "local.chart");
    let wrapper = blocks[1].replace("../tillerman/", "../../../../modules/");
    let variables = "create kubernetes name namespace chart repository chart_version";
    let variables = variables.split(' ').map(|name| {
        let default = if name == "create" { "true" } else { "null" };
        format!("variable \"{name}\" {{ default = {default} }}\n")
    });
    let terraform = configure(&t, Flavour::Terraform, &root);
    terraform
        .write_file("modules/addon/main.tf", wrapper)
        .write_file("modules/addon/variables.tf", String::from_iter(variables))
        .env("KUBECONFIG", "/nonexistent");

    terraform.apply().succeeds();
    assert_eq!(installed(&t), ["web"]);
    terraform.destroy().succeeds();
    assert!(installed(&t).is_empty());
}

#[test]
fn helms_variables_do_not_lead_to_a_second_copy() {
    let t = Sandbox::offline();
    let request = json!({"name": "web", "chart": t.cm_chart()});
    for (variable, value) in [("HELM_NAMESPACE", "shop"), ("HELM_DRIVER", "configmap")] {
        let plan = t.command("release", "plan", &request).env(variable, value);
        plan.run().refused().says(&format!("unset {variable}"));
    }
}
