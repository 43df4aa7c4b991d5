//! Which names, keys and values of a diff may be printed. The printers see only what passed here.
//!
//! A chart can reshape a secret in any way, so looking for its spellings is not enough. The proof
//! that a field does not depend on one is a control: the same render with other sensitive values.

use super::edits::Edit;
use super::effects::{Diff, Effect, Entry, by_identity};
use super::kinds;
use crate::base::secret::{self, HIDDEN};
use crate::manifest::{self, Document, ObjectId, compare};
use crate::values::{Step, ValuePath};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// Stands for free text while `show_values` is off.
pub const NOT_SHOWN: &str = "(not shown)";
/// A Secret's shorter entries, such as a user's name, occur elsewhere by chance.
const SHORTEST_SECRET_DATA: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Redaction<'a> {
    pub show_values: bool,
    /// For the stored manifest.
    pub old: Control<'a>,
    /// For the manifest that is to be, and its hooks.
    pub new: Control<'a>,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Control<'a> {
    /// No sensitive value went into the manifest.
    #[default]
    NotNeeded,
    /// The same manifest, rendered with other sensitive values.
    Rendered(&'a [Document]),
    /// One was needed, and could not be made.
    Missing,
}

/// An entry of the diff, fit to print.
pub struct Shown<'a> {
    pub id: ObjectId,
    /// Like `ConfigMap web`.
    pub label: String,
    pub effect: &'a Effect<'a>,
    pub data_lost: Option<&'static str>,
    /// The whole object if it is created or deleted, and otherwise null.
    pub object: Value,
    pub edits: Vec<ShownEdit>,
}

/// A side that is absent is null.
pub struct ShownEdit {
    pub path: ValuePath,
    /// The name of the innermost list item on the path, such as a variable of `env`.
    pub item: Option<String>,
    pub old: Value,
    pub new: Value,
    pub immutable: bool,
    schema_depth: Option<usize>,
}

impl ShownEdit {
    pub fn is_in_schema(&self) -> bool {
        self.schema_depth.is_some()
    }

    /// The path, but no deeper than a CRD's schema.
    pub fn summary_path(&self) -> String {
        let steps = self.path.steps().iter().cloned();
        let steps = steps.take(self.schema_depth.unwrap_or(usize::MAX));
        ValuePath::from_steps(steps.collect()).to_string()
    }
}

/// Whether a known secret is in the value, or the value holds a Secret.
pub fn holds_secret(value: &Value) -> bool {
    let is_secret = secret::shows_in;
    match value {
        Value::Null => false,
        Value::String(text) => is_secret(text),
        Value::Array(items) => items.iter().any(holds_secret),
        Value::Object(map) => embeds_secret(value) || map.values().any(holds_secret),
        other => is_secret(&other.to_string()),
    }
}

/// A subject or a reference may say `kind: Secret` too.
fn embeds_secret(value: &Value) -> bool {
    compare::is_secret(value) && !(value["data"].is_null() && value["stringData"].is_null())
}

impl Redaction<'_> {
    /// In the order of printing.
    pub(super) fn apply<'d>(&self, diff: &'d Diff) -> Vec<Shown<'d>> {
        let index = |control| match control {
            Control::Rendered(documents) => by_identity(documents, diff.namespace),
            _ => BTreeMap::new(),
        };
        let (old_objects, new_objects) = (index(self.old), index(self.new));
        let secret_data = secret_data(diff);
        let show = |entry: &'d Entry| {
            let side = |control, objects: &BTreeMap<_, _>| Side {
                id: &entry.id,
                show_values: self.show_values,
                secret_data: &secret_data,
                proof: match control {
                    Control::NotNeeded => Proof::NotNeeded,
                    Control::Missing => Proof::Missing,
                    Control::Rendered(_) => {
                        Proof::Twin(objects.get(&entry.id).copied().unwrap_or(&Value::Null))
                    }
                },
            };
            let (old, new) = (side(self.old, &old_objects), side(self.new, &new_objects));
            show(entry, old, new, diff.namespace)
        };
        let mut shown: Vec<_> = diff.entries.iter().map(show).collect();
        shown.sort_by_key(|entry| (entry.effect.action(), entry.data_lost.is_none()));
        shown
    }
}

/// The texts in the diff's Secrets, which a chart may repeat in other objects.
fn secret_data(diff: &Diff) -> BTreeSet<String> {
    let mut texts = BTreeSet::new();
    for entry in diff
        .entries
        .iter()
        .filter(|entry| entry.id.kind == "Secret")
    {
        let maps = ["data", "stringData"].map(|field| entry.object[field].as_object());
        let current = maps.into_iter().flatten().flat_map(|map| map.values());
        let edits = entry.effect.edits().iter();
        let former = edits.filter(|edit| kinds::is_secret_data(&entry.id, edit.old_path.steps()));
        for text in current
            .chain(former.map(|edit| edit.old))
            .filter_map(Value::as_str)
        {
            let decoded = BASE64_STANDARD.decode(text).ok();
            texts.extend(decoded.and_then(|bytes| String::from_utf8(bytes).ok()));
            texts.insert(text.to_owned());
        }
    }
    texts.retain(|text| text.len() >= SHORTEST_SECRET_DATA);
    texts
}

fn show<'d>(entry: &'d Entry, old: Side, new: Side, home: &str) -> Shown<'d> {
    let Entry { id, object, effect } = entry;
    let own = match effect {
        Effect::Create | Effect::Hook { .. } | Effect::Update { .. } => new,
        _ => old,
    };
    let mut shown_id = id.clone();
    shown_id.name = match own.proof {
        Proof::Twin(Value::Null) => HIDDEN.to_owned(),
        _ => secret::hide(&id.name),
    };
    if shown_id.name == HIDDEN && id.namespace.as_ref().is_some_and(|own| own != home) {
        shown_id.namespace = Some(HIDDEN.to_owned());
    }
    let edits = match effect {
        Effect::Update { before, edits } => {
            let sealed = before["immutable"] == true;
            let show = |edit: &Edit| ShownEdit {
                immutable: kinds::is_immutable(id, sealed, edit.new_path.steps())
                    && !kinds::spells_out_default(edit.old, edit.new),
                ..update(edit, (old, before), (new, object))
            };
            edits.iter().map(show).collect()
        }
        _ => Vec::from_iter(effect.edits().iter().map(|edit| repair(edit, old, object))),
    };
    let deleted = matches!(effect, Effect::Delete);
    Shown {
        label: manifest::label(&shown_id, home),
        id: shown_id,
        effect,
        data_lost: kinds::data_lost_with(id, object).filter(|_| deleted),
        object: match effect {
            Effect::Create | Effect::Delete | Effect::Restore => own.mask(&mut Vec::new(), object),
            _ => Value::Null,
        },
        edits,
    }
}

fn update(
    edit: &Edit,
    (mut old, before): (Side, &Value),
    (new, after): (Side, &Value),
) -> ShownEdit {
    let (old_path, new_path) = (edit.old_path.steps(), edit.new_path.steps());
    let paired = !edit.old.is_null() && !edit.new.is_null();
    // What the new side's control shows of a harmless field is taken to have held before too.
    if paired && matches!(old.proof, Proof::Missing) && kinds::is_harmless(old.id, old_path) {
        old.proof = Proof::NotNeeded;
    }
    let mut shown = match edit.new {
        Value::Null => old.place(old_path, before),
        _ => new.place(new_path, after),
    };
    shown.new = new.mask_field(new_path, edit.new, after);
    shown.old = match paired && has_hidden(&shown.new) {
        true => HIDDEN.into(),
        false => old.mask_field(old_path, edit.old, before),
    };
    shown
}

/// The live value has no control. It shows where the stored one does.
fn repair(edit: &Edit, stored: Side, object: &Value) -> ShownEdit {
    let path = edit.new_path.steps();
    let live = Side {
        proof: Proof::NotNeeded,
        ..stored
    };
    let mut shown = stored.place(path, object);
    shown.new = stored.mask_field(path, edit.new, object);
    shown.old = match has_hidden(&shown.new) && !edit.old.is_null() {
        true => HIDDEN.into(),
        false => live.mask_field(path, edit.old, object),
    };
    shown
}

fn has_hidden(value: &Value) -> bool {
    crate::values::any_leaf(value, &|leaf| leaf == HIDDEN)
}

/// One version of one object.
#[derive(Clone, Copy)]
struct Side<'a> {
    id: &'a ObjectId,
    show_values: bool,
    secret_data: &'a BTreeSet<String>,
    proof: Proof<'a>,
}

#[derive(Clone, Copy)]
enum Proof<'a> {
    NotNeeded,
    /// The object in the control. Null if that has none of this name.
    Twin(&'a Value),
    Missing,
}

fn at<'v>(object: &'v Value, path: &[Step]) -> Option<&'v Value> {
    path.iter().try_fold(object, |value, step| match step {
        Step::Key(key) => value.get(key),
        Step::Index(index) => value.get(index),
    })
}

/// Each start of the path, from one step to all.
fn starts(path: &[Step]) -> impl DoubleEndedIterator<Item = &[Step]> {
    (1..=path.len()).filter_map(|length| path.get(..length))
}

impl Side<'_> {
    /// An edit that has its path and no values yet.
    fn place(&self, path: &[Step], object: &Value) -> ShownEdit {
        let mut items = starts(path).filter(|start| matches!(start.last(), Some(Step::Index(_))));
        let item = items.next_back().and_then(|item| {
            let path = [item, &[Step::Key("name".to_owned())]].concat();
            let name = self.mask_field(&path, at(object, &path)?, object);
            let name = name
                .as_str()
                .filter(|name| ![HIDDEN, NOT_SHOWN].contains(name));
            name.map(String::from)
        });
        let step = |start: &[Step]| match start.last()? {
            Step::Key(key) => Some(Step::Key(self.key(start, key))),
            index => Some(index.clone()),
        };
        ShownEdit {
            path: ValuePath::from_steps(starts(path).filter_map(step).collect()),
            item,
            old: Value::Null,
            new: Value::Null,
            immutable: false,
            schema_depth: kinds::schema_depth(self.id, path),
        }
    }

    /// `path` ends in `key`.
    fn key(&self, path: &[Step], key: &str) -> String {
        let Proof::Twin(twin) = self.proof else {
            return secret::hide(key);
        };
        // Drift names a Secret's `stringData` as the server stores it.
        let is_in = |object: &Value| at(object, path).is_some();
        match is_in(twin) || is_in(&compare::as_stored(twin)) {
            true => secret::hide(key),
            false => HIDDEN.to_owned(),
        }
    }

    fn mask_field(&self, path: &[Step], value: &Value, object: &Value) -> Value {
        let mut around = starts(path).filter_map(|start| at(object, start));
        match !value.is_null() && around.any(embeds_secret) {
            true => HIDDEN.into(),
            false => self.mask(&mut path.to_vec(), value),
        }
    }

    fn mask(&self, path: &mut Vec<Step>, value: &Value) -> Value {
        match value {
            Value::Null => Value::Null,
            _ if !path.is_empty() && embeds_secret(value) => HIDDEN.into(),
            Value::Object(map) => Value::from_iter(map.iter().map(|(key, value)| {
                path.push(Step::Key(key.clone()));
                let entry = (self.key(path, key), self.mask(path, value));
                path.pop();
                entry
            })),
            Value::Array(items) => Value::from_iter(items.iter().enumerate().map(|(at, item)| {
                path.push(Step::Index(at));
                let item = self.mask(path, item);
                path.pop();
                item
            })),
            leaf => self
                .stand_in(path, leaf)
                .map_or_else(|| leaf.clone(), Value::from),
        }
    }

    fn stand_in(&self, path: &[Step], leaf: &Value) -> Option<&'static str> {
        let harmless = kinds::is_harmless(self.id, path);
        let proven = match self.proof {
            Proof::NotNeeded => true,
            Proof::Twin(twin) => at(twin, path) == Some(leaf),
            Proof::Missing => false,
        };
        let repeats_secret = |text: &str| self.secret_data.iter().any(|data| text.contains(data));
        if !harmless && !self.show_values {
            Some(NOT_SHOWN)
        } else if !proven
            || kinds::is_secret_data(self.id, path)
            || holds_secret(leaf)
            || !harmless && leaf.as_str().is_some_and(repeats_secret)
        {
            Some(HIDDEN)
        } else {
            None
        }
    }
}
