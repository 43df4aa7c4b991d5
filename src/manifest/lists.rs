//! Which item of one list is which item of another.

use serde_json::Value;
use std::collections::{HashMap, HashSet, VecDeque};

/// For each item of `wanted`, its position in `other`. `None` if the list, which is the value of
/// `field`, has no keys, so that only position counts.
pub fn pair(field: &str, wanted: &[Value], other: &[Value]) -> Option<Vec<Option<usize>>> {
    let keys = keys(field, wanted)?;
    let folded = folded(field, wanted, other);
    // Of several variables of one name the last counts, so it is the last that must agree.
    let surplus = self::folded(field, other, wanted);
    let mut partners = vec![None; wanted.len()];
    let mut taken = vec![false; other.len()];
    for key in keys {
        let mut waiting: HashMap<String, VecDeque<usize>> = HashMap::new();
        for (at, (item, taken)) in other.iter().zip(&taken).enumerate() {
            if let (false, Some(key)) = (*taken || surplus.contains(&at), key.of(item)) {
                waiting.entry(key).or_default().push_back(at);
            }
        }
        for (at, (item, partner)) in wanted.iter().zip(&mut partners).enumerate() {
            if partner.is_none() && !folded.contains(&at) {
                *partner = key
                    .of(item)
                    .and_then(|key| waiting.get_mut(&key)?.pop_front());
                if let Some(taken) = partner.and_then(|at| taken.get_mut(at)) {
                    *taken = true;
                }
            }
        }
    }
    // A stranger in the very place of a missing item is that item with its key edited.
    if wanted.len() == other.len() && !OPEN_TO_OTHERS.contains(&field) {
        for (at, (partner, taken)) in partners.iter_mut().zip(taken).enumerate() {
            if partner.is_none() && !taken {
                *partner = Some(at);
            }
        }
    }
    Some(partners)
}

/// Whether items of a list in the object share the key by which a strategic merge patch tells them apart.
pub fn holds_repeats(object: &Value) -> bool {
    shares_key(object, Key::Fields(&["port", "containerPort"]))
}

/// The same for server-side apply, which tells ports apart by their protocols too.
pub fn holds_duplicates(object: &Value) -> bool {
    shares_key(object, Key::Fields(&["port", "containerPort", "protocol"]))
}

fn shares_key(value: &Value, of_ports: Key) -> bool {
    let repeats = |field: &str, items: &[Value]| {
        let key = match field {
            "ports" => of_ports,
            "volumeMounts" => Key::Fields(&["mountPath"]),
            "hostAliases" => Key::Fields(&["ip"]),
            "env" | "imagePullSecrets" | "secrets" | "volumes" => NAME,
            _ => return false,
        };
        let mut known = HashSet::new();
        items
            .iter()
            .filter_map(|item| key.of(item))
            .any(|key| !known.insert(key))
    };
    match value {
        Value::Array(items) => items.iter().any(|item| shares_key(item, of_ports)),
        Value::Object(map) => map.iter().any(|(field, value)| {
            value.as_array().is_some_and(|items| repeats(field, items))
                || shares_key(value, of_ports)
        }),
        _ => false,
    }
}

/// Lists in which a stranger is more likely someone's addition.
const OPEN_TO_OTHERS: [&str; 4] = ["env", "finalizers", "imagePullSecrets", "secrets"];

#[derive(Clone, Copy)]
enum Key {
    Itself,
    Fields(&'static [&'static str]),
}

const NAME: Key = Key::Fields(&["name"]);

impl Key {
    fn of(self, item: &Value) -> Option<String> {
        let Self::Fields(fields) = self else {
            return Some(item.to_string());
        };
        let parts: Vec<String> = fields
            .iter()
            .map(|field| match &item[field] {
                Value::Null => String::new(),
                Value::String(text) if *field == "protocol" && text == "TCP" => String::new(),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            })
            .collect();
        let has_key = parts.iter().any(|part| !part.is_empty());
        has_key.then(|| parts.join("\0"))
    }
}

/// The keys to try, in order.
fn keys(field: &str, wanted: &[Value]) -> Option<&'static [Key]> {
    let keys: &[Key] = match field {
        // These have names, yet a further item is an edit that matters.
        "subjects" | "httpHeaders" => return None,
        "finalizers" => &[Key::Itself],
        "ports" => &[
            Key::Fields(&["name", "port", "containerPort", "protocol"]),
            NAME,
            Key::Fields(&["port", "containerPort", "protocol"]),
        ],
        "volumeMounts" => &[Key::Fields(&["mountPath"])],
        "volumeDevices" => &[Key::Fields(&["devicePath"])],
        "addresses" | "hostAliases" => &[Key::Fields(&["ip"])],
        "matchExpressions" => &[Key::Fields(&["key", "operator"])],
        "tolerations" => &[Key::Fields(&["key", "operator", "effect"])],
        "topologySpreadConstraints" => &[Key::Fields(&["topologyKey", "whenUnsatisfiable"])],
        _ => &[NAME],
    };
    let has_key = |item| keys.iter().any(|key| key.of(item).is_some());
    (!wanted.is_empty() && wanted.iter().all(has_key)).then_some(keys)
}

/// The positions of items that a later one of the same name overrides, where a patch has folded
/// the two into one in `live`.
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
