//! Decides which names, keys and values of the effects may be printed. The printers get only what
//! has passed through here.
//!
//! A chart can transform a secret in any way, so searching for its spellings is not enough. A field
//! is known to be free of secrets if it comes out the same when the chart is rendered with decoys.

use super::effect::{ChangeAction, Effect, EffectKind, Update};
use crate::base::secret::{self, HIDDEN};
use crate::manifest::kinds::{self, fields};
use crate::manifest::merge::{self, FieldChange, at};
use crate::manifest::{self, Document, Object, ObjectId};
use crate::values::{self, PathStep, ValuePath};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// This replaces free text while `show_values` is off.
pub const NOT_SHOWN: &str = "(not shown)";
/// Shorter entries of a Secret, such as a user name, are not searched for, since they occur in
/// other objects by chance.
const SHORTEST_SECRET_DATA: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Redaction<'a> {
    pub show_values: bool,
    /// This is the stored manifest, rendered with decoys.
    pub old: Decoys<'a>,
    /// This is the new manifest and its hooks, rendered with decoys.
    pub new: Decoys<'a>,
    /// If a harmless field is free of secrets in the new manifest, assume that it was in the old
    /// one too. This is set when the old render may be inexact and the request still has all the
    /// old secrets.
    pub new_vouches_for_old: bool,
    /// All free text of the old manifest is hidden, because it is not known which stored values
    /// were secret.
    pub hides_old_text: bool,
    /// All booleans are hidden, because a sensitive value is one. A boolean gets no decoy, since
    /// that could change which objects are rendered.
    pub hides_flags: bool,
    /// These are the old and the new manifest. Other objects may repeat the data of their Secrets.
    pub manifests: [&'a [Document]; 2],
}

/// A manifest, rendered with decoys in the place of its sensitive values.
#[derive(Clone, Copy, Debug, Default)]
pub enum Decoys<'a> {
    /// No sensitive value went into the manifest.
    #[default]
    NotNeeded,
    Rendered(&'a [Document]),
    /// There is no render with decoys, so nothing is known to be free of secrets.
    Missing,
}

/// An effect with its secrets hidden.
pub struct RedactedEffect<'a> {
    pub id: ObjectId,
    /// The label is like `ConfigMap web`.
    pub label: String,
    pub kind: &'a EffectKind,
    pub data_lost: Option<&'static str>,
    /// For the full diff, this is the whole object if it is created, deleted or run as a hook.
    /// Otherwise it is null.
    pub object: Value,
    pub fields: Vec<RedactedField>,
}

/// A field change with its secrets hidden. A side that is absent is null.
pub struct RedactedField {
    pub path: ValuePath,
    /// The name of the innermost list item on the path, such as a variable of `env`.
    pub item: Option<String>,
    pub old: Value,
    pub new: Value,
    pub immutable: bool,
    /// The controller that wrote the old value.
    pub controller: Option<String>,
    schema_depth: Option<usize>,
}

impl RedactedField {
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
    match value {
        Value::Null => false,
        Value::String(text) => secret::shows_in(text),
        Value::Array(items) => items.iter().any(holds_secret),
        Value::Object(map) => embeds_secret(value) || map.values().any(holds_secret),
        other => secret::shows_in(&other.to_string()),
    }
}

/// Whether the value is a Secret with data. A reference to a Secret may say `kind: Secret` too, but
/// has no data.
fn embeds_secret(value: &Value) -> bool {
    value["kind"] == "Secret" && !(value["data"].is_null() && value["stringData"].is_null())
}

/// Objects by their ids. Of two documents for one object, the later wins.
struct ObjectsById(BTreeMap<ObjectId, Object>);

impl ObjectsById {
    fn of(documents: &[Document], namespace: &str) -> Self {
        let entry = |each: &Document| {
            (
                ObjectId::for_display(&each.object, namespace),
                each.object.clone(),
            )
        };
        Self(documents.iter().map(entry).collect())
    }

    /// A cluster-scoped id is also tried in `namespace`, because a manifest does not say that a
    /// custom kind is cluster-scoped.
    fn get(&self, id: &ObjectId, namespace: &str) -> Option<&Object> {
        let located = || ObjectId {
            namespace: Some(namespace.to_owned()),
            ..id.clone()
        };
        self.0
            .get(id)
            .or_else(|| self.0.get(&located()).filter(|_| id.namespace.is_none()))
    }
}

impl Redaction<'_> {
    /// Hides the secrets in the effects, and sorts them in the order in which they are printed.
    pub(super) fn apply<'e>(
        &self,
        effects: &'e [Effect],
        namespace: &str,
        with_objects: bool,
    ) -> Vec<RedactedEffect<'e>> {
        let index = |decoys| match decoys {
            Decoys::Rendered(documents) => ObjectsById::of(documents, namespace),
            _ => ObjectsById(BTreeMap::new()),
        };
        let (old_decoys, new_decoys) = (index(self.old), index(self.new));
        let manifests = self
            .manifests
            .map(|documents| ObjectsById::of(documents, namespace));
        let listed = manifests.iter().flat_map(|manifest| manifest.0.keys());
        let real = BTreeSet::from_iter(listed.chain(effects.iter().map(|effect| &effect.id)));
        let secret_data = self.secret_data(effects);
        let show = |effect: &'e Effect| {
            let proof =
                |decoys, index: &ObjectsById| match (decoys, index.get(&effect.id, namespace)) {
                    (Decoys::NotNeeded, _) => Proof::NotNeeded,
                    (_, Some(decoy)) => Proof::Decoy(decoy.clone(), merge::as_stored(decoy)),
                    _ if is_renamed(&effect.id, index.0.keys().filter(|id| !real.contains(id))) => {
                        Proof::Renamed
                    }
                    _ => Proof::Missing,
                };
            let (old_proof, new_proof) =
                (proof(self.old, &old_decoys), proof(self.new, &new_decoys));
            let new = Side {
                id: &effect.id,
                rules: self,
                secret_data: &secret_data,
                hides_text: false,
                proof: &new_proof,
            };
            let old = Side {
                hides_text: self.hides_old_text,
                proof: &old_proof,
                ..new
            };
            show(effect, old, new, namespace, with_objects)
        };
        let mut shown = Vec::from_iter(effects.iter().map(show));
        // Hooks stay in the order in which they run.
        shown.sort_by_cached_key(|entry| {
            let action = entry.kind.action();
            let order = match action {
                ChangeAction::Delete | ChangeAction::Keep => (Some(entry.label.clone()), None),
                ChangeAction::Create | ChangeAction::Update => (None, Some(entry.id.clone())),
                ChangeAction::Hook => (None, None),
            };
            (action, entry.data_lost.is_none(), order)
        });
        shown
    }

    fn secret_data(&self, effects: &[Effect]) -> BTreeSet<String> {
        let documents = self
            .manifests
            .into_iter()
            .flatten()
            .map(|document| &document.object);
        let touched = effects
            .iter()
            .flat_map(|effect| effect.live.iter().chain([&effect.object]));
        let secrets = documents
            .chain(touched)
            .filter(|object| self.show_values && object.kind() == "Secret");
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

/// Whether the render with decoys may have this object under another name, which would mean that
/// its name depends on a secret. `only_with_decoys` are the objects that no real manifest has.
fn is_renamed<'a>(id: &ObjectId, only_with_decoys: impl Iterator<Item = &'a ObjectId>) -> bool {
    // An offline render always has revision 1, so a name that differs only in the revision does not
    // depend on a secret.
    let is_first_revision = |other: &ObjectId| {
        other.namespace == id.namespace
            && other.name.match_indices('1').any(|(at, _)| {
                let (start, end) = (other.name.get(..at), other.name.get(at + 1..));
                let number = id.name.strip_prefix(start.unwrap_or_default());
                let number = number.and_then(|rest| rest.strip_suffix(end.unwrap_or_default()));
                number.is_some_and(|number| number.parse::<u8>().is_ok())
            })
    };
    let of_its_kind = Vec::from_iter(only_with_decoys.filter(|other| other.kind == id.kind));
    !of_its_kind.is_empty() && !of_its_kind.into_iter().any(is_first_revision)
}

fn show<'e>(
    effect: &'e Effect,
    old: Side,
    new: Side,
    release_namespace: &str,
    with_object: bool,
) -> RedactedEffect<'e> {
    let Effect {
        id,
        object,
        live,
        kind,
    } = effect;
    let own = match kind {
        EffectKind::Delete(_) | EffectKind::Keep(_) => old,
        _ => new,
    };
    let name = |text: &str| match own.proof {
        Proof::NotNeeded | Proof::Decoy(..) => text.to_owned(),
        Proof::Missing => secret::hide_fragments(text),
        Proof::Renamed => HIDDEN.to_owned(),
    };
    let shown_id = ObjectId {
        name: name(&id.name),
        namespace: id.namespace.as_deref().map(|its| {
            if its == release_namespace {
                its.to_owned()
            } else {
                name(its)
            }
        }),
        ..id.clone()
    };
    let is_declared = matches!(
        kind,
        EffectKind::Update(Update::Declared | Update::Adoption(_), _)
    );
    let show_field = |change: &FieldChange| RedactedField {
        immutable: is_declared
            && fields::is_immutable(id, live.as_ref().unwrap_or(object), change.path.steps()),
        controller: effect.controller_of(change),
        ..field(change, effect, old, new)
    };
    let fields = Vec::from_iter(effect.fields().iter().map(show_field));
    let is_whole = with_object && !matches!(kind, EffectKind::Keep(_) | EffectKind::Update(..));
    RedactedEffect {
        label: manifest::label(&shown_id, release_namespace),
        id: shown_id,
        kind,
        data_lost: kinds::data_lost_with(id, live.as_ref().unwrap_or(object))
            .filter(|_| effect.deletion().is_some()),
        object: if is_whole {
            own.mask(&mut Vec::new(), object)
        } else {
            Value::Null
        },
        fields,
    }
}

fn field(change: &FieldChange, effect: &Effect, mut old: Side, new: Side) -> RedactedField {
    let (after, before) = (
        &effect.object,
        effect.live.as_ref().unwrap_or(&effect.object),
    );
    let (path, live_path) = (change.path.steps(), change.live_path.steps());
    let is_replaced = !change.live.is_null() && !change.wanted.is_null();
    let mut shown = match change.wanted {
        Value::Null => old.place(path, old.item_name(path, live_path, before)),
        _ => new.place(path, new.item_name(path, path, after)),
    };
    shown.new = new.mask_field(path, &change.wanted, is_in_secret(after, path));

    // A live value that someone else wrote is in no render, so no decoy can prove it safe. It is
    // shown if the value that replaces it is shown.
    let is_vouched_for = change.stored_path.is_none()
        || old.rules.new_vouches_for_old && fields::is_harmless(old.id, path);
    if is_replaced && is_vouched_for {
        old.proof = &Proof::NotNeeded;
    }
    let stored_path = change.stored_path.as_ref().map_or(path, ValuePath::steps);
    shown.old = match is_replaced && values::any_leaf(&shown.new, &|leaf| leaf == HIDDEN) {
        true => HIDDEN.into(),
        false => old.mask_field(stored_path, &change.live, is_in_secret(before, live_path)),
    };
    shown
}

/// Whether the path leads into a Secret that is embedded in another object.
fn is_in_secret(object: &Value, path: &[PathStep]) -> bool {
    starts(path)
        .filter_map(|start| at(object, start))
        .any(embeds_secret)
}

/// The old or the new version of one object, with what is needed to hide its secrets.
#[derive(Clone, Copy)]
struct Side<'a> {
    id: &'a ObjectId,
    rules: &'a Redaction<'a>,
    hides_text: bool,
    secret_data: &'a BTreeSet<String>,
    proof: &'a Proof,
}

/// The evidence that a part of an object is free of secrets.
enum Proof {
    NotNeeded,
    /// These are the object as it is rendered with decoys, and that object as the API server would
    /// store it.
    Decoy(Object, Object),
    /// The object's name may depend on a secret, so its decoy cannot be found.
    Renamed,
    Missing,
}

impl Proof {
    fn holds(&self, path: &[PathStep], test: impl Fn(&Value) -> bool) -> bool {
        match self {
            Self::NotNeeded => true,
            Self::Decoy(rendered, stored) => [rendered, stored]
                .into_iter()
                .any(|decoy| at(decoy, path).is_some_and(&test)),
            Self::Renamed | Self::Missing => false,
        }
    }
}

/// Returns each prefix of the path, shortest first.
fn starts(path: &[PathStep]) -> impl DoubleEndedIterator<Item = &[PathStep]> {
    (1..=path.len()).filter_map(|length| path.get(..length))
}

impl Side<'_> {
    /// Returns the name of the innermost list item on `path`. `in_object` is the same path with the
    /// indexes that it has in `object`.
    fn item_name(
        &self,
        path: &[PathStep],
        in_object: &[PathStep],
        object: &Value,
    ) -> Option<String> {
        let length = path
            .iter()
            .rposition(|step| matches!(step, PathStep::Index(_)))?
            + 1;
        let name = at(object, in_object.get(..length)?)?.get("name")?;
        let path = [path.get(..length)?, &[PathStep::Key("name".to_owned())]].concat();
        let name = self.mask_field(&path, name, is_in_secret(object, in_object));
        let name = name
            .as_str()
            .filter(|name| ![HIDDEN, NOT_SHOWN].contains(name));
        name.map(String::from)
    }

    /// Makes a field with its path redacted, and without values yet.
    fn place(&self, path: &[PathStep], item: Option<String>) -> RedactedField {
        let step = |start: &[PathStep]| match start.last()? {
            PathStep::Key(key) => Some(PathStep::Key(self.key(start, key))),
            index => Some(index.clone()),
        };
        RedactedField {
            path: ValuePath::from_steps(starts(path).filter_map(step).collect()),
            item,
            old: Value::Null,
            new: Value::Null,
            immutable: false,
            controller: None,
            schema_depth: fields::schema_depth(self.id, path),
        }
    }

    /// Returns `key`, which is the last step of `path`, or a placeholder if it may depend on a
    /// secret.
    fn key(&self, path: &[PathStep], key: &str) -> String {
        match self.proof.holds(path, |_| true) || !fields::is_free_key(self.id, path) {
            true => secret::hide(key),
            false => HIDDEN.to_owned(),
        }
    }

    fn mask_field(&self, path: &[PathStep], value: &Value, is_in_secret: bool) -> Value {
        match is_in_secret && !value.is_null() {
            true => HIDDEN.into(),
            false => self.mask(&mut path.to_vec(), value),
        }
    }

    fn mask(&self, path: &mut Vec<PathStep>, value: &Value) -> Value {
        match value {
            Value::Null => Value::Null,
            _ if !path.is_empty() && embeds_secret(value) => HIDDEN.into(),
            Value::Object(map) => Value::from_iter(map.iter().map(|(key, value)| {
                path.push(PathStep::Key(key.clone()));
                let entry = (self.key(path, key), self.mask(path, value));
                path.pop();
                entry
            })),
            Value::Array(items) => Value::from_iter(items.iter().enumerate().map(|(at, item)| {
                path.push(PathStep::Index(at));
                let item = self.mask(path, item);
                path.pop();
                item
            })),
            leaf => self
                .stand_in(path, leaf)
                .map_or_else(|| leaf.clone(), Value::from),
        }
    }

    fn stand_in(&self, path: &[PathStep], leaf: &Value) -> Option<&'static str> {
        let harmless = fields::is_harmless(self.id, path);
        let has_flag = || {
            leaf.is_boolean()
                || leaf
                    .as_str()
                    .is_some_and(|text| text.contains("true") || text.contains("false"))
        };
        let repeats_secret = |text: &str| self.secret_data.iter().any(|data| text.contains(data));
        if matches!(path, [PathStep::Key(key)] if key == "kind") {
            None
        } else if !harmless && !self.rules.show_values {
            Some(NOT_SHOWN)
        } else if !self.proof.holds(path, |decoy| decoy == leaf)
            || fields::is_secret_data(self.id, path)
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
