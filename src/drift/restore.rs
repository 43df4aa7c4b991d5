//! The least change that takes a live object back to its manifest.

use crate::manifest::lists;
use crate::manifest::patch::merge_patch;
use crate::manifest::trail::Trail;
use crate::values::ValuePath;
use serde_json::{Map, Value};
use std::collections::BTreeSet;

pub type Paths = BTreeSet<ValuePath>;

/// A merge patch that gives the `fix` fields their wanted values and leaves the `keep` fields,
/// which differ too, as they are.
pub fn patch(wanted: &Value, live: &Value, fix: &Paths, keep: &Paths) -> Value {
    merge_patch(live, &restored(wanted, live, fix, keep))
}

pub fn restored(wanted: &Value, live: &Value, fix: &Paths, keep: &Paths) -> Value {
    let mut restored = live.clone();
    let mut restore = Restore {
        fix,
        keep,
        at: Trail::default(),
    };
    restore.value(wanted, &mut restored);
    drop_node_ports(&mut restored);
    restored
}

struct Restore<'a> {
    fix: &'a Paths,
    keep: &'a Paths,
    at: Trail,
}

impl Restore<'_> {
    /// Whether one of `paths` is here or below.
    fn reaches(&self, paths: &Paths) -> bool {
        let here = self.at.path();
        let next = paths.range(&here..).next();
        next.is_some_and(|path| path.starts_with(&here))
    }

    fn value(&mut self, wanted: &Value, live: &mut Value) {
        if !self.reaches(self.fix) {
            return;
        }
        let whole = live.is_null() || self.is_one_piece(wanted, live);
        if self.fix.contains(&self.at.path()) || whole && !self.reaches(self.keep) {
            *live = without_nulls(wanted);
            return;
        }
        match wanted {
            Value::Object(map) => self.map(map, live),
            Value::Array(items) => self.list(items, live),
            _ => {}
        }
    }

    /// Whether a mix of the two would be invalid or mean something else: alternatives such as
    /// `value` and `valueFrom`, and lists in which position is all that tells items apart.
    fn is_one_piece(&self, wanted: &Value, live: &Value) -> bool {
        let (parent, field) = (self.at.key(1), self.at.key(0));
        match wanted {
            Value::Array(items) => lists::pair(field, items, &[]).is_none(),
            _ if field.is_empty() => matches!(parent, "env" | "volumes"),
            _ if matches!(field, "strategy" | "updateStrategy") => {
                wanted.get("type").is_some_and(|kind| *kind != live["type"])
            }
            _ => field.ends_with("Probe") || parent == "lifecycle",
        }
    }

    fn map(&mut self, wanted: &Map<String, Value>, live: &mut Value) {
        let mut map = match live.take() {
            Value::Object(map) => map,
            _ => Map::new(),
        };
        for (key, value) in wanted {
            self.at.push_key(key);
            if self.reaches(self.fix) {
                self.value(value, map.entry(key).or_insert(Value::Null));
            }
            self.at.pop();
        }
        *live = map.into();
    }

    fn list(&mut self, wanted: &[Value], live: &mut Value) {
        let mut items = match live.take() {
            Value::Array(items) => items,
            _ => Vec::new(),
        };
        let partners = lists::pair(self.at.key(0), wanted, &items)
            .unwrap_or_else(|| (0..wanted.len()).map(Some).collect());
        let mut missing = Vec::new();
        for (at, (item, partner)) in wanted.iter().zip(partners).enumerate() {
            self.at.push_index(at);
            match partner.and_then(|at| items.get_mut(at)) {
                Some(partner) => self.value(item, partner),
                None if self.reaches(self.fix) => missing.push((at, without_nulls(item))),
                None => {}
            }
            self.at.pop();
        }
        // In their old places, since variables and init containers depend on earlier ones.
        for (at, item) in missing {
            items.insert(at.min(items.len()), item);
        }
        *live = items.into();
    }
}

/// Servers before 1.20 refuse a Service that goes back to `ClusterIP` with its node ports.
fn drop_node_ports(object: &mut Value) {
    if object["kind"] == "Service"
        && object["spec"]["type"] == "ClusterIP"
        && let Some(Value::Array(ports)) = object.pointer_mut("/spec/ports")
    {
        for port in ports.iter_mut().filter_map(Value::as_object_mut) {
            port.remove("nodePort");
        }
    }
}

fn without_nulls(value: &Value) -> Value {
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
