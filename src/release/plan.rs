//! The plan, as data. Printing, the change token and acting all read it, and work nothing out again.

use super::facts::{Documents, Inputs};
use super::resources::Listed;
use crate::chart::Chart;
use crate::drift::{Drift, Style};
use crate::helm::records::Edit;
use crate::helm::records::marker::Marker;
use crate::helm::records::store::Stored;
use crate::helm::release::Attempt;
use crate::kube::Resource;
use crate::manifest::Document;
use crate::manifest::Object;
use crate::protocol::Action;
use std::sync::Arc;

#[derive(Clone)]
pub struct Plan {
    pub action: Action,
    pub reason: String,
    pub steps: Vec<Step>,
    pub warnings: Vec<String>,
    /// Some work was left out, since the plan that was approved did not name it.
    pub postpones: bool,
}

#[derive(Clone)]
pub enum Step {
    /// For a pending revision that may still have a Helm behind it, or for the values that Helm needs.
    AwaitHelm(String),
    AwaitNamespaceGone,
    /// `marked` lets Helm adopt it, for a chart that holds its own Namespace.
    CreateNamespace {
        marked: bool,
        may_fail: bool,
    },
    Protect(bool),
    EditRecord(RecordEdit),
    WriteCrds {
        missing: Vec<(Resource, Object)>,
        outdated: Vec<(Resource, Object)>,
    },
    /// For those of the objects that are being deleted.
    AwaitGone(Documents),
    /// Objects that an earlier run of a hook left in the way of the next.
    DeleteHookObjects(Vec<(Resource, Object)>),
    Deploy(Box<Deploy>),
    Rollback(Rollback),
    Tidy(Tidy),
    Repair(Repair),
    AwaitReady(Documents),
    Test(Vec<HookRun>),
    Uninstall(Uninstall),
    /// In the place of a Tiller that cannot.
    RunHooks(Vec<HookRun>),
    /// What is still there of objects that Helm was to delete, or must not.
    Delete(Vec<(Resource, Object)>),
    DeleteRecords,
    /// Stores the marker without this declarer, or deletes it.
    GiveUp(Option<Box<Marker>>),
}

#[derive(Clone)]
pub struct RecordEdit {
    pub stored: Arc<Stored>,
    pub edit: Edit,
    /// What it changes, in words.
    pub changes: Vec<String>,
}

/// A stored manifest that lists other objects while Helm runs, and is restored afterwards.
#[derive(Clone)]
pub struct Adjustment {
    pub stored: Arc<Stored>,
    pub manifest: String,
    pub original: String,
}

/// The objects that leave the release.
#[derive(Clone, Default)]
pub struct Pruning {
    pub deletes: Vec<Listed>,
    /// Each with the reason.
    pub keeps: Vec<(Listed, String)>,
}

#[derive(Clone)]
pub struct HookRun {
    pub event: &'static str,
    pub document: Document,
}

#[derive(Clone)]
pub struct Deploy {
    /// The revision that it makes.
    pub revision: u32,
    pub attempt: Attempt,
    pub chart: Arc<Chart>,
    pub inputs: Inputs,
    pub deployed: Option<Arc<Stored>>,
    pub before: Documents,
    /// `None` if the chart was not rendered.
    pub after: Option<Documents>,
    pub hooks: Vec<HookRun>,
    pub pruning: Pruning,
    pub adjustment: Option<Adjustment>,
    /// The first revision whose objects and fields must be looked at again afterwards.
    pub tidy_since: Option<u32>,
}

#[derive(Clone)]
pub struct Rollback {
    pub to: u32,
    /// The revision that it makes.
    pub revision: u32,
    pub client_side: bool,
    pub hooks: Vec<HookRun>,
    pub adjustment: Option<Adjustment>,
}

/// Removes what earlier revisions left and Helm did not.
#[derive(Clone, Default)]
pub struct Tidy {
    pub pruning: Pruning,
    pub rewrites: Vec<Rewrite>,
}

#[derive(Clone)]
pub struct Rewrite {
    pub resource: Resource,
    pub live: Object,
    pub wanted: Object,
}

#[derive(Clone)]
pub struct Repair {
    pub revision: u32,
    pub documents: Documents,
    pub drifts: Vec<Drift>,
    pub style: Style,
}

#[derive(Clone)]
pub struct Uninstall {
    pub hooks: Vec<HookRun>,
    pub pruning: Pruning,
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
        }
    }

    pub fn deploy(&self) -> Option<&Deploy> {
        self.steps.iter().find_map(|step| match step {
            Step::Deploy(deploy) => Some(&**deploy),
            _ => None,
        })
    }

    pub fn awaited_helm(&self) -> Option<&str> {
        match self.steps.first() {
            Some(Step::AwaitHelm(what)) => Some(what),
            _ => None,
        }
    }

    pub fn deletes(&self) -> impl Iterator<Item = &Listed> {
        self.steps
            .iter()
            .filter_map(Step::pruning)
            .flat_map(|pruning| &pruning.deletes)
    }

    /// The steps up to one whose outcome must be seen. What follows it is a forecast, and is decided again.
    pub fn next_steps(&self) -> &[Step] {
        let is_last = |step: &Step| {
            matches!(
                step,
                Step::Deploy(_) | Step::Rollback(_) | Step::Tidy(_) | Step::Repair(_)
            )
        };
        self.steps
            .split_inclusive(is_last)
            .next()
            .unwrap_or_default()
    }
}

impl Step {
    pub fn pruning(&self) -> Option<&Pruning> {
        match self {
            Self::Deploy(deploy) => Some(&deploy.pruning),
            Self::Tidy(Tidy { pruning, .. }) | Self::Uninstall(Uninstall { pruning, .. }) => {
                Some(pruning)
            }
            _ => None,
        }
    }

    pub fn adjustment(&self) -> Option<&Adjustment> {
        match self {
            Self::Deploy(deploy) => deploy.adjustment.as_ref(),
            Self::Rollback(Rollback { adjustment, .. })
            | Self::Uninstall(Uninstall { adjustment, .. }) => adjustment.as_ref(),
            _ => None,
        }
    }

    pub fn hooks(&self) -> &[HookRun] {
        match self {
            Self::Deploy(deploy) => &deploy.hooks,
            Self::Rollback(Rollback { hooks, .. })
            | Self::Uninstall(Uninstall { hooks, .. })
            | Self::Test(hooks) => hooks,
            _ => &[],
        }
    }

    pub fn new_revision(&self) -> Option<u32> {
        match self {
            Self::Deploy(deploy) => Some(deploy.revision),
            Self::Rollback(rollback) => Some(rollback.revision),
            _ => None,
        }
    }

    pub fn runs_helm(&self) -> bool {
        matches!(
            self,
            Self::Deploy(_) | Self::Rollback(_) | Self::Test(_) | Self::Uninstall(_)
        )
    }

    /// The lease lives in the release's namespace, so these come before it.
    pub fn precedes_lease(&self) -> bool {
        matches!(
            self,
            Self::AwaitNamespaceGone | Self::CreateNamespace { .. }
        )
    }

    /// Whether the records and objects are as they were after it.
    pub fn leaves_all_as_seen(&self) -> bool {
        matches!(
            self,
            Self::Protect(_) | Self::AwaitReady(_) | Self::Test(_) | Self::DeleteHookObjects(_)
        )
    }
}
