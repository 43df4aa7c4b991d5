//! What a run wants of one release, who wants it, and what was approved.

use super::inventory::ObjectSet;
use super::spec::{Spec, Target};
use crate::kube::Approval;
use crate::ownership::Requester;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub target: &'a Target,
    /// `None` if the release is to go.
    pub spec: Option<&'a Spec>,
    pub requester: &'a Requester,
    pub peers: &'a Peers,
    /// `None` if nothing binds this run.
    pub approval: Option<&'a Approval>,
    pub if_unplanned: IfUnplanned,
    /// The command is a plan, so no step will be taken.
    pub is_forecast: bool,
}

/// What to do with a release that has work, although the approved plan had none for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfUnplanned {
    /// An upgrade is refused. An install goes ahead, since Terraform may have destroyed the
    /// release's former declarer since the plan.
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
    /// What its new manifest holds. `None` if that is not known.
    pub will_hold: Option<ObjectSet>,
    /// What its deployed manifest holds.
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
