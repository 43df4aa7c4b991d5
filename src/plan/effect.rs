//! An effect is what will happen to one live object.

use crate::manifest::managers;
use crate::manifest::merge::{self, FieldChange};
use crate::manifest::{Object, ObjectId};
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct Effect {
    pub id: ObjectId,
    /// This is the object from a manifest, or the live one if no manifest has it.
    pub object: Object,
    pub live: Option<Object>,
    pub kind: EffectKind,
}

#[derive(Clone)]
pub enum EffectKind {
    Create,
    /// Someone deleted the object, and it is made again.
    Restore,
    Update(Update, Vec<FieldChange>),
    Delete(Deletion),
    /// The object leaves its release and stays in the cluster. The text says why.
    Keep(String),
    /// A hook's object is created for this event, in place of the one from its last run.
    Hook(&'static str),
}

/// Why an object that exists is written.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Update {
    /// The object's manifest has changed.
    Declared,
    /// Someone has edited the live object, and the edit is undone.
    Drift,
    /// The release takes the object over. The text names the release that had it, if one did.
    Adoption(Option<String>),
    /// The object is not this release's and may not be taken over, so Helm will refuse it. The text
    /// names the release that has it, if one does.
    Obstacle(Option<String>),
}

#[derive(Clone, Default)]
pub struct Deletion {
    /// This says why the object is deleted, unless it has simply left the manifest.
    pub why: Option<String>,
    /// This is the revision that made the object, or 0 if that is not known.
    pub made_by_revision: u32,
    /// An earlier run of a hook left the object, and it would make the next run fail.
    pub is_hook_leftover: bool,
    /// A controller will delete the object because of another effect.
    pub is_by_controller: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeAction {
    Delete,
    Keep,
    Hook,
    Create,
    Update,
}

/// One entry of the result `changes`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Change {
    pub action: ChangeAction,
    pub kind: String,
    /// The namespace is empty for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
    pub release: String,
    pub paths: Vec<String>,
}

impl Effect {
    /// `namespace` is the default for an object that names none.
    pub fn new(kind: EffectKind, object: &Object, live: Option<&Object>, namespace: &str) -> Self {
        Self {
            id: ObjectId::for_display(live.unwrap_or(object), live.map_or(namespace, |_| "")),
            object: object.clone(),
            live: live.cloned(),
            kind,
        }
    }

    /// Returns the effect that turns `live` into `next`, which are both whole objects, or `None` if
    /// they mean the same.
    pub fn between(live: Option<&Object>, next: Option<&Object>) -> Option<Self> {
        let kind = match (live, next) {
            (None, _) => EffectKind::Create,
            (_, None) => EffectKind::Delete(Deletion::default()),
            (Some(live), Some(next)) => {
                let fields = Some(merge::two_way(live, next)).filter(|fields| !fields.is_empty());
                EffectKind::Update(Update::Declared, fields?)
            }
        };
        Some(Self::new(kind, next.or(live)?, live, ""))
    }

    /// Returns up to two effects: one for the fields whose manifest has changed, and one for those
    /// that have drifted.
    pub fn updates(
        fields: &[FieldChange],
        object: &Object,
        live: Option<&Object>,
        namespace: &str,
    ) -> Vec<Self> {
        let (drifted, declared) = fields.iter().cloned().partition(|field| field.is_drift);
        let parts: [(_, Vec<_>); 2] = [(Update::Declared, declared), (Update::Drift, drifted)];
        let parts = parts.into_iter().filter(|(_, fields)| !fields.is_empty());
        parts
            .map(|(why, fields)| {
                Self::new(EffectKind::Update(why, fields), object, live, namespace)
            })
            .collect()
    }

    /// Splits an update into one for the `chosen` fields and one for the rest. A part that would have
    /// no fields is left out.
    pub fn split(
        self,
        chosen: impl Fn(&Self, &FieldChange) -> bool,
    ) -> (Option<Self>, Option<Self>) {
        let fields = self.fields().iter().cloned();
        let (first, rest): (Vec<_>, Vec<_>) = fields.partition(|field| chosen(&self, field));
        match &self.kind {
            EffectKind::Update(why, _) if !first.is_empty() => {
                let part = |fields| Self {
                    kind: EffectKind::Update(why.clone(), fields),
                    ..self.clone()
                };
                (Some(part(first)), (!rest.is_empty()).then(|| part(rest)))
            }
            _ => (None, Some(self)),
        }
    }

    pub fn fields(&self) -> &[FieldChange] {
        match &self.kind {
            EffectKind::Update(_, fields) => fields,
            _ => &[],
        }
    }

    pub fn deletion(&self) -> Option<&Deletion> {
        match &self.kind {
            EffectKind::Delete(deletion) => Some(deletion),
            _ => None,
        }
    }

    /// Names the controller whose value this field change overwrites, if there is one.
    pub fn controller_of(&self, field: &FieldChange) -> Option<String> {
        let live = self
            .live
            .as_ref()
            .filter(|_| field.stored_path.is_none() && !field.live.is_null())?;
        managers::writer(live, &field.live_path)
            .controller()
            .map(str::to_owned)
    }
}

impl EffectKind {
    pub fn action(&self) -> ChangeAction {
        match self {
            Self::Delete(_) => ChangeAction::Delete,
            Self::Keep(_) => ChangeAction::Keep,
            Self::Hook(_) => ChangeAction::Hook,
            Self::Create | Self::Restore => ChangeAction::Create,
            Self::Update(..) => ChangeAction::Update,
        }
    }
}
