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

/// The states, in the order in which they are asked for.
#[derive(Clone)]
pub enum State {
    /// The release exists, but not where this Helm would look.
    Elsewhere(Problem),
    /// The latest revision is pending, and may still have a Helm behind it.
    Locked,
    /// This source of values does not exist yet, so nothing can be compared.
    AwaitingValues(String),
    /// The release needs a new revision: it is absent, failed or stuck, or has other inputs.
    OutOfSync(Box<OutOfSync>),
    /// The deployed revision has the wanted inputs. Its objects may have drifted.
    InSync(Box<InSync>),
    /// The release is to be removed, or a step has failed. No chart is needed for either.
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
    /// `None` at an exact version, which needs no repository.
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
    /// Or it may not be read.
    Present,
    /// tillerman made it, and no release has it.
    Unowned,
    Terminating,
    Missing,
}

#[derive(Clone)]
pub enum Render {
    /// The gate will see the manifest when Helm has rendered it.
    LeftToGate,
    Exact(Manifest),
    /// The render could not have all of the cluster, for this reason.
    Unsure(Manifest, String),
    /// The failure may be due to what the cluster lacks for now, or to rendering without it.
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
    /// All of them, whatever `crds` says to do.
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
    /// Files of the chart.
    pub chart: Vec<String>,
    pub values: Vec<Difference>,
    /// Anything else, in words that complete a plan's reason.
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
