//! Applies whole `--set` arguments as hashicorp/helm does. That provider has Helm 2's code, which
//! unlike later Helms keeps the list item in `a[0].b=`.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::Map;
use super::set_syntax::{Parser, PathStep};
use crate::base::limits::YAML_NODES;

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
        let mut parser = Parser::new(text);
        let mut count = 0;
        while !parser.is_at_end() {
            let (path, stop) = parser.path()?;
            let ends_in_name = matches!(path.last(), Some(PathStep::Key(key)) if !key.is_empty());
            let value = match stop {
                Some('=') => Some(parser.value(scalar)?),
                // Helm accepts a last path without a value if it ends in an index or an empty key.
                None if !ends_in_name => None,
                _ => bail!(
                    "a key has no value; a comma starts a new key, so write `\\,` for a plain one"
                ),
            };
            self.set_in_map(values, &path, value)?;
            count += 1;
        }
        Ok(count)
    }

    fn set_in_map(&mut self, map: &mut Map, path: &[PathStep], value: Option<Value>) -> Result<()> {
        let [PathStep::Key(key), rest @ ..] = path else {
            bail!("a path must start with a key");
        };
        let value = match rest {
            [] => value,
            [PathStep::Index(index), rest @ ..] => {
                Some(self.set_in_list(map.remove(key), *index, rest, value)?)
            }
            [PathStep::Key(_), ..] => {
                let Value::Object(mut inner) = map.remove(key).unwrap_or(Map::new().into()) else {
                    bail!("it goes into a value that is already set, and not to a map");
                };
                self.set_in_map(&mut inner, rest, value)?;
                ensure!(!inner.is_empty(), "the path has an empty key");
                Some(inner.into())
            }
        };
        if let Some(value) = value.filter(|_| !key.is_empty()) {
            map.insert(key.clone(), value);
        }
        Ok(())
    }

    /// Returns the list `old` with `value` at `path` below its item `index`.
    fn set_in_list(
        &mut self,
        old: Option<Value>,
        index: usize,
        path: &[PathStep],
        value: Option<Value>,
    ) -> Result<Value> {
        let Value::Array(mut list) = old.unwrap_or(Value::Array(Vec::new())) else {
            bail!("it indexes a value that is already set, and not to a list");
        };
        if path.is_empty() && value.is_none() {
            return Ok(list.into());
        }
        let old_item = list.get_mut(index).map(Value::take);
        let item = match path {
            [] => value.unwrap_or_default(),
            [PathStep::Index(inner), rest @ ..] => {
                self.set_in_list(old_item.filter(|old| !old.is_null()), *inner, rest, value)?
            }
            [PathStep::Key(_), ..] => {
                let mut inner = match old_item {
                    Some(Value::Object(inner)) => inner,
                    _ => Map::new(),
                };
                self.set_in_map(&mut inner, path, value)?;
                inner.into()
            }
        };
        self.padding += (index + 1).saturating_sub(list.len());
        ensure!(
            self.padding <= YAML_NODES,
            "the indexes make more than the limit of {YAML_NODES} list items"
        );
        list.resize(list.len().max(index + 1), Value::Null);
        list.splice(index..=index, [item]);
        Ok(list.into())
    }
}
