//! All that a decision about one release rests on. `observe` fills it in, and `decide` reads it.

use super::backend::Habits;
use super::seen::Seen;
use crate::chart::Chart;
use crate::drift::Drift;
use crate::helm::failure::Failure;
use crate::helm::records::members::StoredStack;
use crate::helm::records::store::Stored;
use crate::kube::Resource;
use crate::kube::live::Live;
use crate::manifest::Document;
use crate::manifest::Object;
use crate::manifest::outline::Generations;
use crate::manifest::removed_apis::Removed;
use crate::protocol::binding::Place;
use crate::values::Difference;
use jiff::Timestamp;
use std::sync::Arc;

pub type Documents = Arc<[Document]>;

#[derive(Default)]
pub struct Facts {
    pub seen: Seen,
    pub now: Timestamp,
    pub habits: Habits,
    pub deployed: Option<Revision>,
    /// Absent if the release is in sync at an exact version, which needs no repository.
    pub chart: Option<Arc<Chart>>,
    pub inputs: Inputs,
    pub crds: Crds,
    pub drifts: Vec<Drift>,
    /// Empty unless all the deployed CRDs are.
    pub crds_in_sync: Generations,
    pub warnings: Vec<String>,
    // The rest is observed only where there is work that needs it.
    pub namespace: Namespace,
    pub render: Render,
    /// The rendered objects whose APIs the cluster no longer serves.
    pub unserved: Vec<Removed>,
    /// The other revisions that may have objects in the cluster, oldest first.
    pub others: Vec<Revision>,
    pub listings: Vec<Listing>,
    /// Live objects where a hook is to make one.
    pub hook_objects: Vec<HookObject>,
    /// How the CRDs of Helm 2's `crd-install` hooks compare with the cluster's.
    pub crd_hooks: Crds,
    /// Other releases that have something in one of this one's Namespaces, or of one of its CRDs.
    pub tenants: Vec<Tenant>,
    pub stacks: Arc<[StoredStack]>,
}

impl Facts {
    /// Whether a new revision lies on the way from here to the wanted state.
    pub fn needs_deploy(&self) -> bool {
        !self.seen.is_deployed() || self.inputs.differ()
    }

    pub fn documents(&self) -> Documents {
        self.deployed
            .as_ref()
            .map(|deployed| deployed.documents.clone())
            .unwrap_or_default()
    }

    pub fn revisions(&self) -> impl Iterator<Item = &Revision> {
        self.deployed.iter().chain(&self.others)
    }

    pub fn latest(&self) -> Option<&Revision> {
        self.revisions()
            .find(|revision| revision.number() == self.seen.revision())
    }

    pub fn rendered(&self) -> Option<&Rendered> {
        match &self.render {
            Render::Done(rendered) => Some(rendered),
            _ => None,
        }
    }
}

/// A record, read as it is once an adjustment is undone and removed APIs are replaced.
#[derive(Clone)]
pub struct Revision {
    pub stored: Arc<Stored>,
    pub manifest: String,
    pub hook_manifests: Vec<String>,
    pub documents: Documents,
    pub hooks: Documents,
    pub removed: Vec<Removed>,
}

impl Revision {
    pub fn number(&self) -> u32 {
        self.stored.record.revision
    }
}

/// One revision's word on one object.
pub struct Listing {
    pub stored: Arc<Stored>,
    pub place: Place,
    /// In an API version that is served, if there is one.
    pub document: Document,
    pub live: Live,
}

pub struct HookObject {
    pub hook: Object,
    pub resource: Resource,
    pub live: Object,
}

pub struct Tenant {
    /// The UID of the Namespace or CRD.
    pub of: String,
    /// `NAMESPACE/NAME`
    pub release: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Namespace {
    /// Or it may not be read.
    #[default]
    Present,
    /// tillerman made it, and no release has it.
    Unclaimed,
    Terminating,
    Missing,
}

#[derive(Default)]
pub enum Render {
    #[default]
    NotNeeded,
    Done(Rendered),
    /// The failure may be due to what the cluster lacks for now, or to rendering without it.
    InDoubt(Failure),
    Failed(Failure),
}

#[derive(Clone, Default)]
pub struct Rendered {
    pub documents: Documents,
    pub hooks: Documents,
    /// Helm's words, if an object that is not this release's is in the way.
    pub obstacle: Option<String>,
}

#[derive(Default)]
pub struct Crds {
    pub missing: Vec<(Resource, Object)>,
    /// Those that exist and differ.
    pub outdated: Vec<(Resource, Object)>,
    /// Names of those that may not be read, or whose API the cluster does not serve.
    pub unknown: Vec<String>,
}

impl Crds {
    pub fn need_work(&self) -> bool {
        !self.missing.is_empty() || !self.outdated.is_empty()
    }
}

/// How the wanted inputs differ from the deployed revision's.
#[derive(Clone, Default)]
pub struct Inputs {
    /// Files of the chart.
    pub chart: Vec<String>,
    pub values: Vec<Difference>,
    pub post_renderer: bool,
    /// The same numbers perhaps, but not the same ones as integers.
    pub long_integers: bool,
    /// All that is stored is equal, and yet the wanted inputs give other objects.
    pub renders_otherwise: bool,
    /// The manifest is not what the stored inputs rendered.
    pub adjusted: bool,
    /// The CRDs were brought up to this very chart before.
    pub crds_upgraded: bool,
    /// What could not be compared.
    pub doubt: Option<String>,
}

impl Inputs {
    pub fn differ(&self) -> bool {
        !self.values.is_empty() || self.differ_beyond_values()
    }

    pub fn differ_beyond_values(&self) -> bool {
        !self.chart.is_empty()
            || self.post_renderer
            || self.long_integers
            || self.renders_otherwise
            || self.adjusted
    }
}
