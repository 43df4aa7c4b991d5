//! JSON merge patches.

use serde_json::Value;

/// The patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (from, to) else {
        return to.clone();
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    let changed = new.iter().filter(|(key, value)| from[key] != **value);
    removed
        .map(|key| (key.clone(), Value::Null))
        .chain(changed.map(|(key, value)| (key.clone(), merge_patch(&from[key], value))))
        .collect()
}
