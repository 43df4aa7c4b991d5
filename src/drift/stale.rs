//! What an earlier manifest set, the deployed one does not, and Helm left in place. A reinstall
//! looks at no earlier revision, and a patch goes wrong in a list whose merge key repeats.

use super::restore;
use crate::manifest::compare::{as_stored, compare};
use crate::manifest::{lists, ownership};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// `live` without the fields and items that are still as `old` had them, and that `new` lacks.
pub fn without_stale_fields(old: &Value, new: &Value, live: &Value) -> Value {
    let mut live = live.clone();
    prune("", &as_stored(old), &as_stored(new), &mut live);
    live
}

/// `live` with the fields of `new` in place of those of `old`, as Helm's patch would have left it.
pub fn patched_by_hand(old: &Value, new: &Value, live: &Value) -> Value {
    let (new, mut live) = (as_stored(new), without_stale_fields(old, new, live));
    drop_variables(&new, &mut live);
    for strategy in excluding_strategies(&new, &live) {
        if let Some(Value::Object(fields)) = live["spec"].get_mut(strategy) {
            fields.remove("rollingUpdate");
        }
    }
    restore::restored(
        &new,
        &live,
        &compare(&new, &live).into_iter().collect(),
        &BTreeSet::new(),
    )
}

/// Whether `live` has a default that the server refuses together with the fields of `new`.
pub fn has_excluded_default(new: &Value, live: &Value) -> bool {
    !excluding_strategies(new, live).is_empty()
}

fn excluding_strategies(new: &Value, live: &Value) -> Vec<&'static str> {
    let excludes = |key: &&str| {
        let kind = new["spec"][key]["type"].as_str();
        kind.is_some_and(|kind| kind != "RollingUpdate")
            && live["spec"][key]["rollingUpdate"].is_object()
    };
    Vec::from_iter(["strategy", "updateStrategy"].into_iter().filter(excludes))
}

/// Restoring them then gives the very list of `new`, and not only one that means the same.
fn drop_variables(new: &Value, live: &mut Value) {
    match (new, live) {
        (Value::Object(new), Value::Object(live)) => {
            for (key, new) in new {
                match (new, live.get_mut(key)) {
                    (Value::Array(new), Some(Value::Array(live))) if key == "env" => {
                        live.retain(|variable| {
                            new.iter().all(|wanted| wanted["name"] != variable["name"])
                        });
                    }
                    (new, Some(live)) => drop_variables(new, live),
                    _ => {}
                }
            }
        }
        (Value::Array(new), Value::Array(live)) => {
            for live in live {
                if let Some(new) = new.iter().find(|new| new["name"] == live["name"]) {
                    drop_variables(new, live);
                }
            }
        }
        _ => {}
    }
}

fn prune(field: &str, old: &Value, new: &Value, live: &mut Value) {
    match (old, live) {
        (Value::Object(old), Value::Object(live)) => {
            for (key, old) in old {
                let Some(value) = live.get_mut(key) else {
                    continue;
                };
                // Helm and the server keep their own marks in these.
                let is_shared = matches!(key.as_str(), "labels" | "annotations" | "status");
                match &new[key] {
                    Value::Null
                        if key == "namespace" && field == "metadata"
                            || key == ownership::MANAGED_BY => {}
                    Value::Null if !is_shared && is_still(key, old, value) => _ = live.remove(key),
                    new => prune(key, old, new, value),
                }
            }
        }
        (Value::Array(old), Value::Array(live)) => {
            prune_list(field, old, new.as_array().map_or(&[], Vec::as_slice), live);
        }
        _ => {}
    }
}

fn prune_list(field: &str, old: &[Value], new: &[Value], live: &mut Vec<Value>) {
    let in_live = lists::pair(field, new, live).unwrap_or_default();
    let Some(in_new) = lists::pair(field, old, new) else {
        return;
    };
    for (old, at) in old.iter().zip(in_new) {
        let partners = at.and_then(|at| Some((new.get(at)?, (*in_live.get(at)?)?)));
        if let Some((new, at)) = partners
            && let Some(live) = live.get_mut(at)
        {
            prune("", old, new, live);
        }
    }
    let wanted = BTreeSet::from_iter(in_live.into_iter().flatten());
    let mut positions = 0..;
    live.retain(|item| {
        positions.next().is_some_and(|at| wanted.contains(&at))
            || !old.iter().any(|old| is_still("item", old, item))
    });
}

fn is_still(field: &str, old: &Value, live: &Value) -> bool {
    let within = |value| json!({"spec": {field: value}});
    !old.is_null() && compare(&within(old), &within(live)).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_still_the_old_manifests_goes() {
        let old = json!({"metadata": {"labels": {"a": "1"}}, "data": {"kept": "1", "gone": "2", "edited": "3"}});
        let new = json!({"metadata": {}, "data": {"kept": "1"}});
        let live = json!({"metadata": {"labels": {"a": "1", "b": "2"}}, "data": {"kept": "1", "gone": "2", "edited": "x"}});
        let left =
            json!({"metadata": {"labels": {"b": "2"}}, "data": {"kept": "1", "edited": "x"}});
        assert_eq!(without_stale_fields(&old, &new, &live), left);
    }

    #[test]
    fn a_default_that_the_new_strategy_excludes_goes() {
        let new = json!({"spec": {"strategy": {"type": "Recreate"}}});
        let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}});
        let live = json!({"spec": {"strategy": strategy}});
        assert!(has_excluded_default(&new, &live) && !has_excluded_default(&live, &live));
        assert_eq!(patched_by_hand(&json!({}), &new, &live), new);
    }

    #[test]
    fn of_two_items_with_one_merge_key_the_dropped_one_goes() {
        let port = |name, protocol| json!({"name": name, "port": 53, "protocol": protocol});
        let (tcp, udp, theirs) = (
            port("tcp", "TCP"),
            port("udp", "UDP"),
            json!({"name": "x", "port": 1}),
        );
        let live = json!({"ports": [tcp, udp, theirs]});
        let pruned = without_stale_fields(
            &json!({"ports": [tcp, udp]}),
            &json!({"ports": [udp]}),
            &live,
        );
        assert_eq!(pruned, json!({"ports": [udp, theirs]}));
    }
}
