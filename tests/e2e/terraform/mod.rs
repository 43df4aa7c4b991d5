//! The modules and the examples, through the real Terraform and OpenTofu.
//! A command costs about a second, so each test is a story of several steps.

mod clusters;
mod credentials;
mod examples;
mod failed_plan;
mod installation;
mod legacy;
mod lifecycle;
mod moves;
mod outputs;
mod porting;
mod review;
mod secrets;
mod stack;
mod states;

use crate::support::*;

/// A work folder with `hcl`, which may use `local.namespace` and `local.chart`, the `cm` chart.
fn configure<'a>(t: &'a Sandbox, flavour: Flavour, hcl: &str) -> Terraform<'a> {
    let terraform = t.terraform(flavour);
    let locals = json!({"locals": {"namespace": t.namespace, "chart": t.cm_chart()}});
    terraform
        .write_file("locals.tf.json", locals.to_string())
        .write(hcl);
    terraform
}

/// The names of the Helm 3 and 4 releases in the sandbox's namespace, sorted.
fn installed(t: &Sandbox) -> Vec<String> {
    let records = t.list("secrets", "owner=helm");
    let names = records
        .iter()
        .map(|record| record["metadata"]["labels"]["name"].as_str().unwrap());
    let names: std::collections::BTreeSet<&str> = names.collect();
    names.into_iter().map(str::to_owned).collect()
}

/// Saves a plan with changes, and reviews it.
#[track_caller]
fn review(t: &Sandbox, terraform: &Terraform) -> Outcome {
    terraform.save_plan().exits(2);
    let plan = terraform.call(["show", "-json", "saved.plan"]).run();
    let review = t.tillerman(["review"]).current_dir(&terraform.folder);
    review.stdin(plan.succeeds().stdout).run().succeeds()
}

/// Fails unless the texts first appear on stdout in this order.
#[track_caller]
fn assert_in_order(outcome: &Outcome, texts: &[&str]) {
    let place = |text: &&str| {
        outcome
            .stdout
            .find(text)
            .unwrap_or_else(|| panic!("expected {text:?}\n{outcome}"))
    };
    let places: Vec<usize> = texts.iter().map(place).collect();
    assert!(
        places.is_sorted(),
        "expected the order {texts:?}\n{outcome}"
    );
}

/// Fails if any file that the programs left holds `canary`. Terraform's own are not looked at.
#[track_caller]
fn assert_no_file_holds(t: &Sandbox, terraform: &Terraform, canary: &str) {
    for folder in [t.home(), t.tmp(), t.cache(), terraform.folder.clone()] {
        for (path, content) in files_under(&folder) {
            let name = path.to_str().unwrap();
            if ![".tfstate", ".tfvars", ".plan", "providers/"]
                .iter()
                .any(|own| name.contains(own))
            {
                assert_hidden(canary, content);
            }
        }
    }
}
