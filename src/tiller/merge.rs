//! Merging Kubernetes objects, with lists of named items matched by name.

use serde_json::{Map, Value, json};

/// The key of a list item. One volume can be mounted twice, so a mount goes by its path and not its name.
fn identity(item: &Value) -> Option<&str> {
    item["mountPath"].as_str().or(item["name"].as_str())
}

fn is_keyed(items: &[Value]) -> bool {
    !items.is_empty() && items.iter().all(|item| identity(item).is_some())
}

fn counterpart<'a>(item: &Value, among: &'a [Value]) -> Option<&'a Value> {
    among.iter().find(|other| identity(other) == identity(item))
}

/// Lays `patch` over `target`. A null removes its key. Lists of named items are merged, and other lists are replaced.
pub fn merge(target: &mut Value, patch: &Value) {
    match (target, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                if change.is_null() {
                    fields.remove(key);
                } else {
                    merge(fields.entry(key).or_insert(Value::Null), change);
                }
            }
        }
        (Value::Array(items), Value::Array(changes)) if is_keyed(items) && is_keyed(changes) => {
            for change in changes {
                let same = |item: &&mut Value| identity(item) == identity(change);
                match items.iter_mut().find(same) {
                    Some(item) => merge(item, change),
                    None => items.push(fresh(change)),
                }
            }
        }
        (target, _) => *target = fresh(patch),
    }
}

/// Replaces a field as a whole, or removes it for a null or an empty value.
pub fn replace(object: &mut Value, key: &str, value: Value) {
    merge(object, &json!({key: null}));
    if ![json!(false), json!([]), json!({})].contains(&value) {
        merge(object, &json!({key: value}));
    }
}

/// A copy of `patch` without its nulls, for a place where there is nothing to remove.
pub fn fresh(patch: &Value) -> Value {
    match patch {
        Value::Object(_) => {
            let mut copy = Value::Object(Map::new());
            merge(&mut copy, patch);
            copy
        }
        Value::Array(items) => items.iter().map(fresh).collect(),
        scalar => scalar.clone(),
    }
}

/// Removes from `live` what was set `before` and is not `wanted` now. What others have added stays.
pub fn prune(live: &mut Value, before: &Value, wanted: &Value) {
    match (live, before) {
        (Value::Object(fields), Value::Object(earlier)) => fields.retain(|key, field| {
            // The API server would put an empty map such as `resources` back, so removing it would show as a change for
            // ever.
            let Some(was) = earlier.get(key).filter(|_| !is_empty(field)) else {
                return true;
            };
            prune(field, was, &wanted[key]);
            let shared = field.as_array().is_some_and(|items| is_keyed(items))
                || matches!(key.as_str(), "labels" | "annotations");
            !wanted[key].is_null() || (shared && !is_empty(field))
        }),
        (Value::Array(items), Value::Array(earlier)) if is_keyed(items) => {
            let wanted = wanted.as_array().map(Vec::as_slice).unwrap_or_default();
            items.retain_mut(|item| {
                match (counterpart(item, earlier), counterpart(item, wanted)) {
                    (Some(was), Some(now)) => prune(item, was, now),
                    (Some(_), None) => return false,
                    (None, _) => {}
                }
                true
            });
        }
        // Items without names cannot be matched, so such a list is replaced as a whole.
        (Value::Array(items), Value::Array(earlier)) => {
            if let Some(now) = wanted.as_array()
                && (earlier != now || items.len() != now.len())
            {
                items.clone_from(now);
            }
        }
        _ => {}
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.is_empty(),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn named_items_merge_and_other_lists_are_replaced() {
        let mut pod = json!({
            "containers": [{"name": "tiller", "image": "a", "args": ["x"], "probe": {}}],
        });
        let patch = json!({"containers": [
            {"name": "sidecar", "image": "b", "args": null},
            {"name": "tiller", "args": ["y"], "probe": null},
        ]});
        merge(&mut pod, &patch);
        let merged = json!({"containers": [
            {"name": "tiller", "image": "a", "args": ["y"]},
            {"name": "sidecar", "image": "b"},
        ]});
        assert_eq!(pod, merged);
    }

    #[test]
    fn only_what_was_set_before_is_pruned() {
        let before = json!({
            "annotations": {"ours": "1"},
            "env": [{"name": "OURS"}],
            "probe": {"port": 1},
            "resources": {},
        });
        let mut live = json!({
            "annotations": {"ours": "1", "theirs": "2"},
            "env": [{"name": "OURS"}, {"name": "THEIRS"}],
            "probe": {"port": 1, "defaulted": 2},
            "resources": {},
            "affinity": {"theirs": 3},
        });
        prune(&mut live, &before, &json!({}));
        let left = json!({
            "annotations": {"theirs": "2"},
            "env": [{"name": "THEIRS"}],
            "resources": {},
            "affinity": {"theirs": 3},
        });
        assert_eq!(live, left);
    }
}
