//! From text to a typed request: parse, coerce, check against the schema, deserialize.

use super::coerce::coerce;
use super::secrets;
use super::validate::validate;
use crate::base::error::{Advice, refusal};
use crate::base::{limits, progress};
use crate::values;
use anyhow::{Context, Result, anyhow};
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

/// Adds the maximum of a `u32` to the schema, so that the error for a larger number can name its
/// field.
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

/// Whether JSON failed at a `//` or `/*` comment. YAML would accept such a comment, as part of a
/// key or a value.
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
    secrets::register(&request);
    validate(&request, &schema)?;
    secrets::mark_settings(&mut request);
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
