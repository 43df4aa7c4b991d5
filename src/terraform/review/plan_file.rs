//! Finds tillerman's modules in the output of `terraform show -json`.

use crate::base::error::refusal;
use anyhow::Result;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use std::collections::BTreeMap;

const HOW: &str =
    "run `terraform plan -out=FILE`, and then `terraform show -json FILE | tillerman review`";

pub struct Plan {
    pub modules: Vec<Module>,
    /// The address of each `helm_release` that its provider will uninstall.
    pub provider_uninstalls: Vec<String>,
}

/// One instance of modules/internal.
#[derive(Default)]
pub struct Module {
    /// That of the public module around it, such as `module.web["a"]`.
    pub address: String,
    /// False once its block is deleted.
    pub is_configured: bool,
    /// The attributes of `data.external.plan`. It has no `result` if it waits for the apply.
    pub plan: Value,
    /// By the identity that is their key.
    pub owners: Vec<(String, Planned)>,
    pub sync: Planned,
    pub disable: Planned,
}

/// What Terraform will do to one resource.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Planned {
    actions: Vec<String>,
    pub before: Value,
    pub before_sensitive: Value,
    pub after: Value,
    pub after_sensitive: Value,
    pub after_unknown: Value,
    /// A tainted resource is destroyed without its provisioner.
    #[serde(skip)]
    pub is_tainted: bool,
}

impl Planned {
    pub fn does(&self, action: &str) -> bool {
        self.actions.iter().any(|planned| planned == action)
    }
}

#[derive(Deserialize)]
struct File<'a> {
    format_version: Option<String>,
    planned_values: Option<IgnoredAny>,
    #[serde(default)]
    errored: bool,
    #[serde(borrow)]
    resource_changes: Option<Vec<ResourceChange<'a>>>,
    #[serde(borrow)]
    prior_state: Option<State<'a>>,
    configuration: Option<Configuration>,
}

#[derive(Deserialize)]
struct ResourceChange<'a> {
    #[serde(default)]
    address: String,
    module_address: Option<String>,
    r#type: String,
    name: String,
    #[serde(default)]
    index: Value,
    action_reason: Option<String>,
    #[serde(borrow)]
    change: &'a RawValue,
}

#[derive(Deserialize)]
struct State<'a> {
    #[serde(borrow)]
    values: Option<StateValues<'a>>,
}

#[derive(Deserialize)]
struct StateValues<'a> {
    #[serde(borrow)]
    root_module: StateModule<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StateModule<'a> {
    address: String,
    #[serde(borrow)]
    resources: Vec<StateResource<'a>>,
    #[serde(borrow)]
    child_modules: Vec<StateModule<'a>>,
}

#[derive(Deserialize)]
struct StateResource<'a> {
    r#type: String,
    name: String,
    #[serde(borrow)]
    values: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Configuration {
    root_module: ConfiguredModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfiguredModule {
    module_calls: BTreeMap<String, ModuleCall>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModuleCall {
    module: ConfiguredModule,
}

pub fn plan(json: &str) -> Result<Plan> {
    let file = parse(json)?;
    let mut found: BTreeMap<String, Module> = BTreeMap::new();
    let root = file.prior_state.and_then(|state| state.values);
    let mut waiting = Vec::from_iter(root.map(|values| values.root_module));
    while let Some(module) = waiting.pop() {
        let mut resources = module.resources.iter();
        let plan =
            resources.find(|resource| resource.r#type == "external" && resource.name == "plan");
        if let Some(values) = plan.and_then(|plan| plan.values) {
            found.entry(module.address).or_default().plan = read(values.get())?;
        }
        waiting.extend(module.child_modules);
    }
    let mut provider_uninstalls = Vec::new();
    for resource in file.resource_changes.into_iter().flatten() {
        if resource.r#type == "helm_release"
            && read::<Planned>(resource.change.get())?.does("delete")
        {
            provider_uninstalls.push(resource.address);
        }
        let (Some(address), "external" | "terraform_data") =
            (resource.module_address, resource.r#type.as_str())
        else {
            continue;
        };
        let planned = || -> Result<Planned> {
            let is_tainted = resource.action_reason.as_deref() == Some("replace_because_tainted");
            Ok(Planned {
                is_tainted,
                ..read(resource.change.get())?
            })
        };
        let module = found.entry(address).or_default();
        match (resource.name.as_str(), resource.index.as_str()) {
            ("owner", Some(identity)) => module.owners.push((identity.to_owned(), planned()?)),
            ("sync", _) => module.sync = planned()?,
            ("disable", _) => module.disable = planned()?,
            ("plan", _) => {
                if let Some(deferred) = Some(planned()?).filter(|planned| planned.does("read")) {
                    module.plan = deferred.after;
                }
            }
            _ => {}
        }
    }
    let root = file
        .configuration
        .map(|configuration| configuration.root_module);
    let ours = found.into_iter().filter(|(_, module)| is_ours(module));
    let placed = ours.map(|(address, module)| Module {
        is_configured: root
            .as_ref()
            .is_none_or(|root| is_configured(root, &address)),
        address: address
            .rsplit_once(".module.")
            .map_or(address.as_str(), |(outer, _)| outer)
            .to_owned(),
        ..module
    });
    Ok(Plan {
        modules: placed.collect(),
        provider_uninstalls,
    })
}

fn parse(json: &str) -> Result<File<'_>> {
    let start = json.trim_start();
    if start.is_empty() {
        return Err(refusal(
            "stdin is empty, and should hold a plan as JSON",
            HOW,
        ));
    }
    if start.starts_with(r#"{"@level""#) {
        return Err(refusal(
            "this is the log of `terraform plan -json`, and not the plan",
            HOW,
        ));
    }
    let file: File = read(json)?;
    match (&file.format_version, &file.planned_values) {
        (None, _) => Err(refusal("this JSON is not a Terraform plan", HOW)),
        (_, None) => Err(refusal("this is a Terraform state, and not a plan", HOW)),
        (Some(version), _) if !version.starts_with(['0', '1']) || version.find('.') != Some(1) => {
            Err(refusal(
                "this plan's JSON has a newer format than tillerman knows",
                "install a newer tillerman",
            ))
        }
        // Terraform saves what it had planned until the error.
        _ if file.errored => Err(refusal(
            "this plan failed, so it does not say what would change",
            "fix the error that `terraform plan` printed, and plan again",
        )),
        _ => Ok(file),
    }
}

/// The parser's own message may quote a secret.
fn read<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        let cause = match error.classify() {
            serde_json::error::Category::Eof => "the plan's JSON is cut short",
            serde_json::error::Category::Data => "this JSON is not a Terraform plan",
            _ => "this is not JSON, so it is not a Terraform plan",
        };
        refusal(cause, HOW)
    })
}

fn is_ours(module: &Module) -> bool {
    let stores_settings = |owner: &Planned| {
        let mut sides = [&owner.before, &owner.after].into_iter();
        sides.any(|side| {
            side["input"]["format"].is_number() && side["input"]["resource"].is_string()
        })
    };
    module.plan["query"]["module_version"].is_string()
        || module
            .owners
            .iter()
            .any(|(_, owner)| stores_settings(owner))
}

fn is_configured(root: &ConfiguredModule, address: &str) -> bool {
    let names = without_keys(address);
    let mut names = names.split('.').skip(1).step_by(2);
    names
        .try_fold(root, |module, name| {
            Some(&module.module_calls.get(name)?.module)
        })
        .is_some()
}

/// `module.a["x"].module.b[0]` as `module.a.module.b`. A key may hold any text.
fn without_keys(address: &str) -> String {
    let (mut names, mut in_key, mut quoted) = (String::new(), false, false);
    let mut characters = address.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' if quoted => drop(characters.next()),
            '"' => quoted = !quoted,
            '[' | ']' if !quoted => in_key = character == '[',
            _ if !in_key => names.push(character),
            _ => {}
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_of_any_text_are_dropped_from_an_address() {
        assert_eq!(
            without_keys(r#"module.a["x\"].module.y"].module.b[0]"#),
            "module.a.module.b"
        );
    }

    #[test]
    fn what_is_no_plan_is_named_and_not_quoted() {
        for (input, cause) in [
            (" ", "empty"),
            ("Terraform will perform canary", "not JSON"),
            (r#"{"@level":"info"}"#, "the log"),
            (
                r#"{"format_version": "1.0", "values": {}}"#,
                "a Terraform state",
            ),
            (
                r#"{"format_version": "2.0", "planned_values": {}}"#,
                "newer format",
            ),
            (
                r#"{"format_version": "1.2", "planned_values": {}, "errored": true}"#,
                "this plan failed",
            ),
            (r#"{"resource_changes": "canary"}"#, "not a Terraform plan"),
            (r#"{"format_version": "1.0", "planned"#, "cut short"),
            ("{}", "not a Terraform plan"),
        ] {
            let said = plan(input).err().unwrap().to_string();
            assert!(said.contains(cause) && !said.contains("canary"), "{said}");
        }
    }
}
