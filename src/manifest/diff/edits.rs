//! The fields in which two versions of an object differ.

use crate::manifest::lists;
use crate::manifest::trail::Trail;
use crate::values::ValuePath;
use serde_json::Value;
use similar::{Algorithm, DiffTag};
use std::collections::BTreeSet;

/// Aligning longer lists could take quadratic time, so their items are paired by position.
const LONGEST_ALIGNED: usize = 1000;
/// Fields that mean the same when they are empty and when they are left out.
const SAME_WHEN_EMPTY: [&str; 15] = [
    "affinity",
    "annotations",
    "data",
    "env",
    "envFrom",
    "imagePullSecrets",
    "initContainers",
    "labels",
    "nodeSelector",
    "resources",
    "securityContext",
    "tolerations",
    "topologySpreadConstraints",
    "volumeMounts",
    "volumes",
];

/// A side that is absent is null. The paths differ where a list's items have shifted.
#[derive(Clone)]
pub struct Edit<'a> {
    pub old_path: ValuePath,
    pub new_path: ValuePath,
    pub old: &'a Value,
    pub new: &'a Value,
}

impl<'a> Edit<'a> {
    pub fn at(path: ValuePath, old: &'a Value, new: &'a Value) -> Self {
        Self {
            old_path: path.clone(),
            new_path: path,
            old,
            new,
        }
    }
}

pub fn between<'a>(old: &'a Value, new: &'a Value) -> Vec<Edit<'a>> {
    let mut walk = Walk::default();
    walk.value(old, new);
    walk.edits
}

#[derive(Default)]
struct Walk<'a> {
    old_at: Trail,
    new_at: Trail,
    edits: Vec<Edit<'a>>,
}

impl<'a> Walk<'a> {
    fn value(&mut self, old: &'a Value, new: &'a Value) {
        let at = &self.new_at;
        let keys = || {
            [old, new]
                .into_iter()
                .filter_map(Value::as_object)
                .flatten()
        };
        let both = |test: fn(&Value) -> bool| [old, new].iter().all(|v| v.is_null() || test(v));
        let items = |list: &'a Value| list.as_array().map_or(&[][..], Vec::as_slice);
        if old == new
            // The same namespace, once spelt out and once not.
            || at.steps().len() == 2 && (at.key(1), at.key(0)) == ("metadata", "namespace")
            || both(is_empty) && SAME_WHEN_EMPTY.contains(&at.key(0))
        {
            return;
        }
        if both(Value::is_array) && !both(is_empty) {
            self.list(items(old), items(new));
        } else if both(Value::is_object) && !both(is_empty) {
            let before = self.edits.len();
            for key in keys().map(|(key, _)| key).collect::<BTreeSet<_>>() {
                self.old_at.push_key(key);
                self.new_at.push_key(key);
                self.value(&old[key], &new[key]);
                self.pop();
            }
            // `emptyDir: {medium: null}` says something by being there.
            let comes_or_goes = old.is_null() || new.is_null();
            let matters = !SAME_WHEN_EMPTY.contains(&self.new_at.key(0));
            if self.edits.len() == before && comes_or_goes && matters {
                self.edit(old, new);
            }
        } else {
            self.edit(old, new);
        }
    }

    fn list(&mut self, old: &'a [Value], new: &'a [Value]) {
        let field = self.new_at.key(0);
        // A verb means nothing without the resources beside it.
        let whole_items = matches!(field, "rules" | "subjects") && self.new_at.steps().len() == 1;
        let partners = lists::pair(field, new, old)
            .filter(|partners| partners.iter().flatten().is_sorted())
            .unwrap_or_else(|| align(old, new));
        let paired: BTreeSet<_> = partners.iter().flatten().collect();
        for (at, item) in old.iter().enumerate() {
            if !paired.contains(&at) {
                self.push_indexes(at, at);
                self.edit(item, &Value::Null);
                self.pop();
            }
        }
        for (at, (item, partner)) in new.iter().zip(&partners).enumerate() {
            self.push_indexes(partner.unwrap_or(at), at);
            match partner.and_then(|at| old.get(at)) {
                Some(partner) if !whole_items || partner == item => self.value(partner, item),
                partner => self.edit(partner.unwrap_or(&Value::Null), item),
            }
            self.pop();
        }
    }

    fn push_indexes(&mut self, old: usize, new: usize) {
        self.old_at.push_index(old);
        self.new_at.push_index(new);
    }

    fn pop(&mut self) {
        self.old_at.pop();
        self.new_at.pop();
    }

    fn edit(&mut self, old: &'a Value, new: &'a Value) {
        self.edits.push(Edit {
            old_path: self.old_at.path(),
            new_path: self.new_at.path(),
            old,
            new,
        });
    }
}

/// For each new item, the position of the old one that it equals or replaces.
fn align(old: &[Value], new: &[Value]) -> Vec<Option<usize>> {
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

fn is_empty(value: &Value) -> bool {
    value.as_object().is_some_and(|map| map.is_empty())
        || value.as_array().is_some_and(Vec::is_empty)
}
