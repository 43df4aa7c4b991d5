//! All of a request's values, merged as Helm would merge them.

use super::fields::{Fields, Layer, Layers};
use crate::base::digest::Digest;
use crate::base::secret;
use crate::values::{self, Map, ValuePath, YamlRules};
use anyhow::{Context, Result};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct WantedValues {
    pub merged: Map,
    /// What `set` made an integer, and nothing later replaced.
    pub integers: Vec<(ValuePath, i64)>,
    /// The values that came from `sensitive_values`, whose very flags may not be shown.
    pub sensitive: Map,
}

impl WantedValues {
    pub fn of(fields: &Fields, rules: YamlRules) -> Result<Self> {
        let mut wanted = Self::default();
        for (field, layers) in [("values", &fields.values), ("overrides", &fields.overrides)] {
            for layer in read(field, layers, rules)? {
                values::merge(&mut wanted.merged, layer);
            }
        }
        for layer in read("sensitive_values", &fields.sensitive_values, rules)? {
            layer.values().for_each(secret::register_leaves);
            values::merge(&mut wanted.sensitive, layer.clone());
            values::merge(&mut wanted.merged, layer);
        }
        let settings = settings(fields)?;
        values::check_list_sizes(settings.iter().map(|(path, _)| path))?;
        for (path, value) in &settings {
            values::set(&mut wanted.merged, path, value.clone())
                .with_context(|| format!("cannot set {path}"))?;
        }
        for (path, value) in settings {
            // Integers travel as arguments, which a secret may not.
            if let Some(number) = value
                .as_i64()
                .filter(|number| !secret::is_registered(&number.to_string()))
                && values::get(&wanted.merged, &path) == Some(&value)
            {
                wanted.integers.push((path, number));
            }
        }
        wanted.merged = values::normalize_map(wanted.merged);
        Ok(wanted)
    }

    /// Of the integers that a template prints otherwise than the same number from a file.
    pub fn long_integers_digest(&self) -> Option<String> {
        let is_long =
            |(_, number): &&(_, i64)| number.unsigned_abs() >= values::PRINTED_AS_EXPONENT.into();
        let mut long = self.integers.iter().filter(is_long).peekable();
        long.peek()?;
        let mut digest = Digest::default();
        for (path, number) in long {
            digest.add(path.to_string()).add(number.to_string());
        }
        Some(digest.finish())
    }
}

fn read(field: &str, layers: &Option<Layers>, rules: YamlRules) -> Result<Vec<Map>> {
    let layers = layers.as_ref().map_or(&[][..], Layers::as_slice);
    let read = |(at, layer): (usize, &Layer)| match layer {
        Layer::Object(map) => Ok(map.clone()),
        Layer::Text(text) => {
            values::parse_values(text, rules).with_context(|| match layers.len() {
                1 => format!("cannot read `{field}`"),
                _ => format!("cannot read `{field}[{at}]`"),
            })
        }
    };
    layers.iter().enumerate().map(read).collect()
}

fn settings(fields: &Fields) -> Result<Vec<(ValuePath, Value)>> {
    fn each<T>(
        field: &str,
        map: &Option<BTreeMap<String, T>>,
        value: impl Fn(&T) -> Result<Value>,
    ) -> Result<Vec<(ValuePath, Value)>> {
        let mut entries = Vec::new();
        for (key, given) in map.iter().flatten() {
            let path: ValuePath = key
                .parse()
                .with_context(|| format!("a key of `{field}` is not a Helm path"))?;
            entries.push((path, value(given)?));
        }
        // By meaning, so that `a[2]` comes before `a[10]` and `a` before `a.b`.
        entries.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(entries)
    }
    let from_variable = |name: &String| {
        Ok(secret::from_environment("`set_from_env`", name)?
            .expose()
            .into())
    };
    Ok([
        each("set", &fields.set, |value| Ok(typed(value)))?,
        each("set_string", &fields.set_string, |text| {
            Ok(text.as_str().into())
        })?,
        each("set_sensitive", &fields.set_sensitive, |text| {
            Ok(text.expose().into())
        })?,
        each("set_from_env", &fields.set_from_env, from_variable)?,
    ]
    .concat())
}

fn typed(given: &Value) -> Value {
    let value = given.as_str().map_or_else(|| given.clone(), values::typed);
    match value.as_i64() {
        // It cannot go by `--set`, and only as text would it keep its digits.
        Some(number)
            if number.unsigned_abs() >= values::PRINTED_AS_EXPONENT.into()
                && secret::is_registered(&number.to_string()) =>
        {
            number.to_string().into()
        }
        _ => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn wanted(fields: Value) -> WantedValues {
        WantedValues::of(&serde_json::from_value(fields).unwrap(), YamlRules::HELM3).unwrap()
    }

    #[test]
    fn later_wins_and_only_surviving_integers_go_by_argument() {
        let wanted = wanted(json!({
            "values": ["a: {x: 1, z: yes}", {"a": {"x": 2}}],
            "set": {"a.n": "31", "a.gone": "32", "l[0]": "a,b", "off": "null"},
            "set_string": {"a.gone": "007"},
        }));
        let merged =
            json!({"a": {"x": 2, "z": true, "n": 31, "gone": "007"}, "l": ["a,b"], "off": null});
        assert_eq!(Value::Object(wanted.merged), values::normalize(merged));
        assert_eq!(wanted.integers, [("a.n".parse().unwrap(), 31)]);
    }

    #[test]
    fn a_secret_number_is_no_argument_and_keeps_its_digits() {
        secret::register("4711");
        secret::register("20991231");
        let wanted = wanted(json!({"set": {"pin": "4711", "long": "20991231"}}));
        assert!(wanted.integers.is_empty());
        assert_eq!(
            Value::Object(wanted.merged),
            values::normalize(json!({"pin": 4711, "long": "20991231"}))
        );
    }
}
