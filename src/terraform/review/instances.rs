//! Finds the instances of tillerman's modules in a plan.

use super::triggers::Triggers;
use crate::base::error::refusal;
use crate::kube::ClusterId;
use crate::protocol::state::{PlannedChange, ShowOutput, StateResource};
use anyhow::Result;
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Instance {
    /// That of the block which the user wrote, such as `module.web["a"]`.
    pub address: String,
    /// False once its block is deleted, or has the source of some other module.
    pub is_configured: bool,
    /// The attributes of `data.external.plan`. It has no `result` if it waits for the apply.
    plan: Value,
    pub owners: Vec<PlannedOwner>,
    pub sync: PlannedChange,
    /// The state has a `sync` that is not tainted, so its triggers are those of what is installed.
    pub was_applied: bool,
}

pub struct PlannedOwner {
    pub address: String,
    /// Its key.
    pub identity: String,
    pub change: PlannedChange,
    pub is_tainted: bool,
}

/// Leaves the changes of other resources in `plan`.
pub fn take_from(plan: &mut ShowOutput) -> Result<Vec<Instance>> {
    let mut found: BTreeMap<String, Instance> = BTreeMap::new();
    let mut prior_owners: BTreeMap<String, StateResource> = BTreeMap::new();
    for resource in plan.take_resources() {
        match (resource.r#type.as_str(), resource.name.as_str()) {
            ("external", "plan") => {
                found.entry(resource.module_address).or_default().plan = resource.values
            }
            ("terraform_data", "sync") if resource.deposed_key.is_none() => {
                found
                    .entry(resource.module_address)
                    .or_default()
                    .was_applied = !resource.tainted
            }
            ("terraform_data", "owner") if resource.deposed_key.is_none() => {
                prior_owners.insert(resource.address.clone(), resource);
            }
            _ => {}
        }
    }
    let changes = plan.resource_changes.get_or_insert_default();
    for resource in changes.extract_if(.., |it| {
        it.r#type == "external" || it.r#type == "terraform_data"
    }) {
        // Terraform runs no provisioner for a deposed object, so destroying it does nothing.
        if resource.deposed.is_some() {
            continue;
        }
        let instance = found.entry(resource.module_address).or_default();
        match (resource.name.as_str(), resource.index.as_str()) {
            ("plan", _) if resource.change.does("read") => instance.plan = resource.change.after,
            ("sync", _) => instance.sync = resource.change,
            ("owner", Some(identity)) => {
                let prior = prior_owners.get(&resource.address);
                let block = prior.and_then(StateResource::block_of_owner);
                instance.address = block.unwrap_or(&instance.address).to_owned();
                instance.owners.push(PlannedOwner {
                    address: resource.address,
                    identity: identity.to_owned(),
                    change: resource.change,
                    is_tainted: prior.is_some_and(|prior| prior.tainted),
                });
            }
            _ => {}
        }
    }
    found.retain(|_, instance| instance.is_ours());
    for (address, instance) in &mut found {
        instance.is_configured = plan.configures(address, "terraform_data.sync");
        if instance.is_configured || instance.address.is_empty() {
            instance.address.clone_from(address);
        }
        if plan.configures(address, "data.external.plan") && instance.is_older() {
            return Err(refusal(
                format!(
                    "{address} is a legacy module, or older than this tillerman, so its plan cannot be read"
                ),
                "unless it is a legacy module, run `tillerman modules DIR` and `terraform init`, and plan again",
            ));
        }
    }
    Ok(found.into_values().collect())
}

impl Instance {
    fn is_ours(&self) -> bool {
        let sides = self
            .owners
            .iter()
            .flat_map(|owner| [&owner.change.before, &owner.change.after]);
        let mut inputs = sides.map(|side| &side["input"]);
        self.plan["query"]["module_version"].is_string()
            || inputs.any(|input| input["format"].is_number() && input["resource"].is_string())
    }

    /// The state may hold an older module's query if this plan has not read the data source again.
    fn is_older(&self) -> bool {
        let query = &self.plan["query"];
        let is_planned = self.sync.does("create") || query["module_legacy"].is_string();
        is_planned && query["module_version"].is_string() && query["subject"].is_null()
    }

    /// Such as `stack shop/all`. Empty if the block is gone.
    pub fn subject(&self) -> &str {
        text_at(&self.plan["query"], "subject")
    }

    pub fn is_disabled(&self) -> bool {
        self.plan["query"]["enabled"] == "false"
    }

    /// tillerman's plan. It is null if tillerman was not asked.
    pub fn result(&self) -> &Value {
        &self.plan["result"]
    }

    /// Whether tillerman's error kept Terraform from planning the module. It stops no destroy.
    pub fn has_failed(&self) -> bool {
        self.result()["error"].is_string() && self.sync.actions.is_empty()
    }

    pub fn triggers(&self) -> Triggers<'_> {
        Triggers::of(&self.sync)
    }

    /// The owner that it had before the apply.
    pub fn old_owner(&self) -> Option<&PlannedOwner> {
        self.owners
            .iter()
            .find(|owner| !owner.change.before.is_null())
    }

    /// The owner that it has after the apply.
    pub fn owner(&self) -> Option<&PlannedOwner> {
        self.owners
            .iter()
            .find(|owner| !owner.change.after.is_null())
    }
}

impl PlannedOwner {
    /// What it stood for before the apply, such as `release shop/web`.
    pub fn subject(&self) -> String {
        format!(
            "{} {}",
            text_at(&self.change.before["input"], "resource"),
            self.identity
        )
    }

    /// Whether its destroy step has `keep_on_destroy`.
    pub fn keeps_own(&self) -> bool {
        is_true(&settings(&self.change.before)["keep_on_destroy"])
    }

    /// Whether a member of its stack had `keep_on_destroy` in the last apply.
    pub fn keeps_member(&self, name: &str) -> bool {
        let settings = settings(&self.change.before);
        let own = settings["releases"][name].get("keep_on_destroy");
        is_true(own.unwrap_or(&settings["defaults/keep_on_destroy"]))
    }

    /// Whether its last apply is known to have been for another cluster than that of a plan's `result`.
    pub fn was_on_another_cluster_than(&self, result: &Value) -> bool {
        let planned = ClusterId::parse(text_at(result, "cluster_id"));
        let both = cluster_of(&self.change.before).zip(planned);
        both.is_some_and(|(stored, planned)| !stored.is_same_cluster(&planned))
    }

    pub fn was_disabled(&self) -> bool {
        self.change.before["input"]["teardown"]["disabled"] == true
    }

    /// Whether the cluster that this one leaves is known to differ from the one that `other` will have.
    pub fn leaves_another_cluster_than(&self, other: &Self) -> bool {
        let (before, after) = (&self.change.before, &other.change.after);
        if let Some((ours, theirs)) = cluster_of(before).zip(cluster_of(after)) {
            return !ours.is_same_cluster(&theirs);
        }
        let (ours, theirs) = (settings(before), settings(after));
        theirs.is_object()
            && ["kubeconfig", "kube_context"]
                .iter()
                .any(|path| ours[path] != theirs[path])
    }
}

fn cluster_of(owner: &Value) -> Option<ClusterId> {
    ClusterId::parse(owner["input"]["teardown"]["cluster_id"].as_str()?)
}

fn is_true(setting: &Value) -> bool {
    *setting == true || *setting == "true"
}

/// Format 1 had them one level up.
fn settings(owner: &Value) -> &Value {
    let input = &owner["input"];
    &input.get("teardown").unwrap_or(input)["settings"]
}

pub fn text_at<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}
