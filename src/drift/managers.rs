//! Who owns which field, and that after a repair of a release that Helm applies on the server.
//!
//! A server-side apply prunes only fields that the applier alone owns. A patch is booked to
//! another entry of `managedFields`, which would keep the repaired fields alive for good.

use super::model::Writer;
use crate::manifest::Object;
use crate::manifest::object;
use crate::values::{Step, ValuePath};
use serde_json::{Map, Value};

pub use crate::manifest::ownership::FIELD_MANAGER as HELM;

pub fn writer(live: &Object, path: &ValuePath) -> Writer {
    let entries = object::items(live, "/metadata/managedFields");
    let others = entries
        .iter()
        .filter(|entry| entry["manager"] != HELM && covers(&entry["fieldsV1"], path.steps()));
    match others
        .filter_map(|entry| object::text(entry, "/time").parse().ok())
        .max()
    {
        Some(time) => Writer::Other(time),
        None if entries.is_empty() => Writer::Unknown,
        None => Writer::Helm,
    }
}

/// Any item of a list stands for the one that is meant. A member with nothing below is owned whole.
fn covers(set: &Value, steps: &[Step]) -> bool {
    match (set.as_object(), steps) {
        (None, _) => false,
        (Some(_), []) => true,
        (Some(set), _) if set.is_empty() => true,
        (Some(_), [Step::Key(key), rest @ ..]) => covers(&set[format!("f:{key}")], rest),
        (Some(set), [Step::Index(_), rest @ ..]) => set
            .iter()
            .any(|(key, item)| key != "." && covers(item, rest)),
    }
}

/// The object's `managedFields` with Helm's patches booked to Helm's apply, if there are any.
pub fn booked_as_applied(object: &Object) -> Option<Vec<Value>> {
    let is_helms = |entry: &Value| {
        entry["manager"] == HELM
            && entry["subresource"].is_null()
            && entry["apiVersion"] == object["apiVersion"]
    };
    let entries = object["metadata"]["managedFields"].as_array()?;
    let (helms, mut others): (Vec<Value>, Vec<Value>) = entries.iter().cloned().partition(is_helms);
    let mut applied = helms
        .iter()
        .find(|entry| entry["operation"] == "Update")?
        .as_object()?
        .clone();
    let mut fields = Map::new();
    for set in helms.iter().filter_map(|e| e["fieldsV1"].as_object()) {
        unite(&mut fields, set);
    }
    applied.insert("operation".to_owned(), "Apply".into());
    applied.insert("fieldsV1".to_owned(), fields.into());
    others.push(applied.into());
    Some(others)
}

/// In a field set, a member is an empty map, or has the key `.` if it also has members below it.
fn unite(set: &mut Map<String, Value>, more: &Map<String, Value>) {
    for (key, below) in more {
        match (set.get_mut(key), below) {
            (Some(Value::Object(have)), Value::Object(below)) => {
                if have.is_empty() != below.is_empty() {
                    have.insert(".".to_owned(), Map::new().into());
                }
                unite(have, below);
            }
            _ => drop(set.insert(key.clone(), below.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields})
    }

    fn object(entries: &[Value]) -> Value {
        json!({"apiVersion": "v1", "metadata": {"managedFields": entries}})
    }

    #[test]
    fn helms_patches_join_its_apply_and_others_keep_theirs() {
        let foreign = entry("kubectl", "Update", json!({"f:data": {"f:c": {}}}));
        let applied = entry(HELM, "Apply", json!({"f:data": {"f:a": {}}, "f:x": {}}));
        let patched = json!({"f:data": {"f:b": {}}, "f:x": {"f:y": {}}});
        let all = [
            applied.clone(),
            foreign.clone(),
            entry(HELM, "Update", patched),
        ];
        let united = json!({"f:data": {"f:a": {}, "f:b": {}}, "f:x": {".": {}, "f:y": {}}});
        assert_eq!(
            booked_as_applied(&object(&all).into()).unwrap(),
            [foreign.clone(), entry(HELM, "Apply", united)]
        );
        assert_eq!(booked_as_applied(&object(&[applied, foreign]).into()), None);
    }
}
