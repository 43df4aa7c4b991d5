//! `tillerman review`: one report of what a saved Terraform plan does to releases.
//!
//! A plan's JSON holds secrets in the clear. The report takes from it only addresses, the results
//! that tillerman itself printed, names and namespaces, and what Terraform does not mark sensitive.

mod fates;
mod finding;
mod instances;
mod moves;
mod patches;
mod print;
mod removed_blocks;
#[cfg(test)]
mod tests;
mod triggers;

pub use finding::Concern;
pub use print::{markdown, text};

use crate::base::error::refusal;
use crate::protocol::state::{ResourceChange, ShowOutput};
use anyhow::Result;
use finding::{Fate, Finding};
use instances::Instance;
use moves::Part;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

pub const HOW: &str =
    "run `terraform plan -out=FILE`, and then `terraform show -json FILE | tillerman review`";

pub struct Review {
    findings: Vec<Finding>,
    modules: usize,
    /// How many of Terraform's "to destroy" are a `sync` that is replaced.
    replaced: usize,
}

impl Review {
    /// `folder` holds the root module.
    pub fn read(json: impl Read, folder: &Path) -> Result<Self> {
        let mut plan = ShowOutput::read(json, "the plan", HOW)?;
        if !plan.is_plan() {
            return Err(refusal("this is a Terraform state, and not a plan", HOW));
        }
        let instances = instances::take_from(&mut plan)?;
        // Terraform saves what it had planned until an error, and 1.5 does not say that it had one.
        if plan.errored || instances.iter().any(Instance::has_failed) {
            return Err(refusal(
                "this plan failed, so it does not say what would change",
                "fix the error that `terraform plan` printed, and plan again",
            ));
        }
        let destroy_steps = match instances.iter().all(|instance| instance.is_configured) {
            true => BTreeSet::new(),
            false => removed_blocks::find(folder),
        };
        let part = |instance| Part {
            instance,
            findings: fates::of(instance, &destroy_steps)
                .into_iter()
                .map(patches::reword)
                .collect(),
        };
        let mut findings = moves::reconcile(instances.iter().map(part).collect());
        findings.extend(
            plan.resource_changes
                .iter()
                .flatten()
                .filter_map(by_provider),
        );
        findings.retain(|finding| finding.fate != Fate::Unchanged || !finding.lines.is_empty());
        findings.sort_by_key(|finding| (finding.fate, !finding.deletes));
        let is_replaced = |it: &&Instance| it.sync.does("delete") && it.sync.does("create");
        Ok(Self {
            findings,
            modules: instances.len(),
            replaced: instances.iter().filter(is_replaced).count(),
        })
    }

    pub fn subjects_with(&self, concern: Concern) -> Vec<&str> {
        let raising = self
            .findings
            .iter()
            .filter(|finding| finding.raises(concern));
        raising.map(|finding| finding.subject.as_str()).collect()
    }
}

/// Whoever moves a release to a module and forgets the `removed` block must not read "no changes".
fn by_provider(resource: &ResourceChange) -> Option<Finding> {
    let reason = "the provider removes it with all its objects. To move it to a module, add a `removed` block with destroy = false";
    (resource.r#type == "helm_release" && resource.change.does("delete"))
        .then(|| Finding::new(Fate::Uninstall, &resource.address, "hashicorp/helm", reason))
}
