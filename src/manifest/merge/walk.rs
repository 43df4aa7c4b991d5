//! The walk through the old manifest, the new one and the live object, side by side.

use super::field::Field;
use super::{FieldChange, Operation};
use crate::manifest::Object;
use crate::manifest::cursor::PathCursor;
use crate::manifest::kinds::{defaults, lists};
use crate::manifest::scalars::is_empty;
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};

/// Where the object that is compared as the live one comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum LiveSource {
    /// The API server has filled in defaults, and dropped empty values.
    FromServer,
    FromManifest,
}

pub fn compare(old: &Object, new: &Object, live: &Object, source: LiveSource) -> Vec<FieldChange> {
    let mut walk = MergeWalk {
        object: new,
        source,
        old_at: PathCursor::default(),
        new_at: PathCursor::default(),
        live_at: PathCursor::default(),
        changes: Vec::new(),
    };
    walk.value(Sides { old, new, live });
    walk.changes
}

/// Whether the server would leave `live` as it is, if it were sent `wanted` for this field of `object`.
pub fn is_stored_as(object: &Object, at: &PathCursor, wanted: &Value, live: &Value) -> bool {
    let mut walk = MergeWalk {
        object,
        source: LiveSource::FromServer,
        old_at: PathCursor::default(),
        new_at: at.clone(),
        live_at: PathCursor::default(),
        changes: Vec::new(),
    };
    walk.value(Sides {
        old: live,
        new: wanted,
        live,
    });
    walk.changes.is_empty()
}

/// One field in the three objects. It is null where it is absent.
#[derive(Clone, Copy)]
struct Sides<'a> {
    old: &'a Value,
    new: &'a Value,
    live: &'a Value,
}

struct MergeWalk<'a> {
    object: &'a Object,
    source: LiveSource,
    old_at: PathCursor,
    new_at: PathCursor,
    live_at: PathCursor,
    changes: Vec<FieldChange>,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn item(list: &Value, at: Option<usize>) -> &Value {
    at.and_then(|at| list.get(at)).unwrap_or(&Value::Null)
}

impl MergeWalk<'_> {
    fn field(&self) -> Field<'_> {
        Field {
            object: self.object,
            at: &self.new_at,
        }
    }

    fn value(&mut self, sides: Sides) {
        let Sides { old, new, live } = sides;
        let field = self.field();
        let is_reached = match (new, live) {
            _ if new == live => true,
            (Value::Null, _) => return self.removal(sides),
            // It is known only for some fields whether the API server keeps an empty value. If the
            // old manifest had the same empty value and the live object lacks it, the server has
            // dropped it.
            (_, Value::Null) if is_empty(new) && old == new => !field.keeps_empty(),
            (_, Value::Null) if is_empty(new) => field.is_as_if_absent(new),
            (Value::Object(_), Value::Object(_))
                if field.is_built_in() && defaults::exclude_each_other(field.at, new, live) =>
            {
                false
            }
            (Value::Object(_), Value::Object(_) | Value::Null) => return self.map(sides),
            (Value::Array(_), Value::Array(_) | Value::Null) => return self.list(sides),
            (_, Value::Null) => {
                self.source == LiveSource::FromManifest && field.is_as_if_absent(new)
            }
            _ if is_empty(new) && field.is_filled_by_server(new) => {
                is_empty(old) || !self.is_still(old, live) || field.is_as_if_absent(live)
            }
            _ => field.is_stored_as(new, live),
        };
        if !is_reached {
            self.change(Operation::Set, sides);
        }
    }

    /// Handles a field that the new manifest lacks.
    fn removal(&mut self, sides: Sides) {
        let Sides { old, live, .. } = sides;
        match old {
            Value::Null => {}
            _ if live.is_null() => {}
            // Other managers have their own entries in these maps, so only the old manifest's
            // entries are removed.
            Value::Object(_) if self.field().is_text_map() || self.new_at.key(0) == "metadata" => {
                self.map(sides)
            }
            Value::Array(old) if lists::has_keys(self.new_at.key(0), old) => self.list(sides),
            // The server puts its default back, which is no change unless the field was edited.
            _ if self.says_nothing(live) || self.says_nothing(old) && self.is_still(old, live) => {}
            _ => self.change(Operation::Remove, sides),
        }
    }

    /// Whether a manifest means the same with and without this value.
    fn says_nothing(&mut self, value: &Value) -> bool {
        let Some(map) = value.as_object().filter(|map| !map.is_empty()) else {
            return self.field().is_as_if_absent(value);
        };
        let may_be_empty = self
            .field()
            .is_as_if_absent(&Value::Object(Default::default()));
        may_be_empty
            && map.iter().all(|(key, value)| {
                self.new_at.push_key(key);
                let says_nothing = self.says_nothing(value);
                self.new_at.pop();
                says_nothing
            })
    }

    fn map(&mut self, sides: Sides) {
        let Sides { old, new, live } = sides;
        let before = self.changes.len();
        let keys = [old, new]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|map| map.keys());
        for key in BTreeSet::from_iter(keys) {
            // Older servers return an empty entry of a Secret as null.
            let is_stored_as_null = new[key] == "" && live.get(key) == Some(&Value::Null);
            if is_stored_as_null || self.field().ignores(key, new) {
                continue;
            }
            let is_added_again = live[key].is_object()
                && self.field().is_built_in()
                && defaults::adds_empty_map(&self.new_at, key, new);
            let empty = Value::Object(Default::default());
            for cursor in [&mut self.old_at, &mut self.new_at, &mut self.live_at] {
                cursor.push_key(key);
            }
            self.value(Sides {
                old: &old[key],
                new: if is_added_again { &empty } else { &new[key] },
                live: &live[key],
            });
            self.pop();
        }
        // A map such as `emptyDir: {medium: null}` must be created although it has no field to set.
        if self.changes.len() == before
            && live.is_null()
            && !new.is_null()
            && old.is_null()
            && self.field().keeps_empty()
        {
            self.change(Operation::Set, sides);
        }
    }

    fn list(&mut self, sides: Sides) {
        let field = self.new_at.key(0);
        let (old, new, live) = (items(sides.old), items(sides.new), items(sides.live));
        if lists::has_keys(field, if new.is_empty() { old } else { new }) {
            return self.list_with_keys(sides);
        }
        if new.is_empty() && old.is_empty() {
            // Only these lists must stay empty. The API server or a controller may fill any other.
            if !live.is_empty()
                && self.field().is_built_in()
                && defaults::EMPTY_ON_PURPOSE.contains(&field)
            {
                self.change(Operation::Set, sides);
            }
        } else if old != new && old.len() == live.len() {
            let partners = lists::align(old, new);
            self.items(
                sides,
                &partners,
                &partners,
                &Vec::from_iter((0..old.len()).map(Some)),
            );
        } else if new.len() == live.len() {
            let in_place = Vec::from_iter((0..new.len()).map(Some));
            self.items(sides, &in_place, &in_place, &[]);
        } else {
            self.change(Operation::Set, sides);
        }
    }

    fn list_with_keys(&mut self, sides: Sides) {
        let field = self.new_at.key(0).to_owned();
        let (old, new, live) = (items(sides.old), items(sides.new), items(sides.live));
        let old_in_live = lists::pair_with_renamed(&field, old, live);
        let in_old = lists::pair(&field, new, old);
        let mut in_live = lists::pair(&field, new, live);
        let taken = BTreeSet::from_iter(in_live.iter().flatten().copied());
        for (partner, in_old) in in_live.iter_mut().zip(&in_old) {
            let renamed = || (*old_in_live.get((*in_old)?)?).filter(|at| !taken.contains(at));
            *partner = partner.or_else(renamed);
        }
        // If an old and a new item match the same live item, the new one is compared with that old
        // one.
        let live_in_old = HashMap::<usize, usize>::from_iter(
            old_in_live
                .iter()
                .enumerate()
                .filter_map(|(at, live)| Some(((*live)?, at))),
        );
        let continued = in_live.iter().zip(&in_old).map(|(live, old)| {
            live.and_then(|live| live_in_old.get(&live).copied())
                .or(*old)
        });
        self.items(
            sides,
            &Vec::from_iter(continued),
            &in_live,
            &lists::pair(&field, old, live),
        );

        let is_in_order = |partners: &[Option<usize>]| partners.iter().flatten().is_sorted();
        if !is_in_order(&in_old) && !is_in_order(&in_live) {
            let names =
                |items: &[Value]| Value::from_iter(items.iter().map(|item| item["name"].clone()));
            self.change(
                Operation::Reorder,
                Sides {
                    old: &Value::Null,
                    new: &names(new),
                    live: &names(live),
                },
            );
        }
    }

    /// Compares the items of a list. `in_old` and `in_live` give each new item's index in the other
    /// two lists, and `old_in_live` gives each old item's index in the live list.
    fn items(
        &mut self,
        sides: Sides,
        in_old: &[Option<usize>],
        in_live: &[Option<usize>],
        old_in_live: &[Option<usize>],
    ) {
        let field = self.new_at.key(0);
        // An RBAC rule or subject is reported whole, since a changed verb means nothing without its
        // resources.
        let is_whole = matches!(field, "rules" | "subjects") && self.new_at.steps().len() == 1;
        let folded = lists::folded(field, items(sides.new), items(sides.live));
        let staying = BTreeSet::from_iter(in_live.iter().flatten());
        for (at, partner) in old_in_live.iter().enumerate() {
            if let Some(live_at) = partner.filter(|live_at| !staying.contains(live_at)) {
                self.push_indexes(at, at, live_at);
                self.change(
                    Operation::Remove,
                    Sides {
                        old: item(sides.old, Some(at)),
                        new: &Value::Null,
                        live: item(sides.live, Some(live_at)),
                    },
                );
                self.pop();
            }
        }
        for (at, (old_at, live_at)) in in_old.iter().zip(in_live).enumerate() {
            let sides = Sides {
                old: item(sides.old, *old_at),
                new: item(sides.new, Some(at)),
                live: item(sides.live, *live_at),
            };
            let is_another_port = self.is_another_port(sides);
            self.push_indexes(old_at.unwrap_or(at), at, live_at.unwrap_or(at));
            let before = self.changes.len();
            match live_at {
                _ if folded.contains(&at) => {}
                None => self.change(Operation::Insert, sides),
                Some(_) if is_another_port => self.change(Operation::Set, sides),
                Some(_) => self.value(sides),
            }
            if is_whole && live_at.is_some() && self.changes.len() > before {
                self.changes.truncate(before);
                self.change(Operation::Set, sides);
            }
            self.pop();
        }
    }

    /// Whether the live port has another protocol than the new one. A port without a protocol is
    /// TCP, but a patch can merge it with the UDP port of the same number.
    fn is_another_port(&self, Sides { new, live, .. }: Sides) -> bool {
        self.new_at.key(0) == "ports"
            && self.field().is_built_in()
            && is_empty(&new["protocol"])
            && live["protocol"]
                .as_str()
                .is_some_and(|protocol| protocol != "TCP")
    }

    /// Whether the live value is still the old manifest's, apart from the API server's defaults.
    fn is_still(&self, old: &Value, live: &Value) -> bool {
        if old.is_null() || live.is_null() {
            return false;
        }
        let mut walk = MergeWalk {
            new_at: self.new_at.clone(),
            old_at: PathCursor::default(),
            live_at: PathCursor::default(),
            changes: Vec::new(),
            ..*self
        };
        walk.value(Sides {
            old,
            new: old,
            live,
        });
        walk.changes.is_empty()
    }

    fn change(&mut self, operation: Operation, Sides { old, new, live }: Sides) {
        let is_still = old != new && self.is_still(old, live);
        let is_removal = operation == Operation::Remove;
        self.changes.push(FieldChange {
            path: if is_removal {
                &self.old_at
            } else {
                &self.new_at
            }
            .path(),
            live_path: self.live_at.path(),
            stored_path: is_still.then(|| self.old_at.path()),
            // The old manifest's value is preferred, because it lacks the API server's defaults and
            // a render with decoys can prove it free of secrets.
            live: if is_still { old } else { live }.clone(),
            wanted: new.clone(),
            operation,
            is_drift: old == new,
        });
    }

    fn push_indexes(&mut self, old: usize, new: usize, live: usize) {
        self.old_at.push_index(old);
        self.new_at.push_index(new);
        self.live_at.push_index(live);
    }

    fn pop(&mut self) {
        for cursor in [&mut self.old_at, &mut self.new_at, &mut self.live_at] {
            cursor.pop();
        }
    }
}
