//! Applies field changes to a copy of an object.

use super::{FieldChange, Operation, at};
use crate::manifest::Object;
use crate::values::{Map, PathStep};
use serde_json::Value;
use std::cmp::Reverse;

/// Returns `live` with the changes applied.
pub fn apply<'a>(live: &Object, changes: impl IntoIterator<Item = &'a FieldChange>) -> Object {
    let mut changes = Vec::from_iter(changes);
    // Inserting or removing an item shifts the indexes after it. So inner lists are changed first,
    // and within one list removals run from the end and insertions from the start.
    changes.sort_by_key(|change| {
        let path = &change.live_path;
        let removed = (change.operation == Operation::Remove).then_some(Reverse(path));
        (Reverse(path.steps().len()), change.operation, removed, path)
    });
    let mut object = live.clone();
    for change in changes {
        write(
            &mut object,
            change.live_path.steps(),
            change.operation,
            without_nulls(&change.wanted),
        );
    }
    drop_node_ports(&mut object);
    object
}

/// Copies the live values of the changed fields into `manifest`, so that applying it leaves those
/// fields alone.
pub fn with_live_values(manifest: &Object, live: &Object, changes: &[FieldChange]) -> Object {
    let mut object = super::as_stored(manifest);
    for change in changes {
        let value = at(live, change.live_path.steps())
            .cloned()
            .unwrap_or_default();
        write(&mut object, change.path.steps(), Operation::Set, value);
    }
    object
}

fn write(object: &mut Value, path: &[PathStep], operation: Operation, value: Value) -> Option<()> {
    let (last, parents) = path.split_last()?;
    let mut parent = object;
    for step in parents {
        parent = match step {
            PathStep::Key(key) => as_map(parent).entry(key).or_insert(Value::Null),
            PathStep::Index(index) => parent.get_mut(index)?,
        };
    }
    match (last, operation) {
        (_, Operation::Reorder) => {}
        (PathStep::Key(key), Operation::Remove) => drop(as_map(parent).remove(key)),
        (PathStep::Key(key), _) => drop(as_map(parent).insert(key.clone(), value)),
        (PathStep::Index(index), Operation::Set) => *parent.get_mut(index)? = value,
        (PathStep::Index(index), Operation::Remove) => {
            let items = parent.as_array_mut().filter(|items| *index < items.len())?;
            items.remove(*index);
        }
        (PathStep::Index(index), Operation::Insert) => {
            if !parent.is_array() {
                *parent = Value::Array(Vec::new());
            }
            // The item goes in at its own index, since `env` entries and init containers depend on
            // the ones before them.
            let items = parent.as_array_mut()?;
            items.insert(items.len().min(*index), value);
        }
    }
    Some(())
}

fn as_map(value: &mut Value) -> &mut Map {
    match value {
        Value::Object(map) => map,
        other => {
            *other = Value::Object(Map::new());
            as_map(other)
        }
    }
}

/// Servers before 1.20 refuse a Service that goes back to `ClusterIP` with its node ports.
pub fn drop_node_ports(object: &mut Object) {
    if object.kind() == "Service"
        && object["spec"]["type"] == "ClusterIP"
        && let Some(Value::Array(ports)) = object.pointer_mut("/spec/ports")
    {
        for port in ports.iter_mut().filter_map(Value::as_object_mut) {
            port.remove("nodePort");
        }
    }
}

pub fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(map) => map
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        other => other.clone(),
    }
}

/// The JSON merge patch that turns `from` into `to`.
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
