//! Kubernetes' strategic merge patch, with its directives and its order of list items.

use crate::base::error::refusal;
use crate::manifest::Object;
use crate::manifest::cursor::PathCursor;
use crate::manifest::kinds::lists::{self, ListKey};
use crate::manifest::merge::without_nulls;
use crate::values::Map;
use anyhow::Result;
use serde_json::Value;

const DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const ORDER: &str = "$setElementOrder/";
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";

pub fn apply(object: &Object, patch: &Map) -> Result<Object> {
    let mut merger = Merger {
        object,
        at: PathCursor::default(),
    };
    Ok(merger.map(object, patch)?.into())
}

/// Refuses directives such as `$patch`. A custom resource takes only a merge patch, which would
/// store them as fields.
pub fn refuse_directives(patch: &Value) -> Result<()> {
    match patch {
        Value::Object(map) if map.keys().any(|key| is_directive(key)) => Err(refusal(
            "the patch has a directive such as `$patch`, and a custom resource knows none",
            "give the whole list, or null to remove a field, or use a JSON patch",
        )),
        Value::Object(map) => map.values().try_for_each(refuse_directives),
        Value::Array(items) => items.iter().try_for_each(refuse_directives),
        _ => Ok(()),
    }
}

fn is_directive(key: &str) -> bool {
    [DIRECTIVE, RETAIN_KEYS].contains(&key)
        || key.starts_with(ORDER)
        || key.starts_with(DELETE_FROM)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

struct Merger<'a> {
    object: &'a Object,
    at: PathCursor,
}

impl Merger<'_> {
    fn fault(&self, cause: &str, remedy: &str) -> anyhow::Error {
        let place = match self.at.steps() {
            [] => "the patch".to_owned(),
            _ => format!("{} in the patch", self.at.path()),
        };
        refusal(format!("{place} {cause}"), remedy)
    }

    fn unknown_directive(&self) -> anyhow::Error {
        self.fault("has an unknown `$patch`", "write `delete` or `replace`")
    }

    fn map(&mut self, original: &Value, patch: &Map) -> Result<Value> {
        let mut merged = match patch.get(DIRECTIVE) {
            None => original.as_object().cloned().unwrap_or_default(),
            Some(word) if word == "replace" => Map::new(),
            Some(word) if word == "delete" => {
                return Ok(original.as_object().map(|_| Map::new()).into());
            }
            Some(_) => return Err(self.unknown_directive()),
        };
        if let Some(retained) = patch.get(RETAIN_KEYS) {
            merged.retain(|key, _| items(retained).iter().any(|kept| kept == key));
        }
        for (key, unwanted) in patch {
            let list = key
                .strip_prefix(DELETE_FROM)
                .and_then(|field| merged.get_mut(field));
            if let Some(Value::Array(list)) = list {
                list.retain(|item| !items(unwanted).contains(item));
            }
        }
        let no_items = Value::Array(Vec::new());
        let only_ordered = patch.keys().filter_map(|key| key.strip_prefix(ORDER));
        let only_ordered =
            only_ordered.filter(|field| merged.contains_key(*field) && !patch.contains_key(*field));
        let mut fields = Vec::from_iter(only_ordered.map(|field| (field, &no_items)));
        fields.extend(
            patch
                .iter()
                .filter(|(key, _)| !is_directive(key))
                .map(|(key, value)| (key.as_str(), value)),
        );
        for (field, value) in fields {
            self.at.push_key(field);
            let before = merged.remove(field).unwrap_or_default();
            let after = self.field(&before, value, patch.get(&format!("{ORDER}{field}")))?;
            merged.extend((!after.is_null()).then(|| (field.to_owned(), after)));
            self.at.pop();
        }
        Ok(merged.into())
    }

    fn field(&mut self, original: &Value, patch: &Value, order: Option<&Value>) -> Result<Value> {
        let is_replaced_whole =
            self.object.api_version() == "policy/v1" && self.at.key(0) == "selector";
        match (patch, lists::patch_key(self.object, &self.at)) {
            (Value::Object(patch), _) if !is_replaced_whole => self.map(original, patch),
            (Value::Array(patch), Some(key)) => self.list(key, items(original), patch, order),
            (Value::Array(patch), None)
                if order.is_some() || patch.iter().any(|item| item.get(DIRECTIVE).is_some()) =>
            {
                Err(self.fault(
                    "has a directive, and Kubernetes replaces this list whole",
                    "give the whole list as it should be",
                ))
            }
            _ => Ok(without_nulls(patch)),
        }
    }

    fn list(
        &mut self,
        key: ListKey,
        original: &[Value],
        patch: &[Value],
        order: Option<&Value>,
    ) -> Result<Value> {
        let is_same =
            |one: &Value, other: &Value| lists::key_of(key, one) == lists::key_of(key, other);
        let (mut original, mut wanted) = (original.to_vec(), Vec::new());
        for item in patch {
            match item.get(DIRECTIVE) {
                Some(word) if word == "replace" => original.clear(),
                _ if lists::key_of(key, item).is_none() => {
                    let cause = format!("has an item without `{}`", key.join("` or `"));
                    return Err(self.fault(
                        &cause,
                        "Kubernetes merges the items of this list by that field, so give it",
                    ));
                }
                Some(word) if word == "delete" => original.retain(|each| !is_same(each, item)),
                Some(_) => return Err(self.unknown_directive()),
                None => wanted.push(item.clone()),
            }
        }
        let mut merged = original.clone();
        for (at, item) in wanted.iter().enumerate() {
            self.at.push_index(at);
            // Two new ports may differ in nothing but their protocol.
            let candidates = if original.is_empty() && !key.is_empty() {
                &mut []
            } else {
                merged.as_mut_slice()
            };
            match candidates.iter_mut().find(|each| is_same(each, item)) {
                Some(found) => *found = self.field(found, item, None)?,
                None => merged.push(self.field(&Value::Null, item, None)?),
            }
            self.at.pop();
        }

        // The items that the patch names are put in its order. Any other item comes first only if
        // it was before them.
        let order = order.map_or(wanted.as_slice(), items);
        let position =
            |list: &[Value], item: &Value| list.iter().position(|each| is_same(each, item));
        let (mut named, mut others): (Vec<_>, Vec<_>) = merged
            .into_iter()
            .partition(|item| position(order, item).is_some());
        named.sort_by_key(|item| position(order, item));
        others.sort_by_key(|item| position(&original, item));
        let (mut others, mut sorted) = (others.into_iter().peekable(), Vec::new());
        for item in named {
            let stood_before =
                |other: &Value| position(&original, other) < position(&original, &item);
            sorted.extend(std::iter::from_fn(|| others.next_if(stood_before)));
            sorted.push(item);
        }
        Ok(sorted.into_iter().chain(others).collect())
    }
}
