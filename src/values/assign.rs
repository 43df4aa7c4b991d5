//! The whole syntax of Helm's `--set`, such as `a.b=1,c[0]={x,y}`, as hashicorp/helm applies it.
//! That provider has Helm 2's parser, which unlike later ones keeps the item in `a[0].b=`.
//! No error quotes the text, which may be a secret.

use std::iter::Peekable;
use std::str::Chars;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Map;
use super::path::{HELM_MAX_DOTS, HELM_MAX_INDEX};
use crate::base::limits::{NESTING, YAML_NODES};

const NO_VALUE: &str =
    "a key has no value; a comma starts a new key, so write `\\,` for a plain one";

/// Applies assignments, and counts the list items that their indexes make.
#[derive(Default)]
pub struct Assigner {
    padding: usize,
}

impl Assigner {
    /// `scalar` gives each single value its type. Returns how many keys were assigned.
    pub fn assign(
        &mut self,
        values: &mut Map,
        text: &str,
        scalar: &dyn Fn(&str) -> Value,
    ) -> Result<usize> {
        let mut reader = Reader {
            rest: text.chars().peekable(),
            scalar,
            padding: &mut self.padding,
        };
        let mut count = 0;
        while reader.rest.peek().is_some() {
            reader.in_map(values, Depth::default())?;
            count += 1;
        }
        Ok(count)
    }
}

struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    scalar: &'a dyn Fn(&str) -> Value,
    padding: &'a mut usize,
}

#[derive(Clone, Copy, Default)]
struct Depth {
    dots: usize,
    indexes: usize,
}

impl Reader<'_> {
    /// The unescaped text before the first of `stops`, and which that was.
    fn until(&mut self, stops: &str) -> (String, Option<char>) {
        let mut text = String::new();
        loop {
            match self.rest.next() {
                Some('\\') => text.extend(self.rest.next()),
                Some(other) if !stops.contains(other) => text.push(other),
                stop => return (text, stop),
            }
        }
    }

    fn in_map(&mut self, map: &mut Map, mut depth: Depth) -> Result<()> {
        let (key, stop) = self.until("=[,.");
        let value = match stop {
            None if key.is_empty() => return Ok(()),
            Some('=') => self.value()?,
            Some('[') => self.in_list(map.remove(&key), depth)?,
            Some('.') => {
                depth.dots += 1;
                ensure!(
                    depth.dots <= HELM_MAX_DOTS,
                    "the path is deeper than Helm's limit of {HELM_MAX_DOTS} dots"
                );
                let Value::Object(mut inner) = map.remove(&key).unwrap_or(Map::new().into()) else {
                    bail!("it goes into a value that is already set, and not to a map");
                };
                self.in_map(&mut inner, depth)?;
                ensure!(!inner.is_empty(), "the path has an empty key");
                inner.into()
            }
            _ => bail!(NO_VALUE),
        };
        if !key.is_empty() {
            map.insert(key, value);
        }
        Ok(())
    }

    /// From just after a `[`.
    fn in_list(&mut self, old: Option<Value>, mut depth: Depth) -> Result<Value> {
        let Value::Array(mut list) = old.unwrap_or(Value::Array(Vec::new())) else {
            bail!("it indexes a value that is already set, and not to a list");
        };
        depth.indexes += 1;
        ensure!(
            depth.dots + 2 * depth.indexes <= NESTING,
            "the path is deeper than the limit of {NESTING} levels"
        );
        let (digits, closer) = self.until("]");
        let index = closer.and_then(|_| usize::try_from(digits.parse::<i64>().ok()?).ok());
        let index = index.filter(|index| *index <= HELM_MAX_INDEX).with_context(|| {
            format!("`[` starts an index from 0 to {HELM_MAX_INDEX}; in a key it needs a backslash before it")
        })?;
        let (between, stop) = self.until("[.=");
        ensure!(between.is_empty(), "only `.`, `[` or `=` may follow `]`");
        let Some(stop) = stop else {
            return Ok(list.into());
        };
        let item = match (stop, list.get_mut(index).map(Value::take)) {
            ('=', _) => self.value()?,
            ('[', old) => self.in_list(old.filter(|old| !old.is_null()), depth)?,
            (_, old) => {
                let mut inner = match old {
                    Some(Value::Object(inner)) => inner,
                    _ => Map::new(),
                };
                self.in_map(&mut inner, depth)?;
                inner.into()
            }
        };
        *self.padding += (index + 1).saturating_sub(list.len());
        ensure!(
            *self.padding <= YAML_NODES,
            "the indexes make more than the limit of {YAML_NODES} list items"
        );
        list.resize(list.len().max(index + 1), Value::Null);
        list.splice(index..=index, [item]);
        Ok(list.into())
    }

    /// From just after a `=`.
    fn value(&mut self) -> Result<Value> {
        if self.rest.next_if_eq(&'{').is_none() {
            let (text, _) = self.until(",");
            return Ok((self.scalar)(&text));
        }
        let mut items = Vec::new();
        loop {
            let (text, stop) = self.until(",}");
            items.push((self.scalar)(&text));
            if stop.context("a value that starts with `{` is a list, and this one has no `}`")?
                == '}'
            {
                self.rest.next_if_eq(&',');
                return Ok(items.into());
            }
        }
    }
}
