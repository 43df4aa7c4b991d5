//! Keeps the generated files in step with `tillerman schema` and with templates/: the modules' variables and
//! shared files, the tables in their READMEs, and docs/reference.md. To rewrite them:
//!
//! ```text
//! TILLERMAN_REWRITE=1 cargo test --test reference
//! ```

// A panic is how a test fails, in its helper functions too.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tillerman::terraform::legacy::{NEVER_EMPTY, NOT_SET};
use tillerman::terraform::teardown;

/// The modules that manage something. Each has its own main.tf, outputs.tf and the start of a README.
const MODULES: [&str; 5] = ["tiller", "release", "stack", "patch", "migrate"];
/// These fields get no variable. The modules send them themselves, except `version`, a name that
/// Terraform reserves.
const NOT_VARIABLES: [&str; 9] = [
    "cluster_id",
    "first_cluster_id",
    "origin",
    "plan_destroy",
    "change",
    "owner",
    "module_version",
    "sensitive_fields",
    "version",
];
/// modules/template has these fields of a release, and those that start with `repository`.
const RENDERED: &str = "chart chart_version debug dependency_update devel disable_webhooks helm keyring manifests name \
    namespace no_hooks pass_credentials patches plain_http post_renderer postrender sensitive_values set set_list \
    set_sensitive set_string timeout values verify";
const MARKER: &str = "<!-- Generated from here on by tests/reference.rs. -->\n";

#[test]
fn the_modules_variables_are_the_requests_fields() {
    for module in MODULES.into_iter().chain(["template"]) {
        keep_in_step(
            &format!("modules/{module}/variables.tf"),
            &variables_tf(module),
        );
    }
}

#[test]
fn the_legacy_modules_have_the_same_variables() {
    for module in ["tiller", "release"] {
        let file = format!("modules/legacy/{module}/variables.tf");
        keep_in_step(&file, &legacy_variables_tf(module));
    }
}

#[test]
fn the_modules_readmes_list_their_variables_and_outputs() {
    for module in MODULES.into_iter().chain(["template"]) {
        let inputs = variables(module).into_iter().map(|variable| {
            let required = if variable.default.is_none() {
                "**Required.** "
            } else {
                ""
            };
            format!(
                "| `{}` | `{}` | {required}{} |\n",
                variable.name,
                variable.kind,
                cell(&variable.description)
            )
        });
        let tables = format!(
            "\n## Variables\n\n| Name | Type | Description |\n|---|---|---|\n{}\n## Outputs\n\n| Name | Description |\n|---|---|\n{}",
            String::from_iter(inputs),
            output_rows(module),
        );
        keep_end_in_step(&format!("modules/{module}/README.md"), &tables);
    }
}

#[test]
fn the_reference_lists_every_field() {
    let kinds = MODULES.into_iter().chain(["doctor"]);
    let requests = Vec::from_iter(kinds.map(|name| (name, fields(&schema(name)))));
    let release = &fields(&schema("release"));
    let is_common = |field: &Field| requests.iter().all(|(_, fields)| fields.contains(field));

    let mut text = section(
        "every request",
        release.iter().filter(|field| is_common(field)),
        &[],
    );
    for (name, fields) in &requests {
        let own = fields.iter().filter(|field| !is_common(field));
        // A stack's members are releases, whose fields have their own section.
        text += &section(
            &format!("`{name}`"),
            own,
            if *name == "stack" { release } else { &[] },
        );
    }
    let template = fields(&schema("template"));
    let own = template.iter().filter(|field| !release.contains(field));
    text += &section("`release template`, besides a release's", own, &[]);
    keep_end_in_step("docs/reference.md", &text);
}

#[test]
fn the_modules_shared_files_follow_the_templates() {
    let mut templates = minijinja::Environment::new();
    templates.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    for module in MODULES.into_iter().chain(["template"]) {
        let has_field = |name: &str| !schema(module)["properties"][name].is_null();
        let facts = minijinja::context! {
            module,
            version => env!("CARGO_PKG_VERSION"),
            removable => module != "migrate",
            // For such a module, `local.has_owner` in its main.tf says when the owner stays.
            owner_may_stay => module == "stack" || has_field("keep_on_destroy"),
        };
        let main = match module {
            "template" => ("render.tf", "main.tf"),
            _ => ("lifecycle.tf", "lifecycle.tf"),
        };
        let shared = ["run.sh", "sensitive.tf", "versions.tf"].map(|file| (file, file));
        for (template, file) in shared.into_iter().chain([main]) {
            let source = read(&format!("templates/{template}.j2"));
            let text = templates.render_str(&source, &facts).unwrap();
            let note =
                format!("# Generated from templates/{template}.j2 in tillerman's repository.\n");
            keep_in_step(
                &format!("modules/{module}/{file}"),
                &format!("{note}\n{text}\n"),
            );
        }
    }
}

#[derive(PartialEq)]
struct Field {
    name: String,
    required: bool,
    schema: Value,
}

impl Field {
    fn description(&self) -> String {
        let text = self.schema["description"].as_str().unwrap_or_default();
        assert!(
            !text.is_empty(),
            "the field {} has no description",
            self.name
        );
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

fn schema(kind: &str) -> Value {
    let output = Command::new(env!("CARGO_BIN_EXE_tillerman"))
        .args(["schema", kind])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The shapes that a value may take, other than null. Each has one `type`.
fn shapes(schema: &Value) -> Vec<Value> {
    let list = |key: &str| schema[key].as_array().cloned().unwrap_or_default();
    let mut all: Vec<Value> = [list("anyOf"), list("oneOf"), list("allOf")]
        .iter()
        .flatten()
        .flat_map(shapes)
        .collect();
    let kinds = if schema["type"].is_string() {
        vec![schema["type"].clone()]
    } else {
        list("type")
    };
    for kind in kinds.into_iter().filter(|kind| kind != "null") {
        let mut shape = schema.clone();
        shape["type"] = kind;
        all.push(shape);
    }
    all
}

/// The fields of an object, or of the objects in a list or a map. The required ones come first.
fn fields(schema: &Value) -> Vec<Field> {
    let mut found = Vec::new();
    for shape in shapes(schema) {
        let required = shape["required"].as_array().cloned().unwrap_or_default();
        for (name, schema) in shape["properties"].as_object().into_iter().flatten() {
            let required = required.contains(&name.as_str().into());
            found.push(Field {
                name: name.clone(),
                required,
                schema: schema.clone(),
            });
        }
        found.extend(fields(&shape["items"]));
        found.extend(fields(&shape["additionalProperties"]));
    }
    found.sort_by_key(|field| !field.required);
    found
}

fn choices(schema: &Value) -> Vec<String> {
    let own = |shape: Value| {
        let listed = shape["enum"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([&shape["const"]]);
        Vec::from_iter(
            listed
                .filter_map(Value::as_str)
                .map(|choice| format!("`{choice}`")),
        )
    };
    shapes(schema).into_iter().flat_map(own).collect()
}

fn is_secret(schema: &Value) -> bool {
    let holds_secret =
        |shape: &Value| shape["writeOnly"] == true || is_secret(&shape["additionalProperties"]);
    schema["writeOnly"] == true || shapes(schema).iter().any(holds_secret)
}

fn type_in_words(schema: &Value) -> String {
    let choices = choices(schema);
    if !choices.is_empty() {
        return choices.join(", ");
    }
    let of = |container: &str, items: &Value| match shapes(items).as_slice() {
        [only] if only["type"] == "string" => format!("{container} of texts"),
        [only] if only["type"] == "object" => format!("{container} of objects"),
        _ => container.to_owned(),
    };
    let words = shapes(schema)
        .into_iter()
        .map(|shape| match shape["type"].as_str().unwrap() {
            "string" => "text".to_owned(),
            "integer" => "number".to_owned(),
            "array" => of("list", &shape["items"]),
            "object" if shape["additionalProperties"].is_object() => {
                of("map", &shape["additionalProperties"])
            }
            other => other.to_owned(),
        });
    words.collect::<Vec<_>>().join(" or ")
}

fn section<'a>(
    title: &str,
    fields: impl Iterator<Item = &'a Field>,
    described_elsewhere: &[Field],
) -> String {
    let rows: String = fields
        .map(|field| field_rows("", field, described_elsewhere))
        .collect();
    format!("\n## Fields of {title}\n\n| Field | Type | Description |\n|---|---|---|\n{rows}")
}

fn field_rows(parent: &str, field: &Field, described_elsewhere: &[Field]) -> String {
    let path = format!("{parent}{}", field.name);
    let required = if field.required { "**Required.** " } else { "" };
    let mut rows = format!(
        "| `{path}` | {} | {required}{} |\n",
        type_in_words(&field.schema),
        cell(&field.description())
    );
    let shapes = shapes(&field.schema);
    let step = match shapes.as_slice() {
        [only] if only["type"] == "array" => "[].",
        [only] if only["additionalProperties"].is_object() => ".*.",
        _ => ".",
    };
    for inner in fields(&field.schema) {
        if !described_elsewhere.contains(&inner) {
            rows += &field_rows(&format!("{path}{step}"), &inner, &[]);
        }
    }
    rows
}

fn cell(text: &str) -> String {
    text.replace('|', "\\|")
}

struct Variable {
    name: String,
    description: String,
    kind: String,
    /// The default is HCL. It is null for a request's field, whose real default is in the binary.
    default: Option<&'static str>,
    sensitive: bool,
}

/// An object gets the type `any`, because Terraform would silently drop a misspelt attribute that
/// the binary would refuse.
fn terraform_type(schema: &Value) -> String {
    let shapes = shapes(schema);
    let kinds: Vec<&str> = shapes
        .iter()
        .map(|shape| shape["type"].as_str().unwrap())
        .collect();
    let is_scalar = |kind: &&str| !["array", "object"].contains(kind);
    let of_texts = |key: &str| shapes.len() == 1 && terraform_type(&shapes[0][key]) == "string";
    let kind = match kinds.as_slice() {
        ["boolean"] => "bool",
        ["integer" | "number"] => "number",
        ["array"] if of_texts("items") => "list(string)",
        ["object"] if of_texts("additionalProperties") => "map(string)",
        [_, ..] if kinds.iter().all(is_scalar) => "string",
        _ => "any",
    };
    kind.to_owned()
}

fn field_variables(module: &str) -> Vec<Variable> {
    let mut fields = fields(&schema(module));
    fields.retain(|field| !NOT_VARIABLES.contains(&field.name.as_str()));
    if !["release", "stack"].contains(&module) {
        fields.retain(|field| field.name != "with_outputs");
    }
    if module == "patch" {
        fields.retain(|field| field.name != "helm");
        // Only a status and a destroy do without it.
        fields
            .iter_mut()
            .for_each(|field| field.required |= field.name == "patch");
    }
    if module == "template" {
        let release = self::fields(&schema("release"));
        fields.retain(|field| {
            RENDERED.split(' ').any(|name| name == field.name)
                || field.name.starts_with("repository")
                || !release.contains(field) && field.name != "show_secrets"
        });
    }
    Vec::from_iter(fields.into_iter().map(|field| {
        let mut description = field.description();
        let choices = choices(&field.schema);
        if !choices.is_empty() {
            description += &format!(" One of {}.", choices.join(", "));
        }
        let inner = self::fields(&field.schema);
        if !inner.is_empty() && !["defaults", "releases"].contains(&field.name.as_str()) {
            let names: Vec<String> = inner
                .iter()
                .map(|inner| format!("`{}`", inner.name))
                .collect();
            description += &format!(" Attributes: {}.", names.join(", "));
        }
        Variable {
            description,
            kind: terraform_type(&field.schema),
            default: (!field.required).then_some("null"),
            sensitive: is_secret(&field.schema) || field.name.contains("sensitive"),
            name: field.name,
        }
    }))
}

fn variables(module: &str) -> Vec<Variable> {
    let own = |name: &str, kind: &str, default, description: &str| Variable {
        name: name.to_owned(),
        description: description.to_owned(),
        kind: kind.to_owned(),
        default: Some(default),
        sensitive: false,
    };
    let disabled = match module {
        "migrate" => "With false, nothing more is migrated, and nothing is undone. Default: true.",
        "patch" => {
            "False puts back what the patch replaced, which deleting the module block does not. Default: true."
        }
        _ => "False uninstalls, which deleting the module block does not. Default: true.",
    };
    let mut all = field_variables(module);
    all.push(own(
        "binary",
        "string",
        "\"tillerman\"",
        "The tillerman program. Default: `tillerman` on PATH.",
    ));
    if module == "template" {
        return all;
    }
    all.push(own("enabled", "bool", "true", disabled));
    all.push(own(
        "after",
        "any",
        "null",
        "Resources or modules to apply before this one, and to destroy after it. Unlike `depends_on`, it keeps the plan readable.",
    ));
    all
}

fn variables_tf(module: &str) -> String {
    let mut text = format!("# Generated by tests/reference.rs from `tillerman schema {module}`.\n");
    for variable in variables(module) {
        let description = Value::from(variable.description).to_string();
        let description = description.replace("${", "$${").replace("%{", "%%{");
        text += &format!(
            "\nvariable \"{}\" {{\n  description = {description}\n",
            variable.name
        );
        text += &format!("  type        = {}\n", variable.kind);
        if let Some(default) = variable.default {
            text += &format!("  default     = {default}\n");
        }
        if variable.default != Some("null") {
            text += "  nullable    = false\n";
        }
        if variable.sensitive {
            text += "  sensitive   = true\n";
        }
        text += "}\n";
    }
    let names: Vec<String> = field_variables(module)
        .into_iter()
        .map(|variable| variable.name)
        .collect();
    text += &format!("\nlocals {{\n  request = {{\n{}  }}\n", attributes(&names));
    if !["migrate", "template"].contains(&module) {
        text += &destroy_fields(module, names);
    }
    text + "}\n"
}

fn attributes(names: &[String]) -> String {
    let width = names.iter().map(String::len).max().unwrap();
    String::from_iter(
        names
            .iter()
            .map(|name| format!("    {name:width$} = var.{name}\n")),
    )
}

/// Writes the local with the fields that a destroy needs, which the owner keeps hidden in its
/// `triggers_replace`.
fn destroy_fields(module: &str, mut names: Vec<String>) -> String {
    names.retain(|name| teardown::FIELDS.contains(&name.as_str()));
    let mut lines = attributes(&names);
    if module == "stack" {
        let defaults = fields(&schema(module)["properties"]["defaults"]);
        let needed = defaults
            .iter()
            .filter(|it| teardown::FIELDS.contains(&it.name.as_str()));
        let needed = Vec::from_iter(needed.map(|it| &it.name));
        let width = needed.iter().map(|name| name.len()).max().unwrap();
        lines += "\n    defaults = {\n";
        for name in needed {
            lines += &format!("      {name:width$} = try(var.defaults.{name}, null)\n");
        }
        lines += "    }\n";
    }
    format!("\n  destroy_fields = {{\n{lines}  }}\n")
}

/// Terraform 0.11 has no null, and takes a variable's type from its default.
fn legacy_default(module: &str, name: &str) -> String {
    let shapes = shapes(&schema(module)["properties"][name]);
    let is_map =
        |it: &Value| it["properties"].is_object() || it["additionalProperties"].is_object();
    let is_map = name == "set" || shapes.iter().any(is_map);
    match (module, name) {
        ("tiller", "namespace") => r#""kube-system""#.to_owned(),
        (_, "namespace") => r#""default""#.to_owned(),
        (_, "overrides") => r#""""#.to_owned(),
        _ if NEVER_EMPTY.contains(&name) && is_map => format!("{{\n    \"{NOT_SET}\" = \"\"\n  }}"),
        _ if NEVER_EMPTY.contains(&name) => format!("\"{NOT_SET}\""),
        _ if is_map => "{}".to_owned(),
        _ if name == "after" || shapes.iter().any(|it| it["type"] == "array") => "[]".to_owned(),
        _ => r#""""#.to_owned(),
    }
}

fn legacy_variables_tf(module: &str) -> String {
    // Terraform 0.11 cannot mark a value as sensitive, so the legacy modules have no
    // `with_outputs`.
    let is_legacy = |variable: &Variable| variable.name != "with_outputs";
    let mut text = format!("# Generated by tests/reference.rs from `tillerman schema {module}`.\n");
    for Variable {
        name,
        description,
        default,
        ..
    } in variables(module).into_iter().filter(is_legacy)
    {
        let default = match default {
            None => String::new(),
            Some("null") => match legacy_default(module, &name) {
                lines if lines.contains('\n') => format!("\n  default = {lines}\n"),
                line => format!("  default     = {line}\n"),
            },
            Some(own) => format!("  default     = {own}\n"),
        };
        let description = Value::from(description.replace("${", "$${").replace("%{", "%%{"));
        text += &format!("\nvariable \"{name}\" {{\n  description = {description}\n{default}}}\n");
    }
    let object = |names: &[String]| {
        let width = names.iter().map(String::len).max().unwrap();
        let line = |name| format!("    {name:width$} = \"${{var.{name}}}\"\n");
        format!("{{\n{}  }}\n", String::from_iter(names.iter().map(line)))
    };
    let fields = field_variables(module).into_iter().filter(is_legacy);
    let mut names = Vec::from_iter(fields.map(|it| it.name));
    let request = object(&names);
    names.retain(|name| teardown::FIELDS.contains(&name.as_str()));
    names.retain(|name| !["name", "namespace", "tiller_namespace"].contains(&name.as_str()));
    format!(
        "{text}\nlocals {{\n  request = {request}\n  teardown = {}}}\n",
        object(&names)
    )
}

fn output_rows(module: &str) -> String {
    let body = hcl::parse(&read(&format!("modules/{module}/outputs.tf"))).unwrap();
    let outputs = body.blocks().filter(|block| block.identifier() == "output");
    String::from_iter(outputs.map(|output| {
        let description = output
            .body
            .attributes()
            .find(|attribute| attribute.key() == "description");
        let Some(hcl::Expression::String(description)) = description.map(hcl::Attribute::expr)
        else {
            panic!("an output of {module} has no plain description");
        };
        format!(
            "| `{}` | {} |\n",
            output.labels[0].as_str(),
            cell(description)
        )
    }))
}

fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn read(relative: &str) -> String {
    fs::read_to_string(path(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
}

fn keep_end_in_step(relative: &str, generated: &str) {
    let text = read(relative);
    let (start, _) = text
        .split_once(MARKER)
        .unwrap_or_else(|| panic!("{relative} lacks {MARKER}"));
    keep_in_step(relative, &format!("{start}{MARKER}{generated}"));
}

fn keep_in_step(relative: &str, wanted: &str) {
    if std::env::var_os("TILLERMAN_REWRITE").is_some() {
        fs::write(path(relative), wanted).unwrap();
    }
    assert!(
        read(relative) == wanted,
        "{relative} is out of step with the schema; run TILLERMAN_REWRITE=1 cargo test --test reference"
    );
}
