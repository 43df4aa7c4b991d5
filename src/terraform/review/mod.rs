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
    Ok(findings::review(&plan_file::modules(json)?))
}
