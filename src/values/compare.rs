//! Values compared by meaning. To Helm every number is a float64.

use serde_json::Value;

use super::{Map, PathStep, ValuePath};

/// Rounds every number to a float64 and gives it one form, so that `==` compares by meaning.
pub fn normalize(mut value: Value) -> Value {
    round(&mut value);
    value
}

pub fn normalize_map(mut map: Map) -> Map {
    map.values_mut().for_each(round);
    map
}

fn round(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(round),
        Value::Array(items) => items.iter_mut().for_each(round),
        _ => {
            if let Some(number) = value.as_f64() {
                *value = canonical_number(number);
            }
        }
    }
}

/// Returns the number as an integer if an `i64` can hold it, and otherwise as a float.
pub(super) fn canonical_number(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < i64::MAX as f64 {
        Value::from(number as i64)
    } else {
        Value::from(number)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub path: ValuePath,
    pub kind: DifferenceKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DifferenceKind {
    Added,
    Changed,
    Removed,
}

/// Lists the paths that differ, in order. A map that is added or removed is listed leaf by leaf.
pub fn differences(old: &Map, new: &Map) -> Vec<Difference> {
    let mut walk = DiffWalk::default();
    walk.maps(old, new);
    walk.found
}

#[derive(Default)]
struct DiffWalk {
    steps: Vec<PathStep>,
    found: Vec<Difference>,
}

impl DiffWalk {
    fn maps(&mut self, old: &Map, new: &Map) {
        let keys: std::collections::BTreeSet<_> = old.keys().chain(new.keys()).collect();
        for key in keys {
            self.visit(PathStep::Key(key.clone()), old.get(key), new.get(key));
        }
    }

    fn visit(&mut self, step: PathStep, old: Option<&Value>, new: Option<&Value>) {
        use Value::{Array, Number, Object};

        self.steps.push(step);
        match (old, new) {
            (Some(Object(old)), Some(Object(new))) => self.maps(old, new),
            (Some(Object(old)), None) if !old.is_empty() => self.maps(old, &Map::new()),
            (None, Some(Object(new))) if !new.is_empty() => self.maps(&Map::new(), new),
            (Some(Array(old)), Some(Array(new))) => {
                for index in 0..old.len().max(new.len()) {
                    self.visit(PathStep::Index(index), old.get(index), new.get(index));
                }
            }
            (Some(Number(old)), Some(Number(new))) if old.as_f64() == new.as_f64() => {}
            _ if old == new => {}
            (None, _) => self.note(DifferenceKind::Added),
            (_, None) => self.note(DifferenceKind::Removed),
            _ => self.note(DifferenceKind::Changed),
        }
        self.steps.pop();
    }

    fn note(&mut self, kind: DifferenceKind) {
        let path = ValuePath::from_steps(self.steps.clone());
        self.found.push(Difference { path, kind });
    }
}
