//! `set` and the fields like it, as a request spells them: a map from paths to values, or
//! hashicorp/helm's list.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use std::borrow::Cow;
use std::collections::BTreeMap;

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Settings<T> {
    Map(BTreeMap<String, T>),
    List(Vec<SetEntry>),
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct SetEntry {
    /// A Helm path.
    pub name: String,
    /// As after `--set`: `{a,b}` is a list, and a plain comma is written `\,`.
    pub value: Option<ScalarText>,
    /// With `string`, nothing is typed. With `literal`, the value is YAML and the name one top-level key. Default: `auto`.
    pub r#type: Option<SetEntryType>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SetEntryType {
    #[default]
    Auto,
    String,
    Literal,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct SetListEntry {
    /// A Helm path.
    pub name: String,
    /// The items, each typed as by `--set`.
    pub value: Vec<ScalarText>,
}

/// Any scalar, as the text that Terraform would make of it.
pub struct ScalarText(pub String);

impl<'de> Deserialize<'de> for ScalarText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) if number.is_f64() => {
                Ok(Self(number.as_f64().unwrap_or_default().to_string()))
            }
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(scalar.to_string())),
            _ => Err(de::Error::custom(
                "a value must be a text, a number or a boolean",
            )),
        }
    }
}

impl JsonSchema for ScalarText {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "boolean"]})
    }
}
