//! From text to a typed request: parse, coerce, check against the schema, deserialize.

use super::coerce::{allows, coerce};
use crate::base::error::{Advice, refusal};
use crate::base::{limits, progress, secret};
use crate::values::{self, YamlRules};
use anyhow::{Context, Result, anyhow};
use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Fault;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

const EXAMPLE: &str = r#"send one JSON object, such as {"name": "web"}; --help has examples"#;

/// The published schema, in which every field has its native type.
pub fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings
        .with_transform(RecursiveTransform(bound_integer))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// With its bound in the schema, a number that is too large is refused by its field's name.
fn bound_integer(schema: &mut Schema) {
    if schema
        .get("format")
        .is_some_and(|format| format == "uint32")
        && schema.get("maximum").is_none()
    {
        schema.insert("maximum".into(), u32::MAX.into());
    }
}

pub fn parse_json(text: &str) -> Result<Value> {
    refuse_empty(text)?;
    let parsed = serde_json::from_str(text).map_err(|error| {
        if error.to_string().starts_with("recursion limit") {
            too_deep()
        } else {
            refusal(
                format!("the request is not valid JSON: {error}"),
                format!("{EXAMPLE}. YAML and `#` comments need --file"),
            )
        }
    });
    as_object(parsed?)
}

pub fn parse_json_or_yaml(text: &str) -> Result<Value> {
    refuse_empty(text)?;
    let parsed = match serde_json::from_str(text) {
        Ok(json) => json,
        Err(error) if is_at_slash_comment(text, &error) => {
            return Err(refusal(
                format!(
                    "the request has a `//` or `/*` comment at line {}",
                    error.line()
                ),
                "start a comment with `#`",
            ));
        }
        Err(_) => values::parse_request(text)
            .context("the request is neither JSON nor YAML")
            .bad_request()?,
    };
    as_object(parsed)
}

/// To YAML such a comment is text, and would become part of a key or a value.
fn is_at_slash_comment(text: &str, error: &serde_json::Error) -> bool {
    let line = text.lines().nth(error.line().saturating_sub(1));
    let rest = line.and_then(|line| line.get(error.column().saturating_sub(1)..));
    rest.is_some_and(|rest| rest.starts_with("//") || rest.starts_with("/*"))
}

fn refuse_empty(text: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(refusal("the request is empty", EXAMPLE));
    }
    Ok(())
}

fn as_object(request: Value) -> Result<Value> {
    if !request.is_object() {
        return Err(refusal("the request is not an object", EXAMPLE));
    }
    Ok(request)
}

pub fn decode<T: DeserializeOwned + JsonSchema>(mut request: Value) -> Result<T> {
    check_module_version(&request)?;
    let schema = schema::<T>();
    coerce(&mut request, &schema, "")?;
    if depth(&request) > limits::NESTING {
        return Err(too_deep());
    }
    register_secrets(&request);
    validate(&request, &schema)?;
    if request.get("debug") == Some(&Value::Bool(true)) {
        progress::enable_debug();
    }
    serde_json::from_value(request)
        .context("the request is not valid")
        .bad_request()
}

pub fn check_module_version(request: &Value) -> Result<()> {
    let parse = |text| semver::Version::parse(text).ok();
    let own = env!("CARGO_PKG_VERSION");
    match request.get("module_version").and_then(Value::as_str) {
        Some(needed) if parse(needed) > parse(own) => Err(refusal(
            format!("this module needs tillerman {needed} or later, and the binary is {own}"),
            "install a newer tillerman, or point the module's `binary` at one",
        )),
        _ => Ok(()),
    }
}

fn too_deep() -> anyhow::Error {
    anyhow!(
        "the request nests deeper than the limit of {}",
        limits::NESTING
    )
    .bad_request()
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn register_secrets(request: &Value) {
    let pointers = request.get("sensitive_fields").and_then(Value::as_array);
    for pointer in pointers.into_iter().flatten().filter_map(Value::as_str) {
        if let Some(part) = request.pointer(pointer) {
            register_sensitive(part);
        }
    }
    let own = [request].into_iter().chain(request.get("defaults"));
    own.chain(entries(request, "releases")).for_each(protect);
}

/// A text may be a YAML document, any one of whose values is the secret.
fn register_sensitive(part: &Value) {
    match part {
        Value::Array(items) => items.iter().for_each(register_sensitive),
        Value::Object(fields) => fields.values().for_each(register_sensitive),
        Value::String(text) => {
            secret::register(text);
            register_document(text);
        }
        other => secret::register_leaves(other),
    }
}

/// Done before any child starts, and also for commands that never read these fields: the errors
/// of a destroy can quote values too.
fn protect(fields: &Value) {
    let pointers = [
        "/kubernetes/token_env",
        "/tls/key_env",
        "/repository_password_env",
    ];
    let single = pointers
        .iter()
        .filter_map(|pointer| fields.pointer(pointer));
    for name in single
        .chain(entries(fields, "set_from_env"))
        .filter_map(Value::as_str)
    {
        secret::withhold_variable(name);
    }
    if let Some(layers) = fields.get("sensitive_values") {
        register_layers(layers);
    }
}

fn register_layers(layers: &Value) {
    match layers {
        Value::Array(items) => items.iter().for_each(register_layers),
        Value::String(text) => register_document(text),
        other => secret::register_leaves(other),
    }
}

fn register_document(text: &str) {
    if let Ok(document) = values::parse_values(text, YamlRules::HELM4) {
        document.values().for_each(secret::register_leaves);
    }
}

fn entries<'a>(fields: &'a Value, map: &str) -> impl Iterator<Item = &'a Value> {
    let map = fields.get(map).and_then(Value::as_object);
    map.into_iter().flat_map(|map| map.values())
}

fn validate(request: &Value, schema: &Value) -> Result<()> {
    let validator = jsonschema::draft7::options()
        .offline()
        .build(schema)
        .map_err(|error| anyhow!("the built-in schema is broken: {error}"))?;
    validator
        .validate(request)
        .map_err(|error| explain(&error, schema))
}

/// Says what is wrong without the value, which may be a secret.
fn explain(error: &ValidationError<'_>, schema: &Value) -> anyhow::Error {
    let field = error
        .instance_path()
        .as_str()
        .trim_start_matches('/')
        .replace('/', ".");
    let subject = if field.is_empty() {
        "the request".to_owned()
    } else {
        format!("`{field}`")
    };
    let rule = error
        .schema_path()
        .as_str()
        .rsplit_once('/')
        .and_then(|(parent, _)| schema.pointer(parent));
    let rule = rule.unwrap_or(&Value::Null);
    let cause = match (error.kind(), rule.get("examples")) {
        (_, Some(examples)) => format!("{subject} must be like one of {examples}"),
        (Fault::MinLength { limit: 1 }, _) => {
            format!("{subject} is empty; give it a value or leave it out")
        }
        (Fault::Required { property }, _) => format!("{subject} lacks the field {property}"),
        (
            Fault::Enum { .. }
            | Fault::Type { .. }
            | Fault::AnyOf { .. }
            | Fault::OneOfNotValid { .. },
            _,
        ) => {
            format!("{subject} must be {}", expectation(rule))
        }
        _ => error.masked_with(subject).to_string(),
    };
    let remedy = rule
        .get("description")
        .and_then(Value::as_str)
        .filter(|text| !text.is_empty() && !field.is_empty());
    refusal(
        cause,
        remedy.unwrap_or("`tillerman schema` describes every field"),
    )
}

fn expectation(rule: &Value) -> String {
    let mut words = choices(rule);
    if words.is_empty() {
        let types = [
            ("string", "text"),
            ("boolean", "true or false"),
            ("integer", "a whole number"),
            ("array", "a list"),
            ("object", "an object"),
        ];
        words = types
            .iter()
            .filter(|(name, _)| allows(rule, name))
            .map(|(_, word)| (*word).to_owned())
            .collect();
    }
    words.join(" or ")
}

fn choices(rule: &Value) -> Vec<String> {
    let list = |key| {
        rule.get(key)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
    };
    let own = list("enum")
        .chain(rule.get("const"))
        .filter(|choice| !choice.is_null());
    let nested = list("anyOf").chain(list("oneOf")).flat_map(choices);
    own.map(Value::to_string).chain(nested).collect()
}
