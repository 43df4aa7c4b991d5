//! A release's plan: the steps to take, each with its effects on live objects.

use super::state::InputChanges;
use crate::chart::Chart;
use crate::helm::records::Edit;
use crate::helm::records::store::StoredRecord;
use crate::helm::release::Attempt;
use crate::manifest::merge::FieldChange;
use crate::manifest::{Document, Object, ObjectId};
use crate::ownership::marker::Marker;
use crate::plan::Effect;
use crate::plan::EffectKind;
use crate::protocol::Action;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub struct Plan {
    pub action: Action,
    pub reason: String,
    pub steps: Vec<Step>,
    pub warnings: Vec<String>,
    /// Some work was left out, because the release is paused or the approved plan did not name that
    /// work.
    pub postpones: bool,
    /// This describes the upgrade or rollback, made outside Terraform, that this plan undoes.
    pub overwrites: Option<String>,
}

#[derive(Clone)]
pub enum Step {
    /// Nothing can be done until what the text describes has happened.
    Await(String),
    /// The release is observed again here. The steps after this one are only a forecast, and are
    /// decided again then.
    LookAgain,
    AwaitNamespaceGone,
    /// With `marked`, the namespace gets Helm's ownership marks, so that a chart that includes it
    /// can adopt it.
    CreateNamespace {
        effect: Box<Effect>,
        marked: bool,
    },
    Protect(bool),
    EditRecord(RecordEdit),
    Write(Write),
    Delete(Vec<Effect>),
    /// Waits until those of the objects that are terminating are gone. Unless `must_go` is set, a
    /// timeout is only a warning.
    AwaitGone {
        objects: Vec<Object>,
        must_go: bool,
    },
    AwaitReady(Arc<[Document]>),
    Pause(Duration),
    Deploy(Box<Deploy>),
    Rollback(Rollback),
    Uninstall(Uninstall),
    Test(Vec<Effect>),
    /// Runs hooks without Helm.
    RunHooks(Vec<Effect>),
    DeleteRecords,
    /// Ends a removal, by storing the marker without this declarer or by deleting the marker.
    Withdraw(Option<Box<Marker>>),
    /// Sets the open failures aside, and tries again in the given way.
    Retry(Retry),
    /// Ends the run with its failure. The text is added to the error, and says what was done since.
    Fail(Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The cause has passed or has been fixed.
    Again,
    ClientSide,
    WithoutCrdHooks,
    /// The uninstall is done through the API server. Helm may already have run the pre-delete
    /// hooks.
    WithoutHelm {
        has_run_hooks: bool,
    },
}

#[derive(Clone)]
pub struct RecordEdit {
    pub stored: Arc<StoredRecord>,
    pub edit: Edit,
    /// These lines describe the edit in the plan.
    pub changes: Vec<String>,
}

/// Creations and updates that tillerman makes itself.
#[derive(Clone)]
pub struct Write {
    pub purpose: WritePurpose,
    /// The effects include the deletions that a controller will make as a result.
    pub effects: Vec<Effect>,
    /// The labels and annotations by which Helm knows the release's objects.
    pub marks: Option<Value>,
    /// Helm uses server-side apply for the release, so the written fields must be transferred to
    /// its `Apply` entry in `managedFields`.
    pub server_side: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WritePurpose {
    Crds,
    /// Undoes drift, and removes the fields that Helm should have removed.
    Repair,
    /// Makes the changes of a Helm patch that the API server refused.
    InHelmsPlace,
    /// Makes the changes of a refused Helm patch, and also removes the fields that people have
    /// added.
    WithoutAdditions,
    /// Marks objects as the release's, so that Helm adopts them.
    Marks,
}

/// A change of which objects a stored manifest lists, which lasts only while Helm runs. See
/// `manifest::adjust`.
#[derive(Clone)]
pub struct Adjustment {
    pub stored: Arc<StoredRecord>,
    pub manifest: String,
    pub original: Arc<str>,
}

#[derive(Clone)]
pub struct Deploy {
    /// This is the number of the new revision.
    pub revision: u32,
    pub attempt: Attempt,
    pub chart: Arc<Chart>,
    pub inputs: InputChanges,
    /// The effects are empty until the chart has been rendered.
    pub effects: Vec<Effect>,
    /// These objects may not be read, so their effects come from the two manifests alone.
    pub unread: Vec<ObjectId>,
    pub kept: Vec<KeptFields>,
    /// These are the Secrets of the deployed revision, which Helm's errors may quote.
    pub old_secrets: Vec<Object>,
    pub adjustment: Option<Adjustment>,
    /// Revisions from this one on must be checked afterwards for objects and fields that Helm left
    /// behind.
    pub tidy_since: Option<u32>,
}

/// Fields that belong to a controller. The gate puts their live values into the manifest, so that
/// Helm leaves them alone.
#[derive(Clone)]
pub struct KeptFields {
    pub declared: Object,
    pub live: Object,
    pub fields: Vec<FieldChange>,
}

#[derive(Clone)]
pub struct Rollback {
    pub to: u32,
    /// This is the number of the new revision.
    pub revision: u32,
    pub client_side: bool,
    pub effects: Vec<Effect>,
    pub adjustment: Option<Adjustment>,
    /// A rollback has no gate, so the live values of controllers' fields go into the record that it copies.
    pub kept: Option<Adjustment>,
}

#[derive(Clone)]
pub struct Uninstall {
    /// This is false if separate steps run the hooks.
    pub runs_hooks: bool,
    /// Revisions from this one on decide which objects are deleted and which are kept.
    pub since: u32,
    pub effects: Vec<Effect>,
    pub adjustment: Option<Adjustment>,
}

impl Plan {
    pub fn new(action: Action, reason: impl Into<String>, steps: Vec<Step>) -> Self {
        Self {
            action,
            reason: reason.into(),
            steps,
            warnings: Vec::new(),
            postpones: false,
            overwrites: None,
        }
    }

    /// All that will happen to live objects.
    pub fn effects(&self) -> impl Iterator<Item = &Effect> {
        self.steps.iter().flat_map(Step::effects)
    }

    pub fn deploy(&self) -> Option<&Deploy> {
        self.steps.iter().find_map(Step::deploy)
    }

    pub fn awaited(&self) -> Option<&str> {
        match self.steps.first() {
            Some(Step::Await(what)) => Some(what),
            _ => None,
        }
    }

    /// Adds hook effects for the report, unless the plan has some. They are missing after a deploy
    /// whose hooks the gate did not see.
    pub fn add_hooks_unless_known(&mut self, hooks: impl FnOnce() -> Vec<Effect>) {
        if !self
            .effects()
            .any(|effect| matches!(effect.kind, EffectKind::Hook(_)))
        {
            self.steps.push(Step::RunHooks(hooks()));
        }
    }

    /// Whether this plan's next steps match `taken`, the steps that led to the running Helm.
    pub fn begins_like(&self, taken: &[Step]) -> bool {
        let steps = self.next_steps();
        steps.len() == taken.len()
            && steps
                .iter()
                .zip(taken)
                .all(|(step, taken)| step.is_like(taken))
    }

    /// The steps to take before the release is observed again.
    pub fn next_steps(&self) -> &[Step] {
        let mut rounds = self.steps.split(|step| matches!(step, Step::LookAgain));
        rounds.next().unwrap_or_default()
    }
}

impl Step {
    pub fn effects(&self) -> &[Effect] {
        match self {
            Self::CreateNamespace { effect, .. } => std::slice::from_ref(effect),
            Self::Deploy(deploy) => &deploy.effects,
            Self::Write(Write { effects, .. })
            | Self::Rollback(Rollback { effects, .. })
            | Self::Uninstall(Uninstall { effects, .. })
            | Self::Delete(effects)
            | Self::Test(effects)
            | Self::RunHooks(effects) => effects,
            _ => &[],
        }
    }

    pub fn deploy(&self) -> Option<&Deploy> {
        match self {
            Self::Deploy(deploy) => Some(deploy),
            _ => None,
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Deploy(ours), Self::Deploy(theirs)) => {
                let listing = |deploy: &Deploy| {
                    deploy
                        .adjustment
                        .as_ref()
                        .map(|adjustment| adjustment.manifest.clone())
                };
                ours.attempt == theirs.attempt && listing(ours) == listing(theirs)
            }
            (
                Self::CreateNamespace { marked: ours, .. },
                Self::CreateNamespace { marked: theirs, .. },
            ) => ours == theirs,
            _ => {
                let ids = |step: &Self| {
                    Vec::from_iter(step.effects().iter().map(|effect| effect.id.clone()))
                };
                std::mem::discriminant(self) == std::mem::discriminant(other)
                    && ids(self) == ids(other)
            }
        }
    }

    pub fn writes(&self, purpose: WritePurpose) -> bool {
        matches!(self, Self::Write(write) if write.purpose == purpose)
    }

    pub fn adjustment(&self) -> Option<&Adjustment> {
        match self {
            Self::Deploy(deploy) => deploy.adjustment.as_ref(),
            Self::Rollback(Rollback { adjustment, .. })
            | Self::Uninstall(Uninstall { adjustment, .. }) => adjustment.as_ref(),
            _ => None,
        }
    }

    pub fn new_revision(&self) -> Option<u32> {
        match self {
            Self::Deploy(deploy) => Some(deploy.revision),
            Self::Rollback(rollback) => Some(rollback.revision),
            _ => None,
        }
    }

    /// Whether the step comes before the lease is taken. The lease is stored in the release's
    /// namespace, which these steps create.
    pub fn precedes_lease(&self) -> bool {
        matches!(
            self,
            Self::AwaitNamespaceGone | Self::CreateNamespace { .. }
        )
    }
}
