//! The user's rules for what is not drift.

use crate::manifest::ObjectId;
use crate::values::{PathStep, ValuePath};
use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;

/// Objects, or fields of them, that may differ from the stored manifest.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct DriftIgnore {
    /// Such as `Deployment`. Left out: any kind.
    kind: Option<String>,
    /// The object's name, in which `*` stands for any text. Left out: any name.
    name: Option<String>,
    /// Paths as the diff prints them, or JSON pointers; `*` stands for any key or index.
    /// Left out: the whole object, and its deletion.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    paths: Vec<Pattern>,
}

/// A path whose indexes are held as strings, since a JSON pointer does not tell an index from a
/// key.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Vec<String>);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parts = parse(&text).context("a path in `drift_ignore` is not valid");
        parts.map(Self).map_err(|error| format!("{error:#}"))
    }
}

fn parse(text: &str) -> Result<Vec<String>> {
    if let Some(pointer) = text.strip_prefix('/') {
        let unescape = |part: &str| part.replace("~1", "/").replace("~0", "~");
        return Ok(pointer.split('/').map(unescape).collect());
    }
    let text = text.strip_prefix('.').unwrap_or(text);
    let path: ValuePath = text.replace("[*]", ".*").parse()?;
    Ok(path.steps().iter().map(spell).collect())
}

fn spell(step: &PathStep) -> String {
    match step {
        PathStep::Key(key) => key.clone(),
        PathStep::Index(index) => index.to_string(),
    }
}

impl DriftIgnore {
    pub fn applies_to(&self, ObjectId { kind, name, .. }: &ObjectId) -> bool {
        let is_kind = |own: &String| own == "*" || own.eq_ignore_ascii_case(kind);
        let is_name = |own: &String| {
            own == name || glob::Pattern::new(own).is_ok_and(|pattern| pattern.matches(name))
        };
        self.kind.as_ref().is_none_or(is_kind) && self.name.as_ref().is_none_or(is_name)
    }

    pub fn covers_everything(&self) -> bool {
        self.paths.is_empty()
    }

    pub fn covers(&self, path: &ValuePath) -> bool {
        self.paths.iter().any(|Pattern(parts)| {
            let mut steps = path.steps().iter().map(spell);
            parts.iter().all(|part| {
                steps.next().is_some_and(|step| {
                    // A Secret's `stringData` is compared as `data`.
                    part == "*" || *part == step || part == "stringData" && step == "data"
                })
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{from_value, json};

    fn id(kind: &str, name: &str) -> ObjectId {
        ObjectId {
            group: String::new(),
            kind: kind.into(),
            namespace: None,
            name: name.into(),
        }
    }

    fn covers(pattern: &str, path: &str) -> bool {
        let rule: DriftIgnore = from_value(json!({"paths": [pattern]})).unwrap();
        rule.covers(&path.parse().unwrap())
    }

    #[test]
    fn a_path_covers_itself_and_what_lies_below_in_every_spelling() {
        let image = "spec.containers[1].image";
        for pattern in [
            image,
            "spec",
            ".spec.containers[*]",
            "/spec/containers/1",
            "/*/*/*/image",
        ] {
            assert!(covers(pattern, image), "{pattern}");
        }
        for pattern in ["spe", "spec.containers[0]", "spec.containers[1].image.x"] {
            assert!(!covers(pattern, image), "{pattern}");
        }
        assert!(covers("/labels/example.io~1x", r"labels.example\.io/x"));
        assert!(covers("stringData.token", "data.token"));
    }

    #[test]
    fn kind_and_name_narrow_a_rule() {
        let rule: DriftIgnore = from_value(json!({"kind": "configmap", "name": "web-*"})).unwrap();
        assert!(rule.applies_to(&id("ConfigMap", "web-1")) && rule.covers_everything());
        assert!(
            !rule.applies_to(&id("ConfigMap", "db")) && !rule.applies_to(&id("Secret", "web-1"))
        );
    }

    #[test]
    fn a_broken_path_is_refused() {
        let error = from_value::<DriftIgnore>(json!({"paths": ["a[x]"]})).unwrap_err();
        assert!(error.to_string().contains("`drift_ignore`"), "{error}");
    }
}
