//! All of a request's values, merged as Helm would merge them.

use super::fields::{Fields, Layer, Layers};
use super::references::{SourceKind, Sourced};
use super::settings::{ScalarText, SetEntry, SetEntryType, Settings};
use crate::base::digest::Digest;
use crate::base::error::Advice;
use crate::base::secret;
use crate::manifest::scalars;
use crate::values::sensitive::{self, Pointers};
use crate::values::{self, Assigner, Map, PathStep, ValuePath, YamlRules};
use anyhow::{Context, Result};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct WantedValues {
    pub merged: Map,
    /// These are the integers from `set` or `set_list` that nothing later replaced.
    pub integers: Vec<(ValuePath, i64)>,
    /// These values came from a Secret, from `sensitive_values` or from a list in `set_sensitive`.
    /// Even their booleans may not be shown.
    pub sensitive: Map,
    /// These are the paths of the other sensitive values.
    pub sensitive_paths: Vec<ValuePath>,
    pub warnings: Vec<String>,
}

/// Merges the values. As in Helm, all numbers are floats meanwhile, except the integers from
/// `--set`.
#[derive(Default)]
struct ValuesMerger {
    wanted: WantedValues,
    assigner: Assigner,
    paths: Vec<ValuePath>,
}

impl WantedValues {
    pub fn of(fields: &Fields, rules: YamlRules, sourced: &[Sourced]) -> Result<Self> {
        let mut merger = ValuesMerger::default();
        merger.sourced_layers(sourced, rules)?;
        merger.layers(fields, rules)?;
        merger.settings(fields)?;
        merger.sourced_settings(sourced)?;
        merger.environment(fields)?;
        merger.note_sensitive_keys(fields);
        let mut wanted = merger.wanted;
        for (key, value) in &wanted.merged {
            find_integers(
                value,
                &mut vec![PathStep::Key(key.clone())],
                &mut wanted.integers,
            );
        }
        wanted.integers.sort();
        wanted.merged = values::normalize_map(wanted.merged);
        Ok(wanted)
    }

    /// Returns the values that are sensitive by their position in the request, and not by
    /// resembling a secret. In a YAML text that Terraform has marked as sensitive, any value may
    /// be.
    pub fn sensitive_pointers(&self, fields: &Fields) -> Pointers {
        let declared = sensitive::pointers(&self.sensitive, &|_, _| true);
        let paths = Vec::from_iter(self.sensitive_paths.iter().map(sensitive::pointer));
        let is_below = |at: &str| {
            paths.iter().any(|path| {
                at.strip_prefix(path)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            })
        };
        let is_marked = |leaf: &Value| {
            fields.sensitive_in_values
                && scalars::text(leaf).is_some_and(|text| secret::is_registered(&text))
        };
        let mut pointers = sensitive::pointers(&self.merged, &|at, leaf| {
            !leaf.is_boolean() && (is_below(at) || is_marked(leaf))
        });
        pointers.extend(declared);
        pointers
    }

    /// Returns a digest of the integers that are so long that a template would print the same
    /// number from a file differently.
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

impl ValuesMerger {
    /// Merges the whole documents from `values_from`. As in Flux, the request's own values override
    /// them.
    fn sourced_layers(&mut self, sourced: &[Sourced], rules: YamlRules) -> Result<()> {
        for (source, text) in sourced.iter().filter(|(source, _)| source.path.is_none()) {
            let layers = values::parse_layers(text, rules)
                .with_context(|| format!("cannot read {}", source.description()))
                .hint("without `path`, the key must hold a YAML map of values")?;
            for layer in layers {
                if source.kind == SourceKind::Secret {
                    layer.values().for_each(secret::register_leaves);
                    values::merge(&mut self.wanted.sensitive, layer.clone());
                }
                values::merge(&mut self.wanted.merged, layer);
            }
        }
        Ok(())
    }

    /// Sets the single values from `values_from`, which override the request's own. A Secret's
    /// value stays a string even if it looks like a number.
    fn sourced_settings(&mut self, sourced: &[Sourced]) -> Result<()> {
        for (source, text) in sourced {
            let Some(path) = &source.path else { continue };
            self.paths.push(path.clone());
            values::check_list_sizes(&self.paths)?;
            let value = match source.kind {
                SourceKind::Secret => {
                    self.wanted.sensitive_paths.push(path.clone());
                    text.as_str().into()
                }
                SourceKind::ConfigMap => values::typed(text),
            };
            values::set(&mut self.wanted.merged, path, value)
                .with_context(|| format!("cannot use {}", source.description()))?;
        }
        Ok(())
    }

    fn layers(&mut self, fields: &Fields, rules: YamlRules) -> Result<()> {
        let wanted = &mut self.wanted;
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
        wanted.merged.values_mut().for_each(make_floats);
        Ok(())
    }

    fn settings(&mut self, fields: &Fields) -> Result<()> {
        let is_marked = |key: &str| fields.sensitive_in_set.contains(key);
        match &fields.set {
            Some(Settings::Map(map)) => {
                self.map("set", map, |key, given| Ok(typed(given, is_marked(key))))?;
                let texts = map
                    .iter()
                    .filter_map(|(key, value)| Some((key, value.as_str()?)));
                self.warn_of_syntax("set", texts);
            }
            Some(Settings::List(list)) => self.list("set", list, is_marked)?,
            None => {}
        }
        if let Some(map) = &fields.set_string {
            self.map("set_string", map, |_, text| Ok(text.as_str().into()))?;
            self.warn_of_syntax(
                "set_string",
                map.iter().map(|(key, text)| (key, text.as_str())),
            );
        }
        for (at, entry) in fields.set_list.iter().flatten().enumerate() {
            let items = Vec::from_iter(entry.value.iter().map(|item| item.0.as_str()));
            let entry = SetEntry {
                name: entry.name.clone(),
                value: Some(ScalarText(format!("{{{}}}", items.join(",")))),
                r#type: None,
            };
            let is_marked = fields.sensitive_in_set_list.contains(&at.to_string());
            self.entry(&format!("set_list[{at}]"), &entry, is_marked)?;
        }
        match &fields.set_sensitive {
            Some(Settings::Map(map)) => {
                self.map("set_sensitive", map, |_, text| Ok(text.0.as_str().into()))?;
                let texts = map.iter().map(|(key, text)| (key, text.0.as_str()));
                self.warn_of_syntax("set_sensitive", texts);
            }
            Some(Settings::List(list)) => self.list("set_sensitive", list, |_| true)?,
            None => {}
        }
        Ok(())
    }

    /// Notes the sensitive paths that are keys of maps. The entries of lists are in `sensitive`
    /// already.
    fn note_sensitive_keys(&mut self, fields: &Fields) {
        let mut keys = Vec::from_iter(fields.set_from_env.iter().flat_map(BTreeMap::keys));
        if let Some(Settings::Map(map)) = &fields.set_sensitive {
            keys.extend(map.keys());
        }
        if let Some(Settings::Map(_)) = &fields.set {
            keys.extend(&fields.sensitive_in_set);
        }
        keys.extend(&fields.sensitive_in_set_string);
        self.wanted
            .sensitive_paths
            .extend(keys.into_iter().filter_map(|key| key.parse().ok()));
    }

    fn environment(&mut self, fields: &Fields) -> Result<()> {
        let Some(map) = &fields.set_from_env else {
            return Ok(());
        };
        self.map("set_from_env", map, |_, name| {
            Ok(secret::from_environment("`set_from_env`", name)?
                .expose()
                .into())
        })
    }

    fn map<T>(
        &mut self,
        field: &str,
        map: &BTreeMap<String, T>,
        value: impl Fn(&str, &T) -> Result<Value>,
    ) -> Result<()> {
        let mut entries = Vec::new();
        for (key, given) in map {
            let path: ValuePath = key
                .parse()
                .with_context(|| format!("a key of `{field}` is not a Helm path"))?;
            self.paths.push(path.clone());
            entries.push((path, value(key, given)?));
        }
        values::check_list_sizes(&self.paths)?;
        // The paths are sorted as paths and not as text, so that `a[2]` comes before `a[10]`.
        entries.sort_by(|one, other| one.0.cmp(&other.0));
        let mut entries = entries.into_iter();
        entries.try_for_each(|(path, value)| values::set(&mut self.wanted.merged, &path, value))
    }

    fn list(
        &mut self,
        field: &str,
        list: &[SetEntry],
        is_sensitive: impl Fn(&str) -> bool,
    ) -> Result<()> {
        list.iter().enumerate().try_for_each(|(at, entry)| {
            self.entry(
                &format!("{field}[{at}]"),
                entry,
                is_sensitive(&at.to_string()),
            )
        })
    }

    fn entry(&mut self, field: &str, entry: &SetEntry, is_sensitive: bool) -> Result<()> {
        let about = || format!("cannot apply `{field}`, for {}", entry.name);
        let keys = assign(
            &mut self.assigner,
            &mut self.wanted.merged,
            entry,
            is_sensitive,
        );
        if keys.with_context(about)? > 1 && is_sensitive {
            self.wanted.warnings.push(format!(
                "a comma in `{field}` ends the value of {} and starts another key; write `\\,` for a plain comma",
                entry.name
            ));
        }
        if is_sensitive {
            let mut own = Map::new();
            // The entry is applied again to an empty map, to learn what it set. That fails only if
            // it sets nothing.
            let _ = assign(&mut self.assigner, &mut own, entry, true);
            own.values().for_each(secret::register_leaves);
            values::merge(&mut self.wanted.sensitive, own);
        }
        Ok(())
    }

    /// Warns of a value in `--set` syntax, which a map takes literally. Someone coming from
    /// hashicorp/helm would otherwise get another value without notice.
    fn warn_of_syntax<'a>(
        &mut self,
        field: &str,
        texts: impl Iterator<Item = (&'a String, &'a str)>,
    ) {
        for (key, text) in texts {
            let inside = text
                .strip_prefix('{')
                .and_then(|rest| rest.strip_suffix('}'));
            let is_list = inside.is_some_and(|items| !items.trim_start().starts_with(['{', '"']));
            if is_list || text.contains("\\,") {
                self.wanted.warnings.push(format!(
                    "{key} in `{field}` looks like the syntax of --set, but in a map braces and backslashes are plain text; \
                     for hashicorp/helm's meaning use a list of {{name, value}}, and for plain text use `values` or `sensitive_values`"
                ));
            }
        }
    }
}

/// Returns how many keys it assigned.
fn assign(
    assigner: &mut Assigner,
    map: &mut Map,
    entry: &SetEntry,
    is_sensitive: bool,
) -> Result<usize> {
    let (name, text) = (&entry.name, entry.value.as_ref().map_or("", |text| &text.0));
    let assignment = format!("{name}={text}");
    match entry.r#type.unwrap_or_default() {
        SetEntryType::Auto => {
            assigner.assign(map, &assignment, &|text| typed(&text.into(), is_sensitive))
        }
        SetEntryType::String => assigner.assign(map, &assignment, &|text| text.into()),
        SetEntryType::Literal => {
            let mut read = values::parse_values(&format!("{name}: {text}"), YamlRules::HELM3)?;
            let mut value = read.remove(name).unwrap_or_default();
            make_floats(&mut value);
            map.insert(name.clone(), value);
            Ok(1)
        }
    }
}

fn read(field: &str, layers: &Option<Layers>, rules: YamlRules) -> Result<Vec<Map>> {
    let layers = layers.as_ref().map_or(&[][..], Layers::as_slice);
    let mut maps = Vec::new();
    for (at, layer) in layers.iter().enumerate() {
        let about = || match layers.len() {
            1 => format!("cannot read `{field}`"),
            _ => format!("cannot read `{field}[{at}]`"),
        };
        match layer {
            Layer::Object(map) => maps.push(map.clone()),
            Layer::Text(text) => {
                maps.extend(values::parse_layers(text, rules).with_context(about)?)
            }
        }
    }
    Ok(maps)
}

/// Types a value of `set`. Helm takes an integer only on its command line, where a secret must not
/// be, so a secret integer becomes a float, or a string if Helm would print the float with an
/// exponent.
fn typed(given: &Value, is_sensitive: bool) -> Value {
    let mut value = given.as_str().map_or_else(|| given.clone(), values::typed);
    match value.as_i64() {
        Some(_) if !is_sensitive => {}
        Some(number) if number.unsigned_abs() >= values::PRINTED_AS_EXPONENT.into() => {
            value = number.to_string().into();
        }
        _ => make_floats(&mut value),
    }
    value
}

fn make_floats(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(make_floats),
        Value::Array(items) => items.iter_mut().for_each(make_floats),
        Value::Number(number) => *value = number.as_f64().into(),
        _ => {}
    }
}

fn find_integers(value: &Value, path: &mut Vec<PathStep>, found: &mut Vec<(ValuePath, i64)>) {
    let mut descend = |step, inner| {
        path.push(step);
        find_integers(inner, path, found);
        path.pop();
    };
    match value {
        Value::Object(map) => map
            .iter()
            .for_each(|(key, inner)| descend(PathStep::Key(key.clone()), inner)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(at, inner)| descend(PathStep::Index(at), inner)),
        _ => found.extend(
            value
                .as_i64()
                .map(|number| (ValuePath::from_steps(path.clone()), number)),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error;
    use crate::protocol::request;
    use crate::release::fields::ReleaseRequest;
    use serde_json::json;

    fn wanted(mut fields: Value) -> Result<WantedValues> {
        fields["name"] = json!("web");
        WantedValues::of(
            &request::decode::<ReleaseRequest>(fields)?.fields,
            YamlRules::HELM3,
            &[],
        )
    }

    #[track_caller]
    fn assert_gives(fields: Value, merged: Value, integers: &[&str]) -> WantedValues {
        let wanted = wanted(fields).unwrap();
        assert_eq!(Value::Object(wanted.merged.clone()), merged);
        let paths = wanted.integers.iter().map(|(path, _)| path.to_string());
        assert_eq!(Vec::from_iter(paths), integers);
        wanted
    }

    #[test]
    fn later_wins_and_only_surviving_integers_go_by_argument() {
        let fields = json!({
            "values": ["a: {x: 1, z: yes}", {"a": {"x": 2}}],
            "set": {"a.n": "31", "a.gone": "32", "l[0]": "a,b", "off": "null", "o": [5]},
            "set_string": {"a.gone": "007"},
        });
        let merged = json!({"a": {"x": 2, "z": true, "n": 31, "gone": "007"}, "l": ["a,b"], "off": null, "o": [5]});
        assert_eq!(assert_gives(fields, merged, &["a.n"]).warnings, [""; 0]);
    }

    #[test]
    fn only_a_number_that_is_itself_sensitive_is_no_argument() {
        let fields = json!({
            "set": {"pin": "4711", "a/b": "20991231", "same": "4711", "day": 20991231},
            "set_list": [{"name": "l", "value": [4711]}, {"name": "m", "value": [4711]}],
            "set_sensitive": {"unrelated": 4711},
            "sensitive_fields": ["/set/pin", "/set/a~1b", "/set_list/1/value/0"],
        });
        let merged = json!({
            "pin": 4711, "a/b": "20991231", "same": 4711, "day": 20991231,
            "l": [4711], "m": [4711], "unrelated": "4711",
        });
        assert_gives(fields, merged, &["day", "l[0]", "same"]);
    }

    #[test]
    fn lists_have_the_providers_meaning_and_order() {
        let fields = json!({
            "set": [
                {"name": "twice", "value": "1"}, {"name": "twice", "value": 2},
                {"name": "list", "value": "{a,3}"}, {"name": "comma", "value": "a\\,b"},
                {"name": "text", "value": true, "type": "string"}, {"name": "half", "value": 0.5},
                {"name": "x.y", "value": "{k: 1}", "type": "literal"}, {"name": "empty", "value": null},
                {"name": "last", "value": "set"}, {"name": "env[0].value", "value": ""},
            ],
            "set_list": [{"name": "last", "value": ["a", null, "b,c"]}, {"name": "none", "value": []}],
            "set_sensitive": [{"name": "last[0]", "value": "false", "type": "auto"}],
            "sensitive_fields": ["/set_sensitive"],
        });
        let merged = json!({
            "twice": 2, "list": ["a", 3], "comma": "a,b", "text": "true", "half": "0.5",
            "x.y": {"k": 1}, "empty": "", "last": [false, "b", "c"], "none": [""], "env": [{"value": ""}],
        });
        let wanted = assert_gives(fields, merged, &["list[1]", "twice"]);
        assert_eq!(json!(wanted.sensitive), json!({"last": [false]}));
        assert!(!secret::is_registered("last[0]") && !secret::is_registered("auto"));
    }

    #[test]
    fn a_map_stays_plain_text_and_warns_of_the_providers_syntax() {
        let set = json!({"a": "{x,y}", "b": "x\\,y", "json": "{\"k\":1}", "tpl": "{{ .x }}"});
        let warnings = assert_gives(json!({"set": set}), set, &[]).warnings;
        assert!(matches!(&warnings[..], [a, b] if a.starts_with("a in") && b.starts_with("b in")));
    }

    #[test]
    fn values_that_were_passed_as_json_text_are_read() {
        let list = json!(["a: 1", {"b": 2}]).to_string();
        let text = json!("a: 1\nb: 2\n").to_string();
        for values in [json!(list), json!([list]), json!(text), json!([text])] {
            assert_gives(json!({"values": values}), json!({"a": 1, "b": 2}), &[]);
        }
    }

    #[test]
    fn a_fault_is_named_once_and_quotes_no_value() {
        let entry =
            |name: &str, value: &str| json!({"set_sensitive": [{"name": name, "value": value}]});
        let huge =
            Vec::from_iter((0..20).map(|n| json!({"name": format!("k{n}[65536]"), "value": 1})));
        for (fields, start) in [
            (
                json!({"set": {"a": 1, "a.b": 2}}),
                "cannot set `a.b`: `a` is",
            ),
            (
                entry("a", "x,wombat"),
                "cannot apply `set_sensitive[0]`, for a: a key has no",
            ),
            (
                entry("a", "{wombat"),
                "cannot apply `set_sensitive[0]`, for a: a value that",
            ),
            (entry(&"[0]".repeat(9999), "x"), "cannot apply"),
            (json!({"set": huge}), "cannot apply `set[15]`"),
            (
                json!({"set": [{"value": "x"}]}),
                "`set.0` lacks the field \"name\"",
            ),
            (
                json!({"set": [{"name": "a", "type": "json"}]}),
                "`set.0.type` must be \"auto\" or",
            ),
            (
                json!({"set": [{"name": "a", "vaule": "x"}]}),
                "unknown field `set[0].vaule`",
            ),
            (json!({"sensitive_in_set": []}), "unknown field"),
        ] {
            let cause = error::cause(&wanted(fields).err().unwrap());
            assert!(
                cause.starts_with(start) && !cause.contains("wombat"),
                "{cause}"
            );
        }
    }
}
