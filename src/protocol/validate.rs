//! Checks a request against its schema, and describes the first fault.

use super::coerce::allows;
use crate::base::error::refusal;
use anyhow::{Result, anyhow};
use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Fault;
use serde_json::Value;

pub fn validate(request: &Value, schema: &Value) -> Result<()> {
    // Compiling a schema takes longer than checking a request, so the absent fields are left out.
    let mut needed = schema.clone();
    if let Some(fields) = needed.get_mut("properties").and_then(Value::as_object_mut) {
        fields.retain(|name, _| request.get(name).is_some());
    }
    let validator = jsonschema::draft7::options()
        .offline()
        .build(&needed)
        .map_err(|error| anyhow!("the built-in schema is broken: {error}"))?;
    validator
        .validate(request)
        .map_err(|error| explain(&error, schema))
}

/// Says what is wrong without the value, which may be a secret.
fn explain(error: &ValidationError<'_>, schema: &Value) -> anyhow::Error {
    // If the field allows several types, the error for the type that the value has is the one that
    // names the wrong part.
    if let Fault::AnyOf { context } = error.kind() {
        let is_inside = |inner: &&ValidationError| deepest(inner) > depth(error);
        if let Some(inner) = context.iter().flatten().find(is_inside) {
            return explain(inner, schema);
        }
    }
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

fn depth(error: &ValidationError<'_>) -> usize {
    error.instance_path().as_str().len()
}

fn deepest(error: &ValidationError<'_>) -> usize {
    match error.kind() {
        Fault::AnyOf { context } => context.iter().flatten().map(deepest).max().unwrap_or(0),
        _ => depth(error),
    }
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
