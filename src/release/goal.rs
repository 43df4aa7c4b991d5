//! What a run wants of one release, who wants it, and what was approved.

use super::inventory::ObjectSet;
use super::spec::{Spec, Target};
use crate::kube::Approval;
use crate::ownership::Requester;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub target: &'a Target,
    /// This is `None` if the release is to be removed.
    pub spec: Option<&'a Spec>,
    pub requester: &'a Requester,
    pub peers: &'a Peers,
    /// This is `None` if no plan restricts this run.
    pub approval: Option<&'a Approval>,
    pub if_unplanned: IfUnplanned,
    /// The command is a plan, so no step will be taken.
    pub is_forecast: bool,
}

/// What to do with a release that has work, although the approved plan had none for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfUnplanned {
    /// An upgrade is refused. An install goes ahead, since Terraform may have destroyed the
    /// release's former declarer after the plan.
    Refuse,
    Postpone,
}

/// The other releases of the same run, by `NAMESPACE/NAME`.
#[derive(Default)]
pub struct Peers {
    pub staying: BTreeMap<String, Peer>,
    pub leaving: BTreeSet<String>,
}

#[derive(Default)]
pub struct Peer {
    /// These are the objects of its new manifest, or `None` if those are not known.
    pub will_hold: Option<ObjectSet>,
    /// These are the objects of its deployed manifest.
    pub holds: ObjectSet,
    pub takes_ownership: bool,
}

impl Goal<'_> {
    /// The other members that stay in the stack.
    pub fn staying_peers(&self) -> impl Iterator<Item = (&String, &Peer)> {
        let own = self.target.id();
        self.peers.staying.iter().filter(move |(id, _)| **id != own)
    }
}
