//! Reads the output of `terraform show -json`: a state, or a plan with the state that it starts
//! from.
//!
//! That output holds secrets in the clear, and the JSON parser's messages may quote them, so those
//! messages are never passed on.

use crate::base::error::{Advice, refusal};
use crate::base::{limits, text};
use anyhow::{Context, Result};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::error::Category;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ShowOutput {
    format_version: Option<String>,
    terraform_version: String,
    values: Option<Values>,
    /// The fields from here on are only in a plan.
    planned_values: Option<IgnoredAny>,
    prior_state: Option<Box<ShowOutput>>,
    pub resource_changes: Option<Vec<ResourceChange>>,
    configuration: Option<Configuration>,
    pub errored: bool,
}

#[derive(Deserialize)]
struct Values {
    root_module: StateModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StateModule {
    address: String,
    resources: Vec<StateResource>,
    child_modules: Vec<StateModule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StateResource {
    pub address: String,
    pub mode: String,
    pub r#type: String,
    pub name: String,
    /// This is the resource's key under `count` or `for_each`.
    pub index: Value,
    pub provider_name: String,
    #[serde(deserialize_with = "attributes")]
    pub values: Value,
    pub tainted: bool,
    pub deposed_key: Option<String>,
    /// The address is like `module.web["a"]`, and is empty for the root module.
    #[serde(skip)]
    pub module_address: String,
    /// This is the version of the Terraform or OpenTofu that printed the state.
    #[serde(skip)]
    pub terraform_version: String,
}

#[derive(Deserialize)]
pub struct ResourceChange {
    #[serde(default)]
    pub address: String,
    #[serde(default)]
    pub module_address: String,
    pub r#type: String,
    pub name: String,
    #[serde(default)]
    pub index: Value,
    /// This is set for an old object that `create_before_destroy` has replaced and not yet
    /// destroyed. Its replacement has the same address.
    pub deposed: Option<String>,
    pub change: PlannedChange,
}

/// What Terraform will do to one resource.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PlannedChange {
    /// A replacement has two actions, in the order in which Terraform takes them.
    pub actions: Vec<String>,
    #[serde(deserialize_with = "attributes")]
    pub before: Value,
    #[serde(deserialize_with = "attributes")]
    pub before_sensitive: Value,
    #[serde(deserialize_with = "attributes")]
    pub after: Value,
    #[serde(deserialize_with = "attributes")]
    pub after_sensitive: Value,
    #[serde(deserialize_with = "attributes")]
    pub after_unknown: Value,
}

#[derive(Deserialize)]
struct Configuration {
    root_module: ConfiguredModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfiguredModule {
    resources: Vec<ConfiguredResource>,
    module_calls: BTreeMap<String, ModuleCall>,
}

#[derive(Deserialize)]
struct ConfiguredResource {
    address: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModuleCall {
    module: ConfiguredModule,
}

/// Attributes that cannot be parsed become null, since another provider's may nest deeper than the
/// parser allows.
fn attributes<'de, D: Deserializer<'de>>(json: D) -> Result<Value, D::Error> {
    Ok(serde_json::from_str(<&RawValue>::deserialize(json)?.get()).unwrap_or_default())
}

impl ShowOutput {
    /// `what` names the input in errors, and `remedy` says how to make it.
    pub fn read(input: impl Read, what: &str, remedy: &str) -> Result<Self> {
        let bytes = limits::read_at_most(input, limits::UNPACKED_BYTES, what).bad_request()?;
        let refuse = |fault: &str| refusal(format!("{what} {fault}"), remedy);
        if bytes.starts_with(b"PK") {
            return Err(refuse("is the plan file itself, and not its JSON"));
        }
        let json =
            text::decode(&bytes).map_err(|error| refuse(&format!("cannot be read: {error}")))?;
        if json.trim_start().is_empty() {
            return Err(refuse("is empty"));
        }
        if json.trim_start().starts_with(r#"{"@level""#) {
            return Err(refuse("is the log of `terraform plan -json`"));
        }
        const OTHER_JSON: &str = "is not the output of `terraform show -json`";
        let shown: Self = serde_json::from_str(&json).map_err(|error| {
            refuse(match error.classify() {
                Category::Eof => "is cut short",
                Category::Data => OTHER_JSON,
                Category::Syntax | Category::Io => "is not JSON",
            })
        })?;
        let version = shown
            .format_version
            .as_deref()
            .ok_or_else(|| refuse(OTHER_JSON))?;
        if !matches!(version.split('.').next(), Some("0" | "1")) {
            return Err(refusal(
                format!("{what} has a newer format than tillerman knows"),
                "install a newer tillerman",
            ));
        }
        Ok(shown)
    }

    pub fn is_plan(&self) -> bool {
        self.planned_values.is_some()
    }

    /// The resources and data sources of the state, or of the state that the plan starts from.
    pub fn take_resources(&mut self) -> Vec<StateResource> {
        let values = self
            .values
            .take()
            .or_else(|| self.prior_state.take()?.values);
        let mut modules = Vec::from_iter(values.map(|values| values.root_module));
        let mut found = Vec::new();
        while let Some(module) = modules.pop() {
            found.extend(module.resources.into_iter().map(|resource| StateResource {
                module_address: module.address.clone(),
                terraform_version: self.terraform_version.clone(),
                ..resource
            }));
            modules.extend(module.child_modules);
        }
        found
    }

    /// Whether the plan's configuration has a block for `resource`, such as `terraform_data.owner`, in that module.
    pub fn configures(&self, module_address: &str, resource: &str) -> bool {
        let Some(configuration) = &self.configuration else {
            return true;
        };
        let address = without_keys(module_address);
        let mut names = address.split('.').skip(1).step_by(2);
        let module = names.try_fold(&configuration.root_module, |module, name| {
            Some(&module.module_calls.get(name)?.module)
        });
        module.is_some_and(|module| module.resources.iter().any(|it| it.address == resource))
    }
}

/// The managed resources in all of these files.
pub fn resources(files: &[PathBuf]) -> Result<Vec<StateResource>> {
    Ok(managed(
        files
            .iter()
            .map(|path| read_file(path))
            .collect::<Result<_>>()?,
    ))
}

/// Like `resources`, but refuses a state that may be incomplete. Use it to conclude that no state
/// has a resource.
pub fn every_resource(files: &[PathBuf]) -> Result<Vec<StateResource>> {
    let whole = |path: &PathBuf| {
        let shown = read_file(path)?;
        if shown.terraform_version.starts_with("0.12.") {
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

fn managed(mut all: Vec<ShowOutput>) -> Vec<StateResource> {
    let resources = all.iter_mut().flat_map(ShowOutput::take_resources);
    resources
        .filter(|resource| resource.mode == "managed")
        .collect()
}

fn read_file(path: &Path) -> Result<ShowOutput> {
    let what = format!("the state {}", path.display());
    let file = std::fs::File::open(path).with_context(|| format!("cannot open {what}"));
    let remedy = "write it with `terraform show -json > FILE`; a .tfstate file has another form";
    ShowOutput::read(file.bad_request()?, &what, remedy)
}

impl StateResource {
    pub fn text(&self, attribute: &str) -> Option<&str> {
        let text = self.values.get(attribute)?.as_str();
        text.filter(|text| !text.is_empty())
    }

    /// If this is the `owner` resource of a tillerman module, returns the address of the module
    /// block that the user wrote.
    pub fn block_of_owner(&self) -> Option<&str> {
        let is_flat = self.values["input"]["format"].as_u64() >= Some(2);
        let nested = ["release", "stack", "tiller"].iter().filter(|_| !is_flat);
        // The legacy modules, and all modules before 0.4.0, keep the owner in a nested module.
        let mut outer =
            nested.filter_map(|name| self.module_address.strip_suffix(&format!(".module.{name}")));
        let block = outer.next().unwrap_or(&self.module_address);
        (self.name == "owner" && !block.is_empty()).then_some(block)
    }
}

impl PlannedChange {
    pub fn does(&self, action: &str) -> bool {
        self.actions.iter().any(|planned| planned == action)
    }
}

/// Turns `module.a["x"].module.b[0]` into `module.a.module.b`. A key may hold any text, so all of
/// it is dropped.
pub fn without_keys(address: &str) -> String {
    let (mut plain, mut in_key, mut in_text) = (String::new(), false, false);
    let mut characters = address.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '"' => in_text = !in_text,
            '[' | ']' if !in_text => in_key = character == '[',
            _ if !in_key && (character.is_alphanumeric() || "._-".contains(character)) => {
                plain.push(character)
            }
            _ => {}
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Result<ShowOutput> {
        ShowOutput::read(json.as_bytes(), "the input", "make it anew")
    }

    #[test]
    fn keys_of_any_text_are_dropped_from_an_address() {
        assert_eq!(
            without_keys(r#"module.a["x\"].module.y"].module.b[0]"#),
            "module.a.module.b"
        );
    }

    #[test]
    fn other_input_is_named_and_not_quoted() {
        for (input, cause) in [
            (" ", "empty"),
            ("PK canary", "the plan file itself"),
            ("Terraform will perform canary", "not JSON"),
            (r#"{"@level":"info"}"#, "the log"),
            (r#"{"format_version": "2.0"}"#, "newer format"),
            (r#"{"resource_changes": "canary"}"#, "not the output"),
            (r#"{"format_version": "1.0", "planned"#, "cut short"),
            ("{}", "not the output"),
        ] {
            let said = read(input).err().unwrap().to_string();
            assert!(said.contains(cause) && !said.contains("canary"), "{said}");
        }
    }

    #[test]
    fn another_providers_deep_attributes_do_no_harm() {
        let deep = "[".repeat(200) + &"]".repeat(200);
        let resources = format!(r#"[{{"name": "deep", "values": {deep}}}]"#);
        let state = format!(
            r#"{{"format_version": "1.0", "values": {{"root_module": {{"resources": {resources}}}}}}}"#
        );
        assert_eq!(read(&state).unwrap().take_resources()[0].name, "deep");
    }
}
