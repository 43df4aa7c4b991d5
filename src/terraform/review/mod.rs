//! `tillerman review`: one report of what a saved Terraform plan does to releases.
//!
//! A plan's JSON holds secrets in the clear. The report takes from it only addresses, the results
//! that tillerman itself printed, and names that Terraform does not mark sensitive.

mod declared;
mod findings;
mod plan_file;
mod print;

pub use findings::{Concern, Review};
pub use print::{markdown, text};

pub fn read(json: &str) -> anyhow::Result<Review> {
    Ok(findings::review(&plan_file::plan(json)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_release_that_the_provider_destroys_is_an_uninstall_and_a_forgotten_one_is_not() {
        let resource = |name: &str, action: &str| {
            let address = format!("helm_release.{name}");
            json!({"address": address, "type": "helm_release", "name": name, "change": {"actions": [action]}})
        };
        let changes = [resource("web", "delete"), resource("db", "forget")];
        let plan =
            json!({"format_version": "1.2", "planned_values": {}, "resource_changes": changes});
        let review = read(&plan.to_string()).unwrap();
        assert_eq!(
            review.subjects_with(Concern::Uninstall),
            ["helm_release.web"]
        );
        assert!(text(&review).starts_with("Releases: 1 to uninstall."));
    }
}
