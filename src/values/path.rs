//! Paths into a chart's values, as `--set` spells them, and reading and setting a value at one.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Map;
use super::set_syntax::{Parser, PathStep};
use crate::base::limits::YAML_NODES;

/// A path such as `a.b[0].c` or `annotations.example\.io/x`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValuePath(Vec<PathStep>);

impl ValuePath {
    pub fn from_steps(steps: Vec<PathStep>) -> Self {
        Self(steps)
    }

    pub fn steps(&self) -> &[PathStep] {
        &self.0
    }

    /// Whether this is `other`, or lies inside it.
    pub fn starts_with(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }
}

impl FromStr for ValuePath {
    type Err = anyhow::Error;

    /// Besides what Helm refuses, this refuses the paths that Helm would silently drop.
    fn from_str(text: &str) -> Result<Self> {
        let (steps, stop) = Parser::new(text).path()?;
        ensure!(
            stop.is_none(),
            "`=` and `,` in a path need a backslash before them"
        );
        let backslashes = text.len() - text.trim_end_matches('\\').len();
        ensure!(
            backslashes.is_multiple_of(2),
            "the path ends in a backslash"
        );
        ensure!(
            !steps.contains(&PathStep::Key(String::new())),
            "the path has an empty key"
        );
        ensure!(!text.contains('\0'), "the path has a NUL character");
        Ok(Self(steps))
    }
}

impl fmt::Display for ValuePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                PathStep::Index(index) => write!(f, "[{index}]")?,
                PathStep::Key(key) => {
                    f.write_str(if position == 0 { "" } else { "." })?;
                    for character in key.chars() {
                        if matches!(character, '\\' | '.' | '[' | ',' | '=') {
                            f.write_char('\\')?;
                        }
                        f.write_char(character)?;
                    }
                }
            }
        }
        Ok(())
    }
}

pub fn get<'a>(values: &'a Map, path: &ValuePath) -> Option<&'a Value> {
    let (PathStep::Key(first), rest) = path.0.split_first()? else {
        return None;
    };
    rest.iter()
        .try_fold(values.get(first)?, |value, step| match step {
            PathStep::Key(key) => value.get(key),
            PathStep::Index(index) => value.get(index),
        })
}

/// Sets the value at `path`, making maps and lists on the way and padding lists with null. As in
/// Helm, a value of another type on the way is an error, except that a list item is replaced by a
/// map.
pub fn set(values: &mut Map, path: &ValuePath, value: Value) -> Result<()> {
    let Some((PathStep::Key(first), rest)) = path.0.split_first() else {
        bail!("a path must start with a key");
    };
    let mut target = values.entry(first).or_insert(Value::Null);
    let mut in_list = false;
    for (depth, step) in rest.iter().enumerate() {
        match step {
            PathStep::Key(_) if target.is_null() || (in_list && !target.is_object()) => {
                *target = Map::new().into();
            }
            PathStep::Index(_) if target.is_null() => *target = Value::Array(Vec::new()),
            _ => {}
        }
        in_list = matches!(step, PathStep::Index(_));
        target = descend(target, step).with_context(|| {
            let parent = ValuePath(path.0.iter().take(depth + 1).cloned().collect());
            let needed = if in_list { "list" } else { "map" };
            format!("cannot set `{path}`: `{parent}` is already set, and not to a {needed}")
        })?;
    }
    *target = value;
    Ok(())
}

fn descend<'a>(parent: &'a mut Value, step: &PathStep) -> Option<&'a mut Value> {
    match (parent, step) {
        (Value::Object(map), PathStep::Key(key)) => Some(map.entry(key).or_insert(Value::Null)),
        (Value::Array(items), &PathStep::Index(index)) => {
            items.resize(items.len().max(index + 1), Value::Null);
            items.get_mut(index)
        }
        _ => None,
    }
}

/// Refuses paths that together would pad lists past the limit on nodes. Call it before [`set`],
/// since each `[65536]` takes megabytes.
pub fn check_list_sizes<'a>(paths: impl IntoIterator<Item = &'a ValuePath>) -> Result<()> {
    let mut lengths: HashMap<&[PathStep], usize> = HashMap::new();
    for path in paths {
        let mut steps = path.steps();
        while let Some((last, parent)) = steps.split_last() {
            if let PathStep::Index(index) = last {
                let length = lengths.entry(parent).or_default();
                *length = (*length).max(index + 1);
            }
            steps = parent;
        }
    }
    ensure!(
        lengths.values().sum::<usize>() <= YAML_NODES,
        "the indexes in these paths make more than the limit of {YAML_NODES} list items"
    );
    Ok(())
}

/// Types one value as `--set` does. Commas, braces and backslashes are plain text.
pub fn typed(text: &str) -> Value {
    let is = |word| text.eq_ignore_ascii_case(word);
    match text.parse::<i64>() {
        Ok(number) if text == "0" || !text.starts_with('0') => number.into(),
        _ if is("true") => true.into(),
        _ if is("false") => false.into(),
        _ if is("null") => Value::Null,
        _ => text.into(),
    }
}
