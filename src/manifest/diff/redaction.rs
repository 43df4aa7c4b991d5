//! Which names, keys and values of a diff may be printed. The printers see only what passed here.
//!
//! A chart can reshape a secret in any way, so looking for its spellings is not enough. The proof
//! that a field does not depend on one is a control: the same render with other sensitive values.

use super::edits::Edit;
use super::effects::{ChangeAction, Diff, Effect, Entry, by_identity};
use super::kinds;
use crate::base::secret::{self, HIDDEN};
use crate::manifest::Object;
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
    /// The old control may be inexact, and no secret has left the request. A harmless field that
    /// is free of secrets now is then taken to have been so before.
    pub new_vouches_for_old: bool,
    /// Nobody knows which of the stored values were secret.
    pub hides_old_text: bool,
    /// A sensitive value is a flag. A control leaves those alone, to keep the same objects.
    pub hides_flags: bool,
    /// Both manifests, since their Secrets' data may be repeated in other objects.
    pub manifests: [&'a [Document]; 2],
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
    /// For hunks, the whole object unless only fields of it change. Otherwise null.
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
    pub(super) fn apply<'d>(&self, diff: &'d Diff, with_objects: bool) -> Vec<Shown<'d>> {
        let index = |control| match control {
            Control::Rendered(documents) => by_identity(documents, diff.namespace),
            _ => BTreeMap::new(),
        };
        let controls = [index(self.old), index(self.new)];
        let manifests = self
            .manifests
            .map(|documents| by_identity(documents, diff.namespace));
        let real = BTreeSet::from_iter(
            manifests
                .iter()
                .flat_map(BTreeMap::keys)
                .chain(diff.entries.iter().map(|entry| &entry.id)),
        );
        let secret_data = self.secret_data(diff);
        let show = |entry: &'d Entry| {
            let [old_twins, new_twins] = &controls;
            let new = Side {
                id: &entry.id,
                rules: self,
                secret_data: &secret_data,
                hides_text: false,
                proof: proof(self.new, new_twins, &real, &entry.id),
            };
            let old = Side {
                hides_text: self.hides_old_text,
                proof: proof(self.old, old_twins, &real, &entry.id),
                ..new
            };
            show(entry, old, new, diff.namespace, with_objects)
        };
        let mut shown: Vec<_> = diff.entries.iter().map(show).collect();
        // Hooks stay in the order in which they run.
        shown.sort_by_cached_key(|entry| {
            let action = entry.effect.action();
            let is_going = matches!(action, ChangeAction::Delete | ChangeAction::Keep);
            (
                action,
                entry.data_lost.is_none(),
                is_going.then(|| entry.label.clone()),
            )
        });
        shown
    }

    fn secret_data(&self, diff: &Diff) -> BTreeSet<String> {
        let documents = self
            .manifests
            .into_iter()
            .flatten()
            .map(|document| &document.object);
        let objects = documents.chain(diff.entries.iter().map(|entry| entry.object));
        let secrets = objects.filter(|object| self.show_values && compare::is_secret(object));
        let maps = secrets
            .flat_map(|secret| ["data", "stringData"].map(|field| secret[field].as_object()));
        let mut texts = BTreeSet::new();
        for text in maps
            .flatten()
            .flat_map(|map| map.values())
            .filter_map(Value::as_str)
        {
            let decoded = BASE64_STANDARD.decode(text).ok();
            texts.extend(decoded.and_then(|bytes| String::from_utf8(bytes).ok()));
            texts.extend([text.to_owned(), BASE64_STANDARD.encode(text)]);
        }
        texts.retain(|text| text.len() >= SHORTEST_SECRET_DATA);
        texts
    }
}

fn proof<'a>(
    control: Control,
    twins: &BTreeMap<ObjectId, &'a Object>,
    real: &BTreeSet<&ObjectId>,
    id: &ObjectId,
) -> Proof<'a> {
    match (control, twins.get(id)) {
        (Control::NotNeeded, _) => Proof::NotNeeded,
        (_, Some(twin)) => Proof::Twin(twin),
        _ if is_renamed(id, twins.keys().filter(|twin| !real.contains(twin))) => Proof::Renamed,
        _ => Proof::Missing,
    }
}

/// Whether an object that the control lacks may be there under another name. `strangers` are the
/// objects that only the control has.
fn is_renamed<'a>(id: &ObjectId, strangers: impl Iterator<Item = &'a ObjectId>) -> bool {
    // To a control, the revision in a name is 1.
    let is_first_revision = |other: &ObjectId| {
        other.namespace == id.namespace
            && other.name.match_indices('1').any(|(at, _)| {
                let (start, end) = (other.name.get(..at), other.name.get(at + 1..));
                let number = id.name.strip_prefix(start.unwrap_or_default());
                let number = number.and_then(|rest| rest.strip_suffix(end.unwrap_or_default()));
                number.is_some_and(|number| number.parse::<u8>().is_ok())
            })
    };
    let of_its_kind = Vec::from_iter(strangers.filter(|other| other.kind == id.kind));
    !of_its_kind.is_empty() && !of_its_kind.into_iter().any(is_first_revision)
}

fn show<'d>(entry: &'d Entry, old: Side, new: Side, home: &str, with_object: bool) -> Shown<'d> {
    let Entry { id, object, effect } = entry;
    let own = match effect {
        Effect::Create | Effect::Hook { .. } | Effect::Update { .. } => new,
        _ => old,
    };
    let name = |text: &str| match own.proof {
        Proof::Renamed => HIDDEN.to_owned(),
        _ => secret::hide(text),
    };
    let shown_id = ObjectId {
        name: name(&id.name),
        namespace: id.namespace.as_deref().map(|own| {
            if own == home {
                own.to_owned()
            } else {
                name(own)
            }
        }),
        ..id.clone()
    };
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
    let is_whole = with_object && edits.is_empty() && !matches!(effect, Effect::Keep { .. });
    Shown {
        label: manifest::label(&shown_id, home),
        id: shown_id,
        effect,
        data_lost: kinds::data_lost_with(id, object).filter(|_| matches!(effect, Effect::Delete)),
        object: if is_whole {
            own.mask(&mut Vec::new(), object)
        } else {
            Value::Null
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
    if paired && old.rules.new_vouches_for_old && kinds::is_harmless(old.id, old_path) {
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
    rules: &'a Redaction<'a>,
    hides_text: bool,
    secret_data: &'a BTreeSet<String>,
    proof: Proof<'a>,
}

#[derive(Clone, Copy)]
enum Proof<'a> {
    NotNeeded,
    /// The object in the control.
    Twin(&'a Value),
    /// Its very name may depend on a secret.
    Renamed,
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
        // Drift names a Secret's `stringData` as the server stores it.
        let is_in = |object: &Value| at(object, path).is_some();
        let proven = match self.proof {
            Proof::NotNeeded => true,
            Proof::Twin(twin) => is_in(twin) || is_in(&compare::as_stored(twin)),
            Proof::Renamed | Proof::Missing => false,
        };
        match proven || !kinds::is_free_key(self.id, path) {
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
            Proof::Renamed | Proof::Missing => false,
        };
        let has_flag = || {
            leaf.is_boolean()
                || leaf
                    .as_str()
                    .is_some_and(|text| text.contains("true") || text.contains("false"))
        };
        let repeats_secret = |text: &str| self.secret_data.iter().any(|data| text.contains(data));
        if matches!(path, [Step::Key(key)] if key == "kind") {
            None
        } else if !harmless && !self.rules.show_values {
            Some(NOT_SHOWN)
        } else if !proven
            || kinds::is_secret_data(self.id, path)
            || holds_secret(leaf)
            || self.rules.hides_flags && has_flag()
            || self.hides_text && !harmless
            || !harmless && leaf.as_str().is_some_and(repeats_secret)
        {
            Some(HIDDEN)
        } else {
            None
        }
    }
}
