//! What was seen of one release. `observe` makes it, and `decide` reads it.

use super::history::{History, Problem};
use super::inventory::Inventory;
use super::spec::Target;
use crate::chart::Chart;
use crate::helm::failure::Failure;
use crate::helm::records::store::StoredRecord;
use crate::manifest::removed_apis::Removed;
use crate::manifest::{Document, Object};
use crate::ownership::{self, Ownership, Requester};
use crate::values::Difference;
use jiff::Timestamp;
use std::sync::Arc;

#[derive(Clone)]
pub struct Observation {
    pub history: History,
    pub now: Timestamp,
    pub state: State,
    /// The APIs that the chart asks about and the cluster does not serve, if the chart was loaded.
    pub awaited_apis: Option<Vec<String>>,
    pub warnings: Vec<String>,
}

impl Observation {
    pub fn new(history: &History, now: Timestamp, state: State) -> Self {
        Self {
            history: history.clone(),
            now,
            state,
            awaited_apis: None,
            warnings: history.warnings.clone(),
        }
    }

    pub fn ownership(&self, target: &Target, requester: &Requester) -> Ownership {
        let stacks = self
            .state
            .inventory()
            .map_or(&[][..], |inventory| &inventory.related.stacks);
        ownership::judge(
            &target.namespace,
            &target.name,
            self.history.marker.as_ref(),
            stacks,
            requester,
        )
    }
}

/// The state of a release. `observe` checks for the states in this order.
#[derive(Clone)]
pub enum State {
    /// The release exists, but not where this Helm would look.
    Elsewhere(Problem),
    /// The latest revision is pending, and a Helm may still be working on it.
    Locked,
    /// This source of values does not exist yet, so nothing can be compared.
    AwaitingValues(String),
    /// The release needs a new revision: it is absent, failed or stuck, or has other inputs.
    OutOfSync(Box<OutOfSync>),
    /// The deployed revision has the wanted inputs. Its objects may have drifted.
    InSync(Box<InSync>),
    /// Only the records and their objects were read, because the release is to be removed or a step
    /// has failed.
    Recorded(Box<Inventory>),
}

#[derive(Clone)]
pub struct OutOfSync {
    pub chart: Arc<Chart>,
    pub inputs: InputChanges,
    pub crds: Crds,
    pub namespace: Namespace,
    pub render: Render,
    /// The rendered objects whose APIs the cluster no longer serves.
    pub unserved: Vec<Removed>,
    /// The last revision that tillerman made, if someone has made another since.
    pub last_own: Option<Arc<StoredRecord>>,
    pub inventory: Inventory,
}

#[derive(Clone)]
pub struct InSync {
    /// The chart is `None` if it was not loaded, which an exact version makes unnecessary.
    pub chart: Option<Arc<Chart>>,
    pub crds: Crds,
    pub inventory: Inventory,
}

impl State {
    pub fn chart(&self) -> Option<&Arc<Chart>> {
        match self {
            Self::OutOfSync(state) => Some(&state.chart),
            Self::InSync(state) => state.chart.as_ref(),
            _ => None,
        }
    }

    pub fn crds(&self) -> Option<&Crds> {
        match self {
            Self::OutOfSync(state) => Some(&state.crds),
            Self::InSync(state) => Some(&state.crds),
            _ => None,
        }
    }

    pub fn inventory(&self) -> Option<&Inventory> {
        match self {
            Self::OutOfSync(state) => Some(&state.inventory),
            Self::InSync(state) => Some(&state.inventory),
            Self::Recorded(inventory) => Some(inventory),
            _ => None,
        }
    }

    pub fn manifest(&self) -> Option<&Manifest> {
        match self {
            Self::OutOfSync(state) => state.render.manifest(),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Namespace {
    /// The namespace exists, or the user may not read it.
    Present,
    /// tillerman made the namespace, and no release has marked it as its own.
    Unowned,
    Terminating,
    Missing,
}

#[derive(Clone)]
pub enum Render {
    /// The chart has not been rendered. The gate will see the manifest when Helm renders it.
    LeftToGate,
    Exact(Manifest),
    /// The render may differ from the deploy's, and the text says why.
    Unsure(Manifest, String),
    /// The render failed, but perhaps only because the cluster lacks something for now, or because
    /// it could not use the cluster.
    MayFail(Failure),
    Fails(Failure),
}

impl Render {
    pub fn manifest(&self) -> Option<&Manifest> {
        match self {
            Self::Exact(manifest) | Self::Unsure(manifest, _) => Some(manifest),
            _ => None,
        }
    }

    /// The rendered objects other than hooks, or none if there is no manifest.
    pub fn documents(&self) -> &[Document] {
        self.manifest().map_or(&[], |manifest| &manifest.documents)
    }

    pub fn hooks(&self) -> &[Document] {
        self.manifest().map_or(&[], |manifest| &manifest.hooks)
    }
}

/// What a chart renders, after the post-renderer.
#[derive(Clone, Default)]
pub struct Manifest {
    pub documents: Arc<[Document]>,
    pub hooks: Arc<[Document]>,
}

impl Manifest {
    pub fn all(&self) -> impl Iterator<Item = &Document> {
        self.documents.iter().chain(self.hooks.iter())
    }
}

/// The CRDs in the chart's `crds/` folders.
#[derive(Clone, Default)]
pub struct Crds {
    /// These are the names of all of them, whatever the field `crds` says to do.
    pub names: Vec<String>,
    pub missing: Vec<Object>,
    /// Those that exist and differ, each with its live object.
    pub outdated: Vec<(Object, Object)>,
    /// The names of those that may not be read, or whose API the cluster does not serve.
    pub unknown: Vec<String>,
}

impl Crds {
    pub fn need_work(&self) -> bool {
        !self.missing.is_empty() || !self.outdated.is_empty()
    }
}

/// How the wanted inputs differ from the deployed revision's.
#[derive(Clone, Default)]
pub struct InputChanges {
    /// These are the chart's files that differ.
    pub chart: Vec<String>,
    pub values: Vec<Difference>,
    /// These are the other differences, in words for a plan's reason.
    pub others: Vec<String>,
}

impl InputChanges {
    pub fn any(&self) -> bool {
        !self.values.is_empty() || self.beyond_values()
    }

    pub fn beyond_values(&self) -> bool {
        !self.chart.is_empty() || !self.others.is_empty()
    }
}
