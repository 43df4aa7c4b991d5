//! What a workspace manages, from the output of `terraform show -json`.

use crate::base::error::{Advice, refusal};
use crate::base::{limits, text};
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StateResource {
    pub address: String,
    pub mode: String,
    pub r#type: String,
    pub name: String,
    pub provider_name: String,
    pub values: Value,
    /// Of the Terraform or OpenTofu that showed the state.
    #[serde(skip)]
    pub terraform_version: String,
}

#[derive(Deserialize)]
struct Shown {
    format_version: Option<String>,
    terraform_version: Option<String>,
    values: Option<Values>,
    /// In a plan.
    prior_state: Option<Box<Shown>>,
}

#[derive(Deserialize)]
struct Values {
    root_module: Module,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Module {
    resources: Vec<StateResource>,
    child_modules: Vec<Module>,
}

/// The managed resources in all of these files.
pub fn resources(files: &[PathBuf]) -> Result<Vec<StateResource>> {
    let all = files.iter().map(|path| read(path).bad_request());
    Ok(managed(all.collect::<Result<_>>()?))
}

/// Like `resources`, for a caller that draws conclusions from what is missing.
pub fn every_resource(files: &[PathBuf]) -> Result<Vec<StateResource>> {
    let whole = |path: &PathBuf| {
        let shown = read(path).bad_request()?;
        let version = shown.terraform_version.as_deref().unwrap_or_default();
        if version.starts_with("0.12.") {
            return Err(refusal(
                format!(
                    "the state {} is from Terraform 0.12, whose `show -json` leaves out tillerman's modules",
                    path.display()
                ),
                "run doctor without --state, and look for each owner that it prints in `terraform state pull`",
            ));
        }
        Ok(shown)
    };
    Ok(managed(files.iter().map(whole).collect::<Result<_>>()?))
}

fn managed(all: Vec<Shown>) -> Vec<StateResource> {
    let mut found = Vec::new();
    for shown in all {
        let values = shown.values.or_else(|| shown.prior_state?.values);
        let mut modules = Vec::from_iter(values.map(|values| values.root_module));
        while let Some(module) = modules.pop() {
            found.extend(module.resources.into_iter().map(|resource| StateResource {
                terraform_version: shown.terraform_version.clone().unwrap_or_default(),
                ..resource
            }));
            modules.extend(module.child_modules);
        }
    }
    found.retain(|resource| resource.mode == "managed");
    found
}

fn read(path: &Path) -> Result<Shown> {
    let what = format!("the state {}", path.display());
    let file = std::fs::File::open(path).with_context(|| format!("cannot open {what}"))?;
    let bytes = limits::read_at_most(file, limits::UNPACKED_BYTES, &what)?;
    let json = text::decode(&bytes).with_context(|| format!("cannot read {what}"))?;
    // The parser's own message may quote a secret.
    let shown = serde_json::from_str::<Shown>(&json).ok();
    shown
        .filter(|shown| shown.format_version.is_some())
        .ok_or_else(|| {
            refusal(
                format!("{what} is not the output of `terraform show -json`"),
                "write it with `terraform show -json > FILE`; a .tfstate file has another form",
            )
        })
}

impl StateResource {
    pub fn text(&self, attribute: &str) -> Option<&str> {
        let text = self.values.get(attribute)?.as_str();
        text.filter(|text| !text.is_empty())
    }
}
