//! An effect is what will happen to one live object.

use crate::manifest::managers;
use crate::manifest::merge::{self, FieldChange};
use crate::manifest::{Object, ObjectId};
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct Effect {
    pub id: ObjectId,
    /// As a manifest has it, or else as the cluster does.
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
    /// The object leaves its release and stays in the cluster, for this reason.
    Keep(String),
    /// The hook's object is made for this event. That replaces the object of its last run.
    Hook(&'static str),
}

/// Why an object that exists is written.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Update {
    /// What is declared for it has changed.
    Declared,
    /// Someone has edited it, and that is undone.
    Drift,
    /// It becomes the release's. It was that of this release, or of none.
    Adoption(Option<String>),
    /// The same, but nothing allows that, so Helm will refuse it.
    Obstacle(Option<String>),
}

#[derive(Clone, Default)]
pub struct Deletion {
    /// Why it goes, if that is not simply that nothing declares it any more.
    pub why: Option<String>,
    /// The revision that made the object, or 0 if that is not known.
    pub made_by_revision: u32,
    /// An earlier run of a hook left the object in the way of the next.
    pub is_hook_leftover: bool,
    /// A controller will delete it, in answer to another effect.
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
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
    pub release: String,
    pub paths: Vec<String>,
}

impl Effect {
    /// `namespace` is where `object` is if it names none.
    pub fn new(kind: EffectKind, object: &Object, live: Option<&Object>, namespace: &str) -> Self {
        Self {
            id: ObjectId::for_display(live.unwrap_or(object), live.map_or(namespace, |_| "")),
            object: object.clone(),
            live: live.cloned(),
            kind,
        }
    }

    /// From `live` to `next`, which are both whole objects. `None` if they mean the same.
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

    /// One effect for the fields that have drifted, and one for the others.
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

    /// The controller whose value one of the fields will lose.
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
