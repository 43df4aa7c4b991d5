//! Terraform sends only strings. This gives each field the type that its schema asks for,
//! drops the nulls that mean "left out", and refuses unknown fields and overlong durations.

use super::scalars::{LONGEST_QUOTED_NAME, Seconds};
use crate::base::error::refusal;
use crate::base::text;
use crate::values;
use anyhow::Result;
use serde_json::{Map, Value};

pub fn coerce(value: &mut Value, schema: &Value, path: &str) -> Result<()> {
    if let Some(converted) = convert(value, schema, path)? {
        *value = converted;
    }
    Seconds::check_limit(value, schema, path)?;
    match value {
        Value::Object(fields) => match branch(schema, "object") {
            Some(schema) => coerce_fields(fields, schema, path),
            None => Ok(()),
        },
        Value::Array(items) => {
            let Some(schema) = branch(schema, "array").and_then(|list| list.get("items")) else {
                return Ok(());
            };
            items.retain(|item| !item.is_null() || !drops_null(schema));
            let mut numbered = items.iter_mut().enumerate();
            numbered.try_for_each(|(at, item)| coerce(item, schema, &format!("{path}[{at}]")))
        }
        _ => Ok(()),
    }
}

fn coerce_fields(fields: &mut Map<String, Value>, schema: &Value, path: &str) -> Result<()> {
    let known = schema.get("properties").and_then(Value::as_object);
    let other = schema.get("additionalProperties");
    let mut left_out = Vec::new();
    for (name, value) in fields.iter_mut() {
        let short = text::abridge(name, LONGEST_QUOTED_NAME);
        let inner = if path.is_empty() {
            short
        } else {
            format!("{path}.{short}")
        };
        match (known.and_then(|known| known.get(name)), other) {
            (Some(schema), _) => {
                coerce(value, schema, &inner)?;
                if value.is_null() {
                    left_out.push(name.clone());
                }
            }
            (None, Some(Value::Bool(false))) => return Err(unknown_field(&inner, name, known)),
            (None, Some(schema)) if value.is_null() && drops_null(schema) => {
                left_out.push(name.clone())
            }
            (None, Some(schema)) => coerce(value, schema, &inner)?,
            (None, None) => {}
        }
    }
    for name in left_out {
        fields.remove(&name);
    }
    Ok(())
}

/// Whether a null item is dropped. A null among strings is. A null among objects stays and is
/// refused, because dropping a stack's member would uninstall it.
fn drops_null(schema: &Value) -> bool {
    allows(schema, "string") && !allows(schema, "null")
}

fn unknown_field(path: &str, name: &str, known: Option<&Map<String, Value>>) -> anyhow::Error {
    let names = known.into_iter().flat_map(Map::keys).map(String::as_str);
    let guess = match text::nearest(name, names) {
        Some(nearest) if text::resembles(name, nearest) => format!("did you mean `{nearest}`? "),
        Some(nearest) => format!("no field is much like it; the nearest is `{nearest}`. "),
        None => String::new(),
    };
    let remedy = guess + "`tillerman schema` lists every field";
    refusal(format!("unknown field `{path}`"), remedy)
}

/// Converts the value to the schema's type. Returns `None` if it need not or cannot be converted.
fn convert(value: &Value, schema: &Value, path: &str) -> Result<Option<Value>> {
    let takes_text = allows(schema, "string");
    match value {
        // Terraform 0.11 sends "1" and "0" for true and false, and wraps a nested map in a list.
        Value::String(text)
            if !takes_text && allows(schema, "boolean") && (text == "1" || text == "0") =>
        {
            Ok(Some((text == "1").into()))
        }
        Value::Array(items) if allows(schema, "object") && !allows(schema, "array") => Ok(items
            .first()
            .filter(|it| it.is_object() && items.len() == 1)
            .cloned()),
        Value::String(text) => {
            let start = text.trim_start();
            let structured = (start.starts_with('[') && allows(schema, "array"))
                || (start.starts_with('{') && allows(schema, "object"));
            let typed = ["boolean", "integer", "number", "array", "object"];
            if !structured && (takes_text || !typed.iter().any(|name| allows(schema, name))) {
                return Ok(None);
            }
            match serde_json::from_str(text) {
                Ok(number @ Value::Number(_)) => Ok(Some(values::normalize(number))),
                Ok(parsed) => Ok(Some(parsed)),
                Err(error) if structured && !takes_text => Err(refusal(
                    format!("`{path}` is not valid JSON: {error}"),
                    "in Terraform, write it with jsonencode()",
                )),
                Err(_) => Ok(None),
            }
        }
        Value::Bool(flag) if takes_text && !allows(schema, "boolean") => {
            Ok(Some(flag.to_string().into()))
        }
        // A fraction is not converted to a string, because a version such as 1.10 has already
        // become 1.1.
        Value::Number(number) if takes_text && !number.is_f64() && !allows(schema, "integer") => {
            Ok(Some(number.to_string().into()))
        }
        Value::Number(number) if number.is_f64() && allows(schema, "integer") => {
            Ok(Some(values::normalize(value.clone())))
        }
        _ => Ok(None),
    }
}

pub fn allows(schema: &Value, name: &str) -> bool {
    branch(schema, name).is_some()
}

/// The alternative of `schema` that describes values of the type `name`.
fn branch<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    let is = |kind: &Value| kind == name || (kind == "number" && name == "integer");
    match schema.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().any(is).then_some(schema),
        Some(kind) => is(kind).then_some(schema),
        None => ["anyOf", "oneOf", "allOf"]
            .iter()
            .filter_map(|key| schema.get(key)?.as_array())
            .flatten()
            .find_map(|alternative| branch(alternative, name)),
    }
}
