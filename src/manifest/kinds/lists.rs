//! Which item of one list is which item of another.

use crate::manifest::Object;
use crate::manifest::cursor::PathCursor;
use crate::values::Map;
use serde_json::Value;
use similar::{Algorithm, DiffTag};
use std::collections::{HashMap, HashSet, VecDeque};

/// Aligning longer lists could take quadratic time, so their items are paired by position.
const LONGEST_ALIGNED: usize = 1000;

/// The fields that tell an item from the others. With none, it is the item itself.
pub type ListKey = &'static [&'static str];

/// How the items of a list are told apart.
struct ListKeys {
    /// The keys to try in turn. Server-side apply goes by the last.
    identity: &'static [ListKey],
    /// What a strategic merge patch goes by. Without it, such a patch replaces the list.
    merge: Option<ListKey>,
}

const NAME: ListKey = &["name"];
const PORT: ListKey = &["port", "containerPort", "protocol"];

fn keys_of(field: &str) -> ListKeys {
    let (identity, merge): (&'static [ListKey], Option<ListKey>) = match field {
        "containers"
        | "drivers"
        | "env"
        | "ephemeralContainers"
        | "imagePullSecrets"
        | "initContainers"
        | "matchConditions"
        | "resourceClaims"
        | "schedulingGates"
        | "secrets"
        | "variables"
        | "volumes"
        | "webhooks" => (&[NAME], Some(NAME)),
        "finalizers" | "podCIDRs" => (&[&[]], Some(&[])),
        "ownerReferences" => (&[&["uid"]], Some(&["uid"])),
        "ports" => (
            &[&["name", "port", "containerPort", "protocol"], NAME, PORT],
            Some(&["port", "containerPort"]),
        ),
        "volumeMounts" => (&[&["mountPath"]], Some(&["mountPath"])),
        "volumeDevices" => (&[&["devicePath"]], Some(&["devicePath"])),
        "hostAliases" => (&[&["ip"]], Some(&["ip"])),
        "topologySpreadConstraints" => (
            &[&["topologyKey", "whenUnsatisfiable"]],
            Some(&["topologyKey"]),
        ),
        "addresses" => (&[&["ip"]], None),
        "matchExpressions" => (&[&["key", "operator"]], None),
        "tolerations" => (&[&["key", "operator", "effect"]], None),
        // These items have names, yet a further one is an edit that matters.
        "subjects" | "httpHeaders" => (&[], None),
        _ => (&[NAME], None),
    };
    ListKeys { identity, merge }
}

/// What a strategic merge patch goes by in the list at this place. `None` if it replaces the list.
pub fn patch_key(object: &Object, at: &PathCursor) -> Option<ListKey> {
    let is_in_container = at.key(2).to_lowercase().ends_with("containers");
    match (object.kind(), at.key(1), at.key(0)) {
        _ if !super::is_built_in(super::group_of(object.api_version())) => None,
        ("ServiceAccount", _, "imagePullSecrets") | ("Namespace", "spec", "finalizers") => None,
        ("Service", _, "ports") => Some(&["port"]),
        (_, _, "ports") => is_in_container.then_some(&["containerPort"]),
        (_, _, field) => keys_of(field).merge,
    }
}

/// The fields by which the server tells this item from the others. They are none if the item is its own key.
pub fn identity(field: &str, item: &Value) -> Option<Map> {
    let key = keys_of(field).identity.last()?;
    key_of(key, item)?;
    let value = |name: &str| match &item[name] {
        Value::Null if name == "protocol" => "TCP".into(),
        other => other.clone(),
    };
    Some(
        key.iter()
            .map(|name| ((*name).to_owned(), value(name)))
            .collect(),
    )
}

pub fn key_of(key: ListKey, item: &Value) -> Option<String> {
    if key.is_empty() {
        return Some(item.to_string());
    }
    let part = |field: &&str| match &item[field] {
        Value::Null => String::new(),
        Value::String(text) if *field == "protocol" && text == "TCP" => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let parts = Vec::from_iter(key.iter().map(part));
    let has_key = parts.iter().any(|part| !part.is_empty());
    has_key.then(|| parts.join("\0"))
}

/// Whether the items of the list in `field` have keys. Otherwise only their positions count.
pub fn has_keys(field: &str, items: &[Value]) -> bool {
    let keys = keys_of(field).identity;
    let has_key = |item| keys.iter().any(|key| key_of(key, item).is_some());
    !items.is_empty() && items.iter().all(has_key)
}

/// For each item of `wanted`, the position of the item with its key in `other`.
pub fn pair(field: &str, wanted: &[Value], other: &[Value]) -> Vec<Option<usize>> {
    let overridden = folded(field, wanted, other);
    // Of several variables of one name the last counts, so it is the last that must agree.
    let mut taken = folded(field, other, wanted);
    let mut partners = vec![None; wanted.len()];
    for key in keys_of(field).identity {
        let mut waiting: HashMap<String, VecDeque<usize>> = HashMap::new();
        for (at, item) in other
            .iter()
            .enumerate()
            .filter(|(at, _)| !taken.contains(at))
        {
            if let Some(key) = key_of(key, item) {
                waiting.entry(key).or_default().push_back(at);
            }
        }
        for (at, (item, partner)) in wanted.iter().zip(&mut partners).enumerate() {
            if partner.is_none() && !overridden.contains(&at) {
                *partner = key_of(key, item).and_then(|key| waiting.get_mut(&key)?.pop_front());
                taken.extend(*partner);
            }
        }
    }
    partners
}

/// Like `pair`. If an unknown item stands at the index of a missing one, someone renamed it.
pub fn pair_with_renamed(field: &str, stored: &[Value], live: &[Value]) -> Vec<Option<usize>> {
    let mut partners = pair(field, stored, live);
    // In these lists an unknown item is more likely someone's addition.
    let is_open = ["env", "finalizers", "imagePullSecrets", "secrets"].contains(&field);
    if stored.len() == live.len() && !is_open {
        let taken = HashSet::<usize>::from_iter(partners.iter().flatten().copied());
        for (at, partner) in partners.iter_mut().enumerate() {
            *partner = partner.or((!taken.contains(&at)).then_some(at));
        }
    }
    partners
}

/// For lists without keys: for each new item, the position of the old one that it equals or replaces.
pub fn align(old: &[Value], new: &[Value]) -> Vec<Option<usize>> {
    if old.len().max(new.len()) > LONGEST_ALIGNED {
        let same_place = |at| (at < old.len()).then_some(at);
        return (0..new.len()).map(same_place).collect();
    }
    let texts = |items: &[Value]| Vec::from_iter(items.iter().map(Value::to_string));
    let mut partners = Vec::new();
    for operation in similar::capture_diff_slices(Algorithm::Myers, &texts(old), &texts(new)) {
        let (tag, mut olds, news) = operation.as_tag_tuple();
        if tag != DiffTag::Delete {
            partners.extend(news.map(|_| olds.next()));
        }
    }
    partners
}

/// The positions of the variables in `wanted` that a later one of the same name overrides, where
/// a patch has folded the two into one in `live`.
pub fn folded(field: &str, wanted: &[Value], live: &[Value]) -> HashSet<usize> {
    let mut folded = HashSet::new();
    if field != "env" {
        return folded;
    }
    let mut stored: HashMap<Option<&str>, usize> = HashMap::new();
    for item in live {
        *stored.entry(item["name"].as_str()).or_default() += 1;
    }
    for (at, item) in wanted.iter().enumerate().rev() {
        match stored.get_mut(&item["name"].as_str()) {
            Some(0) => drop(folded.insert(at)),
            Some(left) => *left -= 1,
            None => {}
        }
    }
    folded
}

/// Whether items of a list in the object share the key that a strategic merge patch goes by.
pub fn has_duplicate_merge_keys(object: &Value) -> bool {
    shares_key(object, |keys| keys.merge)
}

/// The same for server-side apply, which also tells ports apart by their protocols.
pub fn has_duplicate_apply_keys(object: &Value) -> bool {
    shares_key(object, |keys| keys.merge.and(keys.identity.last().copied()))
}

fn shares_key(value: &Value, choose: fn(ListKeys) -> Option<ListKey>) -> bool {
    let repeats = |field: &str, items: &[Value]| {
        let mut known = HashSet::new();
        choose(keys_of(field)).is_some_and(|key| {
            let mut keys = items.iter().filter_map(|item| key_of(key, item));
            keys.any(|key| !known.insert(key))
        })
    };
    match value {
        Value::Array(items) => items.iter().any(|item| shares_key(item, choose)),
        Value::Object(map) => map.iter().any(|(field, value)| {
            value.as_array().is_some_and(|items| repeats(field, items)) || shares_key(value, choose)
        }),
        _ => false,
    }
}
