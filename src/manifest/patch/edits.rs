//! What a patch has changed in an object, in a form that can be undone after others have changed it too.
//!
//! An item of a list is known by its key or by its value, since its position may shift.

use crate::manifest::cursor::PathCursor;
use crate::manifest::kinds::{defaults, lists};
use crate::manifest::merge::{self, FieldChange, Operation};
use crate::manifest::{Object, object};
use crate::values::{Map, PathStep};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// One step of the path to a field.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Selector {
    Field(String),
    Index(usize),
    /// The item that has these fields.
    Key(Map),
    /// The item that is this value.
    Item(Value),
}

/// One changed field, in which an absent side is null. A map or a list that a patch creates is one
/// edit that makes it empty and one edit for each entry, so that an undo removes it only if nobody
/// else has added to it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FieldEdit {
    place: Vec<Selector>,
    /// This is the index of a list item that is added or removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    position: Option<usize>,
    pub before: Value,
    pub after: Value,
}

/// Returns the edits that turn `old` into `new`, without the counters that the API server updates
/// by itself.
pub fn between(old: &Object, new: &Object) -> Vec<FieldEdit> {
    let [old, new] = [old, new].map(|object| {
        let mut fields = merge::without_nulls(&object.without_status());
        for (map, key) in [
            ("/metadata", "generation"),
            ("/metadata/annotations", defaults::TEMPLATE_GENERATION),
        ] {
            fields
                .pointer_mut(map)
                .and_then(Value::as_object_mut)
                .map(|map| map.remove(key));
        }
        fields
    });
    let mut finder = Finder::default();
    finder.value(&old, &new);
    finder.edits
}

/// Returns the edits that a write of `wanted` would really make, given that the API server respells
/// some values and fills in others.
pub fn needed(live: &Object, wanted: &Object) -> Vec<FieldEdit> {
    let mut edits = between(live, wanted);
    edits.retain(|edit| {
        let is_only_a_parent = edit.makes_parent() && *edit.value_in(wanted) != edit.after;
        !is_only_a_parent
            && !merge::is_stored_as(
                wanted,
                &edit.cursor(live, wanted),
                &edit.after,
                &edit.before,
            )
    });
    edits
}

/// Restores the earlier value of each field that still holds what its edit wrote.
pub fn undo<'e>(
    object: &Object,
    edits: impl IntoIterator<Item = &'e FieldEdit, IntoIter: DoubleEndedIterator>,
) -> Object {
    let mut object = object.clone();
    for edit in edits.into_iter().rev() {
        if *edit.value_in(&object) == edit.after {
            edit.put_back(&mut object);
        }
    }
    object
}

impl FieldEdit {
    /// Whether the two edits are of the same field, or one is inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.place
            .iter()
            .zip(&other.place)
            .all(|(ours, theirs)| ours == theirs)
    }

    pub fn makes_parent(&self) -> bool {
        self.before.is_null() && (self.after == json!({}) || self.after == json!([]))
    }

    /// Whether the server would store this edit's value if it were sent `wanted`. It fills in a
    /// default only where the field's parent is there.
    pub fn is_in(&self, wanted: &Object) -> bool {
        let parent = self
            .place
            .split_last()
            .and_then(|(_, above)| self.steps(above, wanted));
        parent.is_some_and(|parent| object::at(wanted, &parent).is_some())
            && merge::is_stored_as(
                wanted,
                &self.cursor(wanted, wanted),
                self.value_in(wanted),
                &self.after,
            )
    }

    /// Converts the edit for a plan. `old` and `new` are the object before and after it.
    pub fn as_change(&self, old: &Object, new: &Object) -> FieldChange {
        FieldChange {
            path: self.cursor(old, new).path(),
            live_path: self.cursor(new, old).path(),
            stored_path: None,
            live: self.before.clone(),
            wanted: self.after.clone(),
            operation: match self.position {
                _ if self.after.is_null() => Operation::Remove,
                Some(_) => Operation::Insert,
                None => Operation::Set,
            },
            is_drift: false,
        }
    }

    fn cursor(&self, fallback: &Value, object: &Value) -> PathCursor {
        let steps = self
            .steps(&self.place, object)
            .or_else(|| self.steps(&self.place, fallback));
        PathCursor::from(steps.unwrap_or_default())
    }

    /// Resolves the selectors to a path, or returns `None` if `object` lacks a list item on the
    /// way.
    fn steps(&self, place: &[Selector], object: &Value) -> Option<Vec<PathStep>> {
        let mut steps = Vec::new();
        for selector in place {
            let items = || object::at(object, &steps)?.as_array();
            let step = match selector {
                Selector::Field(key) => PathStep::Key(key.clone()),
                Selector::Index(index) => PathStep::Index(*index),
                Selector::Key(key) => PathStep::Index(items()?.iter().position(|item| {
                    key.iter().all(|(field, value)| {
                        item[field] == *value
                            || field == "protocol" && item[field].is_null() && value == "TCP"
                    })
                })?),
                Selector::Item(value) => {
                    let items = items()?;
                    let in_its_place = self.position.filter(|at| items.get(*at) == Some(value));
                    PathStep::Index(
                        in_its_place.or_else(|| items.iter().rposition(|item| item == value))?,
                    )
                }
            };
            steps.push(step);
        }
        Some(steps)
    }

    fn value_in<'v>(&self, object: &'v Value) -> &'v Value {
        self.steps(&self.place, object)
            .and_then(|steps| object::at(object, &steps))
            .unwrap_or(&Value::Null)
    }

    fn put_back(&self, object: &mut Value) -> Option<()> {
        let (last, above) = self.place.split_last()?;
        let (found, above) = (self.steps(&self.place, object), self.steps(above, object)?);
        // The server drops a list, or a map such as `annotations`, when its last entry goes.
        if let Some((PathStep::Key(field), owner)) = above.split_last() {
            let empty = match last {
                Selector::Field(_) => defaults::TEXT_MAPS
                    .contains(&field.as_str())
                    .then(|| json!({})),
                _ => Some(json!([])),
            };
            if let Some(empty) = empty {
                at_mut(object, owner)?
                    .as_object_mut()?
                    .entry(field)
                    .or_insert(empty);
            }
        }
        let before = self.before.clone();
        match (
            at_mut(object, &above)?,
            found.as_deref().and_then(<[PathStep]>::last),
        ) {
            (Value::Object(map), Some(PathStep::Key(key))) if before.is_null() => {
                drop(map.remove(key))
            }
            (Value::Object(map), Some(PathStep::Key(key))) => drop(map.insert(key.clone(), before)),
            (Value::Array(items), Some(PathStep::Index(at)))
                if before.is_null() && *at < items.len() =>
            {
                drop(items.remove(*at))
            }
            (Value::Array(items), Some(PathStep::Index(at))) => *items.get_mut(*at)? = before,
            (Value::Array(items), None) => items.insert(self.position?.min(items.len()), before),
            _ => {}
        }
        Some(())
    }
}

fn at_mut<'v>(object: &'v mut Value, path: &[PathStep]) -> Option<&'v mut Value> {
    path.iter().try_fold(object, |value, step| match step {
        PathStep::Key(key) => value.get_mut(key),
        PathStep::Index(index) => value.get_mut(index),
    })
}

#[derive(Default)]
struct Finder {
    place: Vec<Selector>,
    edits: Vec<FieldEdit>,
}

impl Finder {
    fn field(&self) -> &str {
        match self.place.last() {
            Some(Selector::Field(field)) => field,
            _ => "",
        }
    }

    fn value(&mut self, old: &Value, new: &Value) {
        match (old, new) {
            _ if old == new => {}
            (Value::Null, Value::Object(_) | Value::Array(_)) => {
                let empty = if new.is_object() {
                    json!({})
                } else {
                    json!([])
                };
                self.edit(old, &empty);
                self.value(&empty, new);
            }
            // Other managers have their own entries in these maps, so each entry gets its own edit.
            (Value::Object(map), Value::Null)
                if !map.is_empty() && defaults::TEXT_MAPS.contains(&self.field()) =>
            {
                self.value(old, &json!({}))
            }
            (Value::Array(items), Value::Null) => {
                if self.items_with_keys(items, &[]).is_none() {
                    self.edit(old, new);
                }
            }
            (Value::Object(before), Value::Object(after)) => {
                for key in BTreeSet::from_iter(before.keys().chain(after.keys())) {
                    self.below(Selector::Field(key.clone()), &old[key], &new[key]);
                }
            }
            (Value::Array(before), Value::Array(after)) => {
                let is_done = self
                    .items_with_keys(before, after)
                    .or_else(|| self.items_without_keys(before, after));
                if is_done.is_none() {
                    self.edit(old, new);
                }
            }
            _ => self.edit(old, new),
        }
    }

    /// Compares a list by its keys. Returns `None` unless each item has a unique key, and the
    /// remaining items keep their order.
    fn items_with_keys(&mut self, old: &[Value], new: &[Value]) -> Option<()> {
        let field = self.field().to_owned();
        let selectors = |items: &[Value]| {
            let mut all = Vec::new();
            for item in items {
                let key = lists::identity(&field, item).map(|key| {
                    if key.is_empty() {
                        Selector::Item(item.clone())
                    } else {
                        Selector::Key(key)
                    }
                });
                all.push(key.filter(|key| !all.contains(key))?);
            }
            Some(all)
        };
        let (old_keys, new_keys) = (selectors(old)?, selectors(new)?);
        let partners = Vec::from_iter(
            new_keys
                .iter()
                .map(|key| old_keys.iter().position(|old| old == key)),
        );
        partners.iter().flatten().is_sorted().then_some(())?;

        // Edits are undone from the last to the first, and this order keeps their positions right.
        for (at, (key, item)) in old_keys.iter().zip(old).enumerate().rev() {
            if !new_keys.contains(key) {
                self.item(key.clone(), at, item, &Value::Null);
            }
        }
        for (at, ((key, item), partner)) in new_keys.into_iter().zip(new).zip(partners).enumerate()
        {
            match partner.and_then(|partner| old.get(partner)) {
                Some(before) => self.below(key, before, item),
                None => self.item(key, at, &Value::Null, item),
            }
        }
        Some(())
    }

    /// Compares a list by position. Returns `None` unless items were only edited in place, or only
    /// added.
    fn items_without_keys(&mut self, old: &[Value], new: &[Value]) -> Option<()> {
        if old.len() == new.len() {
            for (at, (before, after)) in old.iter().zip(new).enumerate() {
                self.below(Selector::Index(at), before, after);
            }
            return Some(());
        }
        let mut staying = old.iter().peekable();
        let added = Vec::from_iter(
            new.iter()
                .enumerate()
                .filter(|(_, item)| staying.next_if_eq(item).is_none()),
        );
        staying.peek().is_none().then_some(())?;
        for (at, item) in added {
            self.item(Selector::Item(item.clone()), at, &Value::Null, item);
        }
        Some(())
    }

    fn below(&mut self, selector: Selector, old: &Value, new: &Value) {
        self.place.push(selector);
        self.value(old, new);
        self.place.pop();
    }

    fn item(&mut self, selector: Selector, position: usize, before: &Value, after: &Value) {
        self.edits.push(FieldEdit {
            place: [self.place.as_slice(), &[selector]].concat(),
            position: Some(position),
            before: before.clone(),
            after: after.clone(),
        });
    }

    fn edit(&mut self, before: &Value, after: &Value) {
        self.edits.push(FieldEdit {
            place: self.place.clone(),
            position: None,
            before: before.clone(),
            after: after.clone(),
        });
    }
}
