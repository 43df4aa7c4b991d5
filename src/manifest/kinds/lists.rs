//! Matches the items of two versions of a list.

use crate::manifest::Object;
use crate::manifest::cursor::PathCursor;
use crate::values::Map;
use serde_json::Value;
use similar::{Algorithm, DiffTag};
use std::collections::{HashMap, HashSet, VecDeque};

/// Aligning longer lists could take quadratic time, so their items are paired by position.
const LONGEST_ALIGNED: usize = 1000;

/// The fields that identify a list item. If there are none, the whole item is its key.
pub type ListKey = &'static [&'static str];

/// How the items of a list are told apart.
struct ListKeys {
    /// These keys are tried in turn. Server-side apply uses the last one.
    identity: &'static [ListKey],
    /// A strategic merge patch uses this key. If there is none, such a patch replaces the whole
    /// list.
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
        // These items have names, but they get no key, so that an item that someone has added
        // counts as drift.
        "subjects" | "httpHeaders" => (&[], None),
        _ => (&[NAME], None),
    };
    ListKeys { identity, merge }
}

/// Returns the strategic merge key of the list at this path, or `None` if such a patch replaces the
/// list.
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

/// Returns the fields by which the API server identifies this list item. There are none if the
/// whole item is its key.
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

/// Whether the items of the list in `field` have keys. Otherwise they are matched by position.
pub fn has_keys(field: &str, items: &[Value]) -> bool {
    let keys = keys_of(field).identity;
    let has_key = |item| keys.iter().any(|key| key_of(key, item).is_some());
    !items.is_empty() && items.iter().all(has_key)
}

/// Returns, for each item of `wanted`, the position of the item with the same key in `other`.
pub fn pair(field: &str, wanted: &[Value], other: &[Value]) -> Vec<Option<usize>> {
    let overridden = folded(field, wanted, other);
    // If `env` has a name twice, the last entry wins, so only that one is paired.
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

/// Like `pair`, but an unknown item at the index of a missing one counts as that item renamed.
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

/// Matches lists without keys. Returns, for each new item, the position of the old item that it
/// equals or replaces.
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

/// Returns the positions of the `env` entries in `wanted` that a later entry of the same name
/// overrides, and that a patch has therefore merged away in `live`.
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

/// Whether two items of some list in the object have the same strategic merge key.
pub fn has_duplicate_merge_keys(object: &Value) -> bool {
    shares_key(object, |keys| keys.merge)
}

/// Whether two items of some list have the same key for server-side apply, which also tells ports
/// apart by their protocols.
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
