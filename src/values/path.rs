//! The keys and values of Helm's `--set`.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::iter::Peekable;
use std::str::{Chars, FromStr};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Map;
use crate::base::limits::{NESTING, YAML_NODES};

pub(super) const HELM_MAX_INDEX: usize = 65536;
pub(super) const HELM_MAX_DOTS: usize = 30;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// A path such as `a.b[0].c` or `annotations.example\.io/x`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValuePath(Vec<Step>);

impl ValuePath {
    pub fn from_steps(steps: Vec<Step>) -> Self {
        Self(steps)
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// Whether this is `other`, or lies inside it.
    pub fn starts_with(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }
}

impl FromStr for ValuePath {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut rest = text.chars().peekable();
        let mut steps = vec![key(&mut rest)?];
        let mut dots = 0;
        while let Some(separator) = rest.next() {
            steps.push(match separator {
                '.' => key(&mut rest)?,
                '[' => index(&mut rest)?,
                _ => bail!("only `.` or `[` may follow `]` in a path"),
            });
            dots += usize::from(separator == '.');
            ensure!(
                dots <= HELM_MAX_DOTS,
                "the path is deeper than Helm's limit of {HELM_MAX_DOTS} dots"
            );
            ensure!(
                steps.len() <= NESTING,
                "the path is deeper than the limit of {NESTING} levels"
            );
        }
        Ok(Self(steps))
    }
}

fn key(rest: &mut Peekable<Chars>) -> Result<Step> {
    let mut key = String::new();
    while let Some(character) = rest.next_if(|c| !matches!(c, '.' | '[')) {
        key.push(match character {
            '\\' => rest.next().context("the path ends in a backslash")?,
            '=' | ',' => bail!("`=` and `,` in a path need a backslash before them"),
            _ => character,
        });
    }
    ensure!(!key.is_empty(), "the path has an empty key");
    ensure!(!key.contains('\0'), "the path has a NUL character");
    Ok(Step::Key(key))
}

fn index(rest: &mut Peekable<Chars>) -> Result<Step> {
    let digits: String = std::iter::from_fn(|| rest.next_if(char::is_ascii_digit)).collect();
    ensure!(
        !digits.is_empty() && rest.next() == Some(']'),
        "`[` in a path starts an index such as `[0]`; in a key it needs a backslash before it"
    );
    match digits.parse() {
        Ok(index @ ..=HELM_MAX_INDEX) => Ok(Step::Index(index)),
        _ => bail!("an index is over Helm's limit of {HELM_MAX_INDEX}"),
    }
}

impl fmt::Display for ValuePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Key(key) => {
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
    let (Step::Key(first), rest) = path.0.split_first()? else {
        return None;
    };
    rest.iter()
        .try_fold(values.get(first)?, |value, step| match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.get(index),
        })
}

/// Makes the maps and lists on the way, padding lists with null. As in Helm, a value of another
/// type that is in the way is an error, except that a list's item gives way to a map.
pub fn set(values: &mut Map, path: &ValuePath, value: Value) -> Result<()> {
    let Some((Step::Key(first), rest)) = path.0.split_first() else {
        bail!("a path must start with a key");
    };
    let mut slot = values.entry(first).or_insert(Value::Null);
    let mut in_list = false;
    for (depth, step) in rest.iter().enumerate() {
        match step {
            Step::Key(_) if slot.is_null() || (in_list && !slot.is_object()) => {
                *slot = Map::new().into();
            }
            Step::Index(_) if slot.is_null() => *slot = Value::Array(Vec::new()),
            _ => {}
        }
        in_list = matches!(step, Step::Index(_));
        slot = descend(slot, step).with_context(|| {
            let parent = ValuePath(path.0.iter().take(depth + 1).cloned().collect());
            let needed = if in_list { "list" } else { "map" };
            format!("cannot set `{path}`: `{parent}` is already set, and not to a {needed}")
        })?;
    }
    *slot = value;
    Ok(())
}

fn descend<'a>(parent: &'a mut Value, step: &Step) -> Option<&'a mut Value> {
    match (parent, step) {
        (Value::Object(map), Step::Key(key)) => Some(map.entry(key).or_insert(Value::Null)),
        (Value::Array(items), &Step::Index(index)) => {
            items.resize(items.len().max(index + 1), Value::Null);
            items.get_mut(index)
        }
        _ => None,
    }
}

/// Refuses paths that together would pad lists past the limit on nodes. Call it before [`set`]:
/// each `[65536]` costs megabytes.
pub fn check_list_sizes<'a>(paths: impl IntoIterator<Item = &'a ValuePath>) -> Result<()> {
    let mut lengths: HashMap<&[Step], usize> = HashMap::new();
    for path in paths {
        let mut steps = path.steps();
        while let Some((last, parent)) = steps.split_last() {
            if let Step::Index(index) = last {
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
